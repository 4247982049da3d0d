"""Input that is small as it is sent, and huge once it is unpacked."""

import asyncio
import gzip
import re
import secrets
from contextlib import closing
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from feditd.config import Site
from feditd.config.runtime import KafkaSettings
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.fetching import fetch, hold_value
from feditd.service.kafka.record_lines import MAX_RECORD_BYTES, Records, split_records
from feditd.stream.parsing.parser import Parser
from tests.harness import Service
from tests.logs import event, jsonl

GOOD = jsonl([event("ana", "2026-03-02 09:00")])
MOST_GROWTH_MB = 400  # it grows by about half of this, and by 700 if a request is not read in pieces


def peak_megabytes(service):
    """The most memory that the process has held since the last call."""
    folder = Path("/proc", str(service.process.pid))
    peak = int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) * 1024 // 10**6
    (folder / "clear_refs").write_text("5")
    return peak


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux")
def test_floods_by_http_are_counted_in_bounded_memory(tmp_path, monkeypatch):
    # Polars' allocator keeps freed pages for a second, in each thread. That would add 100 to 300 MB, by the machine.
    monkeypatch.setenv("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    monkeypatch.setenv("POLARS_MAX_THREADS", "4")

    def post(body):
        headers = {"Content-Encoding": "gzip", "Idempotency-Key": "flood"}
        return service.api.post("/events", content=gzip.compress(body, 1), headers=headers)

    shortest = b"time,user,action\n" + b"1772442000,b,mfa\n" * 400_000
    with Service(tmp_path) as service:
        service.wait_until_ready()
        peak_megabytes(service)
        idle = peak_megabytes(service)
        taken = post(GOOD + b"x\n" * 2_000_000).json()
        refused = post(GOOD + b"x\n" * 5_000_000)
        growth = peak_megabytes(service) - idle
        assert [post(shortest).json()["accepted"] for _ in range(2)] == [400_000] * 2

        assert (taken["accepted"], taken["rejected"], refused.status_code) == (1, 2_000_000, 413)
        assert service.metric('feditd_lines_total{outcome="rejected"}') == 7_000_001
        assert service.metric("feditd_events_counted_total") == 400_001
        assert growth < MOST_GROWTH_MB


@pytest.mark.parametrize(
    "flood",
    [
        b"{}\n" * 4_000_000,
        b"[" + b"{}," * 1_000_000 + b"{}]",
        b'{"Records":[' + b",".join([b'{"message":"' + b"x\\u000a" * 100_000 + b'"}'] * 11) + b"]}",
        b"x" * (MAX_RECORD_BYTES + 1),
    ],
    ids=["lines", "array", "escaped", "bytes"],
)
def test_a_kafka_record_past_the_limits_is_rejected_alone(flood):
    values = [GOOD, GOOD * 2, flood, GOOD]
    records = Records(values, [0, 1, 2, 3], [True] * 4)
    events, rejected = [], []
    for fetched in split_records(records, "source", "origin"):
        batch = Parser(Site(), stream=True).read_records(fetched.lines)
        events += fetched.offsets.gather(batch.events["line"]).to_list()
        rejected += zip(fetched.offsets.gather(batch.rejected["line"]), batch.rejected["reason"], strict=True)

    assert events == [0, 1, 1, 3]
    assert [(offset, reason[:17]) for offset, reason in rejected] == [(2, "is a Kafka record")]


def test_compressed_records_are_fetched_some_at_a_time_and_in_order(kafka):
    topic, values = secrets.token_hex(4), [b"%03d" % n * 300_000 for n in range(140)] + [b"x" * (3 << 20)]
    with closing(Broker(kafka.servers, KafkaSettings(prefix=topic, topics=[topic]))) as broker:
        broker.create_topics(1)

    async def fetches():
        options = {"compression_type": "zstd", "max_request_size": 4 << 20}
        async with AIOKafkaProducer(bootstrap_servers=kafka.servers, **options) as producer:
            for value in values:
                await producer.send_and_wait(topic, value, partition=0)
        found = []
        options = {"auto_offset_reset": "earliest", "value_deserializer": hold_value}
        async with AIOKafkaConsumer(topic, bootstrap_servers=kafka.servers, **options) as consumer:
            while sum(len(records.values) for records in found) < len(values):
                found += (await fetch(consumer, 500)).values()
        return found

    found = asyncio.run(fetches())
    parts = [fetched.lines["text"] for records in found for fetched in split_records(records, "source", "origin")]

    assert max(len(records.values) for records in found) == 64
    assert max(part.str.len_bytes().sum() for part in parts) <= MAX_RECORD_BYTES
    assert [text.encode() for part in parts for text in part] == values
