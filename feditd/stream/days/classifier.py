"""Classifying events: whose each is, on which local day, and which behaviours it shows."""

import itertools
import re
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.stream.columnar.distinct import distinct, each_distinct, nulls, spread, where
from feditd.stream.columnar.memo import Memo
from feditd.stream.days.local_time import local_times
from feditd.stream.days.objects import HOST, MAILBOX, ObjectHasher
from feditd.stream.events import ACTIONS, EVENT, Action
from feditd.stream.identity.addresses import one_address
from feditd.stream.identity.resolver import Identities
from feditd.stream.rules.definitions import enabled_rules
from feditd.stream.rules.matcher import Matcher
from feditd.stream.rules.matches import MATCHED
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, REMOTE_ACCESS_TOOL, VOCABULARY_VERSION
from feditd.stream.vocabulary.domains import Categories, SiteKind, kind_by_proxy

LOGGED = pl.Schema({name: kind for name, kind in EVENT.items() if name != "line"})
# What the archive keeps of an event.
ARCHIVED = pl.Schema(
    {
        "person": pl.Int64,
        "day": pl.Int32,  # the person's local date, in days since 1970
        "second": pl.Int32,  # on their wall clock
        "behaviours": pl.Binary,  # a byte for the number of each, in rising order
    }
    | LOGGED
)
CLASSIFIED = pl.Schema(
    ARCHIVED
    | MATCHED
    | {
        "position": pl.Int64,  # within its origin
        "fingerprint": pl.UInt64,  # of the event's id and action; null without an id
        "live": pl.Boolean,  # false in a backfill
        "vocabulary": pl.UInt8,  # the version that found its behaviours; null for the current one
        # The hashed value of each kind that a behaviour may remember.
        "machine_mark": pl.Int64,
        "address_mark": pl.Int64,
        "subject_mark": pl.Int64,
        "objects": pl.Binary,  # what it touched, as `ObjectHasher` packs it
    }
)

_WEB = ("web_visit", "upload", "download", "paste")
_FILES = ("file_read", "file_write", "file_copy", "upload", "download")
_RECIPIENT_KINDS = ("competitor", "personal", "outside")  # the riskiest first
_TESTED = sorted({name for behaviour in BEHAVIOURS for name in behaviour.test.meta.root_names()})
_TESTS = [behaviour.test.fill_null(False).alias(behaviour.name) for behaviour in BEHAVIOURS]
_SITE = pl.Schema({"hash": pl.Int64, "site_kind": SiteKind, "firm": pl.Boolean})
_REMEMBERED = 1 << 16


