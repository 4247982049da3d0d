"""Backup and restore, through their commands."""

import threading
import zipfile
from contextlib import closing

import pytest
import sqlalchemy as sa

from feditd.alerts.privacy.holds import holds
from feditd.errors import InputError
from feditd.service.admin.erasures import read_erasures
from feditd.storage.audit import audit, first_break
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.state.archive import days
from tests.harness import KEY, Cluster, SteppedSite
from tests.logs import event, night_leak, office_weeks


@pytest.fixture(autouse=True)
def passphrase(monkeypatch):
    monkeypatch.setenv("FEDITD_BACKUP_PASSPHRASE", "a passphrase for the tests")


@pytest.fixture
def backup(tmp_path, cli):
    with closing(SteppedSite(tmp_path / "data")) as site:
        site.send(office_weeks("ana", 1))
        assert cli("backup", tmp_path / "backup", "--data", tmp_path / "data")[0] == 0
    return tmp_path / "backup"


@pytest.mark.parametrize("kind", ["embedded", "cluster"])
def test_a_restored_site_is_as_it_was_but_for_those_erased_since(kind, request, tmp_path, starter, cli):
    old, new = {}, {}
    if kind == "cluster":
        postgres, redis = request.getfixturevalue("postgres"), request.getfixturevalue("redis")
        old, new = ({"database": postgres.new_database(), "redis": redis.url} for _ in range(2))
    source = ["--data", tmp_path / "old", *(["--database", old["database"]] if old else [])]
    with closing(SteppedSite(tmp_path / "old", starter, **old)) as site:
        site.send([one for name in ("ana", "bo") for one in (*office_weeks(name), *night_leak(name))])
        site.wait(3600)
        before, bo = site.scores(), site.person("bo")
        with site.runtime.database.write() as connection:
            connection.execute(sa.insert(holds).values(person=bo, reason=b"", placed_by="kim", placed_at=0))
        assert cli("backup", tmp_path / "backup", *source)[0] == 0
        site.send([event("ana", "2026-03-03 09:00")])
        with site.runtime.database.write() as connection:
            site.runtime.people.erase(connection, bo)
        (tmp_path / "erased").write_text(cli("erasures", *source)[1])

    target = ["--data", tmp_path / "new", *(f"--{name}={url}" for name, url in new.items())]
    status, said, errors = cli("restore", tmp_path / "backup", "--erasures", tmp_path / "erased", *target)

    assert (status, errors) == (0, "")
    assert "with 1 erased" in said
    with closing(SteppedSite(tmp_path / "new", starter, **new)) as site:
        site.send(night_leak("bo", "2026-03-04"))
        assert site.scores().keys() == {key for key in before if key[0] == "ana"}
        assert site.day("ana", "2026-03-03") == {}
        assert site.runtime.people.name(bo) is None
        assert {row.person for row in (*site.findings(), *site.rows(days), *site.rows(holds))} == {site.person("ana")}
        assert ("person.erased", pseudonym(bo)) in [(row.action, row.subject) for row in site.rows(audit)]
        with site.runtime.database.read() as connection:
            assert first_break(connection) is None
        site.send([event("ana", "2026-03-05 09:00")])
        assert ("ana", "2026-03-05") in site.scores()
    assert cli("restore", tmp_path / "backup", "--erasures=none", *target)[0] == 2


def test_a_restored_cluster_catches_up_from_kafka(tmp_path, kafka, redis, postgres, cli, monkeypatch):
    monkeypatch.setenv("FEDITD_KEY", KEY)
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    with cluster.service() as service:
        service.wait_until_ready()
        service.send(office_weeks("ana", 2))
        assert cli("backup", tmp_path / "backup", "--database", cluster.database)[0] == 0
        service.send(night_leak("ana", "2026-01-19"))
        before = service.scores(["ana"], database=cluster.database)
    cluster.database = postgres.new_database()
    stores = "--database", cluster.database, "--redis", redis.url, "--data", tmp_path / "keys"

    assert cli("restore", tmp_path / "backup", "--erasures=none", "--site", cluster.site_file, *stores)[0] == 0

    with cluster.service() as service:
        service.wait_until_ready()
        assert len(before) == 11
        assert service.scores(["ana"], database=cluster.database) == pytest.approx(before, abs=1e-4)


def test_a_backup_during_writes_has_everything_acknowledged_before_it(tmp_path, cli):
    stopping, sent = threading.Event(), []
    with closing(SteppedSite(tmp_path / "data")) as site:

        def write():
            while not sent or not stopping.is_set():
                site.send([event("ana", "2026-03-02 09:00", id=str(len(sent)))])
                sent.append(site.wait(700))

        site.send([event("ana", "2026-03-02 09:00")])
        (writer := threading.Thread(target=write)).start()
        least = len(sent) + 1
        status = cli("backup", tmp_path / "backup", "--data", tmp_path / "data")[0]
        stopping.set()
        writer.join()

    assert status == cli("restore", tmp_path / "backup", "--erasures=none", "--data", tmp_path / "new")[0] == 0
    with closing(SteppedSite(tmp_path / "new")) as site:
        assert least <= site.day("ana", "2026-03-02")["logon"] <= len(sent) + 1


def test_a_backup_shows_neither_the_key_nor_a_name_and_is_never_overwritten(backup, tmp_path, cli):
    with zipfile.ZipFile(backup) as archive:
        content = b"".join(map(archive.read, archive.namelist()))

    assert (tmp_path / "data" / "key").read_bytes().strip() not in content
    assert b"pc-ana" not in content
    assert backup.stat().st_mode & 0o077 == 0
    assert "exists already" in cli("backup", backup, "--data", tmp_path / "data")[2]


def test_a_restore_that_cannot_work_says_why_and_leaves_nothing(backup, tmp_path, cli, monkeypatch):
    def refusal(file, *more):
        status, _, errors = cli("restore", file, "--erasures=none", "--data", tmp_path / "new", *more)
        assert status == 2
        assert not list(tmp_path.glob("new/*"))
        return errors

    whole, damaged = backup.read_bytes(), tmp_path / "damaged"
    for content in (b"", whole[: len(whole) // 2], whole[:200] + bytes(50) + whole[250:]):
        damaged.write_bytes(content)
        assert "is damaged" in refusal(damaged)
    assert "leave out --database" in refusal(backup, "--database=postgresql://127.0.0.1/absent")
    monkeypatch.setenv("FEDITD_KEY", KEY)
    assert "another key" in refusal(backup)
    assert "not the one" in cli("backup", tmp_path / "second", "--data", tmp_path / "data")[2]
    monkeypatch.setenv("FEDITD_BACKUP_PASSPHRASE", "another passphrase")
    assert "passphrase is not" in refusal(backup)


def test_a_list_of_erasures_is_read_as_an_editor_saved_it(tmp_path):
    path = tmp_path / "erased"
    path.write_bytes(b"\xef\xbb\xbfP-00000000000000FF \r\n\r\n# a note\r\n")
    assert read_erasures(path) == {255}

    for content, said in ((b"", "is empty"), (b"#\nana\n", "line 2"), ("P-1".encode("utf-16"), "UTF-8")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=said):
            read_erasures(path)
