"""Adding up the uses of addresses and devices over all shards: findings about addresses, and days to look at again."""

from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.addresses import address_finding
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.rules import Hits
from feditd.alerts.findings.scores import rescores
from feditd.alerts.findings.uses import CAUSES, PACKED_SHARING, changed_uses, read_all, read_totals, use_totals, uses
from feditd.alerts.incidents.assessment import Row
from feditd.alerts.rules.sharing import ADDRESS_COLUMNS, IS_SHARED, LOOKBACK_DAYS, MOST_PEOPLE, VALUE_KEY, with_sharing
from feditd.alerts.subjects import FAILURES
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks, read_frame, upsert
from feditd.storage.leases import Leases
from feditd.stream.identity.addresses import one_address

_LEASE, _LEASE_S = "uses across accounts", 30
_CHANGES_AT_ONCE = 50_000  # more than a round of scoring makes
_CHANGES = pl.Schema({"id": pl.Int64()} | VALUE_KEY | {"live": pl.Boolean(), "rebuilt": pl.Boolean()})
_COUNTED = pl.Schema(VALUE_KEY | {"sharing": pl.Int64()} | ADDRESS_COLUMNS)
_UNKNOWN = "an address whose events are no longer kept"


@dataclass(frozen=True)
class AcrossAccounts:
    runtime: Runtime
    policy: Policy
    leases: Leases

    def step(self) -> int:
        """Return how many findings are new. Uses that change meanwhile are noted again, and wait for the next step."""
        database, waiting = self.runtime.database, sa.select(changed_uses).order_by("id")
        with database.read() as connection:
            if connection.execute(waiting.limit(1)).first() is None:
                return 0
        if not self.leases.acquire(_LEASE, _LEASE_S):
            return 0
        with database.read() as connection:
            changes = read_frame(connection, waiting.limit(_CHANGES_AT_ONCE), _CHANGES)
            changed = changes.group_by(*VALUE_KEY).agg(CAUSES)
            counted, stored = _count(connection, changed), read_totals(connection, changed, LOOKBACK_DAYS)
            totals = counted.group_by(*VALUE_KEY).agg(pl.sum(*ADDRESS_COLUMNS)).filter(IS_SHARED)
            totals, hits = self.policy.rules.match_addresses(totals)
            before, others = (stored.join(changed, on=[*VALUE_KEY], how=how) for how in ("semi", "anti"))
            later = _count(connection, _later_dates(before, totals).join(changed, on=[*VALUE_KEY], how="anti"))
        told = with_sharing(
            pl.concat([counted, later]).filter(pl.col("accounts_passed") > 0), pl.concat([others, totals])
        )
        causes = changed.group_by("value").agg(CAUSES)
        outdated = told.filter(pl.col("sharing") != PACKED_SHARING).join(causes, on="value")
        live = set(changed.filter("live")[VALUE_KEY.names()].iter_rows())
        rows = self._findings(totals, hits, before.filter("raised"))
        with database.write() as connection:
            self.leases.release(connection, _LEASE)
            for value, day in before.join(totals, on=[*VALUE_KEY], how="anti")[VALUE_KEY.names()].iter_rows():
                connection.execute(sa.delete(use_totals).filter_by(value=value, day=day))
            upsert(connection, use_totals, totals.join(before, on=totals.columns, how="anti").to_dicts())
            _look_again(connection, outdated)
            for some in in_chunks(changes["id"].to_list()):
                connection.execute(sa.delete(changed_uses).where(changed_uses.c.id.in_(some)))
            return sum(self._record(connection, key, row | {"backfill": key not in live}) for key, row in rows.items())

    def _findings(self, totals: pl.DataFrame, hits: Hits, were_raised: pl.DataFrame) -> dict[tuple[int, int], Row]:
        """An address's hash is its id as a subject. A row without reasons clears its finding."""
        people = self.runtime.people
        rows: dict[tuple[int, int], Row] = {key: {} for key in were_raised[VALUE_KEY.names()].iter_rows()}
        for total in totals.filter("raised").iter_rows(named=True):
            row = address_finding(total, hits[key := (total["value"], total["day"])])
            seen = {reason["behaviour"]: reason["count"] for reason in row["reasons"]}
            seen[FAILURES.name] = total["failures"]
            rows[key] = row | {"seen": seen, "raised_on": {name: total[name] for name in ADDRESS_COLUMNS}}
        if not rows:
            return rows
        known, erased = people.names({value for value, _ in hits}), people.erased_or_merged()
        people.enrol_temporary({value: self._address(value, day) for value, day in hits if value not in known})
        return {key: row for key, row in rows.items() if key[0] not in erased}

    def _address(self, value: int, day: int) -> str:
        """Days hold only its hash, so it is read from the events of an account that it failed against."""
        runtime = self.runtime
        with runtime.database.read() as connection:
            people = connection.scalars(sa.select(uses.c.person).filter_by(value=value, day=day)).all()
        for person in people:
            for address in map(one_address, runtime.events.day(person, day)["address"].drop_nulls().unique()):
                if runtime.identities.hash_value(address) == value:
                    return address
        return _UNKNOWN

    def _record(self, connection: sa.Connection, key: tuple[int, int], row: Row) -> int:
        found = (
            connection.execute(sa.select(findings).filter_by(id=finding_id(*key)).with_for_update()).mappings().first()
        )
        if not found and "reasons" not in row:
            return 0
        change = row | {"person": key[0], "day": key[1]}
        return self.policy.record(connection, [(dict(found) if found else None, change)], self.runtime.clock())


