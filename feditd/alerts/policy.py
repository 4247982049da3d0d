"""The alert policy: from scores and rules to findings, and from those to incidents and the feeds."""

from collections.abc import Sequence

import polars as pl
import sqlalchemy as sa

from feditd.alerts.exceptions import FLOWS, excepted_signs, exceptions_of, explained
from feditd.alerts.finding_ids import finding_id
from feditd.alerts.findings import findings
from feditd.alerts.merging import Row, open_incidents, reassess, words_for
from feditd.alerts.notices import Notice, announce
from feditd.alerts.risk import POINTS, SEVERITIES, model_severity, worst
from feditd.alerts.rules import Rule, Rules, rule_reasons
from feditd.detector.reasons import Reason
from feditd.site import Site
from feditd.storage.database import in_chunks, update_each
from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.days import KEY, to_date
from feditd.stream.deviations import Deviations

_ENDINGS = ("logoff", "drive_removed")  # they tell when something ended, which makes a poor title


class Policy:
    def __init__(self, site: Site, destinations: Sequence[str]) -> None:
        """Raises `InputError` if one of the site's rules cannot run."""
        self._site = site
        self._rules = Rules(site.rules)
        self._destinations = destinations

    def record_days(
        self,
        connection: sa.Connection,
        scored: pl.DataFrame,
        deviations: Deviations,
        reasons: list[list[Reason]],
        now: float,
    ) -> int:
        """Raise, update or clear the findings of `scored` days, and return how many are new.

        `deviations` holds those days, and `reasons` are those of the flagged ones, in order.
        """
        stored, hits = _stored(connection, scored), self._rules.match(deviations)
        why = dict(zip(scored.filter("flagged").select(*KEY).iter_rows(), reasons, strict=True))
        keys = stored.keys() | hits.keys() | why.keys()
        wanted = pl.DataFrame(list(keys), KEY, orient="row")
        places = deviations.days.with_row_index("row").join(wanted, on=[*KEY], how="semi")
        inputs = {(day.pop("person"), day["day"]): day for day in places.to_dicts()}
        seen = deviations.behaviours.join(places, on="row", how="semi").rows_by_key("row", named=True)
        changes = []
        for day in scored.join(wanted, on=[*KEY], how="semi").sort(*KEY).iter_rows(named=True):
            key = day["person"], day["day"]
            row = {name: day[name] for name in (*KEY, "score", "threshold", "model", "learning")}
            row |= {"kind": "person", "backfill": not day["live"]}
            if key in why or key in hits:
                row |= _described(day, inputs[key], seen[inputs[key].pop("row")], why.get(key, []), hits.get(key, []))
            changes.append((stored.get(key), row))
        return self.record(connection, changes, now)

    def record(self, connection: sa.Connection, changes: Sequence[tuple[Row | None, Row]], now: float) -> int:
        """Store findings, each given as it was and as it is now; one that comes without `reasons` is cleared.

        A change of status, of severity or of what is named is announced, unless the whole day was backfilled.
        """
        expected = exceptions_of(connection, [change["person"] for _, change in changes if "reasons" in change])
        pairs, news = [], []
        for before, change in changes:
            row = (before or _first(change, now)) | {k: v for k, v in change.items() if k != "raised_on"}
            if "reasons" in change:
                row |= _judged(row, excepted_signs(expected.get(row["person"], []), row["raised_at"]))
            else:
                row["status"] = "cleared"
            pairs.append((before, row))
            if row["status"] == "raised" and _is_new(before, row):
                news.append((before, row))
        numbers = open_incidents(connection, [row for _, row in news], now)
        for _, row in news:
            row |= {"incident": numbers[row["person"]], "dismissed": False}
        revised = [row for before, row in pairs if before is None or _gist(row) != _gist(before)]
        for row in revised:
            row |= {"revision": row["revision"] + 1, "updated_at": now}
        _store(connection, pairs)
        reassess(connection, self._site, {row["person"] for row in revised}, now)
        announce(connection, self._destinations, [_notice(r) for r in revised if not r["backfill"] and r["incident"]])
        return sum(before is None for before, _ in news)


