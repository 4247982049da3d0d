import json
from contextlib import closing

import numpy as np
import pytest

from feditd.detector.model.model import Model
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.crypto.site_keys import SiteKey
from feditd.storage.database import Database, read_setting
from tests.logs import write_company

ADDRESS = "127.0.0.1:8471"
STRANGER = SiteKey(b"a stranger").public


def test_a_few_commands_make_a_federation_and_join_it(run, tmp_path):
    run("init", ADDRESS)
    run("invite", "bank-a", run("key"))

    assert "encryption secagg" in run("join", "bank-a.invitation.json")
    assert "bank-a at 127.0.0.1:8471 (secagg); last contact: never" in run("status")
    assert json.loads(run("status", "--folder", "feditd-federation", "--json"))["members"][0]["name"] == "bank-a"
    assert (tmp_path / "feditd-federation" / "authority").stat().st_mode & 0o077 == 0
    assert "PRIVATE" not in (tmp_path / "bank-a.invitation.json").read_text()
    run("leave")
    run("status", fails="in no federation")


def test_asking_for_the_key_does_not_fix_the_shards_of_a_cluster_that_has_yet_to_start(run, tmp_path):
    url = f"sqlite:///{tmp_path / 'cluster.db'}"
    with closing(Database(url)) as database:
        database.migrate()

        run("key", "--database", url, fails="start `feditd serve` on it first")

        with database.read() as connection:
            assert read_setting(connection, "shards") is None


def test_a_site_may_be_in_one_federation_for_each_task(run):
    for folder, task in (("days", "days"), ("flows", "flows"), ("rival", "days")):
        run("init", ADDRESS, "--task", task, "--folder", folder)
        run("invite", "a", run("key"), "--folder", folder)
        run("join", "a.invitation.json", fails="another federation" if folder == "rival" else None)

    assert list(json.loads(run("status", "--json"))) == ["days", "flows"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([ADDRESS, "--rule", "median", "--encryption", "ckks"], "excludes encryption"),
        ([ADDRESS, "--encryption", "rot13"], "encryption"),
        ([ADDRESS, "--cohort", "1"], "cohort"),
        ([ADDRESS, "--clip", "nan"], "clip"),
        ([ADDRESS, "--task", "weather"], "unknown task"),
        (["https://example.org"], "not an address"),
        (["a..b:80"], "not an address"),
        (["[1:2]:80"], "not an address"),
    ],
)
def test_bad_terms_make_no_federation(run, tmp_path, arguments, cause):
    run("init", *arguments, fails=cause)

    assert not (tmp_path / "feditd-federation").exists()


def test_mistakes_in_managing_members_are_named(run):
    run("invite", "a", STRANGER, fails="holds no federation")
    run("init", ADDRESS)
    run("init", ADDRESS, fails="already holds")
    run("invite", "../a", STRANGER, fails="the name")
    run("invite", "a", STRANGER[:-1], fails="not a site key")
    run("invite", "a", STRANGER, "--via", "nobody", fails="is no relay")
    run("invite", "relay", STRANGER, "--relay", "127.0.0.1:8472")
    run("invite", "a", STRANGER, fails="relay already has that name or key")
    run("invite", "a", run("key"), "--via", "relay")
    run("join", "relay.invitation.json", fails="for another key")
    run("revoke", "relay", fails="a connects through relay")
    run("revoke", "b", fails="no member")
    run("coordinator", "--sample", 2, fails="the terms ask for 3")
    assert "127.0.0.1:8472" in run("join", "a.invitation.json")
    run("relay", fails="no relay")


def test_a_site_must_accept_in_so_many_words_that_its_updates_can_be_seen(run, tmp_path):
    run("init", ADDRESS, "--rule", "multi-krum")
    run("invite", "a", run("key"))

    run("join", "a.invitation.json", fails="--unencrypted")
    assert "rule multi-krum" in run("join", "a.invitation.json", "--unencrypted")


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"[]", b'{"name": "a"}', b"[" * 100_000])
def test_a_file_that_is_no_invitation_is_refused(run, tmp_path, content):
    (tmp_path / "file").write_bytes(content)

    run("join", "file", fails="file: ")


def test_a_cohort_of_two_is_said_to_hide_nothing_from_the_other_site(run):
    assert "can work out" not in run("init", ADDRESS, "--folder", "usual")
    assert "can work out" in run("init", ADDRESS, "--cohort", 2)
    run("invite", "a", run("key"))
    assert "can work out" in run("join", "a.invitation.json")


def test_noise_shortens_the_clip_unless_one_is_given(run, tmp_path):
    run("init", ADDRESS, "--noise", 2)
    run("init", ADDRESS, "--noise", 2, "--clip", 1, "--folder", "given")

    clips = [
        CoordinatorStore(tmp_path / folder).federation.charter.terms.clip for folder in ("feditd-federation", "given")
    ]
    assert clips == [0.0025, 1]


def test_train_with_sites_federates_and_repeats_exactly(cli, company, tmp_path):
    logs, site, labels = write_company(company, tmp_path)
    train = "train", logs, "--labels", labels, "--site", site, "--steps", 1

    for name in ("first", "second"):
        assert not cli(*train, "--sites", 2, "--out", tmp_path / name)[0]
    status, _, error = cli(*train, "--sites", 200, "--out", tmp_path / "third")

    first, second, starter = Model.load(tmp_path / "first"), Model.load(tmp_path / "second"), Model.load()
    assert (first.version, first.card.layer) == (second.version, "global")
    assert not np.array_equal(first.weights["head.weight"], starter.weights["head.weight"])
    assert (status, "cannot be split among 200 sites" in error) == (2, True)
