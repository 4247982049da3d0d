"""One contract for hot state, in SQLite and in Redis."""

import secrets
from contextlib import closing

import pytest

from feditd.errors import StaleOwnerError, UnavailableError
from feditd.stream.state.redis import RedisState
from feditd.stream.state.sqlite import SqliteState
from tests.servers import free_port


@pytest.fixture(params=["sqlite", "redis"])
def state(request, tmp_path):
    if request.param == "redis":
        state = RedisState(request.getfixturevalue("redis").url, secrets.token_hex(4))
    else:
        state = SqliteState(tmp_path / "state.db")
    with closing(state):
        state.claim(0, 5)
        state.commit(0, 5, {"days": {"a": b"1", "b": b"\0\xff"}, "owed": {"a": b"x", "b": b"y"}})
        yield state


def test_reads_what_was_committed_in_that_shard_and_table(state):
    assert state.read(0, "days", ["b", "missing", "a"]) == [b"\0\xff", None, b"1"]
    assert state.read_all(0, "owed") == {"a": b"x", "b": b"y"}
    assert (state.count(0, "days"), state.count(1, "days"), state.read(0, "days", [])) == (2, 0, [])
    assert state.sample(0, "owed", 1) in ({"a": b"x"}, {"b": b"y"})
    assert state.sample(1, "owed", 1) == {}


def test_none_deletes(state):
    state.commit(0, 5, {"days": {"a": None, "c": b"3"}})

    assert state.read_all(0, "days").keys() == {"b", "c"}


def test_replace_empties_every_table_first(state):
    state.commit(0, 5, {"days": {"c": b"3"}}, replace=True)

    assert (state.read_all(0, "days"), state.read_all(0, "owed")) == ({"c": b"3"}, {})


def test_an_earlier_owner_can_neither_write_nor_claim(state):
    state.claim(0, 6)

    with pytest.raises(StaleOwnerError):
        state.commit(0, 5, {"days": {"a": b"late"}})
    with pytest.raises(StaleOwnerError):
        state.claim(0, 5)
    assert state.read(0, "days", ["a"]) == [b"1"]


def test_settling_keeps_what_changed_meanwhile(state):
    taken = state.read_all(0, "owed")
    state.commit(0, 5, {"owed": {"b": b"newer"}})
    state.delete_unchanged(0, "owed", taken)

    assert state.read_all(0, "owed") == {"b": b"newer"}


def test_redis_that_is_down_is_unavailable():
    with pytest.raises(UnavailableError, match="Redis failed"):
        RedisState(f"redis://127.0.0.1:{free_port()}", "site").count(0, "days")
