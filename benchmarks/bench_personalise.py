"""`feditd personalise` on a small and a large simulated site, and `feditd train` on a middling one.

Each is a whole process with one thread, timed in CPU seconds. A `first` run starts with an empty cache, as on a new
machine that has only the backbone.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from feditd.detector.model.backbones import locate
from feditd.detector.model.spec import DEFAULT_BACKBONE
from feditd.simulator import Plan, simulate
from feditd.stream.events import FIELDS, OUTCOME

# People, dates, and the command.
RUNS = {
    "personalise_12_first": (12, 365, ["personalise"]),
    "personalise_12": (12, 365, ["personalise"]),
    "personalise_1000": (1000, 120, ["personalise"]),
    "train_50": (50, 365, ["train", "--labels", "labels.csv"]),
    "train_50_at_3_sites": (50, 365, ["train", "--labels", "labels.csv", "--sites", "3"]),
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def write_site(folder, plan):
    """Return the number of events."""
    company = simulate(plan)
    stamp = pl.from_epoch("time").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    events = company.events.with_columns(time=stamp, outcome=OUTCOME).select(FIELDS)
    events.write_csv(folder / "events.csv")
    company.malicious.with_columns(label=pl.lit("malicious")).write_csv(folder / "labels.csv")
    (folder / "site.toml").write_text(
        f'timezone = "{company.site.timezone}"\ninternal_domains = {list(company.site.internal_domains)}\n'
        f"competitor_domains = {list(company.site.competitor_domains)}\n"
    )
    return events.height


def measure(folder, arguments, cache):
    with (folder / "said.txt").open("w") as said:
        process = subprocess.Popen(
            [sys.executable, "-m", "feditd", *arguments, "events.csv", "--site", "site.toml", "--out", "model"],
            cwd=folder,
            env=os.environ | ONE_THREAD | {"HF_ASSETS_CACHE": str(cache)},
            stdout=said,
        )
        _, status, usage = os.wait4(process.pid, 0)
    print((folder / "said.txt").read_text(), end="", file=sys.stderr)
    assert status == 0
    return {"cpu_s": round(usage.ru_utime + usage.ru_stime, 1), "memory_mb": round(usage.ru_maxrss / 1000)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--seed", type=int, default=8401)
    options, results = parser.parse_args(), {}
    locate(DEFAULT_BACKBONE)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.runs or RUNS:
            people, dates, command = RUNS[name]
            events = write_site(Path(scratch), Plan(options.seed, people=people, days=dates))
            cache = Path(scratch, "cache")
            results[name] = {"events": events, "first": not cache.exists()} | measure(Path(scratch), command, cache)
            print(f"{name}: {results[name]}", file=sys.stderr)
    print(json.dumps(results))
