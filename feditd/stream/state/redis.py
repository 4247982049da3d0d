"""Hot state in Redis, for a cluster: one hash for each shard and table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from feditd.errors import InputError, StaleOwnerError, UnavailableError
from feditd.stream.state.base import TABLES, Table, Writes

_CLAIM = """
if tonumber(redis.call('GET', KEYS[1]) or 0) > tonumber(ARGV[1]) then return -1 end
redis.call('SET', KEYS[1], ARGV[1])
return redis.call('INCR', KEYS[2])
"""
_DELETE_UNCHANGED = """
for i = 1, #ARGV, 2 do
    if redis.call('HGET', KEYS[1], ARGV[i]) == ARGV[i + 1] then redis.call('HDEL', KEYS[1], ARGV[i]) end
end
"""


class _Packer:
    """redis-py's own looks at every argument in Python first, which takes longer than Redis does to serve them."""

    def pack(self, command: str | bytes, *arguments: str | bytes | int) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]  # type: ignore[arg-type]  # its stub says one


class RedisState:
    def __init__(self, url: str, namespace: str) -> None:
        """Sites that share a server must differ in `namespace`."""
        self._namespace = namespace
        self._commits: dict[int, int] = {}  # how many each shard has had, as of the last one from here
        try:
            # A transaction is never sent twice: whoever sent it reads back how far it got.
            self._client: Any = redis.Redis.from_url(
                url,
                socket_timeout=20,
                socket_connect_timeout=5,
                retry=Retry(NoBackoff(), 0),
                protocol=2,
                command_packer=_Packer(),
            )
        except ValueError:
            raise InputError("Redis is not a URL such as redis://host:6379/0") from None

    def claim(self, shard: int, token: int) -> None:
        with self._reaching():
            commits = self._client.eval(_CLAIM, 2, self._key(shard, "owner"), self._key(shard, "commits"), token)
        if commits < 0:
            raise StaleOwnerError(f"shard {shard} has a newer owner")
        self._commits[shard] = commits

    def commit(self, shard: int, token: int, writes: Writes, *, replace: bool = False) -> None:
        # A replica that took over may have the right owner and lack the last commits, which this one builds on.
        guards = self._key(shard, "owner"), self._key(shard, "commits")
        with self._reaching(), self._client.pipeline() as transaction:
            transaction.watch(*guards)
            if [int(value or 0) for value in transaction.mget(guards)] != [token, self._commits.get(shard)]:
                raise StaleOwnerError(f"shard {shard} has another owner, or Redis lost some of its state")
            transaction.multi()
            transaction.incr(self._key(shard, "commits"))
            if replace:
                transaction.unlink(*(self._key(shard, table) for table in TABLES))
            for table, entries in writes.items():
                if kept := {key: value for key, value in entries.items() if value is not None}:
                    transaction.hset(self._key(shard, table), mapping=kept)
                if len(kept) < len(entries):
                    transaction.hdel(self._key(shard, table), *(entries.keys() - kept.keys()))
            self._commits[shard] = transaction.execute()[0]

    def read(self, shard: int, table: Table, keys: Sequence[str]) -> list[bytes | None]:
        return list(self._read("HMGET", shard, table, *keys)) if keys else []

    def read_all(self, shard: int, table: Table) -> dict[str, bytes]:
        return {key.decode(): value for key, value in self._read("HGETALL", shard, table).items()}

    def sample(self, shard: int, table: Table, most: int) -> dict[str, bytes]:
        flat = self._read("HRANDFIELD", shard, table, most, "WITHVALUES")
        return {key.decode(): value for key, value in zip(flat[::2], flat[1::2], strict=True)}

    def count(self, shard: int, table: Table) -> int:
        return int(self._read("HLEN", shard, table))

    def delete_unchanged(self, shard: int, table: Table, entries: Mapping[str, bytes]) -> None:
        with self._reaching():
            self._client.eval(
                _DELETE_UNCHANGED, 1, self._key(shard, table), *(part for pair in entries.items() for part in pair)
            )

    def clear(self, shards: int) -> None:
        """Forget everything, owners included."""
        with self._reaching():
            for shard in range(shards):
                self._client.unlink(*(self._key(shard, name) for name in (*TABLES, "owner", "commits")))

    def close(self) -> None:
        self._client.close()

    def _key(self, shard: int, name: str) -> str:
        return f"{self._namespace}:{{{shard}}}:{name}"

    def _read(self, command: str, shard: int, table: Table, *arguments: str | int) -> Any:
        """A demoted primary goes on answering reads, with old data. It refuses the write that goes along with each."""
        with self._reaching(), self._client.pipeline(transaction=False) as both:
            both.execute_command(command, self._key(shard, table), *arguments)
            return both.unlink(self._key(shard, "never set")).execute()[0]

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            # After a failover the address leads to the new primary, but only for new connections.
            self._client.connection_pool.disconnect(inuse_connections=False)
            # A failed transaction's message quotes its command, values and all.
            raise UnavailableError(f"Redis failed: {str(error).rpartition('caused error: ')[2][:200]}") from None
