"""Vendors' spellings of a country, a place, a network or a risk, each put into one form."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import polars as pl

from feditd.stream.formats.base import first, map_distinct

GUID = r"^\{?[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\}?$"
# Where vendors' names differ from those of the time zone database.
_OTHER_NAMES = {
    "AG": "antigua and barbuda",
    "BN": "brunei darussalam",
    "CD": "dr congo|congo, the democratic republic of the|democratic republic of the congo",
    "CG": "congo|congo republic|republic of the congo",
    "CI": "ivory coast|cote d'ivoire|côte d'ivoire",
    "CV": "cabo verde",
    "CZ": "czechia",
    "GB": "united kingdom|uk|great britain",
    "IR": "iran, islamic republic of",
    "JO": "hashemite kingdom of jordan",
    "KP": "north korea|korea, democratic people's republic of",
    "KR": "south korea|korea, republic of|republic of korea",
    "LA": "lao people's democratic republic",
    "LT": "republic of lithuania",
    "MD": "republic of moldova|moldova, republic of",
    "MM": "myanmar",
    "MO": "macao",
    "NL": "the netherlands",
    "RU": "russian federation",
    "SY": "syrian arab republic",
    "SZ": "eswatini",
    "TR": "türkiye|turkiye",
    "TZ": "tanzania, united republic of",
    "US": "united states of america|usa",
    "VN": "viet nam",
    "WS": "samoa",
}


@cache
def _country_codes() -> dict[str, str]:
    table = (files("tzdata.zoneinfo") / "iso3166.tab").read_text("utf-8")
    names = dict(line.split("\t") for line in table.splitlines() if not line.startswith("#"))
    codes = {code.lower(): code for code in names}
    codes |= {name.lower().replace(" & ", " and ").replace("st ", "saint ", name.startswith("St ")): code
              for code, name in names.items()}  # fmt: skip
    return codes | {name: code for code, others in _OTHER_NAMES.items() for name in others.split("|")}


def country(value: str | pl.Expr) -> pl.Expr:
    """The ISO code for a code or an English name. Anything else, such as "Reserved", is null."""
    return map_distinct(value, lambda name: _country_codes().get(name))


def coordinates(latitude: str | pl.Expr, longitude: str | pl.Expr) -> pl.Expr:
    return map_distinct(pl.concat_str(latitude, longitude, separator=","), _read_coordinates)


def _read_coordinates(text: str) -> str | None:
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        return None
    return place(latitude, longitude)


def place(latitude: float, longitude: float) -> str | None:
    """To a tenth of a degree, which is enough to tell travel. Vendors write zeros for "not known"."""
    is_known = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return f"{latitude:.1f},{longitude:.1f}" if is_known else None


def network(number: str | pl.Expr, *owners: str) -> pl.Expr:
    """The autonomous system's number, or else its owner's name."""
    named = map_distinct(number, lambda text: f"AS{text}" if text.isdigit() and text != "0" else None)
    return pl.coalesce(named, first(*owners)) if owners else named


def risk(value: str | pl.Expr) -> pl.Expr:
    return map_distinct(value, {"low": "low", "medium": "medium", "high": "high", "critical": "high"}.get)


def in_usual_form(columns: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Those of a site's own columns that mean something only in one form. An `actor_type` of "user" is no service."""
    forms = {"country": country, "risk": risk, "actor_type": _actor_type}
    return {name: form(columns[name]) for name, form in forms.items() if name in columns}


def _actor_type(value: str | pl.Expr) -> pl.Expr:
    return map_distinct(value, lambda kind: kind if kind in ("service", "agent") else None)


def details(**parts: str | pl.Expr) -> pl.Expr:
    """`Name=value; Name=value`, for the fields or expressions that have a value."""
    named = (pl.lit(f"{name}=") + (first(part) if isinstance(part, str) else part) for name, part in parts.items())
    return pl.concat_str(named, separator="; ", ignore_nulls=True)
