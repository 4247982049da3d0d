"""One connection pool and one way to write, for SQLite and PostgreSQL alike."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from feditd.errors import InputError, UnavailableError

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)
# SQLite numbers rows itself only in a column of exactly the type INTEGER.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

settings = sa.Table(
    "settings",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

Item = TypeVar("Item")
_MIGRATION_LOCK = 0xFED17D
_BUSY_TIMEOUT_S = 60
_ABANDONED_AFTER_S = 30
_SNAPSHOTS_AT_ONCE = 6  # their readers also need a second connection, of the 15 in the pool
# A server that vanishes without closing its connections is noticed in half a minute, and not after two hours.
_CONNECTING = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
_READ_ONLY = "25006"
# PostgreSQL's codes for a missing privilege, table or schema and for damaged data or indexes, and SQLite's for damage.
_STORE_FAULTS = {"42501", "42P01", "3F000", "XX001", "XX002", "SQLITE_CORRUPT", "SQLITE_NOTADB"}


class Database:
    def __init__(self, url: str) -> None:
        """`url` is `sqlite:///FILE` or `postgresql://…`. Nothing connects until the first use."""
        try:
            parsed = sa.make_url(url.replace("postgres://", "postgresql://", 1))
        except (sa.exc.ArgumentError, ValueError):
            raise InputError("the database is not a URL such as postgresql://user@host/feditd") from None
        self._write_failed = False
        self._snapshots = threading.Semaphore(_SNAPSHOTS_AT_ONCE)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        # Without `hide_parameters`, an error would print the row that it was about.
        if self.is_sqlite:
            arguments = {"timeout": _BUSY_TIMEOUT_S, "isolation_level": None}
            self.engine = sa.create_engine(parsed, hide_parameters=True, connect_args=arguments, max_overflow=64)
            sa.event.listen(self.engine, "connect", configure_sqlite)
        elif parsed.get_backend_name() == "postgresql":
            self.engine = sa.create_engine(
                parsed.set(drivername="postgresql+psycopg"),
                hide_parameters=True,
                pool_pre_ping=True,
                # Behind a pooler, the next transaction may run on a server connection that lacks a prepared statement.
                connect_args=_CONNECTING | {"prepare_threshold": None},
            )
            sa.event.listen(self.engine, "connect", _send_arrays_as_bytes)
            sa.event.listen(self.engine, "before_cursor_execute", _receive_as_bytes)
            sa.event.listen(self.engine, "handle_error", _leave_standby)
        else:
            raise InputError("the database must be PostgreSQL or SQLite")

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Raises `UnavailableError` if the database cannot be reached, or cannot do its work for now."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError as error:
            raise UnavailableError("the database failed: every connection to it is busy") from error
        except sa.exc.DBAPIError as error:
            if not _is_fault_of_store(error):
                raise
            raise UnavailableError(f"the database failed: {str(error.orig).splitlines()[0]}") from error

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """As `read`, but every statement sees the database as the first one did."""
        with self._snapshots, self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, durable when the block ends and undone if it raises."""
        try:
            with self.read() as connection, connection.begin():
                connection.exec_driver_sql(
                    "BEGIN IMMEDIATE"
                    if self.is_sqlite
                    # Otherwise a paused process would hold its locks and block the one that takes over its work.
                    else f"SET LOCAL idle_in_transaction_session_timeout = '{_ABANDONED_AFTER_S}s'"
                )
                yield connection
        except UnavailableError:
            self._write_failed = True
            raise

    def probe(self) -> None:
        """Raise unless the database answers. After a failed write, test a write too: reads work on a full disk."""
        with self.read() as connection:
            connection.execute(sa.select(1))
        if self._write_failed:
            with self.write() as connection:
                upsert(connection, settings, [{"name": "probe", "value": b""}])
                connection.execute(sa.delete(settings).filter_by(name="probe"))
            self._write_failed = False

    def migrate(self) -> None:
        """Create or upgrade the tables. Several processes may call this at once."""
        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            try:
                command.upgrade(alembic_config(connection), "heads")
            except CommandError:
                raise InputError("the database was written by a newer feditd; upgrade this one") from None

    def fixed(self, name: str, proposal: bytes) -> bytes:
        """Return the setting `name`, first storing `proposal` as its permanent value if it has none."""
        with self.write() as connection:
            connection.execute(insert(connection, settings).on_conflict_do_nothing(), {"name": name, "value": proposal})
            return read_setting(connection, name) or b""

    def close(self) -> None:
        self.engine.dispose()


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def upsert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows; where one has the primary key of a stored row, overwrite the columns that it gives."""
    if rows:
        connection.execute(_overwriting(insert(connection, table), table, rows[0]), rows)


def upsert_columns(connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]) -> None:
    """`upsert` for thousands of rows with distinct keys, which PostgreSQL takes several times as fast as arrays."""
    if connection.dialect.name == "sqlite":
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        upsert(connection, table, rows)
    else:
        connection.execute(_overwriting(_insert_arrays(table, columns), table, columns))


def insert_columns(
    connection: sa.Connection,
    table: sa.Table,
    names: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    unless_present: bool = False,
) -> None:
    """Insert any number of rows: tuples of numbers, text or bytes for `names`, which are in the table's order."""
    for some in in_chunks(rows, 500):
        if connection.dialect.name == "sqlite":  # SQLAlchemy would take longer over each row than SQLite does
            each = sqlite.insert(table).values({name: sa.bindparam(name) for name in names})
            each = each.on_conflict_do_nothing() if unless_present else each
            connection.exec_driver_sql(str(each.compile(connection)), list(some))
        else:
            whole = _insert_arrays(table, _by_column(names, some))
            connection.execute(whole.on_conflict_do_nothing() if unless_present else whole)


