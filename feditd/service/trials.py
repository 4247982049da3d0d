"""Trials: the findings that a rule or a sensitivity would have given. Nothing here changes anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.measures import unpack_measures
from feditd.alerts.findings.rules import COLUMNS, Context, Rule, match
from feditd.alerts.findings.scores import scores
from feditd.alerts.findings.uses import use_totals
from feditd.alerts.rules.day_columns import day_columns
from feditd.alerts.rules.event_columns import EVENT_COLUMNS, OF_FIELD
from feditd.alerts.rules.history import History
from feditd.alerts.rules.person_columns import person_columns
from feditd.alerts.rules.sharing import SHARED_FIELDS, SHARING, TOTALS
from feditd.detector.scoring.sensitivity import threshold_at
from feditd.service.roles.scorer.rule_context import read_context, read_history
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks, read_frame
from feditd.stream.archive.events import chunks
from feditd.stream.archive.search import scan_days
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.classifier import ARCHIVED, with_columns_of
from feditd.stream.days.days import KEY
from feditd.stream.days.evidence import dates_of
from feditd.stream.rules.conditions import FAILED_SIGN_IN, SIGN_IN, Condition
from feditd.stream.rules.matcher import ALWAYS_REMEMBERED, Matcher
from feditd.stream.rules.matches import Matches
from feditd.stream.state.archive import days as stored_days
from feditd.stream.vocabulary.behaviours import NUMBER

_PEOPLE_AT_ONCE = 2000
_SCORED = pl.Schema(KEY | {"learning": pl.Boolean(), "measures": pl.Binary()})
_NOTABLE = pl.Schema(KEY | {"score": pl.Float64(), "flagged": pl.Boolean(), "model": pl.String()})
# These come from the matches that every day keeps of its sign-ins.
_OF_SIGN_INS = {"failures", "failures_per_hour", *(f"{name}_{end}" for name in SHARED_FIELDS for end in SHARING)}


class Outcome(NamedTuple):
    hits: pl.DataFrame  # `person` and `day`
    untried: int  # days that lack what the trial needs
    lost: pl.DataFrame = KEY.to_frame()  # days that the model has flagged, and would not have


def try_rule(runtime: Runtime, rule: Rule, first: int, last: int) -> Outcome:
    with runtime.database.read() as connection:
        if rule.is_on_addresses:
            totals = read_frame(connection, sa.select(use_totals).where(use_totals.c.day.between(first, last)), TOTALS)
            return Outcome(totals.filter(pl.col("failures") > 0, rule.test).select(person="value", day="day"), 0)
        dated = sa.select(scores.c.person).where(scores.c.day.between(first, last))
        everyone = sorted(connection.scalars(dated.distinct()))
        lacking: sa.ColumnElement[bool] = scores.c.measures.is_(None)
        if rule.condition and not _is_stored(rule.condition):
            same = [
                sa.exists().where(t.c.person == scores.c.person, t.c.day == scores.c.day) for t in (stored_days, chunks)
            ]
            lacking |= ~same[1] & same[0]  # a day's first checkpoint stores both, so its events have expired
        untried = connection.scalar(dated.with_only_columns(sa.func.count()).where(lacking)) or 0
    trial = _Trial(runtime, rule, read_context(runtime, KEY.to_frame()))
    hits = (trial.hits(trial.measured(some, first, last)) for some in in_chunks(everyone, _PEOPLE_AT_ONCE))
    return Outcome(pl.concat([KEY.to_frame(), *hits]), untried)


def try_sensitivity(runtime: Runtime, false_findings_per_1000: float, first: int, last: int) -> Outcome:
    """Each day keeps the score that it has, of whichever model was active then."""
    c, known = scores.c, runtime.registry.entries()
    thresholds = {model.version: threshold_at(model.threshold, false_findings_per_1000) for model in known}
    dated = sa.select(c.person, c.day, c.score, c.flagged, c.model).where(c.day.between(first, last))
    notable = c.flagged | (c.score >= min(thresholds.values(), default=0))
    with runtime.database.read() as connection:
        days = read_frame(connection, dated.where(notable, c.model.in_(thresholds)), _NOTABLE)
        untried = connection.scalar(dated.with_only_columns(sa.func.count()).where(c.model.not_in(thresholds))) or 0
    reached = pl.col("score") >= pl.col("model").replace_strict(thresholds, return_dtype=pl.Float64)
    return Outcome(days.filter(reached)[KEY.names()], untried, days.filter("flagged", ~reached)[KEY.names()])


def _is_stored(condition: Condition) -> bool:
    return condition in (SIGN_IN, FAILED_SIGN_IN)


@dataclass(frozen=True)
class _Trial:
    runtime: Runtime
    rule: Rule
    context: Context  # of no day

    def measured(self, people: Sequence[int], first: int, last: int) -> Deviations:
        c = scores.c
        query = sa.select(*c[*_SCORED]).where(c.person.in_(people), c.day.between(first, last), c.measures.is_not(None))
        with self.runtime.database.read() as connection:
            return unpack_measures(read_frame(connection, query, _SCORED))

    def hits(self, days: Deviations) -> pl.DataFrame:
        context = self.context
        if condition := self.rule.condition:
            days = days.take(np.flatnonzero(_may_match(condition, days) & self._may_hold(days)))
            keys = days.days[KEY.names()]
            if not self.rule.settings.when and not _is_stored(condition):
                return self._days_matching(condition, keys)
            if _is_stored(condition) or self.rule.columns & _OF_SIGN_INS:
                context = read_context(self.runtime, keys)
            if not _is_stored(condition):
                context = context._replace(
                    matches=_replaced(context.matches, self._matches(condition, keys), condition)
                )
            context = context._replace(read_history=lambda asked: self._history(condition, asked))
        return pl.DataFrame(list(match([self.rule], days, context)), KEY, orient="row")

    def _may_hold(self, days: Deviations) -> np.ndarray:
        """Leave out the days on which `when` is false whatever their events are."""
        rule, context = self.rule, self.context
        if not rule.is_monotonic:
            return np.ones(days.days.height, bool)
        person = person_columns(days.days, rule.columns, context.identities, context.watchlists)
        known = day_columns(days, rule.columns).hstack(person)
        unknown = (pl.lit(None, COLUMNS[name]).alias(name) for name in rule.columns & EVENT_COLUMNS.keys())
        return known.with_columns(unknown).with_columns(held=rule.test)["held"].fill_null(True).to_numpy()

    def _days_matching(self, condition: Condition, keys: pl.DataFrame) -> pl.DataFrame:
        parts = map(condition.matching, scan_days(self.runtime.events, keys, condition.columns))
        return pl.concat([KEY.to_frame(), *(events[KEY.names()].unique() for events in parts)]).unique()

    def _matches(self, condition: Condition, keys: pl.DataFrame, *, of_every_event: bool = False) -> Matches:
        """Match some days' archived events. A day remembers the values of every event, whether it matches or not."""
        fields = {OF_FIELD[name] for name in self.rule.columns & OF_FIELD.keys()}
        columns = {
            "second",
            "behaviours",
            "failed",
            *condition.columns,
            *fields,
            *(ALWAYS_REMEMBERED if fields else ()),
        }
        matcher = Matcher({self.rule.hit.name: self.rule.settings}, self.runtime.identities.hash_value)
        parts = scan_days(self.runtime.events, keys, columns)
        parts = parts if of_every_event else map(condition.matching, parts)
        matched = (Matches.of(matcher.with_matches(with_columns_of(ARCHIVED, some))) for some in parts if some.height)
        return Matches.merge([Matches(), *matched])

    def _history(self, condition: Condition, asked: pl.DataFrame) -> History:
        """Stored days lack a new condition's matches, and the values of a field that no rule has asked about."""
        stored, columns = read_history(self.runtime, asked), self.rule.columns
        fields = {OF_FIELD[name] for name in columns & OF_FIELD.keys() if name.endswith(("_new", "_days"))}
        if fields - ALWAYS_REMEMBERED:
            found = self._matches(condition, stored.days, of_every_event=True)
        elif _is_stored(condition) or not columns & {"earlier_days", "travel_kmh"} or stored.days.is_empty():
            return stored
        else:
            found = self._earlier_matches(condition, stored.days)
        return History(stored.days, _replaced(stored.matches, found, condition))

    def _earlier_matches(self, condition: Condition, days: pl.DataFrame) -> Matches:
        known = self.measured(days["person"].unique().to_list(), *dates_of(days))
        showing = days.join(known.days.filter(_may_match(condition, known)), on=[*KEY], how="semi")
        unknown = days.join(known.days, on=[*KEY], how="anti")
        if "travel_kmh" in self.rule.columns:
            return self._matches(condition, unknown.vstack(showing))
        # Only which days had a match counts. If behaviours alone select the events, their measures tell that.
        if condition.columns == {"behaviours"} and condition.test is None:
            had = showing.vstack(self._days_matching(condition, unknown))
        else:
            had = self._days_matching(condition, unknown.vstack(showing))
        blank = Matches().rows.clear(had.height).fill_null(0)
        return Matches(blank.with_columns(*had, condition=pl.lit(condition.id, pl.Int64)))


def _may_match(condition: Condition, days: Deviations) -> np.ndarray:
    """Whether each day shows one of the condition's behaviours, if it lists any."""
    wanted = np.full(days.days.height, not condition.behaviours)
    shown = days.behaviours.filter(pl.col("behaviour").is_in([NUMBER[name] for name in condition.behaviours]))
    wanted[shown["row"].to_numpy()] = True
    return wanted


def _replaced(stored: Matches, found: Matches, condition: Condition) -> Matches:
    """Put the matches of a condition that were `found` in place of those that a rule of the same name has stored."""
    its = pl.col("condition") == condition.id
    return Matches.merge(
        [Matches(stored.rows.filter(~its), stored.values), Matches(found.rows.filter(its), found.values)]
    )
