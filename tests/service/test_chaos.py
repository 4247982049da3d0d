"""A short, seeded share of `make chaos`."""

import polars as pl

from benchmarks.chaos import cluster_chaos, embedded_chaos
from feditd.service.consuming import Fetched
from feditd.service.rejects import read_rejected
from feditd.service.shippers import Shippers
from feditd.stream.reading.parser import Parser
from tests.harness import SteppedSite
from tests.logs import event, jsonl


def test_a_cluster_ends_as_if_no_role_had_been_killed_and_no_store_restarted(tmp_path, kafka, redis, postgres):
    faults = ["restart redis", "restart postgres"]
    wrong, _ = cluster_chaos(tmp_path, kafka, redis, postgres, seed=2, people=12, kills=4, faults=faults)

    assert not any(wrong.values()), wrong


def test_the_embedded_service_ends_as_if_never_killed_and_its_disk_never_full(tmp_path):
    wrong, _ = embedded_chaos(tmp_path, seed=2, people=12, kills=2)

    assert not any(wrong.values()), wrong


def test_a_record_that_raises_every_time_is_set_aside_and_the_rest_count(tmp_path, starter, monkeypatch):
    read = Parser.read_records
    monkeypatch.setattr(
        Parser, "read_records", lambda self, lines: 1 / 0 if "poison" in "".join(lines["text"]) else read(self, lines)
    )
    site = SteppedSite(tmp_path, starter)
    monkeypatch.setattr("feditd.service.shippers.KafkaSink", lambda *_: site.sink)
    texts = [jsonl([event("poison" if n == 4 else "ana", f"2026-03-02 09:0{n}")]).decode().strip() for n in range(7)]
    lines = pl.DataFrame({"line": range(7), "text": texts})

    Shippers(site.runtime, None).take(Fetched("t:0", "t:0", lines, lines["line"] + 100, pl.Series([True] * 7)))

    assert site.day("ana", "2026-03-02") == {"logon": 6}
    assert [(one["line"], one["reason"]) for one in read_rejected(site.runtime)] == [
        (104, "cannot be processed (ZeroDivisionError)")
    ]
    site.close()
