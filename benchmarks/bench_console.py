"""How fast the console answers, over HTTP, with 50 million events and 100,000 incidents."""

import argparse
import itertools
import json
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks import crowd
from benchmarks.archived_site import Events
from benchmarks.console_site import ConsoleSite
from feditd.dates import DAY_S, to_date
from feditd.service.runtime import Stores
from feditd.service.sinks import LocalSink
from feditd.service.supervisor import Supervisor
from feditd.service.web.app import web_app
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.credentials import issue
from feditd.service.web.auth.sign_in import SESSION_COOKIE, csrf_token
from tests.service.web.browser import serving

PAGE_MS, PIVOT_MS, TRIAL_MS = 200, 2000, 10_000
_BETWEEN_LOOKS_S = 301  # so that each is audited
_REASON = {"reason": "a benchmark"}
_RULES = {
    "days": 'when = "download >= 20 AND download > 3 * download_usual OR file_read_off_hours > 10"',
    "events": 'behaviours = ["upload", "download"]\nevent = "size > 5000000"',
    "every_target": "event = \"target LIKE '%.zip'\"",
    "events_and_day": 'behaviours = ["copy_to_removable"]\nwhen = "events >= 5 AND copy_to_removable_off_hours > 0"',
    "history": 'behaviours = ["removable_drive"]\nwhen = "earlier_days = 0"',
    "sign_ins": "[rules.new_country]",
}


def timed(site, requests, repeats):
    """Return the median, the 95th percentile and the longest time of some requests, and the last answer."""
    times = []
    for request in itertools.islice(itertools.cycle(requests), repeats):
        site.now += _BETWEEN_LOOKS_S
        started = time.perf_counter()
        answer = request().raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
    figures = np.quantile(times, [0.5, 0.95, 1]).round(1).tolist()
    return dict(zip(("median_ms", "p95_ms", "worst_ms"), figures, strict=True)), answer


def measure_pages(site, browser, real, repeats):
    def people(path):
        return [f"/people/{one['subject']}{path.format(day=one['last_day'])}" for one in real]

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
        "incident": [f"/incidents/{one['id']}" for one in real],
        "person": people(""),
        "timeline": people("/timeline?since={day}"),
        "timeline_of_all_dates": people("/timeline?since="),
        "timeline_unusual": people("/timeline?unusual=true"),
        "events": people("/events?since={day}"),
        "events_of_a_behaviour": people("/events?behaviour=logon"),
        "report": [f"/report?since={to_date(site.last_day - 29)}&until={to_date(site.last_day)}"],
        **{name: [f"/{name}"] for name in ("requests", "watchlists", "rules", "models", "health", "pivots", "trials")},
    }
    found = {}
    for name, paths in pages.items():
        browser.get(paths[0])  # compiles the template
        found[name] = timed(site, [partial(browser.get, path) for path in paths], repeats)[0]
    return found


def measure_pivots(site, browser, people, repeats):
    # Not everyone reads files.
    histories = (
        browser.get(f"/api/v1/people/{person}/events", params={"since": to_date(site.last_day - 13)}).json()
        for person in people
    )
    events = next(theirs for theirs in histories if {"logon", "file_read"} <= {one["action"] for one in theirs})
    logon, read = (next(one for one in events if one["action"] == action) for action in ("logon", "file_read"))
    pivots = {
        "everyone_daily": {"field": "target", "value": site.runtime.site.internal_domains[0], **_REASON},
        "site": {"field": "target", "value": "gmail.com", **_REASON},
        "unseen_site": {"field": "target", "value": "unseen.example", **_REASON},
        "masked_host": {"field": "host", "value": logon["host"]},
        "masked_file": {"field": "target", "value": read["pivots"][-1]},
    }
    found, dates = {}, {"since": str(to_date(site.last_day - 89))}
    for name, body in pivots.items():
        times, answer = timed(site, [partial(browser.post, "/api/v1/pivots", json=body | dates)], repeats)
        found[name] = times | {"people": len(answer.json()), "events": sum(one["events"] for one in answer.json())}
        assert bool(found[name]["people"]) == (name != "unseen_site")
    return found


def measure_trials(site, browser):
    found, dates = {}, {"since": str(to_date(site.last_day - 29)), "until": str(to_date(site.last_day))}
    trials = {name: ("rule", {"rule": rule, **_REASON}) for name, rule in _RULES.items()}
    for name, (kind, body) in (trials | {"sensitivity": ("sensitivity", {"false_findings_per_1000": 10})}).items():
        times, answer = timed(site, [partial(browser.post, f"/api/v1/trials/{kind}", json=body | dates)], 1)
        found[name] = {"worst_ms": times["worst_ms"]} | {key: answer.json()[key] for key in ("days", "findings")}
    return found


def run(options, folder):
    began, events = time.perf_counter(), Events(options.seed)
    privacy = events.site.privacy.model_copy(update={"second_person": False, "evidence_days": 7 * options.weeks + 7})
    site = ConsoleSite(events.site.model_copy(update={"privacy": privacy}), Stores(folder, database=options.database))
    with closing(site.runtime) as runtime:
        site.fill(events, options.weeks)
        add_account(runtime, "cli", "analyst", ["analyst"])
        with runtime.database.write() as connection:
            session = issue(connection, "session", "analyst", site.now + 365 * DAY_S)
        app = web_app(runtime, LocalSink(runtime), Supervisor({}), api=True)
        signed_in = {"cookies": {SESSION_COOKIE: session}, "headers": {"X-CSRF-Token": csrf_token(runtime, session)}}
        with serving(app) as url, httpx.Client(base_url=url, timeout=600, **signed_in) as browser:
            real = browser.get("/api/v1/incidents?view=all&kind=person").json()["incidents"]  # only these have days
            copies = site.copy_people(options.events)
            site.copy_incidents(options.incidents)
            site.send_today(events, copies)
            size = {"events": site.archived(), "people": copies * crowd.COMPANY_PEOPLE, "incidents": options.incidents}
            print(json.dumps(size | {"set_up_s": round(time.perf_counter() - began)}), flush=True)
            whole_report = f"/report?since={to_date(site.last_day - 7 * options.weeks)}"
            found = {
                "pages": measure_pages(site, browser, real, options.repeats),
                "pivots": measure_pivots(
                    site, browser, [one["subject"] for one in real], max(options.repeats // 10, 1)
                ),
                "report": {"of_all_weeks": timed(site, [partial(browser.get, whole_report)], 3)[0]},
                "trials": measure_trials(site, browser),
            }
    for kind, results in found.items():
        for name, result in results.items():
            print(f"{kind:7}{name:24}" + "  ".join(f"{key} {value:,}" for key, value in result.items()))
    slowest = {
        "slowest_p95_ms": max(result["p95_ms"] for result in found["pages"].values()),
        "slowest_pivot_ms": max(result["worst_ms"] for result in found["pivots"].values()),
        "slowest_trial_ms": max(result["worst_ms"] for result in found["trials"].values()),
    }
    met = all(ms <= most for ms, most in zip(slowest.values(), (PAGE_MS, PIVOT_MS, TRIAL_MS), strict=True))
    return size | {"database": "postgresql" if options.database else "sqlite", **slowest, "met": met, **found}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000, help="at least so many")
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--weeks", type=int, default=26, help="that the events span")
    parser.add_argument("--repeats", type=int, default=30, help="requests for each page")
    parser.add_argument("--database", help="an empty PostgreSQL database; else SQLite")
    parser.add_argument("--seed", type=int, default=8401)
    with tempfile.TemporaryDirectory() as data:
        print(json.dumps(run(parser.parse_args(), Path(data))))
