"""A coordinator, a relay and three services as real processes, over TLS and with secure aggregation."""

import json
import signal
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import torch

from feditd.config import load_site
from feditd.federation.aggregation.updates import flatten, unit
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.protocol.messages import Call, Train
from feditd.federation.site import client
from feditd.federation.site.membership import Membership
from feditd.service.roles.federation.role import FederationConnection, membership_of
from feditd.storage.audit import audit
from tests.connections import watch_connections
from tests.federation.processes import Command
from tests.federation.sites import labelled_site
from tests.harness import KEY, Service
from tests.logs import office_weeks
from tests.servers import free_port


def plain_update(site, number, monkeypatch):
    """Train as the site's service did in a first round, and return the update before it is masked."""
    membership, seen, prepare = membership_of(site.runtime, "days"), [], client.prepare
    group = membership.load_state().group
    with monkeypatch.context() as patch:
        patch.setattr(client, "prepare", lambda *given: seen.append(prepare(*given)) or seen[0])
        patch.setattr(Membership, "load_state", lambda _: client.ClientState(group=group))
        patch.setattr(Membership, "save_state", lambda *_: None)
        patch.setattr(Membership, "report", lambda *_: None)
        answer = FederationConnection(site.runtime, "days").connect(membership.invitation())
        (advertisement,) = answer(Call(Train(number, group.epoch, b"", b"", depth=1), [], 1))
    return seen[0], advertisement.weight


@pytest.mark.timeout(1500)
def test_rounds_go_on_through_the_death_of_a_site_and_of_the_coordinator(
    tmp_path, run, wait, starter, monkeypatch, request
):
    connections = watch_connections(tmp_path, monkeypatch)
    monkeypatch.setenv("FEDITD_KEY", KEY)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)

    def agreed(sites, after=0):
        rounds = store.state().rounds
        return next((r for r in rounds if r.round > after and not r.failure and r.contributors == sites), None)

    def stop_coordinator_within_a_round():
        coordinator.process.send_signal(signal.SIGSTOP)
        if "not ended" in ((outcome := store.state().rounds[-1]).failure or ""):
            return outcome.round
        return coordinator.process.send_signal(signal.SIGCONT)

    def status(name):
        return json.loads(run("status", "--data", f"{name}/data", "--json"))["days"]

    run("init", f"127.0.0.1:{free_port()}", "--cohort", 2, "--steps", 2, "--cap", 10)
    store, names = CoordinatorStore(tmp_path / "feditd-federation"), ["a", "b", "c"]
    keys = {name: run("key", "--data", f"{name}/data") for name in [*names, "relay"]}
    run("invite", "relay", keys["relay"], "--relay", f"127.0.0.1:{free_port()}")
    for name in names:
        run("invite", name, keys[name], *(["--via", "relay"] if name != "a" else []))
    for name in keys:
        run("join", f"{name}.invitation.json", "--data", f"{name}/data")
    (tmp_path / "site.toml").write_text("".join(f'federation.peers.{name} = "{keys[name]}"\n' for name in names))

    with ExitStack() as stack:
        services = {name: Service(tmp_path / name, "--site", tmp_path / "site.toml") for name in names}
        sites = {}
        for labels, name in enumerate(names, 2):
            sites[name] = labelled_site(
                tmp_path / name / "data", starter, labels, site=load_site(tmp_path / "site.toml")
            )
            stack.callback(sites[name].close)
            stack.enter_context(services[name])
        stack.enter_context(Command(tmp_path / "relay.log", "federation", "relay", "--data", "relay/data"))
        wait(lambda: "cannot be reached" in status("a")["fault"])
        services["a"].wait_until_ready()
        coordinator = stack.enter_context(
            Command(tmp_path / "coordinator.log", "federation", "coordinator", "--every", 1)
        )

        first = wait(lambda: next((r for r in store.state().rounds if not r.failure), None))
        witness = first.contributors[0]
        version = wait(lambda: {r["round"]: r["model"] for r in status(witness)["rounds"]}.get(first.round))
        model = sites[witness].runtime.registry.load(version)
        wait(lambda: agreed(names))
        interrupted = wait(stop_coordinator_within_a_round)
        services["c"].kill()
        coordinator.process.send_signal(signal.SIGCONT)
        wait(lambda: store.state().rounds[-1].round > interrupted)
        failure = next(r for r in store.state().rounds if r.round == interrupted).failure
        assert not failure or "secure aggregation needs 3" in failure  # three sites that advertised keys can spare none
        wait(lambda: agreed(["a", "b"], interrupted))

        interrupted = wait(stop_coordinator_within_a_round)
        coordinator.__exit__()
        updates, weights = zip(
            *(plain_update(sites[n], first.round, monkeypatch) for n in first.contributors), strict=True
        )
        moved = {
            name: model.weights[name] - part for name, part in starter.model.weights.items() if "lora_A" not in name
        }
        expected = np.average(updates, axis=0, weights=weights) * unit(store.federation.charter.terms)
        assert np.std(flatten(moved) - expected) < 1e-4 < np.std(expected) / 10

        services["a"].send(office_weeks("newcomer", weeks=1))
        assert ("newcomer", "2026-01-05") in services["a"].scores(["newcomer", *(f"user{n}" for n in range(50))])
        run("revoke", "c")
        coordinator.__enter__()
        latest = wait(lambda: agreed(["a", "b"], interrupted))
        assert (list(store.state().grant.holders), store.state().checkpoint.epoch > 1) == (["a", "b"], True)
        wait(lambda: all({r["round"]: r["model"] for r in status(n)["rounds"]}.get(latest.round) for n in ("a", "b")))

        run("revoke", "b")
        wait(lambda: "unknown or revoked" in status("b")["fault"])
        assert "agreed" in run("status")
        models = [{r["round"]: r["model"] for r in status(name)["rounds"]}[latest.round] for name in ("a", "b")]
        assert models[0] == models[1] != version
        records = [json.loads(row.detail) for row in sites["a"].rows(audit) if row.action == "round.sent"]
        assert all(record["mode"] == "secagg" and record["bytes_sent"] > 10**5 for record in records)
        assert records

    assert "127.0.0.1" in (addresses := {host for _, host, _ in connections()})
    assert addresses <= {"127.0.0.1", "::1"}
