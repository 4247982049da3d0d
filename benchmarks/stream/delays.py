"""The stages with a steady load. Every delay counts from when an event was due, so a late sender hides none."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import sqlalchemy as sa
from aiokafka import AIOKafkaConsumer

from benchmarks.stream.sending import BEATS_A_SECOND, due_at, records, send_by_timetable
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.measures import MEASURE
from feditd.alerts.findings.scores import scores
from feditd.dates import DAY_S, to_date
from feditd.stream.days.days import KEY
from feditd.stream.identity.pseudonyms import pseudonym
from tests.logs import night_leak, parse

_WATCHED = 200  # people
_GIVEN_UP_AFTER_S = 30


def score_lags(cluster, runtime, expected, events, rate):
    """Return the mean and the longest wait of an event for a stored score that includes it, in each third of the run.

    That is read from the counts that scores keep, for a sample of the people, twice a second.
    """
    watched = pl.col("person").is_in(expected.people["person"].sort().head(_WATCHED).implode())
    before = expected.days.cells.filter(watched).group_by(*KEY).agg(before=pl.sum("count").cast(pl.Int64))
    waiting = (
        expected.classify(events)
        .select(*KEY, due_at(rate), shown=pl.col("behaviours").bin.size().cast(pl.Int64))
        .filter(watched, pl.col("shown") > 0)
        .join(before, on=[*KEY], how="left", maintain_order="left")
        .select(*KEY, "due", total=pl.col("shown").cum_sum().over(*KEY) + pl.col("before").fill_null(0))
    )
    query = sa.select(scores.c.person, scores.c.day, scores.c.measures).where(
        scores.c.person.in_(waiting["person"].unique().to_list()), scores.c.day >= waiting["day"].min()
    )
    keyed, scored = records(events).with_columns(due_at(rate)), []
    began = time.perf_counter() + 1
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(asyncio.run, send_by_timetable(cluster, keyed, began))
        while waiting.height:
            time.sleep(0.5)
            with runtime.database.read() as connection:
                rows = connection.execute(query).all()
            totals = [(person, day, int(np.frombuffer(data, MEASURE)["count"].sum())) for person, day, data in rows]
            stored = waiting.join(pl.DataFrame(totals, KEY | {"has": pl.Int64}, orient="row"), on=[*KEY], how="left")
            done, now = (pl.col("has") >= pl.col("total")).fill_null(False), time.perf_counter() - began
            assert now < events.height / rate + 600, "some events were never scored"
            scored.append(stored.filter(done).select("due", lag=now - pl.col("due")))
            waiting = stored.filter(~done).drop("has")
        sending.result()
    thirds = np.array_split(pl.concat(scored).sort("due")["lag"].to_numpy(), 3)
    return [round(third.mean(), 1) for third in thirds], [round(third.max(), 1) for third in thirds]


def choose_attacks(runtime, expected, background, day, most):
    """Return the events of night leaks that a scan flags, however much of the background has arrived by then.

    Nobody is chosen whose day is flagged anyway.
    """
    accounts = runtime.people.names(expected.people["person"].to_list())
    users = sorted(accounts.values(), key=runtime.identities.person)[: most * 5 // 4]
    leaks = parse([event for user in users for event in night_leak(user, str(to_date(day)))])

    def flagged(*parts):
        found = expected.scores(expected.counted(pl.concat(parts, how="diagonal")))
        return set(found.filter("flagged", day=day)["person"])

    with runtime.database.read() as connection:
        raised = set(connection.scalars(sa.select(findings.c.person).filter_by(day=day)))
    people = (flagged(leaks) & flagged(background, leaks)) - flagged(background) - raised
    chosen = [user for user in users if runtime.identities.person(user) in people][:most]
    return leaks.filter(pl.col("user").is_in(chosen))


async def finding_delays(cluster, runtime, background, attacks, rate):
    """Spread the attacks through the background. Return each one's seconds to its finding, or infinity."""
    users, beats = attacks["user"].unique(maintain_order=True), background.height * BEATS_A_SECOND // rate
    due = dict(zip(users, np.arange(len(users)) * beats // len(users) / BEATS_A_SECOND, strict=True))
    keyed = pl.concat(
        [
            records(background).with_columns(due_at(rate)),
            records(attacks).with_columns(due=attacks["user"].replace_strict(due)),
        ]
    )
    waiting, delays = {pseudonym(runtime.identities.person(user)): at for user, at in due.items()}, []
    date = str(to_date(attacks["time"][0] // DAY_S))

    async def listen():
        async for record in consumer:
            person = json.loads(record.value)["evidences"][0]["user"]["uid"]
            now = time.perf_counter() - began
            if date.encode() in record.value and waiting.get(person, np.inf) <= now:
                delays.append(now - waiting.pop(person))
                if not waiting:
                    return

    async with AIOKafkaConsumer(f"{cluster.prefix}.findings", bootstrap_servers=cluster.kafka.servers) as consumer:
        began = time.perf_counter() + 2
        listening = asyncio.create_task(listen())
        await send_by_timetable(cluster, keyed, began)
        await asyncio.wait([listening], timeout=_GIVEN_UP_AFTER_S)
        listening.cancel()
    return np.array([*delays, *[np.inf] * len(waiting)])