class Classifier:
    """Classifies each event by itself: the result never depends on what else is in the batch."""

    def __init__(self, site: Site, identities: Identities) -> None:
        self._zone = site.timezone
        self._categories = Categories(site)
        self._matcher = Matcher(enabled_rules(site.rules), identities.hash_value)
        self._accounts = Memo(identities.resolve)
        self._hosts, self._programs = (Memo.of(identities.hash_value, pl.Int64) for _ in range(2))
        self._addresses = Memo.of(lambda address: identities.hash_value(one_address(address)), pl.Int64)
        self._sites = Memo(lambda origins: pl.DataFrame([*map(self._look_up_site, origins)], _SITE, orient="row"))
        self._recipient = lru_cache(_REMEMBERED)(self._look_up_recipient)
        self._recipient_kind = lru_cache(_REMEMBERED)(self._categories.of_recipient)
        self._known_behaviours: dict[tuple[Any, ...], bytes] = {}
        self._objects = ObjectHasher(identities.object_hasher)
        self.identities = identities

    def classify(self, events: pl.DataFrame, *, live: bool | pl.Series = True) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the classified events in the order of `events`, and the accounts seen (`user`, `person`)."""
        events = self.identities.with_listed_domains(events.rechunk())
        accounts, places = self._accounts.look_up(events["user"])
        local = local_times(events, accounts["zone"].gather(places), self._zone)
        origins = _origins(events)
        site, site_kind = self._web(events, origins)
        mailbox, *mail = self._mail(events)
        program = _targets(events, "process_start").str.extract(r"[^/\\]+$", 0)
        tool = each_distinct(program, lambda name: bool(re.match(REMOTE_ACCESS_TOOL, name)), pl.Boolean)
        program_or_server = program.fill_null(where(_targets(events, "logon"), events["category"] == "network"))
        host, address = self._hosts.column(events["host"]), self._addresses.column(events["address"])
        tested = [site_kind, *mail, _extensions(events), tool.alias("remote_access_tool")]
        behaviours = self._behaviours(events.hstack(tested))
        columns = {
            "position": events["line"],
            "person": accounts["person"].gather(places),
            "day": (local // DAY_S).cast(pl.Int32),
            "second": (local % DAY_S).cast(pl.Int32),
            "behaviours": behaviours,
            "fingerprint": _fingerprints(events),
            "live": live if isinstance(live, pl.Series) else pl.repeat(live, events.height, eager=True),
            "vocabulary": pl.repeat(VOCABULARY_VERSION, events.height, dtype=pl.UInt8, eager=True),
            "machine_mark": host,
            "address_mark": address.fill_null(host),
            "subject_mark": site.fill_null(mailbox).fill_null(self._programs.column(program_or_server)),
            "objects": self._objects.hashes(events, origins, behaviours),
        }
        classified = pl.DataFrame(columns).hstack(events[LOGGED.names()])
        return self._matcher.with_matches(classified)[CLASSIFIED.names()], accounts["user", "person"][places.unique()]

    def _behaviours(self, events: pl.DataFrame) -> pl.Series:
        """Few events differ in what the tests look at, so each such situation is tested once."""
        situations = events[_TESTED]
        keys = situations.hash_rows()
        firsts = keys.arg_unique()
        rows = situations[firsts].rows()
        known = self._known_behaviours
        if not all(row in known for row in rows):
            known = self._known_behaviours = known if len(known) < _REMEMBERED else {}
            passed = situations[firsts].select(_TESTS).to_numpy()
            known.update(zip(rows, (bytes(np.flatnonzero(tests).tolist()) for tests in passed), strict=True))
        places = keys.replace_strict(keys.gather(firsts), pl.int_range(len(rows), eager=True), return_dtype=pl.UInt32)
        return spread([known[row] for row in rows], places, pl.Binary)

    def _web(self, events: pl.DataFrame, origins: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the hashed value of each event's site, and its `site_kind`."""
        sites, places = self._sites.look_up(origins)
        hashes, kind, firm = (column.gather(places) for column in sites)
        if events["category"].null_count() < events.height:
            by_proxy = each_distinct(events["category"], kind_by_proxy, SiteKind)
            kind = by_proxy.zip_with(by_proxy.is_not_null() & ~firm.fill_null(False), kind)
        return hashes, kind.alias("site_kind")

    def _look_up_site(self, origin: str) -> tuple[int | None, str | None, bool]:
        if not (found := HOST.match(origin.rpartition("/")[2].lower())):
            return None, None, False
        return (
            self.identities.hash_value(found[1]),
            self._categories.of_site(found[1]),
            self._categories.is_firm(found[1]),
        )

    def _mail(self, events: pl.DataFrame) -> list[pl.Series]:
        """Return the hashed value of each mail's riskiest mailbox, `recipients`, and a flag for each kind of them.

        The grantees of a forwarding rule, a share or a permission are read as recipients.
        """
        found = _targets(events, "mail_send").fill_null(events["grantee"]).str.extract_all(MAILBOX)
        counts = found.list.len()
        # Mail whose recipients are not logged is still mail.
        flags = np.zeros((len(_RECIPIENT_KINDS) + 1, events.height), bool)
        hashes = nulls(pl.Int64, events.height)
        if counts.sum():
            mailboxes, places = distinct(found.explode().drop_nulls())
            rows = np.repeat(np.arange(events.height), counts.fill_null(0).to_numpy())
            # Ranked by name and not by hash, so that the choice is the same whatever the secret.
            ranked, rank = zip(*sorted(zip(map(self._recipient, mailboxes), itertools.count())), strict=True)
            kind, _, hashed = zip(*ranked, strict=True)
            ranks = np.argsort(rank)[places.to_numpy()]
            flags[np.array(kind)[ranks], rows] = True
            best = np.full(events.height, len(ranked) - 1)
            np.minimum.at(best, rows, ranks)
            hashes = pl.Series(np.array(hashed, np.int64)[best]).set(pl.Series(flags[:-1].sum(axis=0) == 0), None)
        kinds = (pl.Series(f"to_{kind}", flag) for kind, flag in zip(_RECIPIENT_KINDS, flags, strict=False))
        return [hashes, counts.alias("recipients"), *kinds]

    def _look_up_recipient(self, mailbox: str) -> tuple[int, str, int]:
        """Return the place of a mailbox's kind among the kinds, its name and its hashed value."""
        kind = self._recipient_kind(mailbox.rpartition("@")[2].lower())
        return (*_RECIPIENT_KINDS, "internal").index(kind), mailbox.lower(), self.identities.hash_value(mailbox)


