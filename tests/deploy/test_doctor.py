import sqlite3
from contextlib import closing

import pytest
from redis import Redis

from tests.harness import SteppedSite
from tests.servers import free_port


@pytest.fixture
def doctor(cli, tmp_path):
    def failures(*options, site=""):
        (tmp_path / "site.toml").write_text(site)
        status, said, _ = cli("doctor", "--data", tmp_path / "data", "--site", tmp_path / "site.toml", *options)
        failed = {line[7:18].strip(): line[18:] for line in said.splitlines() if line.startswith("FAILED")}
        assert "model" in said
        assert status == bool(failed)
        return failed

    return failures


def test_a_new_site_passes_and_nothing_is_created(doctor, tmp_path):
    assert doctor() == {}
    assert not (tmp_path / "data").exists()


def test_every_fault_is_named_in_one_run(doctor, tmp_path, monkeypatch):
    SteppedSite(tmp_path / "data").close()
    assert doctor() == {}
    (tmp_path / "data" / "key").unlink()
    monkeypatch.setattr("feditd.service.kafka.broker._TIMEOUT_MS", 500)
    nowhere = f"127.0.0.1:{free_port()}"
    site = """
        directory = "absent.csv"
        model.backbone = "absent"
        feeds.chat = { kind = "slack", url = { env = "ABSENT" } }
    """

    failed = doctor("--kafka", nowhere, "--redis", f"redis://:hunter2@{nowhere}", site=site)

    assert failed.keys() == {"site file", "database", "redis", "kafka", "secrets", "model"}
    assert "needs its key" in failed["database"]
    assert "feeds.chat: the variable ABSENT" in failed["secrets"]
    assert "hunter2" not in str(failed)


def test_a_newer_database_is_refused_by_doctor_and_migrate(doctor, tmp_path, cli):
    SteppedSite(tmp_path / "data").close()
    assert cli("migrate", "--data", tmp_path / "data")[0] == 0
    with closing(sqlite3.connect(tmp_path / "data" / "feditd.db")) as connection, connection:
        connection.execute("INSERT INTO alembic_version VALUES ('later')")

    assert "newer feditd" in doctor()["database"]
    assert "newer feditd" in cli("migrate", "--data", tmp_path / "data")[2]


def test_a_redis_that_would_evict_state_fails(doctor, redis):
    assert doctor("--redis", redis.url) == {}
    with Redis.from_url(redis.url) as client:
        client.config_set("maxmemory", "4gb", "maxmemory-policy", "allkeys-lru")
        try:
            assert "noeviction" in doctor("--redis", redis.url)["redis"]
        finally:
            client.config_set("maxmemory", "0", "maxmemory-policy", "noeviction")