def _count(connection: sa.Connection, keys: pl.DataFrame) -> pl.DataFrame:
    """Count the uses of each `value` and `day`, apart by what their rules were told."""
    failed, groups = sa.func.count().filter(uses.c.failures > 0), (uses.c.value, uses.c.day, uses.c.sharing)
    failures = sa.cast(sa.func.sum(uses.c.failures), sa.BigInteger)
    query = sa.select(*groups, failed, sa.func.count() - failed, failures).group_by(*groups)
    by_day = keys.group_by("day").agg("value").iter_rows()
    parts = (
        query.where(uses.c.day == day, uses.c.value.in_(some)) for day, values in by_day for some in in_chunks(values)
    )
    return read_all(connection, parts, _COUNTED)


def _later_dates(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Return each `value` and `day` whose sharing may differ because the totals of an earlier date do."""
    seen = [
        some.select(*VALUE_KEY, "raised", pl.col("accounts_passed").clip(0, MOST_PEOPLE)) for some in (before, after)
    ]
    differing = pl.concat(seen).unique(keep="none")
    days = pl.int_ranges(pl.col("day") + 1, pl.col("day") + LOOKBACK_DAYS + 1, dtype=pl.Int32)
    return differing.select("value", day=days).explode("day").unique()


def _look_again(connection: sa.Connection, outdated: pl.DataFrame) -> None:
    """Have the days scored again whose rules were told something else. A use that is locked is being replaced."""
    requests: dict[int, Row] = {}
    for value, day, sharing, rebuilt in outdated["value", "day", "sharing", "rebuilt"].sort("day").iter_rows():
        theirs = sa.select(uses.c.person).filter_by(value=value, day=day, sharing=sharing, failures=0)
        free = uses.c.person.in_(theirs.with_for_update(skip_locked=True).correlate(None))
        marked = sa.update(uses).filter_by(value=value, day=day).where(free).values(sharing=None)
        for person in connection.scalars(marked.returning(uses.c.person)):
            request = requests.setdefault(person, {"person": person, "first": day, "rebuilt": True})
            request |= {"last": day, "rebuilt": request["rebuilt"] and rebuilt}
    if requests:
        connection.execute(sa.insert(rescores), list(requests.values()))
