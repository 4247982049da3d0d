"""Matching events against the rules' conditions, as they are classified."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from feditd.config.alerts import RuleSettings
from feditd.stream.columnar.distinct import nulls
from feditd.stream.columnar.memo import Memo
from feditd.stream.identity.addresses import one_address
from feditd.stream.rules.conditions import FAILED_SIGN_IN, SIGN_IN, Condition, condition_of, tested
from feditd.stream.rules.matches import COMPARED, MATCHED

ALWAYS_REMEMBERED = frozenset({"address", "country", "network", "device", "client"})
_KIND = ["product", "operation", "behaviours"]
_VERSION = re.compile(r"[0-9][0-9._]*")
# A client that has been updated is the same client.
_NORMAL: dict[str, Callable[[str], str]] = {"address": one_address, "client": lambda text: _VERSION.sub("", text)}
_CACHED = 1 << 16


class Matcher:
    """Looks at each event by itself. Only those of a kind that some condition selects are tested."""

    def __init__(self, rules: Mapping[str, RuleSettings], hash_value: Callable[[str], int]) -> None:
        """Raises `InputError` if a condition of the enabled `rules` cannot run."""
        on_events = {name: rule for name, rule in rules.items() if rule.is_on_events}
        found = (SIGN_IN, FAILED_SIGN_IN, *(condition_of(name, rule) for name, rule in on_events.items()))
        self._conditions = list(dict.fromkeys(found))
        self._selecting = lru_cache(_CACHED)(self._look_up)
        self._hash = {name: _hasher(hash_value, _NORMAL.get(name)) for name in COMPARED}
        words = set(re.findall(r"\w+", " ".join(rule.when or "" for rule in on_events.values())))
        self._remembered = ALWAYS_REMEMBERED | {name for name in COMPARED if words & {f"{name}_new", f"{name}_days"}}
        self._counted = {name for name in COMPARED if f"{name}_distinct" in words} - self._remembered

    def with_matches(self, events: pl.DataFrame) -> pl.DataFrame:
        """Add the columns of `MATCHED` to events that have those of the archive."""
        conditions = self._match(events)
        none = nulls(pl.Int64, events.height)
        hashes = dict.fromkeys(COMPARED, none)
        for name in (*self._remembered, *self._counted):
            if (values := events[name]).null_count() < events.height:
                values = values.set(conditions.is_null(), None) if name in self._counted else values
                hashes[name] = self._hash[name].column(values)
        return events.hstack([conditions, *(column.alias(f"{name}_hash") for name, column in hashes.items())])

    def _match(self, events: pl.DataFrame) -> pl.Series:
        none = nulls(MATCHED["conditions"], events.height).alias("conditions")
        kinds = events[[name for name in _KIND if events[name].null_count() < events.height] or _KIND].hash_rows()
        firsts = kinds.arg_unique()
        selecting: dict[Condition, list[int]] = {}
        for kind, row in zip(kinds.gather(firsts), events[_KIND][firsts].iter_rows(), strict=True):
            for condition in self._selecting(*row):
                selecting.setdefault(condition, []).append(kind)
        # Conditions that select the same kinds are tested together, on those events alone.
        groups: dict[tuple[int, ...], list[Condition]] = {}
        for condition, theirs in selecting.items():
            groups.setdefault(tuple(theirs), []).append(condition)
        places, ids, every_kind = [], [], kinds.to_numpy()
        for selected, conditions in groups.items():
            rows = np.flatnonzero(np.isin(every_kind, np.array(selected, np.uint64)))
            columns = sorted({"day"}.union(*(condition.columns for condition in conditions)))
            testing = [condition for condition in conditions if condition.test is not None]
            passed = tested(events[columns][rows], testing) if testing else pl.DataFrame()
            for condition in conditions:
                places.append(rows[passed[str(condition.id)].to_numpy()] if condition in testing else rows)
                ids.append(np.full(len(places[-1]), condition.id))
        if not any(map(len, places)):
            return none
        found = pl.DataFrame({"place": np.concatenate(places), "id": np.concatenate(ids)}).group_by("place").agg("id")
        at = nulls(pl.UInt32, events.height).scatter(found["place"], np.arange(found.height))
        return found["id"].gather(at).alias("conditions")

    def _look_up(self, product: str | None, operation: str | None, behaviours: bytes) -> list[Condition]:
        return [one for one in self._conditions if behaviours and one.selects(product, operation, behaviours)]


def people_with_acts(classified: pl.DataFrame) -> pl.Series:
    """Return those with an event that a rule has matched, other than a sign-in."""
    matched = classified["person", "conditions"].drop_nulls().explode("conditions")
    return matched["person"].filter(~matched["conditions"].is_in([SIGN_IN.id, FAILED_SIGN_IN.id]))


def _hasher(hash_value: Callable[[str], int], normal: Callable[[str], str] | None) -> Memo:
    return Memo.of((lambda text: hash_value(normal(text))) if normal else hash_value, pl.Int64)
