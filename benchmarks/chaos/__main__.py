import argparse
import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from benchmarks import chaos
from benchmarks.chaos.embedded import EMBEDDED_FAULTS, embedded_chaos
from benchmarks.chaos.runs import CLUSTER_FAULTS, MANAGED_FAULTS, kill_plan, managed_cluster, plain_cluster

_RECOVER_WITHIN_S = 60
_EVERY_FAULT = list(CLUSTER_FAULTS | MANAGED_FAULTS | EMBEDDED_FAULTS)


def summary(recoveries):
    slowest = {}
    for fault, seconds in recoveries:
        slowest[fault] = max(round(seconds), slowest.get(fault, 0))
    return dict(sorted(slowest.items()))


def chosen(faults):
    return [fault for fault in faults if fault in (options.fault or _EVERY_FAULT)]


parser = argparse.ArgumentParser(description=chaos.__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--people", type=int, default=40)
parser.add_argument("--kills", type=int, default=50)
parser.add_argument("--only", choices=("cluster", "embedded"))
parser.add_argument("--fault", action="append", choices=_EVERY_FAULT, help="only this one; may be repeated")
parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
parser.add_argument("--at-once", type=int, default=2, help="how many sites run side by side")
options = parser.parse_args()
embedded_plan = ["kill"] * options.kills
embedded_plan[options.kills // 2 : options.kills // 2] = chosen(EMBEDDED_FAULTS)
# Two seeds, so that one run crosses the clocks' change in spring and another the one in autumn.
sites = {
    "cluster": (plain_cluster, options.seed, [*kill_plan(options.kills), *chosen(CLUSTER_FAULTS)]),
    "embedded": (embedded_chaos, options.seed + 1, embedded_plan),
    "managed cluster": (managed_cluster, options.seed + 1, chosen(MANAGED_FAULTS)),
}
# The cluster mostly waits for leases and timeouts to run out, so the other two run beside it.
with (
    nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as scratch,
    ProcessPoolExecutor(options.at_once, multiprocessing.get_context("spawn")) as pool,
):
    running = {}
    for name, (run, seed, plan) in sites.items():
        if plan and name.endswith(options.only or ""):
            (folder := Path(scratch, name.split()[0]).absolute()).mkdir(parents=True)
            running[name] = pool.submit(run, folder, seed, options.people, plan)
if not running:
    parser.error("these options leave no fault to try")
runs = {name: run.result() for name, run in running.items()}
print(json.dumps({name: wrong | {"slowest_recovery_s": summary(times)} for name, (wrong, times) in runs.items()}))
raise SystemExit(
    any(any(wrong.values()) or max(summary(times).values()) > _RECOVER_WITHIN_S for wrong, times in runs.values())
)
