"""Breaks a running site on purpose, and checks that it ends with the scores and findings of an undisturbed scan."""

import argparse
import json
import random
import resource
import secrets
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
import sqlalchemy as sa

from benchmarks import crowd
from feditd.alerts.incidents import incidents
from feditd.detector.model import Model
from feditd.detector.scorer import Scorer
from feditd.service.broker import Broker
from feditd.simulator import Plan, simulate
from feditd.site.runtime import KafkaSettings
from feditd.storage.database import Database
from tests.harness import Cluster, Service
from tests.logs import scan_scores, write_company
from tests.servers import Kafka, Postgres, Redis, wait_for

ROLES = ("intake", "sequencer", "scorer", "feed")
_LONGER_THAN_A_SESSION_S = 40


class Story:
    """A company across a change of the clocks, with night shifts, whose events come late, twice and out of order."""

    def __init__(self, seed, people, folder):
        rng = np.random.default_rng(seed)
        first_day = rng.choice([date(2025, 2, 3), date(2025, 9, 1)])
        company = simulate(Plan(seed, people, 75, first_day, insiders=0.4, volume=0.4, night_shifts=0.2))
        self.site, self.site_file = company.site, write_company(company, folder)[1]
        future = company.events.head(1).with_columns(time=pl.lit(4_070_908_800, pl.Int64), id=pl.lit("2099"))
        events = pl.concat([company.events, future])
        # An event without an id has only its position to keep it from counting twice.
        self.events = events = events.with_columns(id=pl.when(rng.random(events.height) < 0.5).then("id"))
        sent = pl.concat([events, events.drop_nulls("id").sample(fraction=0.05, seed=seed)])
        late = rng.exponential(3 * 86_400, sent.height) * (rng.random(sent.height) < 0.05)
        self.records = crowd.records(sent.sort(pl.col("time") % 4_000_000_000 + late))

    def parts(self, count):
        size = len(self.records) // count + 1
        return [self.records[start : start + size] for start in range(0, len(self.records), size)]

    def check(self, service, database=None):
        """Return how the site differs from a scan of the same events; all zeros if it does not."""
        scorer = Scorer(Model.load(), self.site.model)
        expected = scan_scores(self.events, self.site, scorer)
        stored = service.scores(self.events["user"].unique(), self.site, database)
        findings = service.api.get("/findings", params={"limit": 10_000}).json()
        flagged = Counter(day for (_, day), score in expected.items() if score >= scorer.threshold)
        raised = Counter(
            one["day"] for one in findings if one["status"] == "raised" and one["score"] >= one["threshold"]
        )
        with (
            closing(Database(database or f"sqlite:///{service.folder}/data/feditd.db")) as store,
            store.read() as connection,
        ):
            people = connection.scalars(sa.select(incidents.c.person)).all()
        assert flagged, "this story has no findings to compare"
        return {
            "days_with_another_score": sum(
                abs(stored.get(k, 2) - expected.get(k, 4)) > 1e-4 for k in stored | expected
            ),
            "findings_missing": (flagged - raised).total(),
            "findings_extra": (raised - flagged).total(),
            "incidents_doubled": len(people) - len(set(people)),
        }


@contextmanager
def paused(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for member in family:
        member.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGCONT)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def recovery_s(services):
    began = time.monotonic()
    for service in services:
        service.wait_until_ready()
    return time.monotonic() - began


def cluster_chaos(folder, kafka, redis, postgres, seed, people, kills, faults):
    """`faults` are named in `FAULTS`. Events are sent just before each, so that it strikes work in flight."""
    story, rng = Story(seed, people, folder), random.Random(seed)
    cluster = Cluster(folder, kafka, redis, postgres, story.site_file.read_text())
    plan = [*(f"kill {ROLES[at % len(ROLES)]}" for at in range(kills)), *faults]
    rng.shuffle(plan)
    servers, slowest = {"kafka": kafka, "redis": redis, "postgres": postgres}, 0
    with ExitStack() as stack, closing(Broker(kafka.servers, KafkaSettings())) as broker:
        roles = {role: stack.enter_context(cluster.service(role)) for role in ("api", *ROLES)}
        recovery_s(roles.values())
        for fault, records in zip(plan, story.parts(len(plan)), strict=True):
            # One partition gets nearly nothing, and so is idle or far behind the other.
            broker.send(cluster.topic, [(int(rng.random() < 0.01), None, record) for record in records])
            time.sleep(rng.random() * 0.6)
            action, name = fault.split()
            if action == "kill":
                roles[name].kill()
                roles[name].start()
            elif action == "pause":
                with cluster.service(name) as second:
                    second.wait_until_ready()
                    with paused(roles[name].process):
                        time.sleep(_LONGER_THAN_A_SESSION_S)
                    recovery_s([roles[name], second])
            else:
                with stopped(servers[name]) if action == "restart" else paused(servers[name].process):
                    witness = roles["intake" if name == "kafka" else "scorer"]
                    wait_for(lambda witness=witness: not witness.readiness()["ready"], 90, f"/readyz to show {fault}")
            slowest = max(slowest, seconds := recovery_s(roles.values()))
            print(f"{fault}: ready after {seconds:.0f} s", flush=True)
        faults = story.check(roles["api"], cluster.database)
        wait_for(lambda: roles["api"].api.get("/status").json()["messages_waiting"] == 0)
        published = {json.loads(record)["finding_info"]["uid"] for record in cluster.records("findings")}
        listed = roles["api"].api.get("/findings", params={"limit": 10_000}).json()
    return faults | {"findings_not_published": len({one["id"] for one in listed} - published)}, round(slowest)


def embedded_chaos(folder, seed, people, kills):
    """A request that is cut off is sent again under its idempotency key. Once, the disk is full."""
    story, rng, slowest = Story(seed, people, folder), random.Random(seed), 0
    with Service(folder, "--site", story.site_file) as service:
        service.wait_until_ready()
        for turn, records in enumerate(story.parts(kills + 1)):
            request = {"content": b"\n".join(records), "headers": {"Idempotency-Key": secrets.token_hex()}}
            if turn == kills // 2:
                resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
                assert service.api.post("/events", **request).status_code == 503
                wait_for(lambda: not service.readiness()["ready"], 60, "/readyz to show the full disk")
                resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            else:
                killing = threading.Timer(rng.random() * 0.5, service.kill)
                killing.start()
                with suppress(httpx.TransportError):
                    request = None if service.api.post("/events", **request).is_success else request
                killing.join()
                service.start()
            slowest = max(slowest, recovery_s([service]))
            if request:
                service.api.post("/events", **request).raise_for_status()
        return story.check(service), round(slowest)


FAULTS = [
    "pause sequencer",
    "pause scorer",
    *(f"{a} {s}" for a in ("restart", "stall") for s in ("kafka", "redis", "postgres")),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--only", choices=("cluster", "embedded"))
    options = parser.parse_args()
    runs = {}
    if options.only != "embedded":
        with Kafka() as k, Redis() as r, Postgres() as p, tempfile.TemporaryDirectory() as scratch:
            runs["cluster"] = cluster_chaos(Path(scratch), k, r, p, options.seed, options.people, options.kills, FAULTS)
    if options.only != "cluster":
        with tempfile.TemporaryDirectory() as scratch:
            runs["embedded"] = embedded_chaos(Path(scratch), options.seed, options.people, options.kills)
    print(json.dumps({name: wrong | {"slowest_recovery_s": seconds} for name, (wrong, seconds) in runs.items()}))
    raise SystemExit(any(any(wrong.values()) or seconds > 60 for wrong, seconds in runs.values()))
