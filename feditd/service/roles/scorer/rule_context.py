"""What rules see of stored days beside their behaviours."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.labels import malicious_days
from feditd.alerts.findings.rules import Context
from feditd.alerts.findings.scores import request_rescore, scores
from feditd.alerts.findings.uses import read_totals, replace_uses, spans_of
from feditd.alerts.incidents.watchlists import watchlists_of
from feditd.alerts.rules.history import History
from feditd.alerts.rules.sharing import uses_of, with_sharing
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks
from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.days.days import KEY
from feditd.stream.identity.resolver import shard_of
from feditd.stream.rules.matches import Matches
from feditd.stream.state.records import DayKey, DayRecord, Pending, decode_day, key_frame

_USUAL_GAP_DAYS = 21  # between active days; after a longer one, history takes a second read
_USUAL_REACH_DAYS = HORIZON_DAYS + _USUAL_GAP_DAYS
_PEOPLE_AT_ONCE = 50


def read_context(runtime: Runtime, days: pl.DataFrame) -> Context:
    """Return the context of some stored days, given as `person` and `day`."""
    records = _fetch(runtime, days[KEY.names()].rows())
    matches = Matches.unpack(key_frame(records), list(records.values()))
    history = partial(read_history, runtime)
    context = Context(runtime.identities, matches, history, watchlists=partial(_watchlists, runtime))
    if matches.rows.is_empty():
        return context
    uses = uses_of(matches, history)
    with runtime.database.read() as connection:
        return context._replace(uses=with_sharing(uses, read_totals(connection, uses)))


def read_history(runtime: Runtime, asked: pl.DataFrame) -> History:
    """Hot state is read before the archive. A day leaves the one only after it is in the other, so none is missed."""
    people, shards = asked["person"].unique().to_list(), runtime.shards
    opened = (shard.open_days([p for p in people if shard_of(p, len(shards)) == shard.number]) for shard in shards)
    records = _fetch(runtime, [key for keys in opened for key in keys])
    for some, first, last in spans_of(asked):
        records |= {
            key: record
            for key, record in _archived(runtime, some, first - _USUAL_REACH_DAYS, last)
            if key not in records
        }
    with runtime.database.read() as connection:
        malicious = set(malicious_days(connection).iter_rows())

    def history() -> History:
        kept = {key: record for key, record in records.items() if key not in malicious}
        return History.of(keys := key_frame(kept), Matches.unpack(keys, list(kept.values())))

    firsts = (found := history()).windows(asked.group_by("person").agg(pl.min("day")))
    gap = pl.col("day") - pl.col("previous")
    earlier: dict[DayKey, DayRecord] = {}
    for some, first, _ in spans_of(firsts.filter(gap.is_null() | (gap > _USUAL_GAP_DAYS))):
        earlier.update(_archived(runtime, some, 0, first - _USUAL_REACH_DAYS))
    records = earlier | records
    return history() if earlier else found


def record_uses(
    connection: sa.Connection, scored: pl.DataFrame, context: Context, pending: Mapping[int, Pending]
) -> None:
    """Only a rebuild can leave a day without the matches that it had."""
    people = {*context.matches.rows["person"], *(person for person, span in pending.items() if span.rebuilt)}
    if (days := scored[[*KEY, "live"]].filter(pl.col("person").is_in(people))).height:
        rebuilt = pl.Series([pending[p].rebuilt and not pending[p].has_new_events(day) for p, day, _ in days.rows()])
        replace_uses(connection, days.with_columns(pl.col("live") & ~rebuilt, rebuilt=rebuilt), context.uses)


def rescore_after_gaps(connection: sa.Connection, pending: Mapping[int, Pending]) -> None:
    """History reaches back over a gap of any length, so new events also change the first day beyond the horizon."""
    newest = connection.scalar(sa.select(sa.func.max(scores.c.day))) or 0
    for person, span in pending.items():
        if span.last + HORIZON_DAYS < newest and span.has_new_events(span.last):
            theirs = sa.select(sa.func.min(scores.c.day)).filter_by(person=person)
            if day := connection.scalar(theirs.where(scores.c.day > span.last + HORIZON_DAYS)):
                request_rescore(connection, person, day, day)


def _fetch(runtime: Runtime, keys: Sequence[DayKey]) -> dict[DayKey, DayRecord]:
    records: dict[DayKey, DayRecord] = {}
    for shard in runtime.shards:
        if theirs := [key for key in keys if shard_of(key[0], len(runtime.shards)) == shard.number]:
            records |= {key: decode_day(data) for key, data in zip(theirs, shard.fetch(theirs), strict=True) if data}
    return records


def _archived(runtime: Runtime, people: Sequence[int], first: int, last: int) -> Iterator[tuple[DayKey, DayRecord]]:
    """Yield only the matches of days, since the rest of a record is many times as large."""
    for some in in_chunks(people, _PEOPLE_AT_ONCE):
        for key, record in runtime.shards[0].archive.between(some, first, last).items():
            yield key, DayRecord(matches=record.matches, field_values=record.field_values)


def _watchlists(runtime: Runtime, people: Sequence[int]) -> dict[int, dict[str, float]]:
    with runtime.database.read() as connection:
        parts = [watchlists_of(connection, runtime.site, some, runtime.clock()) for some in in_chunks(people)]
    return {person: lists for part in parts for person, lists in part.items()}
