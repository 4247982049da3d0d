"""The event archive: bytes an event on disk, the time to read a person's day, memory, and the rate of a rebuild.

Events go through the classifier, the sequencer, its checkpoints and compaction. Most are a backfill, and the last days
arrive live. All is measured after a tenth of the events and after all of them; the reader is a new process each time.
"""

import argparse
import json
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from fastapi.testclient import TestClient

from benchmarks import crowd
from benchmarks.archived_site import FIRST_MONDAY, WEEK_S, ArchivedSite, Events
from feditd.config import load_site
from feditd.dates import DAY_S, to_date
from feditd.service.admin.rebuild import begin_rebuild, counting, scoring, work_here
from feditd.service.runtime import Runtime, Stores
from feditd.service.sinks import LocalSink
from feditd.service.supervisor import Supervisor
from feditd.service.web.app import web_app
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.credentials import issue
from feditd.service.web.auth.sign_in import SESSION_COOKIE
from feditd.stream.archive.events import chunks
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.parsing.files import Logs
from tests.servers import Postgres, Redis

MOST_BYTES, MOST_MS = 60, 200
_LIVE_S = 2 * DAY_S
_HOT_EVENTS = 290_000  # just too few for a checkpoint
_HOT_BATCH_EVENTS = 500  # so that there is a batch for each second between two checkpoints
_REBUILT_WEEKS = 8
_PATHS = {
    "events": "/api/v1/people/{person}/events?since={day}&until={day}&limit=10000",
    "page": "/people/{person}?day={day}",
}


def peak_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def time_reads(site, stores, now, session, days):
    """Request each of `days` from the web application, without a socket. They are (person, day) pairs, by kind."""
    found = {}
    with closing(Runtime(site, replace(stores, create=False), lambda: now)) as runtime:
        app = web_app(runtime, LocalSink(runtime), Supervisor({}), api=True)
        client = TestClient(app, cookies={SESSION_COOKIE: session}, follow_redirects=False)
        for kind, pairs in days.items():
            for name, path in _PATHS.items():
                times = []
                for person, day in [pairs[-1], *pairs]:  # the first request compiles the template
                    began = time.perf_counter()
                    response = client.get(path.format(person=pseudonym(person), day=to_date(day)))
                    times.append((time.perf_counter() - began) * 1000)
                    assert response.raise_for_status().text != "[]"
                figures = np.quantile(times[1:], [0.5, 0.95, 1]).round(1).tolist()
                found[f"{kind}_{name}"] = dict(zip(("median", "p95", "worst"), figures, strict=True))
    return {"read_ms": found, "reader_peak_mb": peak_mb()}


