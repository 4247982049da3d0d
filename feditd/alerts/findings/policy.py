"""The alert policy: from scores and rules to findings, and from those to incidents and the feeds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from feditd.alerts.feeds.notices import Notice, announce
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.new_evidence import is_new, snapshot, with_expected
from feditd.alerts.findings.rules import Hits, Rule, Rules, rule_reasons
from feditd.alerts.findings.suppressions import (
    exceptions_of,
    explained,
    findings_before,
    repeated,
    rule_key,
    suppressed_at,
    suppresses_all,
)
from feditd.alerts.incidents.assessment import Row, open_incidents, reassess, words_for
from feditd.alerts.incidents.incidents import note_evidence
from feditd.alerts.incidents.risk import SEVERITIES, model_severity, worst
from feditd.alerts.subjects import KINDS, account_kind
from feditd.config import Site
from feditd.dates import to_date
from feditd.detector.scoring.reasons import Reason, seen_today
from feditd.storage.database import in_chunks, update_each
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import KEY
from feditd.stream.state.records import Pending
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

# So much of a behaviour is always a reason, though it may add nothing to a score that is already at its highest.
_BULK_EVENTS, _BULK_TIMES_USUAL = 50, 10
_MATCHES_SINCE = 2  # the first vocabulary whose days hold matches of rules on events


@dataclass(frozen=True)
class _Update:
    before: Row | None
    row: Row
    is_new: bool  # it holds evidence that nobody has been shown
    overturns: bool  # and that came after a verdict
    is_live: bool  # this change comes neither from a backfill nor from a rebuild

    @property
    def is_revision(self) -> bool:
        return self.before is None or self.overturns or _gist(self.row) != _gist(self.before)


class Policy:
    def __init__(self, site: Site, destinations: Sequence[str]) -> None:
        """Raises `InputError` if one of the site's rules cannot run."""
        self._site = site
        self.rules = Rules(site.rules)
        self._behaviours = {rule_key(rule.hit.name): rule.behaviours for rule in self.rules.rules}
        self._destinations = destinations

    def record_days(
        self,
        connection: sa.Connection,
        scored: pl.DataFrame,
        deviations: Deviations,
        reasons: list[list[Reason]],
        hits: Hits,
        pending: Mapping[int, Pending],
        now: float,
    ) -> int:
        """Raise, update or clear the findings of `scored` days, and return how many are new.

        `deviations` holds those days, and `reasons` are those of the flagged ones, in order. `pending` says why each
        person was scored: what a rebuild changes counts as backfill, until the day gets a new event.
        """
        stored = _stored(connection, scored)
        why = dict(zip(scored.filter("flagged").select(*KEY).iter_rows(), reasons, strict=True))
        keys = stored.keys() | hits.keys() | why.keys()
        wanted = pl.DataFrame(list(keys), KEY, orient="row")
        places = deviations.days.with_row_index("row").join(wanted, on=[*KEY], how="semi")
        inputs = {(day.pop("person"), day["day"]): day for day in places.to_dicts()}
        seen = deviations.behaviours.join(places, on="row", how="semi").rows_by_key("row", named=True)
        changes, relabelled = [], set()
        for day in scored.join(wanted, on=[*KEY], how="semi").sort(*KEY).iter_rows(named=True):
            key = day["person"], day["day"]
            row = {name: day[name] for name in (*KEY, "score", "threshold", "model", "learning")}
            shown = seen[inputs[key].pop("row")]
            cause, was_backfill = pending[key[0]], key in stored and stored[key]["backfill"]
            is_live = day["live"] and (cause.has_new_events(key[1]) or not (cause.rebuilt or was_backfill))
            row |= {"kind": account_kind(key[0]).name, "backfill": not is_live} | _counted(shown)
            rules = hits.get(key, [])
            if key in stored and day["vocabulary"] < _MATCHES_SINCE:
                rules = [*rules, *self._held_before(stored[key], rules)]
            if key in why or rules:
                row |= _described(day, inputs[key], shown, why.get(key, []), rules)
            changes.append((stored.get(key), row))
            if cause.relabelled and not cause.has_new_events(key[1]):
                relabelled.add(finding_id(*key))
        return self.record(connection, changes, now, relabelled)

    def record(
        self,
        connection: sa.Connection,
        changes: Sequence[tuple[Row | None, Row]],
        now: float,
        relabelled: Collection[str] = (),
    ) -> int:
        """Store findings, each given as it was and as it is now; one that comes without `reasons` is cleared.

        A change of status, of severity or of what is named is announced, and so is new evidence after a verdict,
        unless it comes as `backfill`. The `relabelled` findings changed only because an analyst labelled an earlier
        day, so they neither reopen the incident nor stand in the way of closing it.
        """
        exceptions = exceptions_of(connection, [change["person"] for _, change in changes])
        earlier = findings_before(connection, list(exceptions))
        updates = [
            self._update(before, change, exceptions.get(change["person"], []), earlier.get(change["person"], []), now)
            for before, change in changes
        ]
        news = [update.row for update in updates if update.is_new]
        causes = [
            update.row | {"backfill": not update.is_live or update.row["id"] in relabelled}
            for update in updates
            if update.is_new
        ]
        numbers = open_incidents(connection, causes, now)
        note_evidence(connection, [row["person"] for row in news if row["id"] not in relabelled], now)
        for row in news:
            row |= {"incident": numbers[row["person"]], "dismissed": False, "updated_at": now}
        revised = [update.row for update in updates if update.is_revision]
        for row in revised:
            row |= {"revision": row["revision"] + 1, "updated_at": now}
        _store(connection, updates)
        reassess(connection, self._site, {row["person"] for row in (*news, *revised)}, now)
        told = [update.row for update in updates if update.is_revision and update.is_live and update.row["incident"]]
        announce(connection, self._destinations, list(map(_notice, told)))
        return sum(update.is_new and update.before is None for update in updates)

    def withdraw(self, connection: sa.Connection, people: Collection[int], now: float) -> None:
        """Clear people's findings before a merge deletes them, so that the feeds hear that they no longer hold."""
        theirs = connection.execute(sa.select(findings).where(findings.c.person.in_(people))).mappings()
        self.record(connection, [(dict(row), {"person": row["person"]}) for row in theirs], now)

    def clear_days(self, connection: sa.Connection, keys: Collection[tuple[int, int]], now: float) -> None:
        """Clear the findings of days whose events a rebuild has moved elsewhere. Nobody is told."""
        gone = connection.execute(sa.select(findings).where(sa.tuple_(findings.c.person, findings.c.day).in_(keys)))
        changes = [(dict(row), {"person": row["person"], "backfill": True}) for row in gone.mappings()]
        self.record(connection, changes, now)

    def _held_before(self, before: Row, rules: Sequence[Rule]) -> list[Rule]:
        """A day that was counted without matches cannot disprove a rule on events that held for it."""
        names = _rule_names(before) - {rule.hit.name for rule in rules} if before["status"] != "cleared" else set()
        return [rule for rule in self.rules.rules if rule.condition and rule.hit.name in names]

    def _update(
        self, before: Row | None, change: Row, exceptions: Sequence[sa.Row[Any]], earlier: Sequence[Row], now: float
    ) -> _Update:
        row = (before or _first(change, now)) | {k: v for k, v in change.items() if k != "raised_on"}
        is_live = not row["backfill"]
        row["backfill"] &= before is None or before["backfill"]
        # An exception covers a finding that was raised under it, until the behaviour goes on after the exception's end.
        covered = suppressed_at(exceptions, row["raised_at"]) - {*row["lapsed"]}
        in_force = suppressed_at(exceptions, now)
        lapsing = {name for name in covered - in_force if before and self._went_on(name, before, row)}
        row["lapsed"] = sorted({*row["lapsed"], *lapsing})
        row |= (
            _graded(row, _with_repeats(row, covered - lapsing, earlier))
            if "reasons" in change
            else {"status": "cleared"}
        )
        new, by_verdict = row["status"] == "raised", False
        if before and before["incident"]:
            known = before["known"] or snapshot(before, by_verdict=before["reviewed"] is not None)
            row["known"], by_verdict = with_expected(known, row, self._expected(row, in_force)), known["by_verdict"]
            new = new and (is_new(row["known"], row) or bool(lapsing & _suppressible(row)))
        if new:
            row["known"] = snapshot(row, by_verdict=False)
        return _Update(before, row, is_new=new, overturns=new and by_verdict, is_live=is_live)

    def _went_on(self, suppressed: str, before: Row, row: Row) -> bool:
        names = self._behaviours.get(suppressed, {suppressed}) or row["seen"]  # a rule may name no behaviour
        return any(row["seen"].get(name, 0) > before["seen"].get(name, 0) for name in names)

    def _expected(self, row: Row, suppressed: set[str]) -> set[str]:
        """An excepted rule covers its behaviours too, unless they are reasons of the model's."""
        weighed = {reason["behaviour"] for reason in row["reasons"] if reason["weight"]}
        return suppressed | ({name for key in suppressed for name in self._behaviours.get(key, ())} - weighed)


