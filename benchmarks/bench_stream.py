"""Kafka to findings, one event a record, with months of history behind each person and a day closing on the way.

1. `backlog`: a day and a half of events wait in the topic, and the clock runs until every score is final. Quix Streams
   and plain Faust count the same records.
2. `attacks`: events arrive at 10,000 a second, and each attack among them is timed to its finding.
3. `load`: they arrive faster, and each is timed to the score that includes it.
4. `m365`: as the first, with Microsoft 365's records.
"""

import argparse
import asyncio
import json
import math
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import polars as pl
import psutil
import psycopg
import sqlalchemy as sa
from confluent_kafka import ConsumerGroupState
from confluent_kafka.admin import AdminClient

from benchmarks import crowd
from benchmarks.stream import delays
from benchmarks.stream.divisions import SITE, TODAY, simulate_division
from benchmarks.stream.expected import Expected
from benchmarks.stream.sending import fill, microsoft_365_records, records
from feditd.alerts.findings.scores import scores
from feditd.config import load_site
from feditd.dates import DAY_S
from feditd.service.runtime import Runtime, Stores
from feditd.stream.baselines.peers import add_site_counts
from feditd.stream.baselines.site_activity import SiteActivity
from feditd.stream.days.days import KEY
from feditd.stream.events import EVENT
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.archive import Checkpoint
from feditd.stream.state.records import Progress, pack_site_counts
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION
from tests.harness import KEY as SITE_KEY
from tests.harness import Cluster
from tests.servers import Kafka, Postgres, Redis, wait_for

STAGES = ("backlog", "attacks", "load", "m365")
BACKLOG_S = 37 * 3600
ATTACKS, ATTACK_RATE = 1200, 10_000
CHECKED_DIVISIONS = 6  # whose scores are compared with a scan's, and whose people attack
LATER_DAYS = 10