def measure_reading(site, hot, repeats):
    """Read random days and the largest one: closed ones, and open ones whose events `hot` are all in hot state."""
    runtime, c = site.runtime, chunks.c
    with runtime.database.write() as connection:
        session = issue(connection, "session", "analyst", site.now + DAY_S)
        archived = sa.select(c.person, c.day).where(c.day < site.now // DAY_S - 3)
        closed = [
            *connection.execute(archived.order_by(c.events.desc()).limit(1)),
            *connection.execute(archived.order_by(sa.func.random()).limit(repeats)),
        ]
    sizes = runtime.intake.classifier.classify(hot)[0].group_by("person", "day").len()
    still_open = sizes.top_k(1, by="len").vstack(sizes.sample(repeats, with_replacement=True)).drop("len").rows()
    days = {"closed": list(map(tuple, closed)), "open": still_open}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as reader:
        return reader.submit(time_reads, runtime.site, runtime.stores, site.now, session, days).result()


def fill(site, events, copies, total):
    """Bring the archive to about `total` events, from the next Monday on. Return what the live days take."""
    monday = int(site.now + (FIRST_MONDAY - site.now) % WEEK_S)
    backfill_to = total - events.between(monday, monday + _LIVE_S, 1).height * copies * 0.8
    while site.sent < backfill_to:
        for copy in range(copies):
            if site.sent < backfill_to:
                site.backfill(events.between(monday, monday + WEEK_S, 1, copy))
        monday += WEEK_S
    site.rest()
    monday += WEEK_S
    sent, size = site.sent, site.bytes_on_disk()[0]
    site.trickle(lambda start, end: events.between(start, end, copies), monday, monday + _LIVE_S)
    site.rest()
    live = site.sent - sent
    return {"live_events": live, "live_bytes_an_event": round((site.bytes_on_disk()[0] - size) / live, 1)}


def measure_size(site):
    assert site.archived() == site.sent
    table, database = (site.bytes_on_disk() / site.sent).round(1).tolist()
    assert 0 < table <= database
    return {"events": site.sent, "bytes_an_event": table, "database_bytes_an_event": database}


def measure_stage(site, events, copies, total, repeats):
    began, before = time.perf_counter(), site.sent
    found = fill(site, events, copies, total)
    found["events_per_s"] = round((site.sent - before) / (time.perf_counter() - began))
    found |= measure_size(site)
    tomorrow = (int(site.now) // DAY_S + 1) * DAY_S
    hot, site.now = events.between(tomorrow, tomorrow + DAY_S, copies).head(_HOT_EVENTS), tomorrow + DAY_S
    for batch in hot.iter_slices(_HOT_BATCH_EVENTS):
        site.send(batch)
    return found | {"hot_events": hot.height, "writer_peak_mb": peak_mb()} | measure_reading(site, hot, repeats)


def measure_rebuild(site, events, weeks):
    """Do what `feditd rebuild` does for a stopped service: count, and then score, every day again."""
    for monday in range(FIRST_MONDAY, FIRST_MONDAY + weeks * WEEK_S, WEEK_S):
        site.backfill(events.between(monday, monday + WEEK_S, 1))
    site.rest()
    step = work_here(site.runtime)

    def work():
        site.now += 1
        step()

    work()  # loads the model
    began = time.perf_counter()
    begin_rebuild(site.runtime)
    list(counting(site.runtime, work))
    list(scoring(site.runtime, work))
    return {"events": site.sent, "events_per_s": round(site.sent / (time.perf_counter() - began))}


def measure_cert(new_site):
    from benchmarks.cert import CERT  # it imports PyTorch, which would count as the writer's and the reader's memory

    if not CERT.exists():
        return None
    site = new_site(load_site(CERT / "site.toml"))
    for batch in Logs([CERT / "varied"], site.runtime.site).batches():
        site.backfill(batch.events)
    site.rest()
    return measure_size(site)


def run(options, stack):
    servers = [stack.enter_context(server()) for server in (Redis, Postgres)] if options.postgres else []

    def new_site(settings):
        stores = Stores(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if servers:
            stores = replace(stores, redis=servers[0].url, database=servers[1].new_database())
        site = ArchivedSite(settings, stores)
        stack.callback(site.runtime.close)
        return site

    events, copies = Events(options.seed), max(options.people // crowd.COMPANY_PEOPLE, 1)
    site, stages = new_site(events.site), []
    add_account(site.runtime, "cli", "analyst", ["analyst"])
    for total in (options.events // 10, options.events):
        stages.append(measure_stage(site, events, copies, total, options.repeats))
        print(json.dumps(stages[-1]), flush=True)
    tenth, whole = stages
    slowest_ms = max(times["worst"] for times in whole["read_ms"].values())
    return {
        "database": "postgresql" if servers else "sqlite",
        "people": copies * crowd.COMPANY_PEOPLE,
        **whole,
        "after_a_tenth": tenth,
        "rebuild": measure_rebuild(new_site(events.site), events, options.rebuilt_weeks),
        "cert": measure_cert(new_site),
        "met": whole["bytes_an_event"] <= MOST_BYTES and slowest_ms <= MOST_MS,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000, help="about so many")
    parser.add_argument("--people", type=int, default=3000)
    parser.add_argument("--postgres", action="store_true", help="start PostgreSQL and Redis, and use them")
    parser.add_argument("--repeats", type=int, default=60, help="days to read of each kind")
    parser.add_argument("--rebuilt-weeks", type=int, default=_REBUILT_WEEKS, help="of 250 people")
    parser.add_argument("--seed", type=int, default=8401)
    with ExitStack() as resources:
        result = run(parser.parse_args(), resources)
    print(json.dumps(result))
