"""The federation that release 0.1.0 stored, as real processes: through an upgrade, then a coordinator's restore."""

import json
import shutil
import zipfile
from contextlib import ExitStack, closing

import numpy as np
import pytest

from feditd.config import Site
from feditd.detector.model.migration import extend_weights
from feditd.federation.aggregation.updates import flatten
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.service.admin.backups import restore
from feditd.service.runtime import Stores, open_existing
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION
from tests.connections import watch_connections
from tests.deploy.stored import PASSPHRASE, STORED
from tests.federation.processes import Command
from tests.federation.sites import labelled_site
from tests.harness import SteppedSite
from tests.servers import free_port

SOURCE = STORED / "0.1.0" / "embedded"
SITE_FILE = """\
timezone = "Europe/Berlin"
privacy = { evidence_days = 36500, history_days = 36500, incident_days = 36500 }
learning.train = false
"""


def unpack_stored_site(folder):
    """As an upgrade in place finds it. The restore only provides the key."""
    restore(SOURCE / "site.backup", Site(), Stores(folder / "restored"), PASSPHRASE, ())
    with zipfile.ZipFile(SOURCE / "site.backup") as archive:
        archive.extractall(folder / "site", ["feditd.db", "state.db"])
    shutil.copy(folder / "restored" / "key", folder / "site")


@pytest.mark.timeout(1500)
def test_a_federation_of_0_1_0_keeps_its_model_through_an_upgrade_and_a_restore(
    tmp_path, run, wait, starter, monkeypatch
):
    watch_connections(tmp_path, monkeypatch)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def agreed_model(after):
        """Wait for a later round that all three sites hold, and return its model."""

        def common():
            rounds = [json.loads(run("status", "--data", name, "--json"))["days"]["rounds"] for name in keys]
            held = [{(r["round"], r["model"]) for r in site if r["model"] and r["round"] > after} for site in rounds]
            return min(set.intersection(*held), default=None)

        _, version = wait(common)
        with open_existing(None, tmp_path / "newcomer", None) as runtime:
            return runtime.registry.load(version)

    # The stored site's partner was not stored. Its place is taken by a site that has 0.1.0's starter, as it would.
    unpack_stored_site(tmp_path)
    folder = shutil.copytree(SOURCE / "coordinator", tmp_path / "feditd-federation")
    described = (folder / "federation.json").read_text()
    (folder / "federation.json").write_text(described.replace("coordinator.example:8471", f"127.0.0.1:{free_port()}"))
    with closing(SteppedSite(tmp_path / "site", starter)) as site:
        stored = {entry.layer: site.runtime.registry.load(entry.version) for entry in site.runtime.registry.entries()}
    with closing(labelled_site(tmp_path / "member", starter, 3)) as member:
        member.runtime.registry.store(stored["starter"], "start-up")
    keys = {name: run("key", "--data", name) for name in ("site", "member", "newcomer")}
    run("revoke", "partner")
    for name, key in keys.items():
        run("invite", name, key)
        run("join", f"{name}.invitation.json", "--data", name)
    peers = "".join(f'federation.peers.{name} = "{key}"\n' for name, key in keys.items())
    (tmp_path / "site.toml").write_text(SITE_FILE + peers)
    shutil.copytree(folder, tmp_path / "copy")
    store = CoordinatorStore(folder)

    with ExitStack() as stack:
        for name in keys:
            serve = "serve", "--port", free_port(), "--data", name, "--site", "site.toml"
            stack.enter_context(Command(tmp_path / f"{name}.log", *serve))
        coordinator = Command(tmp_path / "coordinator.log", "federation", "coordinator", "--every", 1)
        with coordinator:
            upgraded = agreed_model(after=1)
        before = store.state().checkpoint
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "copy", folder)
        assert store.state().checkpoint.round == 1
        with coordinator:
            restored = agreed_model(after=before.round)
        after = store.state().checkpoint

    assert "took the model of round" in (tmp_path / "coordinator.log").read_text()
    assert after.depth >= max(before.depth, 2)  # the last round before the stop may have reached no site
    assert store.federation.charter.terms.encryption == "ckks"
    begun, learned = (extend_weights(stored[layer].weights, 1, VOCABULARY_VERSION) for layer in ("starter", "global"))
    with open_existing(None, tmp_path / "site", None) as runtime:
        *_, first, _ = (entry.version for entry in runtime.registry.entries() if entry.layer == "global")
        moved = flatten(runtime.registry.load(first).weights)
    # A round moves each weight only so far. The first new one went on from 0.1.0's model, and not from the starter.
    assert np.abs(moved - flatten(learned)).max() < 0.8 * np.abs(moved - flatten(begun)).max()
    old_inputs = stored["global"].weights["embedding.values.weight"].shape[1]
    for model in (upgraded, restored):
        assert model.card.vocabulary_version == VOCABULARY_VERSION
        assert np.abs(model.weights["embedding.values.weight"][:, old_inputs:]).max() > 1e-3
        assert all(np.array_equal(part, begun[name]) for name, part in model.weights.items() if "lora_A" in name)
