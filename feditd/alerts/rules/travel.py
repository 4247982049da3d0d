"""How fast someone must have travelled between two countries."""

import re
from collections.abc import Callable
from functools import lru_cache
from importlib.resources import files

import numpy as np
import polars as pl

from feditd.dates import DAY_S
from feditd.stream.days.days import KEY

_EARTH_KM = 6371
_MARGIN_KM = 500  # since a country is taken for one point
_SHORTEST_S = 60
_ZONE = re.compile(r"^([A-Z]{2})\t([+-]\d\d)\d+([+-]\d{3})", re.MULTILINE)  # its country, and whole degrees


def travel_kmh(asked: pl.DataFrame, others: pl.DataFrame, hash_value: Callable[[str], int]) -> pl.Series:
    """For each asked match, return the highest speed needed between it and one of `others`, or 0.

    Those are of the same person and condition, and have in `of_day` the day that they are to be compared with.
    """
    places = _places(hash_value)
    ours, theirs = (
        rows.join(places, on="country").with_columns(pl.col("first", "last") + pl.col("day").cast(pl.Int64) * DAY_S)
        for rows in (asked[[*KEY, "condition", "country", "first", "last"]].with_row_index("place"), others)
    )
    theirs = theirs.select("person", "condition", "first", "last", "north", "east", day="of_day").unique()
    pairs = ours.join(theirs, on=[*KEY, "condition"])
    north, other = pl.col("north"), pl.col("north_right")
    cosine = north.sin() * other.sin() + north.cos() * other.cos() * (pl.col("east") - pl.col("east_right")).cos()
    km = (cosine.clip(-1, 1).arccos() * _EARTH_KM - _MARGIN_KM).clip(0)
    ends = ("first", "last")
    gap = pl.min_horizontal((pl.col(one) - pl.col(f"{two}_right")).abs() for one in ends for two in ends)
    fastest = pairs.group_by("place").agg(speed=(km * 3600 / gap.clip(_SHORTEST_S)).max())
    return pl.zeros(asked.height, eager=True).scatter(fastest["place"], fastest["speed"])


@lru_cache(4)
def _places(hash_value: Callable[[str], int]) -> pl.DataFrame:
    """Place each country amid the cities that name its time zones, in radians."""
    zones = _ZONE.findall(files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8"))
    rows = [(hash_value(code), np.radians(int(north)), np.radians(int(east))) for code, north, east in zones]
    return (
        pl.DataFrame(rows, {"country": pl.Int64, "north": pl.Float64, "east": pl.Float64}, orient="row")
        .group_by("country")
        .median()
    )
