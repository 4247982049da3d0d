"""Which faults a cluster meets, on which servers."""

import random
from functools import partial

from benchmarks.chaos import data_faults, faults, topic_faults
from benchmarks.chaos.cluster import LoadedCluster
from benchmarks.chaos.faults import ROLES, STAGES
from tests.servers import Kafka, PgBouncer, Postgres, Redis, RedisPair

CLUSTER_FAULTS = {
    **{f"{f.__name__} {role}": partial(f, role=role) for f in (faults.stop, faults.pause) for role in STAGES},
    **{
        f"{fault.__name__} {name}": partial(fault, name=name)
        for fault in (faults.restart, faults.stall)
        for name in ("kafka", "redis", "postgres")
    },
    "fill redis": faults.fill,
    "rebuild": faults.rebuild,
    "corrupt": faults.corrupt,
    "slow": faults.slow,
    "recreate events": topic_faults.recreate_events,
    "recreate frames": topic_faults.recreate_frames,
    "grow frames": topic_faults.grow_frames,
    "expire": topic_faults.expire,
    "transact": topic_faults.transact,
    "poison intake": data_faults.poison_intake,
    **{f"poison {role}": partial(data_faults.poison, role=role) for role in ("sequencer", "scorer")},
    "flood": data_faults.flood,
    "misdate": data_faults.misdate,
}
MANAGED_FAULTS = {
    "failover": faults.fail_over,
    "failover lagging": faults.fail_over_lagging,
    "restart pgbouncer": partial(faults.restart, name="postgres"),
}
FEW_PROCESSES = [["api", "feed", "follow", "trainer", "housekeeping"], ["intake"], ["sequencer"], ["scorer"]]
# The first four's leases and sessions run out together. Later stages die first, so that each is killed at work.
_KILLED_TOGETHER = ("feed", "scorer", "sequencer", "intake"), ("trainer", "housekeeping", "follow", "api")


def kill_plan(kills):
    rounds = (_KILLED_TOGETHER[done // 4 % 2][: kills - done] for done in range(0, kills, 4))
    return [" ".join(["kill", *roles]) for roles in rounds]


def plain_cluster(folder, seed, people, plan):
    """Each role has a process of its own."""
    plan = random.Random(seed).sample(plan, len(plan))
    with Kafka(topic_faults.EAGER_RETENTION) as kafka, Redis() as redis, Postgres() as postgres:
        servers = {"kafka": kafka, "redis": redis, "postgres": postgres}
        return cluster_chaos(folder, servers, [[role] for role in ROLES], seed, people, plan)


def managed_cluster(folder, seed, people, plan):
    """As a cloud provides them: a Redis with a replica, and PostgreSQL behind PgBouncer in transaction mode."""
    with Kafka() as kafka, RedisPair() as redis, Postgres() as postgres, PgBouncer(postgres) as pooled:
        return cluster_chaos(
            folder, {"kafka": kafka, "redis": redis, "postgres": pooled}, FEW_PROCESSES, seed, people, plan
        )


def cluster_chaos(folder, servers, processes, seed, people, plan):
    """Return how the site differs from the events sent, and the seconds to recover from each fault of `plan`."""
    recoveries = []
    with LoadedCluster(folder, servers, processes, seed, people) as site:
        for fault, records in zip(plan, site.story.parts(len(plan)), strict=True):
            if fault.startswith("kill "):
                taking_over_s = faults.kill(site, records, *fault.split()[1:])
            else:
                taking_over_s = (CLUSTER_FAULTS | MANAGED_FAULTS)[fault](site, records)
            recoveries.append((fault, max(taking_over_s or 0, site.recover())))
            print(f"{fault}: recovered in {recoveries[-1][1]:.0f} s", flush=True)
        return site.check(), recoveries
