"""Pivots: which value is meant, who touched it, and whether it points to one person.

Whoever types a colleague's laptop knows whose it is, so the answer would put a name to a pseudonym.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_network
from typing import Literal, NamedTuple

import polars as pl

from feditd.alerts.privacy.masking import is_public_name, name_parts
from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.archive.events import EventArchive
from feditd.stream.archive.search import values_behind, who_touched
from feditd.stream.archive.touched import (
    MAILBOX,
    SURE_DOMAIN,
    Kind,
    Touched,
    parse_stand_in,
    site_of,
    spelled_name,
    spelled_path,
)
from feditd.stream.state.records import LAST_DAY
from feditd.stream.vocabulary.domains import Categories

Field = Literal["address", "host", "target"]

_CROWD = 20  # people; a value that so many share within the dates is judged without the other dates
_SHARING_A_MACHINE = 3  # people
_HABIT_DAYS = 5
_PRIVATE = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 fc00::/7 fe80::/10 ::/64"
_INSIDE = list(map(ip_network, _PRIVATE.split()))
_HOME = re.compile(
    r"(?:^|/)(?:homes?\$?|users\$?|personal|profiles|documents and settings)/[^/]|(?:^|/)~|-my\.sharepoint\."
)
_DOCUMENT = re.compile(r"\.(?!html?$|php$|aspx?$|jsp$)\w{1,5}$")


class Found(NamedTuple):
    value: Touched
    people: pl.DataFrame  # as `who_touched` gives them
    points_to: int | None = None


def search_masked(archive: EventArchive, text: str, first: int, last: int, revealed: Collection[int]) -> Found | None:
    """Search for a handle or a stand-in. Return `None` if `text` is neither.

    `revealed` are the people whose events the caller has seen unmasked. Those may name a colleague's laptop.
    """
    if (value := Touched.parse(text)) is None:
        # A real host may be named like a stand-in.
        if not ((stand_in := parse_stand_in(text)) and (values := values_behind(archive, *stand_in))):
            return None
        value, *others = values
        if others:
            raise InputError(f"several values have the stand-in {text}; give the one among the event's `pivots`")
    people = who_touched(archive, value, first, last)
    if revealed and value.kind not in ("site", "mailbox"):
        ever = _ever(archive, value, people, first, last)
        if ever["person"].is_in(list(revealed)).any() and (owner := _regular_user(ever)) not in revealed:
            return Found(value, people, owner)
    return Found(value, people)


def search_typed(archive: EventArchive, site: Site, field: Field, text: str, first: int, last: int) -> Found:
    for kind, spelled in _meanings(field, text):
        value = archive.hasher.one(kind, spelled)
        people = who_touched(archive, value, first, last)
        if (ever := _ever(archive, value, people, first, last)).height:
            return Found(value, people, _points_to(archive, site, kind, spelled, ever))
    return Found(value, people)


def _ever(archive: EventArchive, value: Touched, people: pl.DataFrame, first: int, last: int) -> pl.DataFrame:
    """Add the other dates, or a short period would hide whose a value is."""
    spans = [] if people.height >= _CROWD else [(0, first - 1), (last + 1, LAST_DAY)]
    others = (who_touched(archive, value, *span) for span in spans if span[0] <= span[1])
    ever = pl.concat([people, *others]).group_by("person").agg(pl.sum("events", "days"))
    return ever.sort("events", "person", descending=[True, False])


def _regular_user(people: pl.DataFrame) -> int | None:
    """Return whoever has touched a value on many days, and on more than all others together."""
    person, days = people.top_k(1, by="days")["person", "days"].row(0)
    return person if days >= _HABIT_DAYS and 2 * days > people["days"].sum() else None


def _meanings(field: Field, text: str) -> list[tuple[Kind, str]]:
    """The likeliest first."""
    if field == "address":
        return [("address", spelled_name(text))]
    if field == "host":
        return [("host", spelled_name(text)), ("device", spelled_name(text))]
    if "/" not in text and re.fullmatch(MAILBOX, text):
        return [("mailbox", text.lower())]
    path: str = pl.select(spelled_path(pl.lit(text.strip("…@")))).item()  # as masking shows a domain
    meanings: list[tuple[Kind, str]] = [] if "/" in path else [("site", site_of(path))]
    return meanings if meanings and re.search(SURE_DOMAIN, path) else [*meanings, ("file", path)]


def _points_to(archive: EventArchive, site: Site, kind: Kind, spelled: str, people: pl.DataFrame) -> int | None:
    """Return the person whom the answer for a value would unmask. `people` has whoever did most with it first."""
    top: int = people["person"][0]
    words = set(re.findall(r"[^\W_]+", spelled)) | set(re.findall(r"[^\W\d_]+", spelled))
    for person, name in archive.people.names(people["person"][:_CROWD].to_list()).items():
        if any(part in words or (len(part) > 4 and part in spelled) for part in name_parts(name.lower())):
            return person
    if kind == "mailbox" or (kind in ("file", "site") and _HOME.search(spelled)):
        return top
    host = site_of(spelled.partition("/")[0])
    is_outside_site = (is_public_name(host) or _is_outside(host)) and Categories(site).of_site(host) != "internal"
    if is_outside_site and (kind == "site" or (kind == "file" and "/" in spelled and not _DOCUMENT.search(spelled))):
        return None
    if (regular := _regular_user(people)) is not None:
        return regular
    if kind == "address" and _is_outside(spelled):
        return None
    if kind == "file":
        return top if people.height == 1 else None
    is_shared = people.height >= _SHARING_A_MACHINE and 2 * people["events"][0] <= people["events"].sum()
    return None if is_shared else top


def _is_outside(address: str) -> bool:
    with suppress(ValueError):
        network = ip_network(address, strict=False)
        return not any(network.version == inside.version and network.overlaps(inside) for inside in _INSIDE)
    return False
