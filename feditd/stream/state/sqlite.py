"""Hot state in an SQLite file, for the embedded service."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from feditd.errors import StaleOwnerError, UnavailableError
from feditd.storage.database import configure_sqlite
from feditd.stream.state.base import Table, Writes

_SCHEMA = """
CREATE TABLE IF NOT EXISTS owners (shard INTEGER PRIMARY KEY, token INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS entries (shard INTEGER, name TEXT, key TEXT, value BLOB NOT NULL, UNIQUE (shard, name, key));
"""
_WHERE = "FROM entries WHERE shard = ? AND name = ?"


class SqliteState:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._sampled: dict[tuple[int, Table], str] = {}  # the last key
        self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        with self._use() as connection:
            configure_sqlite(connection)
            connection.execute("PRAGMA cache_size = -131072")
            connection.executescript(_SCHEMA)

    def claim(self, shard: int, token: int) -> None:
        with self._transaction() as connection:
            if self._owner(shard) > token:
                raise StaleOwnerError(f"shard {shard} has a newer owner")
            connection.execute("REPLACE INTO owners VALUES (?, ?)", (shard, token))

    def commit(self, shard: int, token: int, writes: Writes, *, replace: bool = False) -> None:
        with self._transaction() as connection:
            if self._owner(shard) != token:
                raise StaleOwnerError(f"shard {shard} has another owner")
            if replace:
                connection.execute("DELETE FROM entries WHERE shard = ?", (shard,))
            for table, entries in writes.items():
                connection.executemany(
                    "INSERT INTO entries VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                    ((shard, table, key, value) for key, value in entries.items() if value is not None),
                )
                connection.executemany(
                    f"DELETE {_WHERE} AND key = ?", ((shard, table, k) for k, value in entries.items() if value is None)
                )

    def read(self, shard: int, table: Table, keys: Sequence[str]) -> list[bytes | None]:
        found = self._select(shard, table, "AND key IN (SELECT value FROM json_each(?))", json.dumps(keys))
        return [found.get(key) for key in keys]

    def read_all(self, shard: int, table: Table) -> dict[str, bytes]:
        return self._select(shard, table, "")

    def sample(self, shard: int, table: Table, most: int) -> dict[str, bytes]:
        """Goes round the keys in order, since a random sample would read them all."""
        after, following = self._sampled.get((shard, table), ""), "AND key {} ? ORDER BY key LIMIT ?".format
        found = self._select(shard, table, following(">"), after, most)
        found |= self._select(shard, table, following("<="), after, most - len(found))
        self._sampled[shard, table] = next(reversed(found), "")
        return found

    def count(self, shard: int, table: Table) -> int:
        with self._use() as connection:
            return int(connection.execute(f"SELECT count(*) {_WHERE}", (shard, table)).fetchone()[0])

    def delete_unchanged(self, shard: int, table: Table, entries: Mapping[str, bytes]) -> None:
        with self._transaction() as connection:
            rows = ((shard, table, key, value) for key, value in entries.items())
            connection.executemany(f"DELETE {_WHERE} AND key = ? AND value = ?", rows)

    def close(self) -> None:
        with self._use() as connection:
            connection.close()

    def _select(self, shard: int, table: Table, clause: str, *values: object) -> dict[str, bytes]:
        with self._use() as connection:
            return dict(connection.execute(f"SELECT key, value {_WHERE} {clause}", (shard, table, *values)))

    def _owner(self, shard: int) -> int:
        return int(
            self._connection.execute("SELECT max(token) FROM owners WHERE shard = ?", (shard,)).fetchone()[0] or 0
        )

    @contextmanager
    def _use(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"the state file failed: {error}") from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._use() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
