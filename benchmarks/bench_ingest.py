"""HTTP into the embedded service, in batches that are acknowledged only when durable, while it scores them."""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import crowd
from feditd.simulator import Plan
from tests.harness import Service

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=5000)
    parser.add_argument("--batch", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=8301)
    arguments = parser.parse_args()
    site, company = crowd.company_of(Plan(arguments.seed, days=4))
    lines = crowd.records(crowd.multiplied(company, arguments.people // crowd.COMPANY_PEOPLE))
    bodies = [b"\n".join(lines[start : start + arguments.batch]) for start in range(0, len(lines), arguments.batch)]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "site.toml").write_text(crowd.site_text(site))
        with Service(Path(scratch), "--site", Path(scratch, "site.toml")) as service, ThreadPoolExecutor(2) as senders:
            service.wait_until_ready()
            began = time.perf_counter()
            receipts = senders.map(
                lambda body: service.api.post("/events", content=body).raise_for_status().json(), bodies
            )
            accepted = sum(receipt["accepted"] for receipt in receipts)
            durable = time.perf_counter() - began
            service.settle()
            scored = time.perf_counter() - began
    rates = {"events_per_s": round(accepted / durable), "events_per_s_until_scored": round(accepted / scored)}
    print(json.dumps({"events": accepted, "lost": len(lines) - accepted, **rates}))
