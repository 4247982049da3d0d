"""Accounts and time zones, as exports of Active Directory, Entra and personnel systems write them."""

import re
from contextlib import suppress
from functools import lru_cache

import msgspec
from pydantic import TypeAdapter
from tzlocal.windows_tz import win_tz

from feditd.config.section import Zone
from feditd.stream.identity.accounts import spelling

# The last two are what PowerShell's Export-Csv writes for a list.
NOTHING = (
    r"(?i)^(?:-+|\?+|#?n/a|n\.a\.|none|null|unknown|tbd|not applicable|<not set>"
    r"|system\.\S+\]|microsoft\.\S+collection)$"
)
_TYPED = re.compile(r"(?:^|[^\w.@-])(?:smtp|sip|x400|x500|spo|eum|notes|ccmail|ms|fax):", re.I)
_MAIL = re.compile(r"(?:smtp:|sip:)?([^:=/@]+@[^:=/@]+)")
_WINDOWS_ZONES = {name.lower(): zone for name, zone in win_tz.items()}
_CITIES = {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in win_tz.values()}
_known_zone = TypeAdapter[str](Zone).validate_python


def accounts_in(cell: str) -> list[str]:
    """Of addresses with a type, only those for mail and calls are accounts. An X400 address has separators inside."""
    if cell.startswith("["):
        with suppress(msgspec.MsgspecError, RecursionError):
            cell = ";".join(msgspec.json.decode(cell, type=list[str]))
    if _TYPED.search(cell):
        parts = (spelling(part).strip("'") for part in re.split(r'[\s;,|"\[\]{}]+', cell))
        return [found[1] for part in parts if (found := _MAIL.fullmatch(part))]
    parts = (part.strip(" \t'\"") for part in re.split(r"[;,|\n]", cell.strip("[]{}")))
    words = (word for part in parts for word in (part.split() if part.count("@") > 1 else [part]))
    return [account for word in words if (account := spelling(word)) and not re.match(NOTHING, account)]


@lru_cache
def zone_named(name: str) -> str | None:
    """Read `Europe/Berlin`, `W. Europe Standard Time`, or `(UTC+01:00) Amsterdam, Berlin, Bern` as Windows shows it."""
    with suppress(ValueError):
        return _known_zone(name)
    shown = re.sub(r"^\((?:utc|gmt)[^)]*\)\s*", "", name.lower())
    standard = re.sub(r"(?: daylight)? time(?: \(us.*)?$", " standard time", shown)
    cities = (_CITIES.get(city.strip()) for city in shown.split(","))
    return _WINDOWS_ZONES.get(shown) or _WINDOWS_ZONES.get(standard) or next(filter(None, cities), None)
