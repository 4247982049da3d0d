"""Roles start again by themselves, and readiness tells the truth meanwhile."""

import asyncio
import threading
from contextlib import ExitStack, closing, contextmanager

import polars as pl
import pytest
import sqlalchemy as sa
from prometheus_client import REGISTRY

from feditd.errors import UnavailableError
from feditd.service.kafka.consumer import take_or_set_aside
from feditd.service.kafka.record_lines import Fetched
from feditd.service.supervisor import Supervisor, idle
from feditd.storage.database import Database, read_setting, settings, upsert
from tests.servers import wait_for


@contextmanager
def running(*arguments):
    supervisor = Supervisor(*arguments)
    supervisor.start()
    try:
        yield supervisor
    finally:
        supervisor.stop()


def is_up(role):
    return REGISTRY.get_sample_value("feditd_role_up", {"role": role})


@pytest.mark.parametrize("kind", [ValueError, pl.exceptions.PanicException, asyncio.CancelledError, SystemExit])
def test_a_role_starts_again_whatever_it_raised(kind):
    mended = threading.Event()

    def role(heartbeat):
        heartbeat.beat()
        if not mended.is_set():
            raise kind
        idle(heartbeat)

    with running({"intake": role}) as supervisor:
        wait_for(lambda: supervisor.faults() == {"intake": kind.__name__} and not is_up("intake"))
        mended.set()
        wait_for(lambda: not supervisor.faults() and is_up("intake"))


def test_no_role_is_ready_while_the_database_hangs(monkeypatch):
    monkeypatch.setattr("feditd.service.supervisor._PROBE_STALLED_AFTER_S", 0.5)
    monkeypatch.setattr("feditd.service.supervisor._PROBE_EVERY_S", 0.01)
    answering = threading.Event()
    answering.set()

    with running({"api": idle}, lambda: answering.wait() and None) as supervisor:
        wait_for(lambda: not supervisor.faults())
        answering.clear()
        wait_for(lambda: supervisor.faults() == {"api": "the database does not answer"} and not is_up("api"))
        answering.set()
        wait_for(lambda: is_up("api"))


def test_a_writer_that_is_paused_loses_its_locks_and_its_transaction(postgres, monkeypatch):
    def write(connection, value):
        upsert(connection, settings, [{"name": "contested", "value": value}])

    with closing(Database(postgres.new_database())) as database:
        database.migrate()
        monkeypatch.setattr("feditd.storage.database._ABANDONED_AFTER_S", 2)
        paused = ExitStack()
        write(paused.enter_context(database.write()), b"paused")
        monkeypatch.undo()

        with database.write() as connection:
            write(connection, b"successor")

        with pytest.raises(UnavailableError):
            paused.close()
        with database.read() as connection:
            assert read_setting(connection, "contested") == b"successor"


def test_a_database_that_can_be_read_but_not_written_fails_its_probe(tmp_path):
    def set_pragma(pragma):
        with database.read() as connection:  # the pool's one connection
            connection.exec_driver_sql(f"PRAGMA {pragma}")

    with closing(Database(f"sqlite:///{tmp_path}/db")) as database:
        database.migrate()
        set_pragma("query_only = ON")
        with pytest.raises(UnavailableError), database.write() as connection:
            upsert(connection, settings, [{"name": "a", "value": b""}])

        with pytest.raises(UnavailableError):
            database.probe()
        set_pragma("query_only = OFF")
        database.probe()


def test_no_record_is_blamed_when_every_connection_is_busy(tmp_path):
    lines = pl.DataFrame({"line": [0], "text": ["{}"]})
    with closing(Database(f"sqlite:///{tmp_path}/db")) as database:
        database.engine = sa.create_engine(database.engine.url, pool_size=1, max_overflow=0, pool_timeout=0.01)

        with database.read(), pytest.raises(UnavailableError, match="busy"):
            take_or_set_aside(
                Fetched("t", "t", lines, lines["line"], pl.Series([True])),
                lambda _: database.probe(),
                lambda rejected: pytest.fail(rejected["reason"][0]),
            )