def _store(connection: sa.Connection, updates: Sequence[_Update]) -> None:
    """Only what changed is written, so that an analyst's dismissal meanwhile stands, unless there is new evidence."""
    if new := [update.row for update in updates if update.before is None]:
        connection.execute(sa.insert(findings), new)
    changed = {
        update.row["id"]: {name: value for name, value in update.row.items() if value != update.before[name]}
        | ({"dismissed": False} if update.is_new else {})
        for update in updates
        if update.before is not None
    }
    update_each(connection, findings.c.id, changed)


def _counted(seen: list[Row]) -> Row:
    by_name = _by_name(seen)
    details = {
        # The size comes in eighths of a doubling.
        name: {"unusual": max(row["off_hours"], row["first_time"]), "size": round(2 ** (row["size"] / 8))}
        for name, row in by_name.items()
    }
    return {"seen": {name: row["count"] for name, row in by_name.items()}, "details": details}


def _described(day: Row, inputs: Row, seen: list[Row], reasons: list[Reason], rules: list[Rule]) -> Row:
    by_name, reasons = _by_name(seen), [*reasons, *rule_reasons(seen, reasons, rules)]
    named = {reason.behaviour for reason in reasons if reason.count}
    for name, row in by_name.items():
        if name not in named and row["count"] >= max(_BULK_EVENTS, _BULK_TIMES_USUAL * math.expm1(row["usual"])):
            reasons.append(seen_today(row, 0))
    return {
        "reasons": [reason.model_dump() for reason in reasons],
        "rules": [rule.hit.model_dump() for rule in rules],
        "raised_on": {"score": day["score"], "model": day["model"], "day": inputs, "behaviours": by_name},
    }