class Bench:
    def __init__(self, options, cluster, stack):
        self.options, self.cluster, self.stack = options, cluster, stack
        os.environ["FEDITD_KEY"] = SITE_KEY
        stores = Stores(cluster.folder / "data", cluster.kafka.servers, cluster.redis.url, cluster.database)
        # The same secret in every run, so that the divisions can be cached.
        with mock.patch("feditd.storage.keys.secrets", wraps=secrets, token_bytes=random.Random(0).randbytes):
            self.runtime = Runtime(load_site(cluster.site_file), stores)
        self.runtime.broker.create_topics(len(self.runtime.shards), [cluster.topic, f"{cluster.topic}.copy"])
        self.seed_history()

    def seed_history(self):
        """Write the closed days straight into the database, from which the sequencers build their state."""
        runtime, options, shards = self.runtime, self.options, len(self.runtime.shards)
        simulate = joblib.delayed(joblib.Memory(options.cache, verbose=0).cache(simulate_division))
        divisions = joblib.Parallel(-1, return_as="generator")(
            simulate(options.seed, number, LATER_DAYS, runtime.keys.secret("pseudonyms"))
            for number in range(options.people // crowd.COMPANY_PEOPLE)
        )
        events, activities, checked, site_counts = [], [], {}, {}
        with psycopg.connect(runtime.stores.database) as connection, connection.cursor() as cursor:
            columns = "person, day, shard, vocabulary, record, stored_at"
            with cursor.copy(f"COPY days ({columns}) FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(["int8", "int4", "int4", "int4", "bytea", "float8"])
                for number, division in enumerate(divisions):
                    runtime.people.enrol(division.accounts)
                    for (person, day), record in division.records.items():
                        copy.write_row((person, day, shard_of(person, shards), VOCABULARY_VERSION, record, time.time()))
                    checked |= division.records if number < CHECKED_DIVISIONS else {}
                    site_counts = add_site_counts(site_counts, division.site_counts)
                    events.append(division.events)
                    activities.append(division.activity)
            connection.commit()
            connection.autocommit = True
            for upkeep in ("VACUUM ANALYZE", "CHECKPOINT"):  # or PostgreSQL would do it during the first stage
                cursor.execute(upkeep)
        for shard in runtime.shards:
            token, _ = shard.archive.claim(shard.number)
            theirs = pack_site_counts(site_counts if shard.number == 0 else {TODAY - 1: site_counts[TODAY - 1] * 0})
            with runtime.database.write() as connection:
                checkpoint = Checkpoint(Progress(closed_through=TODAY - 1), site_counts=theirs)
                shard.archive.mark(connection, shard.number, token, checkpoint)
        self.unsent = pl.concat(events, how="diagonal").sort("time", maintain_order=True)
        self.expected = Expected(runtime, checked, site_counts, SiteActivity.merge(activities))

    def next_events(self, count):
        some, self.unsent = self.unsent.head(count), self.unsent.slice(count)
        assert some.height == count, "too few people for so many events"
        return pl.concat([EVENT.to_frame(), some], how="diagonal")[EVENT.names()]

    def start(self):
        roles = {"sequencer": ["sequencer"], "scorer": ["scorer"], "api": ["api", "feed"]}
        self.services = {name: self.stack.enter_context(self.cluster.service(*its)) for name, its in roles.items()}
        began = time.perf_counter()
        wait_for(lambda: self.services["sequencer"].readiness()["ready"] and self.has_state(), 1800)
        restored = time.perf_counter()
        wait_for(lambda: all(service.readiness()["ready"] for service in self.services.values()), 1800)
        wait_for(lambda: self.services["api"].api.get("/status").json()["snapshots_checked"], 1800)
        return {"restore_s": round(restored - began), "site_history_s": round(time.perf_counter() - restored)}

    def has_state(self):
        return all(shard.progress() for shard in self.runtime.shards)

    def settle(self):
        """Asking for the status costs the service CPU, so it is asked only while no score is pending."""
        api, shards = self.services["api"].api, self.runtime.shards
        while any(shard.people_pending() for shard in shards) or not api.get("/status").json().get("settled"):
            time.sleep(0.25)

    def baseline(self, module, *arguments):
        command = [
            sys.executable,
            "-m",
            f"benchmarks.stream.{module}",
            self.cluster.kafka.servers,
            *map(str, arguments),
        ]
        return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=900).stdout.splitlines()[-1])

    def work_off(self, events):
        """Start intake, and time from when it has its partitions until every score is final."""
        admin, group = AdminClient({"bootstrap.servers": self.cluster.kafka.servers}), self.runtime.broker.intake_group
        self.services["intake"] = self.stack.enter_context(self.cluster.service("intake"))
        while admin.describe_consumer_groups([group])[group].result().state != ConsumerGroupState.STABLE:
            time.sleep(0.05)
        began, before = time.perf_counter(), self.counters()
        self.settle()
        seconds, used = time.perf_counter() - began, {name: now - before[name] for name, now in self.counters().items()}
        return {
            "events": events,
            "events_per_s": round(events / seconds),
            "days_scored": round(used.pop("days")),
            "cpu_s": {name: round(cpu_s, 1) for name, cpu_s in used.items()},
        }

    def counters(self):
        cpu_s = {name: sum(psutil.Process(one.process.pid).cpu_times()[:2]) for name, one in self.services.items()}
        # A backend's time passes to its parent when it ends.
        servers = [one for one in psutil.Process().children(True) if one.name() in ("java", "redis-server", "postgres")]
        cpu_s["servers"] = sum(sum(one.cpu_times()[:4]) for one in servers)
        return cpu_s | {"days": self.services["scorer"].metric("feditd_days_scored_total")}

    def backlog(self):
        events, topic = self.next_events(self.unsent.filter(pl.col("local") < BACKLOG_S).height), self.cluster.topic
        asyncio.run(fill(self.cluster, topic, records(events)))
        quix = self.baseline("quix", topic, events.height, "time", "action")
        found = {"people": self.options.people, "quix_events_per_s": quix["events_per_s"], "quix_cpu_s": quix["cpu_s"]}
        found["baseline_events_per_s"] = self.baseline("plain_faust", topic, 20_000)
        found |= self.start() | self.work_off(events.height)
        found["times_quix"] = round(found["events_per_s"] / quix["events_per_s"], 2)
        processes = {name: psutil.Process(service.process.pid) for name, service in self.services.items()}
        found["memory_mb"] = {name: round(one.memory_info().rss / 1e6) for name, one in processes.items()}
        found["hot_kb_a_person"] = round(
            self.runtime.state._client.info()["used_memory"] / self.options.people / 1e3, 1
        )
        self.expected.days = self.expected.counted(events)
        with self.runtime.database.read() as connection:
            stored = {(p, d): s for p, d, s in connection.execute(sa.select(scores.c[*KEY, "score"]))}
        scanned = self.expected.scores(self.expected.days).iter_rows()
        return found | {"largest_difference_from_scan": max(abs(s - stored.get((p, d), 2)) for p, d, s, _ in scanned)}

    def attacks(self):
        day = TODAY + self.unsent["local"][0] // DAY_S
        background = self.next_events(ATTACK_RATE * self.options.seconds)
        most = min(ATTACKS, self.options.people // 10)  # or it would be a shift of the whole site
        attacks = delays.choose_attacks(self.runtime, self.expected, background, day, most)
        took = asyncio.run(delays.finding_delays(self.cluster, self.runtime, background, attacks, ATTACK_RATE))
        self.settle()
        self.expected.days = self.expected.counted(pl.concat([background, attacks]))
        p50, p99 = (
            round(s, 2) if s < math.inf else None for s in np.quantile(took, [0.5, 0.99], method="higher").tolist()
        )
        found = {"steady_events_per_s": ATTACK_RATE, "attacks": len(took), "findings": int((took < math.inf).sum())}
        return found | {"p50_finding_s": p50, "p99_finding_s": p99}

    def load(self):
        events = self.next_events((rate := self.options.load) * self.options.seconds)
        mean, longest = delays.score_lags(self.cluster, self.runtime, self.expected, events, rate)
        self.settle()
        self.expected.days = self.expected.counted(events)
        return {"load_events_per_s": rate, "lag_s_by_third": mean, "longest_lag_s_by_third": longest}

    def m365(self):
        self.services["intake"].stop()
        keyed = microsoft_365_records(self.next_events(min(self.unsent.height, 110 * self.options.people)))
        for topic in (self.cluster.topic, copy := f"{self.cluster.topic}.copy"):
            asyncio.run(fill(self.cluster, topic, keyed))
        quix = self.baseline("quix", copy, keyed.height, "CreationTime", "Operation")
        found = self.work_off(keyed.height) | {"quix_events_per_s": quix["events_per_s"]}
        parser = self.runtime.parser()
        for part in keyed.iter_slices(200_000):
            self.expected.days = self.expected.counted(parser.read_body(b"\n".join(part["value"])).events)
        return {"m365": found}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", type=int, default=20_000)
    parser.add_argument("--load", type=int, default=40_000, help="events a second in the stage `load`")
    parser.add_argument("--seconds", type=int, default=45, help="how long each steady stage lasts")
    parser.add_argument("--stages", nargs="*", choices=STAGES[1:], default=STAGES[1:], help="after the backlog")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the simulated site for the next run")
    parser.add_argument("--seed", type=int, default=8401)
    options, found = parser.parse_args(), {}
    with ExitStack() as stack:
        servers = [stack.enter_context(server) for server in (Kafka(), Redis(), Postgres())]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(options, Cluster(folder, *servers, crowd.site_text(SITE)), stack)
        for stage in ("backlog", *options.stages):
            found |= (figures := getattr(bench, stage)())
            print(stage, json.dumps(figures), flush=True)
        found["lost"], found["duplicated"] = bench.expected.miscounted()
    print(json.dumps(found))


if __name__ == "__main__":
    main()
