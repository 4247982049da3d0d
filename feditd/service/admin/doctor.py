"""Checks of a site's set-up. None creates, migrates or sends anything."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import redis
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from feditd.alerts.feeds.destinations import open_receiver
from feditd.alerts.feeds.http import signing_key
from feditd.alerts.findings.rules import Rules
from feditd.config import Site
from feditd.detector.model.devices import choose_device
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import FeditdError, InputError
from feditd.flows.model.model import FlowModel
from feditd.learning.registry import Registry
from feditd.service.kafka.broker import Broker
from feditd.service.runtime import Stores
from feditd.service.site_changes import SiteChanges, rebuild_advice
from feditd.storage.database import Database, alembic_config, read_setting
from feditd.storage.keys import Keys, find_secret, has_key
from feditd.stream.identity.people import People
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.base import PENDING
from feditd.stream.state.redis import RedisState


@dataclass(frozen=True)
class Result:
    check: str
    passed: bool
    detail: str
    is_due: bool = False  # it passed, but there is something to do


class Doctor:
    def __init__(self, site: Site, stores: Stores, model_folder: Path | None) -> None:
        self._site = site
        self._stores = stores
        self._model_folder = model_folder
        self._active: Model | None = None
        self._shards = site.kafka.shards
        self._changed: tuple[str, ...] = ()

    def examine(self) -> Iterator[Result]:
        """Yield each result as it comes. A failure stops no later check."""
        checks: dict[str, Callable[[], str]] = {"site file": self._site_file, "folder": self._folder}
        checks["database"] = self._database
        checks |= {"redis": self._redis} if self._stores.redis else {}
        checks |= {"kafka": self._kafka} if self._stores.kafka else {}
        checks |= {"secrets": self._secrets, "device": self._device, "model": self._model}
        checks |= {"flow model": self._flow_model} if self._site.flows.model else {}
        for name, check in checks.items():
            try:
                yield Result(name, True, check())
            except FeditdError as error:
                yield Result(name, False, str(error))
            except OSError as error:
                yield Result(name, False, f"{error.filename}: {error.strerror}")
        if self._changed:
            yield Result("rebuild", True, rebuild_advice(self._changed), is_due=True)

    def _site_file(self) -> str:
        Rules(self._site.rules)
        listed = Identities(self._site, bytes(32)).listed()
        return f"time zone {self._site.timezone}, " + (
            f"{len(listed):,} in the directory" if listed else "no directory"
        )

    def _folder(self) -> str:
        data = self._stores.data.absolute()
        nearest = next(folder for folder in (data, *data.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError("is no folder that this user can write in", nearest)
        return f"{data}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free"

    def _database(self) -> str:
        data = self._stores.data
        key = find_secret("FEDITD_KEY", data / "key")
        if not self._stores.may_hold_a_site:
            return "none yet; the first start creates it"
        with closing(Database(self._stores.database_url)) as database:
            with database.read() as connection:
                stored = set(MigrationContext.configure(connection).get_current_heads())
                known = ScriptDirectory.from_config(alembic_config(connection))
                if not stored:
                    return "empty; the first start creates the tables"
                if stored - {script.revision for script in known.walk_revisions()}:
                    raise InputError("it was written by a newer feditd; upgrade this one")
                self._shards = int(read_setting(connection, "shards") or self._shards)
            if not has_key(database):
                return "no site has started on it yet"
            if not key:
                raise InputError("the database needs its key: restore this file, or set FEDITD_KEY", data / "key")
            keys = Keys(database, key)
            if stored != set(known.get_heads()):
                return "the key opens it; `feditd migrate` or the next start upgrades it"
            identities = Identities(self._site, keys.secret("pseudonyms"))
            changes = SiteChanges(self._site, database, People(database, keys, identities), identities)
            self._changed = changes.after.changed
            registry = Registry(database, time.time)
            self._active = registry.load(active) if (active := registry.active_version()) else None
        return "up to date, and the key opens it"

    def _redis(self) -> str:
        url = str(self._stores.redis)
        with closing(RedisState(url, "feditd:doctor")) as state:
            state.delete_unchanged(0, PENDING, {})  # runs a script, as the roles do
        with redis.Redis.from_url(url, socket_timeout=10) as client:
            try:
                memory = client.info("memory")
            except redis.RedisError:
                return "answers, but does not tell its eviction policy, which must not be allkeys"
        if memory.get("maxmemory") and (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
            raise InputError(f"under {policy} it would drop parts of open days; set maxmemory-policy to noeviction")
        return "answers, and evicts none of the site's keys"

    def _kafka(self) -> str:
        settings = self._site.kafka
        with closing(Broker(str(self._stores.kafka), settings)) as broker:
            wanted = [*settings.topics, broker.frames, broker.findings, broker.rejected]
            present = broker.describe(wanted)
            if frames := present.get(broker.frames):
                broker.keep_all_frames(validate_only=True)
                broker.delete_frames({0: 0})  # no frame is below that offset
        way = "TLS" if settings.uses_tls else "plain text"
        missing = ", ".join(topic for topic in wanted if topic not in present)
        login = f" with {settings.sasl.mechanism}" if settings.sasl else ""
        said = f"answers over {way}{login}" + (f"; the first start creates {missing}" if missing else "")
        if frames and frames.partitions < self._shards:
            said += f"; the next start gives {broker.frames} a partition for each of the {self._shards} shards"
        return said

    def _secrets(self) -> str:
        site = self._site
        find_secret("FEDITD_TOKEN", self._stores.data / "token")
        for name, feed in site.feeds.items():
            try:
                with open_receiver(feed, time.time):
                    pass
            except InputError as error:
                raise InputError(f"feeds.{name}: {error}") from None
        for response in site.responses.values():
            signing_key(response.secret.read())
        if site.access.oidc:
            site.access.oidc.client_secret.read()
        return "all can be read" + ("; `feditd feed test NAME` tries a feed" if site.feeds else "")

    def _device(self) -> str:
        if choose_device(self._site.model) == "cpu":
            return "cpu"
        import torch

        return f"cuda, {torch.cuda.get_device_name()}"

    def _model(self) -> str:
        given = Model.load(self._model_folder)
        model = Scorer(self._active or given, self._site.model).model
        return f"{model.version} ({model.card.layer}) loads with its backbone"

    def _flow_model(self) -> str:
        return f"{FlowModel.load(Path(str(self._site.flows.model))).version} loads"
