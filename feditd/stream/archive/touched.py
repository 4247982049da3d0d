"""What an event touched: the values that an analyst can pivot on, each in one spelling, and their keyed hashes."""

import hmac
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, cast, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.columnar.distinct import distinct, each_distinct
from feditd.stream.identity.addresses import one_address
from feditd.stream.identity.hashed_values import BulkHasher

Kind = Literal["host", "device", "address", "site", "mailbox", "file"]
KINDS: tuple[Kind, ...] = get_args(Kind)
NAMED_KINDS = KINDS[:3]  # each is a field of the event
TOUCHING_FIELDS = ("action", *NAMED_KINDS, "target", "grantee")

# Of a hundred million stored hashes, one equals a given other value's in one search of ten thousand.
HASH_BYTES = 5
STAND_IN_BYTES = 3
AFTER_STAND_IN = 8 * (HASH_BYTES - STAND_IN_BYTES)  # bits of a hash
MAILBOX = r"[\w.+'-]+@[\w.-]*\w"

_HANDLE = re.compile(rf"({'|'.join(KINDS)})-([0-9a-f]{{{2 * HASH_BYTES}}})")
_STAND_IN = re.compile(rf"({'|'.join(NAMED_KINDS)})-([0-9a-f]{{{2 * STAND_IN_BYTES}}})")
_SCHEME = r"^[a-z]+://(?:[^/?#@]*@)?(?:www\.)?|^www\."
_BROWSING, _TRANSFERS = ("web_visit", "paste"), ("upload", "download")
_DOMAIN = r"^[\w-]+(?:\.[\w-]+)+(?::\d+)?"
# A transfer's target may be a site or a file. With nothing after it, only its ending tells which.
SURE_DOMAIN = rf"{_DOMAIN}/|\.(?:com|net|org|edu|gov|info|io|ai|uk|de|fr|nz|example)(?::\d+)?$"
_PATH, _VALUE = pl.col("path"), pl.col("value")
_MOST_LABELS = 5  # of the domains above a site that count as touched too


class Touched(NamedTuple):
    """A value by its hash. As text it is a *handle*, by which an analyst pivots on a value without seeing it."""

    kind: Kind
    hash: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.hash:0{2 * HASH_BYTES}x}"

    @staticmethod
    def parse(text: str) -> "Touched | None":
        found = _HANDLE.fullmatch(text)
        return Touched(cast("Kind", found[1]), int(found[2], 16)) if found else None


class ValueHasher:
    """A masked event shows a host, a device or an address as a *stand-in*. The value's handle starts with that."""

    def __init__(self, secret: bytes, stand_in_secret: bytes) -> None:
        self._hashers = {kind: BulkHasher(hmac.digest(secret, kind.encode(), "sha256")) for kind in KINDS}

        @lru_cache(1 << 16)
        def start(spelled: str) -> int:
            return int.from_bytes(hmac.digest(stand_in_secret, spelled.encode(), "sha256")[:STAND_IN_BYTES])

        self._start = start

    def stand_in(self, field: str, text: str) -> str:
        return f"{field}-{self._start(spelled_name(text)):0{2 * STAND_IN_BYTES}x}"

    def hashes(self, kind: Kind, texts: Sequence[str]) -> NDArray[np.int64]:
        hashes = self._hashers[kind].hashes(texts) % (1 << 8 * HASH_BYTES)
        if kind in NAMED_KINDS:
            hashes = np.fromiter(map(self._start, texts), np.int64) << AFTER_STAND_IN | hashes % (1 << AFTER_STAND_IN)
        return np.asarray(hashes)

    def one(self, kind: Kind, spelled: str) -> Touched:
        return Touched(kind, int(self.hashes(kind, [spelled])[0]))

    def of_events(self, events: pl.DataFrame, kinds: Sequence[Kind] = KINDS) -> pl.DataFrame:
        """Return `touched`, with `hash` in place of `value`."""
        parts = []
        for kind, found in touched(events, kinds).items():
            texts, places = distinct(found["value"])
            parts.append(
                found.select("row", "own", kind=pl.lit(kind), hash=pl.Series(self.hashes(kind, texts))[places])
            )
        return pl.concat(parts)

    def touching(self, events: pl.DataFrame, value: Touched) -> pl.DataFrame:
        """Keep the events that touched a value."""
        return events[self.of_events(events, [value.kind]).filter(hash=value.hash)["row"].unique().sort()]