def insert_numbered(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> Sequence[int]:
    """As `insert_columns`, and return the `id` that each row got."""
    if connection.dialect.name == "sqlite":  # its one writer gets consecutive ids
        insert_columns(connection, table, names, rows)
        last = connection.scalar(sa.select(sa.func.last_insert_rowid())) or 0
        return range(last - len(rows) + 1, last + 1)
    statements = (_insert_arrays(table, _by_column(names, some)) for some in in_chunks(rows, 500))
    return sorted(id for statement in statements for id in connection.scalars(statement.returning(table.c.id)))


def _by_column(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _insert_arrays(table: sa.Table, columns: Mapping[str, Sequence[Any]]) -> postgresql.Insert:
    arrays = (sa.func.unnest(sa.literal(values, sa.ARRAY(table.c[name].type))) for name, values in columns.items())
    return postgresql.insert(table).from_select(list(columns), sa.select(*arrays))


def _overwriting(statement: sqlite.Insert | postgresql.Insert, table: sa.Table, names: Iterable[str]) -> sa.Insert:
    changed = {name: statement.excluded[name] for name in names if not table.c[name].primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def compress_quickly(connection: sa.Connection) -> None:
    """For this transaction, have PostgreSQL compress long values with LZ4 if it can. Its own method is far slower."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(
            "SELECT set_config(name, 'lz4', true) FROM pg_settings"
            " WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
        )


def update_each(connection: sa.Connection, key: sa.Column[Any], changes: Mapping[Any, dict[str, Any]]) -> None:
    """Update rows by `key`, in order. Consecutive changes to the same columns are batched."""
    statement = sa.update(key.table).where(key == sa.bindparam("wanted"))
    for names, alike in itertools.groupby(changes.items(), lambda change: set(change[1])):
        if names:
            connection.execute(statement, [values | {"wanted": wanted} for wanted, values in alike])


def in_chunks(items: Sequence[Item], size: int = 5000) -> Iterator[Sequence[Item]]:
    """Split values for `IN`, since a statement's number of parameters is limited."""
    return (items[start : start + size] for start in range(0, len(items), size))


def read_frame(connection: sa.Connection, query: sa.Select[Any], schema: pl.Schema) -> pl.DataFrame:
    """Read many rows of numbers, text or bytes."""
    with connection.execute(query) as result:
        columns = list(zip(*result.cursor.fetchall(), strict=True)) or [()] * len(schema)
    return pl.DataFrame(
        [pl.Series(name, values, schema[name], strict=False) for name, values in zip(schema, columns, strict=True)]
    )


def read_setting(connection: sa.Connection, name: str) -> bytes | None:
    value: bytes | None = connection.scalar(sa.select(settings.c.value).where(settings.c.name == name))
    return value


def configure_sqlite(connection: Any, _: object = None) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = FAST"):
        connection.execute(f"PRAGMA {pragma}")


def _is_fault_of_store(error: sa.exc.DBAPIError) -> bool:
    """Whether the database is at fault rather than the statement's values, so that a retry may work."""
    code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", None)
    unreachable = error.connection_invalidated or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
    return unreachable or code in _STORE_FAULTS


def _leave_standby(context: sa.engine.ExceptionContext) -> None:
    """Drop a connection to a read-only standby: after a failover, only new connections reach the new primary."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _send_arrays_as_bytes(connection: Any, _: object) -> None:
    from psycopg.types.array import ListBinaryDumper

    connection.adapters.register_dumper(list, ListBinaryDumper)


def _receive_as_bytes(connection: Any, cursor: Any, statement: str, values: Any, context: Any, many: bool) -> None:
    """A query with the option `binary` gets its rows so. As text, bytes come in hexadecimal, which is far slower."""
    from psycopg.pq import Format

    if context and context.execution_options.get("binary"):
        cursor.format = Format.BINARY


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config