def _store(connection: sa.Connection, pairs: Sequence[tuple[Row | None, Row]]) -> None:
    """Only what changed is written, so that an analyst's dismissal meanwhile stands."""
    if new := [row for before, row in pairs if before is None]:
        connection.execute(sa.insert(findings), new)
    changed = {
        row["id"]: {name: value for name, value in row.items() if value != before[name]}
        for before, row in pairs
        if before is not None
    }
    update_each(connection, findings.c.id, changed)


def _described(day: Row, inputs: Row, seen: list[Row], reasons: list[Reason], rules: list[Rule]) -> Row:
    by_name = {BEHAVIOURS[row["behaviour"]].name: row for row in seen}
    return {
        "reasons": [reason.model_dump() for reason in (*reasons, *rule_reasons(seen, reasons, rules))],
        "rules": [rule.hit.model_dump() for rule in rules],
        "seen": {name: row["count"] for name, row in by_name.items()},
        "raised_on": {"score": day["score"], "model": day["model"], "day": inputs, "behaviours": by_name},
    }


def _judged(row: Row, signs: set[str]) -> Row:
    """Give the status, severity and title of a flagged day, leaving out the `signs` that an exception covers."""
    rules = [rule for rule in row["rules"] if f"rule:{rule['name']}" not in signs]
    severities = [rule["severity"] for rule in rules]
    if row["score"] >= row["threshold"] and not explained(row["reasons"], signs):
        agreed = "high" in severities
        severities.append("critical" if agreed else model_severity(row["score"], row["threshold"], row["learning"]))
    if rules:
        title = max(rules, key=lambda rule: SEVERITIES.index(rule["severity"]))["title"]
    else:
        telling = [reason for reason in row["reasons"] if reason["behaviour"] not in _ENDINGS] or row["reasons"]
        title = " and ".join(words_for(reason["behaviour"]) for reason in telling[:2]) or "an unusual day"
    if row["kind"] == "flow":
        title = f"Hostile network flows: {title}" if row["reasons"] else "Hostile network flows"
    status = "raised" if severities else "excepted"
    return {"status": status, "severity": worst(severities), "title": title[0].upper() + title[1:]}


def _is_new(before: Row | None, row: Row) -> bool:
    """Another score for the same acts is not new, and neither are more of them, unless they make the day graver."""
    if before is None or before["incident"] is None or before["status"] == "excepted":
        return True
    fresh = {reason["behaviour"] for reason in row["reasons"] if reason["count"]} - before["seen"].keys()
    graver = POINTS[row["severity"]] > POINTS[before["severity"]] and row["seen"] != before["seen"]
    return bool(fresh or graver or _rule_names(row) - _rule_names(before))


def _notice(row: Row) -> Notice:
    by_model, flow = row["score"] >= row["threshold"], row["kind"] == "flow"
    return Notice(
        **{name: row[name] for name in ("id", "revision", "title", "severity", "score", "threshold", "model")},
        kind="network" if flow else "insider" if by_model else "rule",
        status=row["status"],
        at=row["updated_at"],
        person=row["person"],
        day=to_date(row["day"]),
        rule=", ".join(sorted(_rule_names(row))) or None,
        reasons=[reason["text"] for reason in row["reasons"]],
        techniques=sorted({reason["technique"] for reason in row["reasons"]} - {None}),
        link=f"/incidents/{row['incident']}",
        count=row["seen"][FLOWS] if flow else 1,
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
    return fixed | {"revision": 0, "incident": None, "dismissed": False}


def _gist(row: Row) -> tuple[object, ...]:
    named = {reason["behaviour"] for reason in row["reasons"]}
    return row["status"], row["severity"], row["backfill"], row["dismissed"], named, _rule_names(row)


def _rule_names(row: Row) -> set[str]:
    return {rule["name"] for rule in row["rules"]}
