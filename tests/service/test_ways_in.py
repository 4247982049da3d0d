"""A record gives the same event from a file, a followed file, HTTP and Kafka."""

import json
from contextlib import closing

import polars as pl
import pytest
from fastapi.testclient import TestClient

from feditd.config import Site
from feditd.config.runtime import KafkaSettings
from feditd.detector.model.model import Model
from feditd.service.app import build_app
from feditd.service.runtime import Runtime, Stores
from feditd.stream.parsing.files import Logs
from feditd.stream.sequencer.intake import Intake
from tests.servers import wait_for
from tests.stream.samples import CLOUDTRAIL, SAMPLES, SITE, SSH

LINES = [json.dumps(r) if isinstance(r, dict) else r for r, _ in SAMPLES.values() if "\n" not in r]
LINES += [json.dumps({"Records": [CLOUDTRAIL | {"eventID": id} for id in "ab"]}), SSH, SSH]


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "mixed.log").write_text("\n".join(LINES) + "\n")
    return path


@pytest.fixture
def arrives(log, monkeypatch):
    """Wait until intake has been given exactly the events that the file holds."""
    (expected,) = (batch.events.drop("line") for batch in Logs([log], SITE).batches())
    assert expected.height == len(LINES) + 1
    seen, frames = [], Intake.frames

    def watched(intake, events, *arguments, **options):
        seen.append(events.drop("line"))
        return frames(intake, events, *arguments, **options)

    def wait():
        wait_for(lambda: sum(map(len, seen)) >= expected.height, 120, lambda: str(seen))
        return pl.concat(seen).equals(expected)

    monkeypatch.setattr(Intake, "frames", watched)
    return wait


def test_by_http(tmp_path, log, arrives):
    with closing(Runtime(SITE, Stores(tmp_path / "data"))) as runtime:
        client = TestClient(build_app(runtime, Model.load(), ["api"]))
        client.post("/api/v1/events", content=log.read_bytes(), headers={"Authorization": f"Bearer {runtime.token()}"})

        assert arrives()


def test_by_following(tmp_path, log, arrives):
    site = Site(syslog_until=SITE.syslog_until, follow=[tmp_path / "*.log"])
    with (
        closing(Runtime(site, Stores(tmp_path / "data"))) as runtime,
        TestClient(build_app(runtime, Model.load(), ["follow"])),
    ):
        assert arrives()


def test_by_kafka(tmp_path, kafka, arrives):
    site = Site(syslog_until=SITE.syslog_until, kafka=KafkaSettings(prefix="ways", topics=["ways.events"], shards=1))
    records = [json.dumps(json.loads(LINES[0]), indent=2), *LINES[1:-2], "\n".join(LINES[-2:])]
    with closing(Runtime(site, Stores(tmp_path / "data", kafka=kafka.servers))) as runtime:
        runtime.broker.create_topics(1)
        runtime.broker.send("ways.events", [(0, None, record.encode()) for record in records])
        with TestClient(build_app(runtime, Model.load(), ["intake"])):
            assert arrives()