def with_columns_of(schema: pl.Schema, events: pl.DataFrame) -> pl.DataFrame:
    """Fit stored events to today's columns. A field that they lack is null, and their actions may be fewer."""
    if events.schema == schema:
        return events
    stored = events.schema
    if stored.get("action", Action) != Action:
        events = events.with_columns(pl.col("action").cast(pl.String))
    if other := {name: schema[name] for name, kind in stored.items() if schema.get(name, kind) != kind}:
        events = events.cast(pl.Schema(other))
    lacking = [nulls(kind, events.height).alias(name) for name, kind in schema.items() if name not in stored]
    return events.hstack(lacking)[schema.names()]


def first_deliveries(classified: pl.DataFrame) -> pl.DataFrame:
    """Drop each event whose id came earlier in `classified` with the same person, day and action."""
    fingerprint = pl.col("fingerprint")
    if classified.select(fingerprint.drop_nulls().n_unique() == fingerprint.count()).item():
        return classified
    return classified.filter(fingerprint.is_null() | pl.struct("person", "day", "fingerprint").is_first_distinct())


def _origins(events: pl.DataFrame) -> pl.Series:
    """Each web address up to the end of its host."""
    return _targets(events, *_WEB).str.extract(r"^(?:[^/]*://)?[^/]*", 0)


def _targets(events: pl.DataFrame, *actions: str) -> pl.Series:
    """The target of each event that is one of `actions`, else null."""
    return where(events["target"], _did(events, actions))


def _did(events: pl.DataFrame, actions: tuple[str, ...]) -> pl.Series:
    return pl.Series(np.array([action in actions for action in ACTIONS])[events["action"].to_physical().to_numpy()])


def _extensions(events: pl.DataFrame) -> pl.Series:
    names = _targets(events, *_FILES)
    if names.null_count() == len(names):
        return names.alias("extension")
    # A bare web address ends in its top-level domain, which is no file's extension.
    is_site = _did(events, _WEB) & names.str.contains(r"^(?:[a-zA-Z]+://[^/]*|[^/\\]*\.com)$").fill_null(False)
    # A pattern with a group would take five times as long.
    dotted = names.str.split("?").list.first().str.extract(r"\.\w{1,4}$", 0)
    return dotted.str.slice(1).str.to_lowercase().set(is_site, None).alias("extension")


def _fingerprints(events: pl.DataFrame) -> pl.Series:
    ids = events["id"]
    if ids.null_count() == len(ids):
        return nulls(pl.UInt64, len(ids))
    # Polars' own hash may change between its releases, and these are stored.
    hashes = np.fromiter(map(xxh3_64_intdigest, ids.fill_null("").cast(pl.Binary).to_list()), np.uint64, len(ids))
    # CERT's ids are unique only within one file, so the action is part of what makes two events the same.
    return pl.Series(hashes ^ events["action"].to_physical().to_numpy()).set(ids.is_null(), None)
