"""How fast the console's pages answer, over HTTP, with 100,000 incidents."""

import itertools
import json
import random
import statistics
import tempfile
import threading
import time
from datetime import date
from pathlib import Path
from typing import Annotated

import httpx
import sqlalchemy as sa
import typer

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.incidents.incidents import history, incidents
from feditd.alerts.incidents.risk import POINTS, SEVERITIES, to_rank
from feditd.dates import DAY_S
from feditd.detector.model.model import Model
from feditd.service.admin.demo import prepare_console, simulate_demo
from feditd.service.admin.replay import connect
from feditd.service.app import Server
from feditd.service.monitoring.status import read_status
from feditd.service.runtime import Runtime, Stores
from feditd.storage.database import in_chunks

TARGET_MS = 200


def multiply(runtime: Runtime, total: int) -> None:
    """Copy the simulated company's incidents to made-up people, each with two findings and two lines of history."""
    chance, now = random.Random(0), runtime.clock()
    with runtime.database.read() as connection:
        real, found = (connection.execute(sa.select(table)).mappings().all() for table in (incidents, findings))
    numbers = list({*range(10**7, 10**7 + total)} - {row["id"] for row in real})[: total - len(real)]
    for some in in_chunks(numbers):
        people = {chance.getrandbits(63): number for number in some}
        runtime.people.enrol({person: f"person-{number}" for person, number in people.items()})
        rows: dict[sa.Table, list[dict]] = {incidents: [], findings: [], history: []}
        for person, number in people.items():
            (severity,), at = chance.choices(SEVERITIES, (50, 30, 15, 5)), now - chance.uniform(1, 80) * DAY_S
            row = {"id": number, "person": person, "severity": severity, "rank": to_rank(POINTS[severity], at)}
            closed = {"status": "closed", "resolution": "benign", "closed_at": at} if chance.random() < 0.2 else {}
            rows[incidents].append({**chance.choice(real), **row, **closed, "assignee": chance.choice([None, "demo"])})
            for earlier in range(2):
                day = found[0]["day"] - earlier
                own = {"id": finding_id(person, day), "person": person, "day": day, "incident": number}
                rows[findings].append({**chance.choice(found), **own, "raised_on": {}})
                rows[history].append({"incident": number, "at": at, "actor": "demo", "what": "took it"})
        with runtime.database.write() as connection:
            for table, added in rows.items():
                connection.execute(sa.insert(table), added)


def measure(browser: httpx.Client, paths: list[str], repeats: int) -> dict[str, float]:
    times = []
    for path in itertools.islice(itertools.cycle(paths), repeats + 1):
        started = time.perf_counter()
        browser.get(path).raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
    times = sorted(times[1:])  # the first compiles the template
    return {"median_ms": round(statistics.median(times), 1), "p95_ms": round(times[int(0.95 * (len(times) - 1))], 1)}


def main(
    total: Annotated[int, typer.Option("--incidents", min=100)] = 100_000,
    repeats: Annotated[int, typer.Option(min=2)] = 40,
    database: Annotated[str | None, typer.Option(help="An empty PostgreSQL database; else SQLite.")] = None,
) -> None:
    story = simulate_demo(seed=7, people=24, today=date.today())
    with (
        tempfile.TemporaryDirectory() as data,
        Server(story.site, Stores(Path(data), database=database), Model.load(), "127.0.0.1", 0) as server,
        httpx.Client(base_url=server.url, timeout=60) as browser,
    ):
        runtime, serving = server.runtime, threading.Thread(target=server.run)
        serving.start()
        try:
            with connect(server.url, runtime.token(), story.site.kafka, backfill=False) as send:
                send(story.company.events)
            while not read_status(runtime).settled:
                time.sleep(0.5)
            browser.get("/sign-in/link", params={"code": prepare_console(runtime, story)})
            # Only these have months of days and events to chart.
            real = browser.get("/api/v1/incidents?view=all").json()["incidents"]
            multiply(runtime, total)
            pages = {
                "queue": ["/incidents"],
                "all_open": ["/incidents?view=open"],
                "page_100": ["/incidents?view=open&offset=4950"],
                "mine": ["/incidents?view=mine"],
                "closed": ["/incidents?view=closed"],
                "everything": ["/incidents?view=all"],
                "filtered": ["/incidents?view=open&severity=high&kind=person"],
                "search": ["/incidents?view=all&q=files"],
                "search_without_match": ["/incidents?view=open&q=zebra"],
                "incident": [f"/incidents/{incident['id']}" for incident in real],
                "person": [f"/people/{incident['subject']}" for incident in real],
            }
            results = {name: measure(browser, paths, repeats) for name, paths in pages.items()}
        finally:
            server.stop()
            serving.join()
    for name, result in results.items():
        print(f"{name:22} median {result['median_ms']:6.1f} ms   95th percentile {result['p95_ms']:6.1f} ms")
    slowest = max(result["p95_ms"] for result in results.values())
    summary = {"incidents": total, "database": "postgresql" if database else "sqlite", "slowest_p95_ms": slowest}
    print(json.dumps(summary | {"target_ms": TARGET_MS, "met": slowest <= TARGET_MS, "pages": results}))


if __name__ == "__main__":
    typer.run(main)
