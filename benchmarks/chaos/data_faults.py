"""Bad data among a cluster's events: data that raises, floods of bad lines, and wrong clocks."""

import gzip
import json
import re
import time
from pathlib import Path

from benchmarks.chaos.outages import stopped
from benchmarks.chaos.sabotage import POISON, POISON_FILES
from benchmarks.chaos.topic_faults import open_producer
from tests.logs import event, jsonl
from tests.servers import wait_for

_REJECTED = 'feditd_lines_total{outcome="rejected"}'
_SET_ASIDE = {"sequencer": 'feditd_set_aside{stage="counting"}', "scorer": 'feditd_set_aside{stage="scoring"}'}
_BAD_LINES = 1_500_000
_EMPTY_OBJECTS = 4_000_000, 900_000  # in one record: too many to be read, and nearly the most that are
_MOST_MB = 700
_YEAR_2001 = 1_000_000_000


def poison_intake(site, records):
    """A record that raises every time is set aside alone, and the records around it count."""
    half = len(records) // 2
    site.produce([*records[:half], jsonl([event(POISON, "2025-03-03 09:00")]), *records[half:]])
    site.wait_until_done()
    # Dead letters are written at least once.
    letters = {(one["origin"], one["line"], one["reason"]) for one in map(json.loads, site.cluster.records("rejected"))}
    assert [reason for _, _, reason in letters].count("cannot be processed (ZeroDivisionError)") == 1, letters


def poison(site, records, role):
    """The role raises on one person, who alone is set aside. Once it is mended and restarted, they count too."""
    user, half = f"poisons-the-{role}", len(records) // 2
    switch = site.cluster.folder / "data" / POISON_FILES[role]
    switch.write_text(str(site.runtime.identities.person(user)))
    site.produce([*records[:half], *site.story.logon(user, site.story.middle), *records[half:]])
    site.api.wait_for_metric(_SET_ASIDE[role], 1)
    site.recover()
    assert site.api.metric(_SET_ASIDE[role]) == 1
    with stopped(site.roles[role]):
        switch.unlink()
    site.roles[role].wait_until_ready()
    site.api.wait_for_metric(_SET_ASIDE[role], 0)


def flood(site, records):
    """Huge records of empty objects come by Kafka, and a post of bad lines by HTTP. The events around them count."""
    intake, half = site.roles["intake"], len(records) // 2
    before = intake.metric(_REJECTED)
    site.produce(records[1:half])
    with open_producer(site, compression_type="gzip", max_request_size=32 << 20) as producer:
        for lines in _EMPTY_OBJECTS:
            producer.send(site.cluster.topic, b"{}\n" * lines, partition=0).get(60)
    site.produce(records[half:])
    post_bad_lines(site.api, records[:1])
    site.wait_until_done()
    assert intake.metric(_REJECTED) > before
    _require_bounded_memory(intake)


def post_bad_lines(service, records):
    body = gzip.compress(b"\n".join([*records, b"x\n" * _BAD_LINES]))
    before = service.metric(_REJECTED)
    service.api.post("/events", content=body, headers={"Content-Encoding": "gzip"}).raise_for_status()
    assert service.metric(_REJECTED) - before == _BAD_LINES
    _require_bounded_memory(service)


def misdate(site, records):
    """One logon is dated 130 days ahead and one in 2001. Each shows in the metrics."""
    site.send(records)
    site.wait_until_done()
    user = json.loads(records[-1])["user"]
    for direction, when in (("ahead", int(time.time()) + 130 * 86_400), ("behind", _YEAR_2001)):
        series = f'feditd_wrong_clock_events{{direction="{direction}",source="logon"}}'
        before = site.api.metric(series) or 0
        site.produce(site.story.logon(user, when))
        wait_for(lambda: (site.api.metric(series) or 0) > before, 60, f"{series} to rise")  # noqa: B023


def _require_bounded_memory(service):
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) >> 10
    print(f"peak after the bad lines: {peak_mb} MB", flush=True)
    assert peak_mb < _MOST_MB
