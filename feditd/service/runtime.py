"""What all roles of one process share: the site, its stores and its keys."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from feditd.config import Site, load_site
from feditd.config.feeds import KAFKA_FEED
from feditd.errors import InputError
from feditd.learning.registry import Registry
from feditd.service.monitoring.arrivals import Arrivals
from feditd.service.site_changes import SiteChanges
from feditd.storage.database import Database
from feditd.storage.keys import Keys, create_secret, find_secret, has_key
from feditd.storage.leases import Leases
from feditd.stream.archive.events import EventArchive
from feditd.stream.archive.segments import Segments
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.days.classifier import Classifier
from feditd.stream.identity.people import People
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.earlier_records import EarlierRecords
from feditd.stream.parsing.origins import open_origins
from feditd.stream.parsing.parser import Parser
from feditd.stream.sequencer.intake import Intake
from feditd.stream.sequencer.sequencer import Sequencer
from feditd.stream.state.archive import Archive
from feditd.stream.state.base import State
from feditd.stream.state.shard import Shard
from feditd.stream.state.sqlite import SqliteState

if TYPE_CHECKING:
    from feditd.service.kafka.broker import Broker

DATABASE_FILE, STATE_FILE = "feditd.db", "state.db"


@dataclass(frozen=True)
class Stores:
    """Where a site's data is. Without `kafka`, `redis` and `database`, all of it is in the folder `data`."""

    data: Path
    kafka: str | None = None
    redis: str | None = field(default=None, repr=False)
    database: str | None = field(default=None, repr=False)
    create: bool = True

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self.data / DATABASE_FILE}"

    @property
    def may_hold_a_site(self) -> bool:
        """Opening an embedded database that is not there would create it."""
        return bool(self.database) or (self.data / DATABASE_FILE).exists()

    def lock(self, stack: ExitStack) -> bool:
        """Become the one process that writes an embedded site's days, until `stack` closes, unless another is."""
        try:
            stack.enter_context(filelock.FileLock(self.data / "lock", timeout=0, thread_local=False))
        except filelock.Timeout:
            return False
        return True

    def existing(self) -> "Stores":
        """For commands that look after a service, and must not create one by mistake."""
        if not self.may_hold_a_site:
            raise InputError("holds no service's data; pass --data or --database", self.data)
        return replace(self, create=False)


class Runtime:
    def __init__(self, site: Site, stores: Stores, clock: Callable[[], float] = time.time) -> None:
        """Create or upgrade the database, and check the key against it."""
        self.site = site
        self.stores = stores
        self.clock = clock
        stores.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not stores.database:
            _private_file(stores.data / DATABASE_FILE)
        self.database = Database(stores.database_url)
        self.database.migrate()
        if not stores.create and not has_key(self.database):
            self.database.close()
            raise InputError("no service has used this database yet; start `feditd serve` on it first")
        self.keys = Keys(self.database, self._key())
        self.identities = Identities(site, self.keys.secret("pseudonyms"))
        self.people = People(self.database, self.keys, self.identities)
        self.broker = _open_broker(stores.kafka, site) if stores.kafka else None
        self.arrivals = Arrivals(self.database, clock)
        self.registry = Registry(self.database, clock)
        self.destinations = [*([KAFKA_FEED] if self.broker else []), *site.feeds]  # of the SOC's feed
        count = int(self.database.fixed("shards", b"%d" % (site.kafka.shards if self.broker else 1)))
        if self.broker and "shards" in site.kafka.model_fields_set and count != site.kafka.shards:
            raise InputError(f"kafka.shards is {site.kafka.shards}, but this site's data was created with {count}")
        self.state: State = (
            _open_redis(stores.redis, f"{site.kafka.prefix}:{self.keys.secret('namespace').hex()[:8]}")
            if stores.redis
            else SqliteState(_private_file(stores.data / STATE_FILE))
        )
        self.shards = [Shard(number, self.state, Archive(self.database, clock)) for number in range(count)]
        segments = Segments(self.keys.seal("segments"))
        hasher = ValueHasher(self.keys.secret("archive index"), self.keys.secret("masks"))
        self.events = EventArchive(self.database, self.people, segments, self.shards, hasher)
        if stores.create:
            self.people.record_first_accounts()
        self.site_changes = SiteChanges(site, self.database, self.people, self.identities)
        if stores.create:  # no command that only looks after the service merges anyone
            self.site_changes.store(clock())
        open_origins(site.address_databases)  # a faulty file stops the start, and not every request
        self.earlier_records = EarlierRecords()  # for every parser of this process
        self.intake = Intake(Classifier(site, self.identities), self.people, count, self.site_changes.former_zones)

    def sequencer(self, shard: int) -> Sequencer:
        """Take a shard over."""
        grace_s = self.site.service.grace_hours * 3600
        return Sequencer(self.shards[shard], self.events, self.intake, grace_s, self.clock)

    def parser(self, format: str | None = None, *, stream: bool = False, written: float | None = None) -> Parser:
        return Parser(self.site, format, stream=stream, written=written, earlier=self.earlier_records)

    def leases(self) -> Leases:
        """The embedded service is the only process, so after a restart it need not wait for its own leases to end."""
        return Leases(self.database, self.clock, None if self.broker else "embedded")

    def token(self) -> str:
        """The token that the HTTP API asks for."""
        path = self.stores.data / "token"
        return find_secret("FEDITD_TOKEN", path) or create_secret(path)

    def close(self) -> None:
        if self.broker:
            self.broker.close()
        self.state.close()
        self.database.close()

    def _key(self) -> str:
        path = self.stores.data / "key"
        in_use = has_key(self.database)
        if key := find_secret("FEDITD_KEY", path):
            return key
        if in_use:
            raise InputError("the database needs its key: restore this file, or set FEDITD_KEY", path)
        return create_secret(path)


def open_existing(site_file: Path | None, data: Path, database: str | None) -> closing[Runtime]:
    """For commands that look after a service."""
    return closing(Runtime(load_site(site_file), Stores(data, database=database).existing()))


# A command that looks after a service needs neither client, and would spend a quarter of its time importing them.
def _open_broker(servers: str, site: Site) -> "Broker":
    from feditd.service.kafka.broker import Broker

    return Broker(servers, site.kafka)


def _open_redis(url: str, prefix: str) -> State:
    from feditd.stream.state.redis import RedisState

    return RedisState(url, prefix)


def _private_file(path: Path) -> Path:
    path.touch(mode=0o600)
    return path
