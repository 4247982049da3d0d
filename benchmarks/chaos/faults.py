"""The faults of a cluster. Each is given records to send around it, and checks what the site says while it lasts."""

import json
import signal
import time
from contextlib import closing, contextmanager, suppress

import psutil
import redis
import sqlalchemy as sa

from benchmarks.chaos.cluster import LoadedCluster
from benchmarks.chaos.sabotage import POISON, SLOW_FILE
from feditd.detector.model import Model
from feditd.learning.registry import Registry, Shadow, models
from feditd.storage.database import Database
from tests.logs import event, jsonl
from tests.servers import wait_for

ROLES = ("api", "intake", "sequencer", "scorer", "feed", "follow", "trainer", "housekeeping")
_STAGES = ("intake", "sequencer", "scorer")
# The roles that must report each server's absence.
_NEEDED_BY = {"kafka": ("intake", "sequencer"), "redis": ("sequencer", "scorer"), "postgres": ROLES}
_FLOOD_EVENTS, _FLOOD_WAVES = 50_000, 6
_MOST_GROWTH_MB = 100


def kill(site, records, *roles):
    """Each role dies at a random moment after some records are sent."""
    for at, role in enumerate(roles):
        site.send(records[at :: len(roles)])
        time.sleep(site.rng.random())
        site.roles[role].kill()
        site.roles[role].start()


def stop(site, records, role):
    """With nobody to take over, the work waits and the metrics show it."""
    with _paused(site.roles[role].process):
        site.send(records)
        site.wait_for_lag(role)
        assert not site.api.api.get("/status").json()["settled"]


def pause(site, records, role):
    """A second process joins, does all the work while the first is paused, and leaves once the first is awake.

    Return the seconds that it took to take over.
    """
    with site.service(role) as second:
        second.wait_until_ready()
        site.send(records[::3])
        time.sleep(site.rng.random())
        with _paused(site.roles[role].process):
            began = time.monotonic()
            site.send(records[1::3])
            site.wait_until_done()
            taking_over_s = time.monotonic() - began
        site.send(records[2::3])
        second.stop()
    return taking_over_s


def restart(site, records, name):
    """The server is killed. Redis comes back empty."""
    _during(site, records, name, _stopped(site.servers[name]))


def stall(site, records, name):
    _during(site, records, name, _paused(site.servers[name].process))


def fill(site, records, name):
    """Redis has no memory left, and refuses to write."""
    with closing(redis.Redis.from_url(site.servers[name].url)) as client:
        client.config_set("maxmemory", 1)
        try:
            site.send(records)
            site.wait_until_down("sequencer")
            site.wait_for_lag("sequencer")
        finally:
            client.config_set("maxmemory", 0)


def poison(site, records):
    """A record that raises every time is set aside alone, and the records around it count."""
    intake, rejected, half = site.roles["intake"], 'feditd_lines_total{outcome="rejected"}', len(records) // 2
    before = intake.metric(rejected)
    site.produce([*records[:half], jsonl([event(POISON, "2025-03-03 09:00")]), *records[half:]])
    wait_for(lambda: intake.metric(rejected) > before)
    # Dead letters are written at least once.
    letters = {(one["origin"], one["line"]): one for one in map(json.loads, site.cluster.records("rejected"))}
    reasons = [letter["reason"] for letter in letters.values()]
    assert reasons == ["cannot be processed (ZeroDivisionError)"], reasons


def corrupt(site, records):
    """The active model is damaged in the registry. The one before it scores, and the metrics say so."""
    scorer, starter = site.roles["scorer"], Model.load()
    model = Model(starter.card.model_copy(update={"layer": "personal", "threshold": 0.001}), starter.weights)
    with closing(Database(site.cluster.database)) as database:
        registry = Registry(database, time.time)
        scorer.kill()
        registry.submit(model, "chaos")
        registry.record_verdict(model.version, starter.version, {"passed": True}, Shadow(after=0))
        registry.promote(model.version, "chaos")
        with database.write() as connection:
            cut_short = model.to_bytes()[1][:-100]
            connection.execute(sa.update(models).filter_by(version=model.version).values(weights=cut_short))
        scorer.start()
        site.send(records)
        site.recover()
        assert (
            scorer.metric("feditd_model_unusable") == scorer.metric(f'feditd_model{{version="{starter.version}"}}') == 1
        )
        registry.rollback("chaos")
        scorer.wait_for_metric("feditd_model_unusable", 0)


def slow(site, records):
    """Events come faster than the scorer takes them. What waits is one entry for each person, and no process grows."""
    switch = site.cluster.folder / "data" / SLOW_FILE
    switch.touch()
    site.send(records)
    sizes, waiting = [], []
    for _ in range(_FLOOD_WAVES):
        site.produce(site.story.flood(_FLOOD_EVENTS))
        wait_for(lambda: not any(map(site.api.api.get("/status").json().get, ("records_waiting", "frames_waiting"))))
        waiting.append(site.wait_for_lag("scorer"))
        sizes.append(
            {stage: psutil.Process(site.roles[stage].process.pid).memory_info().rss >> 20 for stage in _STAGES}
        )
    assert site.roles["scorer"].readiness()["ready"]
    switch.unlink()
    # The first waves bring each process to its working size.
    growth_mb = {stage: sizes[-1][stage] - sizes[1][stage] for stage in _STAGES}
    print(f"most waiting for the scorer: {max(waiting):.0f}; growth in MB: {growth_mb}", flush=True)
    assert max(growth_mb.values()) < _MOST_GROWTH_MB, sizes
    # A person is listed at most twice: as pressing, and as routine.
    assert max(waiting) <= 2 * site.story.events["user"].n_unique(), waiting


FAULTS = {fault.__name__: fault for fault in (kill, stop, pause, restart, stall, fill, poison, corrupt, slow)}
EVERY_FAULT = [
    *(f"stop {stage}" for stage in _STAGES),
    *(f"pause {stage}" for stage in _STAGES),
    *(f"{fault} {server}" for fault in ("restart", "stall") for server in _NEEDED_BY),
    "fill redis",
    "poison",
    "corrupt",
    "slow",
]


def cluster_chaos(folder, servers, processes, seed, people, plan):
    """Return how the site differs from a scan, and the seconds to recover from each fault of `plan`."""
    recoveries = []
    with LoadedCluster(folder, servers, processes, seed, people) as site:
        for fault, records in zip(plan, site.story.parts(len(plan)), strict=True):
            name, *arguments = fault.split()
            taking_over_s = FAULTS[name](site, records, *arguments) or 0
            recoveries.append((fault, max(taking_over_s, site.recover())))
            print(f"{fault}: recovered in {recoveries[-1][1]:.0f} s", flush=True)
        return site.check(), recoveries


def _during(site, records, name, outage):
    site.send(records)
    time.sleep(site.rng.random() * 0.6)
    with outage:
        began = time.monotonic()
        for role in _NEEDED_BY[name]:
            site.wait_until_down(role)
        print(f"/readyz showed that {name} was gone within {time.monotonic() - began:.0f} s", flush=True)
        site.api.wait_for_metric('feditd_measured{part="pipeline"}', 0)
        site.api.wait_for_metric('feditd_measured{part="database"}', name != "postgres")


@contextmanager
def _paused(process):
    parent = psutil.Process(process.pid)
    parent.suspend()
    family = [parent, *parent.children(recursive=True)]
    try:
        _signal(family, signal.SIGSTOP)
        yield
    finally:
        _signal(family, signal.SIGCONT)


def _signal(family, number):
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)


@contextmanager
def _stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()
