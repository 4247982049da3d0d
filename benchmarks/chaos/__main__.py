import argparse
import json
import random
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks import chaos
from benchmarks.chaos.embedded import embedded_chaos
from benchmarks.chaos.faults import EVERY_FAULT, ROLES, cluster_chaos
from tests.servers import Kafka, Postgres, Redis

_RECOVER_WITHIN_S = 60


def summary(recoveries):
    slowest = {}
    for fault, seconds in recoveries:
        slowest[fault] = max(round(seconds), slowest.get(fault, 0))
    return dict(sorted(slowest.items()))


parser = argparse.ArgumentParser(description=chaos.__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--people", type=int, default=40)
parser.add_argument("--kills", type=int, default=50)
parser.add_argument("--only", choices=("cluster", "embedded"))
parser.add_argument("--fault", action="append", choices=EVERY_FAULT, help="only this one; may be repeated")
parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
options = parser.parse_args()
runs = {}
with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as scratch:
    if options.only != "embedded":
        plan = [*(f"kill {ROLES[at % len(ROLES)]}" for at in range(options.kills)), *(options.fault or EVERY_FAULT)]
        random.Random(options.seed).shuffle(plan)
        (folder := Path(scratch, "cluster")).mkdir(parents=True)
        with Kafka() as kafka, Redis() as redis, Postgres() as postgres:
            servers = {"kafka": kafka, "redis": redis, "postgres": postgres}
            processes = [[role] for role in ROLES]
            runs["cluster"] = cluster_chaos(folder, servers, processes, options.seed, options.people, plan)
    if options.only != "cluster":
        (folder := Path(scratch, "embedded")).mkdir(parents=True)
        # The next seed, so that one run crosses the clocks' change in spring and the other the one in autumn.
        runs["embedded"] = embedded_chaos(folder, options.seed + 1, options.people, options.kills)
print(json.dumps({name: wrong | {"slowest_recovery_s": summary(times)} for name, (wrong, times) in runs.items()}))
raise SystemExit(
    any(any(wrong.values()) or max(summary(times).values()) > _RECOVER_WITHIN_S for wrong, times in runs.values())
)