def _by_name(seen: list[Row]) -> dict[str, Row]:
    return {BEHAVIOURS[row["behaviour"]].name: row for row in seen}


def _with_repeats(row: Row, suppressed: set[str], earlier: Sequence[Row]) -> set[str]:
    """Add what `row` repeats of each earlier finding that the `suppressed` behaviours explain.

    Once such a day is in the baseline, the model gives other reasons for the next one like it.
    """
    accepted = (one for one in earlier if one["id"] != row["id"] and _graded(one, suppressed)["status"] == "excepted")
    return suppressed.union(*(repeated(one, row) for one in accepted))


def _graded(row: Row, suppressed: set[str]) -> Row:
    """Give the status, severity and title of a flagged day, leaving out the `suppressed` behaviours."""
    kind = KINDS[row["kind"]]
    rules = [rule for rule in row["rules"] if rule_key(rule["name"]) not in suppressed]
    severities = [] if suppresses_all(kind, suppressed) else [rule["severity"] for rule in rules]
    if row["score"] >= row["threshold"] and not explained(kind, row["reasons"], suppressed):
        agreed = "high" in severities
        severities.append("critical" if agreed else model_severity(row["score"], row["threshold"], row["learning"]))
    if rules:
        title = max(rules, key=lambda rule: SEVERITIES.index(rule["severity"]))["title"]
    else:
        ends = {behaviour.name for behaviour in BEHAVIOURS if behaviour.ends}  # an end makes a poor title
        telling = [reason for reason in row["reasons"] if reason["behaviour"] not in ends] or row["reasons"]
        title = " and ".join(words_for(reason["behaviour"]) for reason in telling[:2]) or "an unusual day"
    if kind.heading:
        title = f"{kind.heading}: {title}" if row["reasons"] else kind.heading
    status = "raised" if severities else "excepted"
    return {"status": status, "severity": worst(severities), "title": title[0].upper() + title[1:]}


def _notice(row: Row) -> Notice:
    by_model, kind = row["score"] >= row["threshold"], KINDS[row["kind"]]
    return Notice(
        **{name: row[name] for name in ("id", "revision", "title", "severity", "score", "threshold", "model")},
        kind=kind.model_notice if by_model else kind.rule_notice or kind.model_notice,
        status=row["status"],
        at=row["updated_at"],
        person=row["person"],
        day=to_date(row["day"]),
        rule=", ".join(sorted(_rule_names(row))) or None,
        reasons=[reason["text"] for reason in row["reasons"]],
        techniques=sorted({one.get("technique") for one in (*row["reasons"], *row["rules"])} - {None}),
        link=f"/incidents/{row['incident']}",
        count=row["seen"][kind.total.name] if kind.total else 1,
    )


def _stored(connection: sa.Connection, scored: pl.DataFrame) -> dict[tuple[int, int], Row]:
    query = sa.select(findings).where(findings.c.day.between(scored["day"].min(), scored["day"].max()))
    return {
        (row.person, row.day): dict(row._mapping)
        for people in in_chunks(scored["person"].unique().to_list())
        for row in connection.execute(query.where(findings.c.person.in_(people)))
    }


def _first(change: Row, now: float) -> Row:
    fixed = {"id": finding_id(change["person"], change["day"]), "raised_at": now, "raised_on": change["raised_on"]}
    unjudged = {"incident": None, "dismissed": False, "known": None, "reviewed": None}
    return fixed | unjudged | {"revision": 0, "details": {}, "lapsed": []}


def _gist(row: Row) -> tuple[object, ...]:
    named = {reason["behaviour"] for reason in row["reasons"]}
    return row["status"], row["severity"], row["backfill"], row["dismissed"], named, _rule_names(row)


def _rule_names(row: Row) -> set[str]:
    return {rule["name"] for rule in row["rules"]}


def _suppressible(row: Row) -> set[str]:
    """What an exception could name of a finding."""
    if total := KINDS[row["kind"]].total:
        return {total.name}
    return {*(reason["behaviour"] for reason in row["reasons"]), *map(rule_key, _rule_names(row))}
