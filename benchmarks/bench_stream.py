"""Kafka to findings, one event a record, with months of history behind each person and a day closing on the way.

First a day's events wait in the topic, and the clock runs until every score is final. Then events arrive at a steady
load, to see whether the lag grows. Last they arrive at a quarter of it with attacks among them, and each attack is
timed from its send to its finding.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psycopg
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks import crowd
from feditd.config import load_site
from feditd.dates import to_date, to_day
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.service.runtime import Runtime, Stores
from feditd.simulator import Plan
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers, count_site
from feditd.stream.baselines.site_activity import SiteActivity, no_teams
from feditd.stream.baselines.site_history import SiteHistory
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY, Days
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.archive import Checkpoint
from feditd.stream.state.records import DayRecord, Progress, decode_day, encode, pack_days, unpack_days
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION
from tests.harness import KEY as SITE_KEY
from tests.harness import Cluster
from tests.logs import night_leak, parse
from tests.servers import Kafka, Postgres, Redis, wait_for

HISTORY_DAYS = 92  # from a Monday, so that the timed events fall on a Tuesday and a Wednesday
HOUR = 3600


def seed_history(runtime, history, copies, through):
    """Write every copy's closed days straight into the archive, from which the sequencers build their state."""
    classified, accounts = runtime.intake.classifier.classify(history, live=False)
    days = Days.fold(classified)
    keys, name = days.keys(), {person: user for user, person in accounts.iter_rows()}
    rows = [
        (name[person], day, encode(record))
        for (person, day), record in zip(keys.iter_rows(), pack_days(keys, days), strict=True)
    ]
    with psycopg.connect(runtime.stores.database) as connection, connection.cursor() as cursor:
        with cursor.copy(
            "COPY days (person, day, shard, vocabulary, record, stored_at) FROM STDIN (FORMAT BINARY)"
        ) as copy:
            copy.set_types(["int8", "int4", "int4", "int4", "bytea", "float8"])
            for number in range(copies):
                person = {user: runtime.identities.person(f"{user}-{number}") for user in name.values()}
                runtime.people.enrol({person[user]: f"{user}-{number}" for user in person})
                for user, day, record in rows:
                    shard = shard_of(person[user], len(runtime.shards))
                    copy.write_row((person[user], day, shard, VOCABULARY_VERSION, record, time.time()))
        cursor.execute("ANALYZE days")
    for shard in runtime.shards:
        token, _ = shard.archive.claim(shard.number)
        with runtime.database.write() as connection:
            shard.archive.mark(connection, shard.number, token, Checkpoint(Progress(closed_through=through)))


async def send(producer, topic, records):
    for partition in (0, 1):
        batch, sent = producer.create_batch(), []
        for value in records[partition::2]:
            if batch.append(key=None, value=value, timestamp=None) is None:
                sent.append(await producer.send_batch(batch, topic, partition=partition))
                batch = producer.create_batch()
                batch.append(key=None, value=value, timestamp=None)
        await asyncio.gather(*sent, await producer.send_batch(batch, topic, partition=partition))


