"""Misuse planted in people's own days. Telling those days from the untouched ones needs no labels."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from feditd.detector.training.cases import Case, PlantedSite
from feditd.simulator.objects import between
from feditd.stream.baselines.features import LEARNING_DAYS
from feditd.stream.days.days import KEY, Days
from feditd.stream.days.objects import pack_objects
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

# `clear` is false for a day too early in a slow case for anyone to tell.
CASES = pl.Schema(KEY | {"scenario": pl.String(), "case": pl.Int64(), "clear": pl.Boolean()})
_DATES_APART = (16, 70)
_BLATANT_SHARE = 0.25
_MOST_OBJECTS = 3000


def _many(case: Case) -> list[int]:
    """Far more than they ever touch in a day."""
    rng = case.rng
    count = min(int(max(case.high * between(rng, 2, 12), between(rng, 30, 120))), _MOST_OBJECTS)
    if not case.is_known:
        count = min(count * int(between(rng, 4, 40)), _MOST_OBJECTS)
    seconds = case.odd_seconds(count) if rng.random() < (0.5 if not case.is_known else 0.15) else None
    places = case.unfamiliar() if rng.random() < 0.75 else case.ordinary()
    case.add(case.day, places, case.usual_seconds(count) if seconds is None else seconds, between(rng, 1, 8))
    return [case.day]


def _at_odd_hours(case: Case) -> list[int]:
    count = int(max(case.usual * between(case.rng, 0.5, 3), between(case.rng, 6, 20)))
    if (seconds := case.odd_seconds(count)) is None:
        return []
    case.add(case.day, case.unfamiliar() if case.rng.random() < 0.7 else case.ordinary(), seconds)
    return [case.day]


def _unfamiliar(case: Case) -> list[int]:
    """An ordinary amount, at ordinary hours, of what is none of their business."""
    count = int(max(case.usual * between(case.rng, 0.3, 2), between(case.rng, 6, 20)))
    if len(places := case.unfamiliar()) < count:
        return []
    case.add(case.day, places, case.usual_seconds(count))
    return [case.day]


def _slowly(case: Case) -> list[int]:
    count, dates = (
        int(max(case.usual * between(case.rng, 0.12, 0.6), between(case.rng, 2, 7))),
        case.dates(int(case.rng.integers(5, 15))),
    )
    if len(places := case.unfamiliar()) < count * 3 or len(dates) < 5:
        return []
    for turn, day in enumerate(dates):
        case.add(day, np.roll(places, -turn * count), case.usual_seconds(count))
    return dates


def _mismatched(case: Case) -> list[int]:
    """A colleague's days, beside the person's own or in their place."""
    rng, people, dates = case.rng, case.site.people, case.dates(int(case.rng.integers(1, 5)))
    for donor in (people[at] for at in rng.integers(len(people), size=20)):
        nearest = int(np.searchsorted(donor.dates, case.day - (0 if rng.random() < 0.5 else rng.integers(60))))
        theirs = slice(nearest, nearest + len(dates))
        lent = donor.dates[theirs]
        if (
            donor is not case.person
            and len(lent) == len(dates)
            and lent[-1] < case.day + 30
            and donor.hours[theirs].sum() >= 5 * len(dates)
        ):
            instead = bool(rng.random() < 0.3)
            case.site.lent += [(donor.id, int(a), case.person.id, b, instead) for a, b in zip(lent, dates, strict=True)]
            return dates
    return []


# Each with how often it is drawn, and how many of its first days are too early to tell.
KINDS: dict[str, tuple[Callable[[Case], list[int]], float, int]] = {
    "many objects": (_many, 0.2, 0),
    "odd hours": (_at_odd_hours, 0.22, 0),
    "unfamiliar objects": (_unfamiliar, 0.27, 0),
    "slow collection": (_slowly, 0.11, 3),
    "another's days": (_mismatched, 0.2, 0),
}


def plant(days: Days, rng: np.random.Generator, starts: pl.DataFrame | None = None) -> tuple[Days, pl.DataFrame]:
    """Return whole histories with a case every few weeks of each person, and the `CASES`.

    A case begins only on a day that is among `starts`, if those are given.
    """
    site = PlantedSite(days, rng)
    allowed = None if starts is None else set(starts[KEY.names()].iter_rows())
    cases = pl.DataFrame(list(_cases(site, allowed)), CASES, orient="row")
    lent = pl.DataFrame(site.lent, KEY | {"to": pl.Int64, "date": pl.Int32, "instead": pl.Boolean}, orient="row")
    moved = (rows.join(lent, on=[*KEY]).with_columns(person="to", day="date")[rows.columns] for rows in days.frames)
    kept = days.only(days.keys().join(lent.filter("instead").select(person="to", day="date"), on=[*KEY], how="anti"))
    parts = kept, Days(*moved)
    return Days.fold(_classified(site.events), *parts) if site.events else Days.merge([*parts]), cases


def _cases(site: PlantedSite, allowed: set[tuple[int, int]] | None) -> Iterator[tuple[int, int, str, int, bool]]:
    rng, number = site.rng, 0
    # Where events name no objects, as sign-ins do not, only a colleague's days can be planted.
    names = [name for name, (kind, _, _) in KINDS.items() if site.objects or kind is _mismatched]
    chances = np.array([KINDS[name][1] for name in names])
    for person in site.people:
        at = int(rng.integers(LEARNING_DAYS if rng.random() < 0.2 else 4 * LEARNING_DAYS))
        while at < len(person.dates):
            if allowed is not None and (person.id, person.dates[at]) not in allowed:
                at += 1
                continue
            case = Case(site, person, at)
            name = str(rng.choice(names, p=chances / chances.sum())) if case.is_known else names[0]
            dates = KINDS[name][0](case) if case.is_known or (site.objects and rng.random() < _BLATANT_SHARE) else []
            number += 1
            yield from ((person.id, day, name, number, turn >= KINDS[name][2]) for turn, day in enumerate(dates))
            at = int(np.searchsorted(person.dates, dates[-1] + rng.integers(*_DATES_APART))) if dates else at + 4


def _classified(events: list[dict[str, np.ndarray]]) -> pl.DataFrame:
    rows = pl.DataFrame({name: np.concatenate([part[name] for part in events]) for name in events[0]})
    return rows.select(
        "person",
        pl.col("day", "second").cast(pl.Int32),
        "size",
        pack_objects(rows["hash"].to_numpy(), rows["container"].to_numpy()),
        behaviours=pl.Series([bytes([number]) for number in range(len(BEHAVIOURS))]).gather(rows["behaviour"]),
        live=False,
        vocabulary=pl.lit(None, pl.UInt8),
        machine_mark=pl.col("machine").replace(0, None),
        address_mark=pl.lit(None, pl.Int64),
        subject_mark="hash",
    )
