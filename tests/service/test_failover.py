"""A real Redis that fails over, a real PgBouncer, and a database that refuses its work."""

import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from feditd.errors import StaleOwnerError, UnavailableError
from feditd.storage.database import Database, read_setting
from feditd.stream.state.redis import RedisState
from tests.conftest import run_server
from tests.harness import SteppedSite
from tests.logs import night_leak, office_weeks
from tests.servers import PgBouncer, RedisPair


@pytest.fixture
def pair():
    yield from run_server(RedisPair())


@pytest.fixture
def pgbouncer(postgres):
    yield from run_server(PgBouncer(postgres))


def test_writers_and_readers_leave_a_demoted_primary(pair):
    with closing(RedisState(pair.url, "site")) as writer, closing(RedisState(pair.url, "site")) as reader:
        writer.claim(0, 1)
        assert reader.count(0, "days") == 0
        pair.fail_over()
        pair.replica.call("REPLICAOF", "127.0.0.1", pair.replica.port)  # it hears nothing from the new primary

        with pytest.raises(UnavailableError, match="read only"):
            writer.commit(0, 1, {"days": {"a": b"1"}})
        writer.commit(0, 1, {"days": {"a": b"1"}})
        with pytest.raises(UnavailableError, match="read only"):
            reader.count(0, "days")
        assert reader.count(0, "days") == 1


def test_nothing_is_written_on_top_of_state_that_went_back_in_time(pair):
    with closing(RedisState(pair.url, "site")) as state:
        state.claim(0, 1)
        state.commit(0, 1, {"days": {"a": b"1"}})
        pair.stop_replicating()
        state.commit(0, 1, {"days": {"a": b"2"}})
        pair.fail_over(lagging=True)
        state.close()  # as when the old primary died, and the next connection is made without an error

        with pytest.raises(StaleOwnerError):
            state.commit(0, 1, {"days": {"a": b"3"}})
        assert state.read(0, "days", ["a"]) == [b"1"]


def test_a_site_migrates_counts_and_scores_behind_pgbouncer(tmp_path, pgbouncer, starter):
    url = pgbouncer.new_database()
    migrate = [sys.executable, "-m", "feditd", "migrate", "--data", tmp_path, "--database", url]
    assert [process.wait() for process in [subprocess.Popen(migrate) for _ in range(2)]] == [0, 0]

    with closing(SteppedSite(tmp_path, starter, database=url)) as site:
        for number in range(8):  # psycopg would prepare a statement at its sixth use
            assert site.runtime.database.fixed(f"setting {number}", b"1") == b"1"
        site.send(office_weeks("ana"), live=False)
        site.wait()
        site.send(night_leak("ana"))

        assert len(site.findings()) == 1


def test_a_database_that_is_read_only_or_lacks_a_table_is_unavailable_until_it_is_mended(postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as operator:
        with pytest.raises(UnavailableError, match="does not exist"), database.read() as connection:
            read_setting(connection, "shards")
        database.migrate()
        database.close()
        operator.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        with pytest.raises(UnavailableError, match="read-only"):
            database.fixed("a", b"1")
        operator.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")

        assert database.fixed("a", b"1") == b"1"