async def fill(cluster, events, copies):
    async with AIOKafkaProducer(bootstrap_servers=cluster.kafka.servers, max_batch_size=1 << 19) as producer:
        for part in events.iter_slices(100_000 // copies):
            await send(producer, cluster.topic, crowd.records(crowd.multiplied(part, copies)))


async def send_steadily(cluster, records, rate, on_beat):
    """Ten beats a second. `on_beat` is told the beat and how many there are, and returns more records to send."""
    beats = len(records) * 10 // rate
    async with AIOKafkaProducer(bootstrap_servers=cluster.kafka.servers, max_batch_size=1 << 19) as producer:
        began = time.perf_counter() + 1
        for beat in range(beats):
            await asyncio.sleep(began + beat / 10 - time.perf_counter())
            due = records[beat * rate // 10 : (beat + 1) * rate // 10]
            await send(producer, cluster.topic, due + on_beat(beat, beats))


def lag_under_load(cluster, sequencer, records, rate):
    """Return the mean seconds by which counting trails the timetable, in each third of the run."""
    lags, began = [], time.perf_counter() + 1
    before = metric(sequencer, "feditd_events_counted_total")
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(asyncio.run, send_steadily(cluster, records, rate, lambda *_: []))
        while (now := time.perf_counter() - began) < len(records) / rate:
            lags.append(now - (metric(sequencer, "feditd_events_counted_total") - before) / rate)
            time.sleep(0.5)
        sending.result()
    return [round(third.mean(), 1) for third in np.array_split(lags, 3)]


async def time_findings(cluster, background, rate, attacks):
    """Send `background` at `rate` with the `attacks` spread through it; return each one's seconds to its finding."""
    sent, found = {}, {}
    consumer = AIOKafkaConsumer(f"{cluster.prefix}.findings", bootstrap_servers=cluster.kafka.servers)

    async def listen():
        async for record in consumer:
            if (person := json.loads(record.value)["evidences"][0]["user"]["uid"]) in sent:
                found.setdefault(person, time.perf_counter() - sent[person])

    def attack(beat, beats):
        due = list(attacks)[beat::beats]
        sent.update(dict.fromkeys(due, time.perf_counter()))
        return [record for person in due for record in attacks[person]]

    async with consumer:
        listening = asyncio.create_task(listen())
        await send_steadily(cluster, background, rate, attack)
        deadline = time.perf_counter() + 15
        while len(found) < len(sent) and time.perf_counter() < deadline:
            await asyncio.sleep(0.5)
        listening.cancel()
    return list(found.values())


def settle(api):
    while not api.api.get("/status").json().get("settled"):
        time.sleep(1)


def miscounted(runtime, events):
    """Return how many behaviours the stored days have too few, and too many."""
    parts = (Days.fold(runtime.intake.classifier.classify(part)[0]) for part in events)
    counts = [part.cells.group_by(*KEY).agg(pl.col("count").cast(pl.Int64).sum()) for part in parts]
    expected = pl.concat(counts).group_by(*KEY).sum()
    for shard in runtime.shards:
        keys = expected.filter(pl.col("person") % len(runtime.shards) == shard.number).select(*KEY)
        stored = unpack_days(keys, [decode_day(data) if data else DayRecord() for data in shard.fetch(keys.rows())])
        counts.append(stored.cells.group_by(*KEY).agg(-pl.col("count").cast(pl.Int64).sum()))
    missing = pl.concat(counts).group_by(*KEY).sum()["count"]
    return int(missing.clip(0).sum()), int((-missing).clip(0).sum())


def scores_from_files(events, copies, site):
    """What a scan of all the copies would give for the first. It would take an hour, so the site is multiplied instead.

    The history was never scored, so the service has nothing to calibrate by. There must be at least five copies.
    """
    with Corpus([crowd.multiplied(events, 1)], site) as corpus:
        days = Days.concat([share.days for share in corpus])
    own = vars(SiteActivity.of(days, no_teams)).values()
    activity = SiteActivity(*(rows.with_columns(pl.col("^(people|sum|squares)$") * copies) for rows in own))
    counts = {day: row * copies for day, row in count_site(days).items()}
    found = compare(days, Baselines.of(days), Peers(counts, SiteHistory(SiteActivity.merge([activity]))))
    keys = ((corpus.accounts[person], str(to_date(day))) for person, day in found.days[KEY.names()].iter_rows())
    return dict(zip(keys, Scorer(Model.load(), site.model).score(found), strict=True))


def metric(service, name):
    return float(re.search(rf"^{name} (.*)", httpx.get(f"{service.url}/metrics", timeout=60).text, re.M)[1])


def alive(service):
    with suppress(httpx.TransportError):
        return httpx.get(f"{service.url}/healthz").is_success


def run(arguments, cluster, site, events, stack):
    copies, today = arguments.people // crowd.COMPANY_PEOPLE, to_day(Plan.first_day) + HISTORY_DAYS
    os.environ["FEDITD_KEY"] = SITE_KEY
    stores = Stores(cluster.folder / "data", cluster.kafka.servers, cluster.redis.url, cluster.database)
    runtime = Runtime(load_site(cluster.site_file), stores)
    runtime.broker.create_topics(len(runtime.shards))
    local = (
        pl.from_epoch("time").dt.convert_time_zone(site.timezone).dt.replace_time_zone(None).dt.epoch("s")
        - today * 24 * HOUR
    )
    history, timed, later = (
        events.filter(test) for test in (local < 0, local.is_between(0, 37 * HOUR), local > 37 * HOUR)
    )
    asyncio.run(fill(cluster, timed, copies))
    plain = [sys.executable, "-m", "benchmarks.plain_faust", cluster.kafka.servers, cluster.topic, "20000"]
    baseline = int(subprocess.run(plain, capture_output=True, check=True, timeout=300).stdout.split()[-1])
    seed_history(runtime, history, copies, today - 1)

    sequencer, scorer, api = (
        stack.enter_context(cluster.service(*r)) for r in (["sequencer"], ["scorer"], ["api", "feed"])
    )
    began = time.perf_counter()
    wait_for(lambda: all(service.readiness()["ready"] for service in (sequencer, scorer, api)), 900)
    restore_s = round(time.perf_counter() - began)
    wait_for(lambda: api.api.get("/status").json()["snapshots_checked"], 900)
    history_s = round(time.perf_counter() - began) - restore_s
    intake = stack.enter_context(cluster.service("intake"))
    wait_for(lambda: alive(intake))
    began = time.perf_counter()
    settle(api)
    seconds = time.perf_counter() - began
    roles = ("intake", intake), ("sequencer", sequencer), ("scorer", scorer)
    found = {
        "people": arguments.people,
        "events": timed.height * copies,
        "events_per_s": round(timed.height * copies / seconds),
        "baseline_events_per_s": baseline,
        "days_scored_per_s": round(metric(scorer, "feditd_days_scored_total") / seconds),
        "cpu_s": {name: round(metric(s, "process_cpu_seconds_total")) for name, s in roles},
        "restore_s": restore_s,
        "site_history_s": history_s,
        "memory_mb": {name: round(metric(s, "process_resident_memory_bytes") / 1e6) for name, s in roles},
        "hot_kb_a_person": round(runtime.state._client.info()["used_memory"] / arguments.people / 1000, 1),
    }
    found["lost"], found["duplicated"] = miscounted(runtime, (crowd.multiplied(timed, 1, n) for n in range(copies)))
    scanned = scores_from_files(pl.concat([history, timed]), copies, site)
    stored = {}
    for user in {user for user, _ in scanned}:
        rows = api.api.get("/scores", params={"person": pseudonym(runtime.identities.person(user))}).json()
        stored |= {(user, row["day"]): row["score"] for row in rows}
    found["largest_difference_from_scan"] = max(
        abs(s - stored.get(k, 2)) for k, s in scanned.items() if k[1] >= str(to_date(today))
    )
    if arguments.first_stage:
        return found
    print(json.dumps(found), flush=True)

    load, rate = arguments.load, arguments.load // 4
    steady, rest = (later.head(n := load * arguments.seconds // copies), later.slice(n, n // 4))
    found["load_events_per_s"] = load
    found["lag_s_by_third"] = lag_under_load(cluster, sequencer, crowd.records(crowd.multiplied(steady, copies)), load)
    settle(api)
    print(json.dumps(found), flush=True)

    background = crowd.records(crowd.multiplied(rest, copies))
    veterans = history.group_by("user").len().top_k(120, by=["len", "user"])["user"]
    users = [f"{user}-{number}" for number in range(copies) for user in veterans][:1200]
    leak = parse(night_leak("ana", str(to_date(today + rest.select(local).item(0, 0) // (24 * HOUR)))))
    attacks = {
        pseudonym(runtime.identities.person(user)): crowd.records(leak.with_columns(user=pl.lit(user)))
        for user in users
    }
    delays = asyncio.run(time_findings(cluster, background, rate, attacks))
    p50, p99 = np.quantile(delays, [0.5, 0.99]).round(2).tolist()
    return found | {
        "steady_events_per_s": rate,
        "attacks": len(attacks),
        "findings": len(delays),
        "p50_finding_s": p50,
        "p99_finding_s": p99,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=50_000)
    parser.add_argument("--load", type=int, default=40_000, help="events a second")
    parser.add_argument("--seconds", type=int, default=45, help="how long each steady stage lasts")
    parser.add_argument("--first-stage", action="store_true", help="stop once the waiting events are scored")
    parser.add_argument("--seed", type=int, default=8401)
    options = parser.parse_args()
    simulated = crowd.company_of(Plan(options.seed, days=HISTORY_DAYS + 12, insiders=0.01))
    with ExitStack() as resources:
        servers = [resources.enter_context(server) for server in (Kafka(), Redis(), Postgres())]
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        result = run(options, Cluster(folder, *servers, crowd.site_text(simulated[0])), *simulated, resources)
    print(json.dumps(result))
