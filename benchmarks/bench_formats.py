"""Reading each JSON format into events, against what Polars needs only to parse the same file. In CPU time."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import polars as pl

from feditd.simulator import Plan, simulate
from feditd.simulator.log_writers import as_ecs, as_microsoft_365
from feditd.stream.events import as_json_lines
from feditd.stream.parsing.files import Logs
from tests.stream.samples import SAMPLES

REPEATS = 3


def least_cpu_seconds(work):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(REPEATS))


def files():
    """Yield the simulated company in three formats, then each other format's test sample with varying accounts."""
    company = simulate(Plan(seed=7, people=60, days=30))
    events = company.events
    yield "feditd", (as_json_lines(events).str.join("\n").item() + "\n").encode(), company.site
    yield "ecs", as_ecs(events), company.site
    yield "microsoft-365", as_microsoft_365(events), company.site
    for name, (record, _) in SAMPLES.items():
        if isinstance(record, dict):
            line = json.dumps(record, separators=(",", ":")) + "\n"
            yield name, "".join(line.replace("ana", f"ana{number}") for number in range(500)).encode(), company.site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=64, help="the size of each file")
    megabytes = parser.parse_args().megabytes
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        for name, lines, site in files():
            copies = max((megabytes << 20) // len(lines), 1)
            path.write_bytes(lines * copies)
            records = lines.count(b"\n") * copies

            def read(site=site, records=records):
                assert sum(batch.events.height for batch in Logs([path], site).batches()) == records

            # Without the whole file to infer from, Polars would leave out the fields that its first lines lack.
            schema = pl.read_ndjson(lines, infer_schema_length=None).schema
            polars = least_cpu_seconds(lambda schema=schema: pl.read_ndjson(path, schema=schema))
            ours = least_cpu_seconds(read)
            ratios[name] = round(ours / polars, 2)
            each = f"{ours / records * 1e6:5.2f} against {polars / records * 1e6:5.2f} µs a record"
            print(f"{name:28} {len(lines) * copies // records:5} bytes  {each}  {ratios[name]:5.2f} times")
    print(json.dumps({"ratios": ratios, "worst": max(ratios.values()), "threads": pl.thread_pool_size()}))


if __name__ == "__main__":
    main()