def parse_stand_in(text: str) -> tuple[Kind, int] | None:
    found = _STAND_IN.fullmatch(text)
    return (cast("Kind", found[1]), int(found[2], 16)) if found else None


def spelled_name(text: str) -> str:
    """Return the one spelling of a host, a device or an address."""
    return one_address(text.strip().lower())


def spelled_path(text: pl.Expr) -> pl.Expr:
    """Return the one spelling of a path or a web address."""
    return (
        text.str.to_lowercase().str.replace(_SCHEME, "").str.replace_all("\\", "/", literal=True).str.strip_chars("/ ")
    )


def touched(events: pl.DataFrame, kinds: Sequence[Kind] = KINDS) -> dict[Kind, pl.DataFrame]:
    """Return, for each kind, the `value`s with the `row` of their event. A pair may come twice.

    A value is the event's `own`, or a wider one: the domain of a site or a mailbox, or a file's name without folders.
    """
    rows = events.select(TOUCHING_FIELDS).with_row_index("row")
    found = {
        kind: rows.select("row", value=each_distinct(rows[kind], spelled_name), own=True).drop_nulls()
        for kind in kinds
        if kind in NAMED_KINDS
    }
    if len(found) < len(kinds):
        paths, mailboxes = _paths(rows), _mailboxes(rows)
        readers: dict[Kind, Callable[[], pl.DataFrame]] = {
            "site": lambda: _sites(paths, mailboxes),
            "mailbox": lambda: mailboxes,
            "file": lambda: _files(paths),
        }
        found |= {kind: read() for kind, read in readers.items() if kind in kinds}
    return {kind: found[kind] for kind in kinds}


def _mailboxes(rows: pl.DataFrame) -> pl.DataFrame:
    recipients = rows.filter(action="mail_send").select("row", value="target")
    listed = recipients.vstack(rows.select("row", value="grantee")).drop_nulls()
    return (
        listed.with_columns(_VALUE.str.to_lowercase().str.extract_all(MAILBOX), own=True).explode("value").drop_nulls()
    )


def _paths(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `path` of each target that is no list of recipients, and the `site` of each web address."""
    action, target = pl.col("action"), pl.col("target")
    paths = rows.select("row", action, target).filter(action != "mail_send", target.is_not_null())
    is_web = action.is_in(_BROWSING) | target.str.contains("://", literal=True)
    is_web |= action.is_in(_TRANSFERS) & _PATH.str.contains(SURE_DOMAIN)
    site = pl.when(is_web).then(_PATH.str.split("/").list.first())
    return paths.with_columns(path=spelled_path(target)).with_columns(site=site)


def _sites(paths: pl.DataFrame, mailboxes: pl.DataFrame) -> pl.DataFrame:
    hosts = paths.select("row", value="site", own=True).drop_nulls()
    hosts = hosts.vstack(mailboxes.with_columns(_VALUE.str.split("@").list.last(), own=False))
    sites = hosts.with_columns(value=each_distinct(hosts["value"], _with_parents).str.split("/"))
    sites = sites.with_columns(first=_VALUE.list.first()).explode("value").drop_nulls()
    return sites.select("row", "value", own=pl.col("own") & (pl.col("first") == _VALUE))


def _files(paths: pl.DataFrame) -> pl.DataFrame:
    files = paths.filter(_PATH.ne_missing(pl.col("site")), _PATH != "")
    named = files.filter(~pl.col("action").is_in(_BROWSING), _PATH.str.contains("/", literal=True))
    names = _PATH.str.split("?").list.first().str.split("/").list.last()
    return files.select("row", value=_PATH, own=True).vstack(named.select("row", value=names, own=False))


def site_of(host: str) -> str:
    """Leave out the port, and a query that no slash comes before."""
    return re.sub(r":\d*$", "", re.split("[?#]", host)[0]).strip(".")


def _with_parents(host: str) -> str:
    """Joined by slashes, since Polars makes a column of lists far more slowly than one of texts."""
    labels = site_of(host).split(".")
    parents = (".".join(labels[-count:]) for count in range(2, min(len(labels), _MOST_LABELS + 1)))
    return "/".join([".".join(labels), *(parents if not labels[-1].isdigit() else ())])
