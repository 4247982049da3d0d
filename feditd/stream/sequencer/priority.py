"""Which changes to a day are likely to raise a finding. Every change is scored; these are scored first."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from feditd.stream.baselines.baselines import Baselines
from feditd.stream.columnar.grouping import Runs, find, picked
from feditd.stream.columnar.packing import pack, unpack
from feditd.stream.days.days import BY_BEHAVIOUR, Days
from feditd.stream.state.records import person_frame
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

_IS_COMMON = np.array([behaviour.common for behaviour in BEHAVIOURS])
_FEW = 32

# A person's routine: for each behaviour that they show on a fifth of their days, the limits of such a day.
_ROUTINE = np.dtype([("behaviour", "u1"), ("count", "<f4"), ("marks", "<f4"), ("hours", "<u4")])
_ROUTINE_SHARE = 0.2
_LIMIT_FACTOR = 2  # times their mean
_OWN = ("person", "behaviour")


def pack_routines(baselines: Baselines, people: pl.DataFrame) -> list[bytes]:
    totals, width = baselines.totals, len(BEHAVIOURS)
    owner = find(totals, people, ["person"])
    slot, slots = owner * width + totals["behaviour"].to_numpy(), people.height * width
    done, hours = np.bincount(slot, minlength=slots), np.zeros(slots, np.uint32)
    np.bitwise_or.at(hours, slot, totals["hours"].to_numpy())
    days = np.bincount(find(baselines.keys(), people, ["person"]), minlength=people.height)
    kept = np.flatnonzero(done > _ROUTINE_SHARE * np.repeat(days, width))
    means = {name: np.bincount(slot, totals[name], slots)[kept] / done[kept] for name in ("count", "marks")}
    limits = {name: _LIMIT_FACTOR * mean for name, mean in means.items()}
    rows = {"person": people["person"].to_numpy()[kept // width], "behaviour": kept % width, "hours": hours[kept]}
    return pack(people, pl.DataFrame(rows | limits), _ROUTINE)


def changes(before: Days, after: Days, routines_of: Callable[[list[str]], Sequence[bytes | None]]) -> pl.DataFrame:
    """Return each `person` who got more events, from which `first` to which `last` day, and their `urgency`.

    That counts the urgent changes: a behaviour gets another hashed value or doubles, and is outside the person's
    routine. A common behaviour must double and reach `_FEW` events.
    """
    old, new = before.totals(), after.totals()
    places = find(new, old, BY_BEHAVIOUR)
    had, has = picked(old["count"], places), new["count"].to_numpy()
    doubled = (had ^ has) > had  # it has a higher bit
    more_values = new["marks"].to_numpy() > picked(old["marks"], places)
    urgent = np.where(_IS_COMMON[new["behaviour"].to_numpy()], doubled & (has >= _FEW), doubled | more_values)

    grown = new[np.flatnonzero(urgent)]
    people = np.unique(grown["person"]).tolist()
    routines = unpack(person_frame(people), [data or b"" for data in routines_of(list(map(str, people)))], _ROUTINE)
    theirs = find(grown, routines, _OWN)
    limit = {name: picked(routines[name], theirs) for name in ("count", "marks", "hours")}
    more = (grown["count"].to_numpy() > limit["count"]) | (grown["marks"].to_numpy() > limit["marks"])
    urgent[urgent] = more | (grown["hours"].to_numpy() & ~limit["hours"] > 0)

    changed = np.flatnonzero(has > had)
    person, day = (new[name].to_numpy()[changed] for name in ("person", "day"))
    spans = pl.DataFrame({"person": person, "first": day, "last": day, "urgency": urgent[changed].astype(np.int64)})
    return Runs(spans, ["person"]).table(first=np.minimum, last=np.maximum, urgency=np.add)
