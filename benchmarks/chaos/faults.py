"""The faults of a cluster's processes and servers.

Each fault is given records to send around it, and checks what the site says while it lasts.
"""

import time
from contextlib import closing

import psutil
import redis
import sqlalchemy as sa

from benchmarks.chaos.outages import paused, stopped
from benchmarks.chaos.rebuilding import kill_in_rebuild
from benchmarks.chaos.sabotage import SLOW_FILE
from feditd.detector.model.model import Model
from feditd.learning.registry import Registry, Shadow, models
from feditd.storage.database import Database
from tests.servers import wait_for

ROLES = ("api", "intake", "sequencer", "scorer", "feed", "follow", "trainer", "housekeeping")
STAGES = ("intake", "sequencer", "scorer")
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


def rebuild(site, records):
    """Half the records go first, so that there is something to rebuild."""
    half = len(records) // 2
    site.send(records[:half])
    site.wait_until_done()
    site.runtime.close()  # its connections may be to servers that have gone since; it opens new ones
    before = site.revisions()
    kill_in_rebuild(site.roles["sequencer"], site.runtime, site.send, records[half:])
    site.wait_until_done()
    # Late events change other people's scores, and while a rebuild runs that is taken for its doing.
    site.revised_in_rebuild = site.revisions() - before


def stop(site, records, role):
    """With nobody to take over, the work waits and the metrics show it."""
    with paused(site.roles[role].process):
        site.send(records)
        site.wait_for_lag(role)
        assert not site.status()["settled"]


def pause(site, records, role):
    """A second process joins, does all the work while the first is paused, and leaves once the first is awake.

    Return the seconds that it took to take over.
    """
    with site.service(role) as second:
        second.wait_until_ready()
        site.send(records[::3])
        time.sleep(site.rng.random())
        with paused(site.roles[role].process):
            began = time.monotonic()
            site.send(records[1::3])
            site.wait_until_done()
            taking_over_s = time.monotonic() - began
        site.send(records[2::3])
        second.stop()
    return taking_over_s


def restart(site, records, name):
    """The server is killed. Redis comes back empty."""
    _during(site, records, name, stopped(site.servers[name]))


def stall(site, records, name):
    _during(site, records, name, paused(site.servers[name].process))


def fill(site, records):
    """Redis has no memory left, and refuses to write."""
    with closing(redis.Redis.from_url(site.servers["redis"].url)) as client:
        client.config_set("maxmemory", 1)
        try:
            site.send(records)
            site.wait_until_down("sequencer")
            site.wait_for_lag("sequencer")
        finally:
            client.config_set("maxmemory", 0)


def fail_over(site, records):
    """The replica takes over while events flow. Open connections stay on the old primary, which is now read-only."""
    site.send(records[::2])
    time.sleep(site.rng.random() * 0.6)
    site.servers["redis"].fail_over()
    site.send(records[1::2])


def fail_over_lagging(site, records):
    """The replica that takes over lacks events that were counted and scored already."""
    site.servers["redis"].stop_replicating()
    site.send(records[::2])
    site.wait_until_done()
    site.servers["redis"].fail_over(lagging=True)
    site.send(records[1::2])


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
        wait_for(lambda: not any(map(site.status().get, ("records_waiting", "frames_waiting"))))
        waiting.append(site.wait_for_lag("scorer"))
        sizes.append({stage: psutil.Process(site.roles[stage].process.pid).memory_info().rss >> 20 for stage in STAGES})
    assert site.roles["scorer"].readiness()["ready"]
    switch.unlink()
    # The first waves bring each process to its working size.
    growth_mb = {stage: sizes[-1][stage] - sizes[1][stage] for stage in STAGES}
    print(f"most waiting for the scorer: {max(waiting):.0f}; growth in MB: {growth_mb}", flush=True)
    assert max(growth_mb.values()) < _MOST_GROWTH_MB, sizes
    # A person is listed at most twice: as pressing, and as routine.
    assert max(waiting) <= 2 * site.story.events["user"].n_unique(), waiting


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
