"""Each command and each way in over HTTP, on a small input and a large one, as a user would run it."""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import crowd
from benchmarks.processes import measure
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.simulator import Plan, simulate
from tests.harness import KEY, Service

SMALL_PEOPLE, DAYS = 12, 42
_SENDERS = 8
_SMALL_POSTS = 400


def command(name, *arguments):
    found = measure("-m", "feditd", *arguments)
    print(f"{name:34} {found.seconds:6.2f} s, {found.cpu_seconds:6.2f} s of CPU, {found.memory_mb:5} MB", flush=True)
    return {f"{name}_s": found.seconds}


def cpu_seconds(service):
    return service.metric("process_cpu_seconds_total")


def posted(name, service, path, lines, batch):
    """Several shippers post at once, and each waits until its events are durable."""
    bodies = [b"\n".join(lines[start : start + batch]) for start in range(0, len(lines), batch)]
    began, cpu = time.perf_counter(), cpu_seconds(service)
    with ThreadPoolExecutor(_SENDERS) as senders:
        answers = senders.map(lambda body: service.api.post(service.url + path, content=body), bodies)
        assert sum(answer.raise_for_status().json()["accepted"] for answer in answers) == len(lines)
    rate, cpu_ms = len(lines) / (time.perf_counter() - began), (cpu_seconds(service) - cpu) / len(bodies) * 1000
    print(f"{name:34} {rate:9,.0f} events a second, {cpu_ms:.1f} ms of CPU a request", flush=True)
    service.settle()
    return {f"{name}_events_per_s": round(rate)}


def started(name, service):
    began = time.perf_counter()
    service.start()
    service.wait_until_ready()
    seconds = round(time.perf_counter() - began, 2)
    print(f"{name:34} {seconds:6.2f} s, {cpu_seconds(service):6.2f} s of CPU", flush=True)
    return {f"{name}_s": seconds}


def enveloped(lines):
    return [b'{"sourcetype":"feditd","event":%s}' % line for line in lines]


def run(size, folder, company):
    log, site, lines = folder / "events.jsonl", ("--site", folder / "site.toml"), crowd.records(company.events)
    log.write_bytes(b"\n".join(lines))
    site[1].write_text(crowd.site_text(company.site))
    print(f"{size}: {len(lines):,} events of {company.events['user'].n_unique():,} people")
    found = {f"{size}_events": len(lines)} | command(f"{size}_check", "check", log, *site)
    found |= command(f"{size}_scan", "scan", log, *site)
    found |= command(f"{size}_scan_alerts", "scan", log, *site, "--alerts", folder / "alerts.jsonl")

    # The small site's shippers send a few events at a time, and the large one's thousands.
    batch, each = (5, 5 * _SMALL_POSTS) if size == "small" else (5000, len(lines) // 4)
    backfill, over_http, over_hec = lines[: -2 * each], lines[-2 * each : -each], lines[-each:]
    service = Service(folder, *site)
    try:
        found |= started(f"{size}_first_start", service)
        found |= posted(f"{size}_backfill", service, "/api/v1/events?backfill=true", backfill, 50_000)
        found |= posted(f"{size}_http", service, "/api/v1/events", over_http, batch)
        found |= posted(f"{size}_hec", service, "/services/collector/event", enveloped(over_hec), batch)
        service.stop()
        found |= started(f"{size}_restart", service)
        service.stop()
    finally:
        service.kill()
    return found | command(f"{size}_rebuild", "rebuild", *site, "--data", folder / "data")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1000, help="of the large site")
    parser.add_argument("--seed", type=int, default=8501)
    options = parser.parse_args()
    os.environ["FEDITD_KEY"] = KEY
    timings = command("help", "--help")
    for name, people in (("small", SMALL_PEOPLE), ("large", options.people)):
        simulated = simulate(Plan(options.seed, people, DAYS))
        Scorer(Model.load(), simulated.site.model)  # or a machine's first scan would download and trace the backbone
        with tempfile.TemporaryDirectory() as scratch:
            timings |= run(name, Path(scratch), simulated)
    print(json.dumps(timings | command("demo", "demo", "--seconds", "1")))
