"""The frames' topic on real Kafka: deleted, made anew, given partitions, and cleared of old frames."""

import secrets
import time
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from kafka import TopicPartition
from kafka.admin import ConfigResource

from feditd.config import Site
from feditd.config.runtime import KafkaSettings
from feditd.detector.model.model import Model
from feditd.errors import StaleOwnerError
from feditd.service.admin.doctor import Doctor
from feditd.service.app import build_app
from feditd.service.kafka.frame_retention import FrameRetention
from feditd.service.monitoring.status import read_status
from feditd.service.roles.sequencer import OwnedShards
from feditd.service.runtime import Runtime, Stores
from feditd.service.sinks import KafkaSink, receive
from feditd.stream.events import Batch
from feditd.stream.state.records import decode_day, key_frame, unpack_days
from tests.conftest import run_server
from tests.logs import event, jsonl, parse
from tests.servers import RedisPair, wait_for

PEOPLE = [f"user{number}" for number in range(16)]
LOGONS = [event(user, "2026-03-02 09:00") for user in PEOPLE]
DAY = 20_514
WEEK_S = 7 * 86_400


class FramedSite:
    """Two shards. Each `send` is one logon of each person, without an id, and so one frame for each shard."""

    def __init__(self, folder, kafka, redis=None, **settings):
        prefix = f"s{secrets.token_hex(4)}"
        site = Site(kafka=KafkaSettings(prefix=prefix, topics=[f"{prefix}.events"], shards=2, **settings))
        self.ahead_s, self.topic = 0, f"{prefix}.frames"
        self.runtime = Runtime(site, Stores(folder, kafka.servers, redis), lambda: time.time() + self.ahead_s)
        self.broker = self.runtime.broker
        self.sink = KafkaSink(self.runtime, self.broker)

    def close(self):
        self.runtime.close()

    def client(self, *roles):
        app = build_app(self.runtime, Model.load(), ["api", *roles])
        return TestClient(app, "http://testserver/api/v1", headers={"Authorization": f"Bearer {self.runtime.token()}"})

    def send(self, times=1):
        for _ in range(times):
            receive(self.runtime, self.sink, Batch(parse(LOGONS)), "test", None, live=True)

    def start_sequencer(self):
        owned = OwnedShards(self.runtime, self.broker)
        owned.tick({0, 1})
        return owned

    def logons(self):
        """Return how many each person has, which must be alike."""
        counts = set()
        for person in map(self.runtime.identities.person, PEOPLE):
            (data,) = self.runtime.shards[person % 2].fetch([(person, DAY)])
            counts.add(unpack_days(key_frame([(person, DAY)]), [decode_day(data)]).cells["count"].max() if data else 0)
        return counts.pop() if len(counts) == 1 else counts

    def starts(self):
        return [start for _, start in sorted(self.broker.starts([self.topic]).items())]

    def status(self):
        return read_status(self.runtime)

    def lost(self):
        return sorted((loss.shard, loss.frames) for loss in self.status().frames_lost)

    def diagnosis(self):
        return next(r for r in Doctor(self.runtime.site, self.runtime.stores, None).examine() if r.check == "kafka")


@pytest.fixture
def site(tmp_path, kafka):
    with closing(FramedSite(tmp_path, kafka)) as site:
        yield site


@pytest.fixture
def pair():
    yield from run_server(RedisPair())


def configs(kafka, topic):
    with kafka.admin() as admin:
        found = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
    return {name: config["value"] for name, config in found.items()}


def create_as_0_1_0_did(kafka, topic):
    with kafka.admin() as admin:
        admin.create_topics(
            {topic: {"num_partitions": 2, "configs": {"retention.ms": "259200000"}}}, wait_for_metadata=True
        )


def test_a_running_service_goes_on_when_the_topic_grows_is_made_anew_or_is_deleted(site, kafka, monkeypatch):
    monkeypatch.setattr("feditd.service.kafka.broker._RECREATE_AFTER_S", 2)

    def post_until_counted(total):
        def taken():
            status = client.post("/events", content=jsonl(LOGONS), headers={"Idempotency-Key": str(total)}).status_code
            assert status in (200, 503)
            return status == 200

        wait_for(taken)
        wait_for(lambda: client.get("/status").json().get("frames_waiting") == 0, what="the frames to be counted")
        assert site.logons() == total

    with site.client("sequencer") as client:
        for total in (1, 2, 3):
            post_until_counted(total)
        kafka.add_partitions(site.topic, 5)
        site.broker.create_topics(2)
        post_until_counted(4)
        assert site.lost() == []
        assert site.diagnosis().passed

        kafka.recreate_topic(site.topic, 1)
        post_until_counted(5)
        assert site.lost() == [(0, None), (1, None)]
        assert configs(kafka, site.topic)["retention.ms"] == "-1"

        kafka.delete_topic(site.topic)
        assert client.get("/status").status_code == 503
        post_until_counted(6)
        wait_for(lambda: client.get("http://testserver/readyz").status_code == 200, 60)


@pytest.mark.parametrize("sent_anew", [1, 3, 5])
def test_a_topic_made_anew_while_the_sequencer_is_down_shows_at_once_and_is_read_whole(site, kafka, sent_anew):
    site.send(3)
    owned = site.start_sequencer()
    kafka.recreate_topic(site.topic, 2)
    site.send(sent_anew)

    assert owned.topic_is_gone()
    assert (site.status().frames_waiting, site.lost()) == (2 * sent_anew, [(0, None), (1, None)])
    site.start_sequencer()
    assert (site.status().frames_waiting, site.lost()) == (0, [(0, None), (1, None)])
    assert site.logons() == 3 + sent_anew


def test_a_topic_made_anew_before_any_sequencer_has_run_is_reported(site, kafka):
    with site.client() as client:
        client.post("/events", content=jsonl(LOGONS)).raise_for_status()
    kafka.recreate_topic(site.topic, 2)
    site.start_sequencer()

    assert site.lost() == [(0, None), (1, None)]


def test_frames_that_someone_deleted_are_reported_and_leave_no_lag(site, kafka):
    site.send()
    site.start_sequencer()
    site.send(3)
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(site.topic, 0): 3, TopicPartition(site.topic, 1): 4})
    site.start_sequencer()

    assert (site.status().frames_waiting, site.lost(), site.logons()) == (0, [(0, 2), (1, 3)], {1, 2})


def test_only_frames_that_are_both_archived_and_old_are_deleted(site, kafka):
    def starts_after(seconds):
        site.ahead_s = seconds
        FrameRetention(site.runtime, site.broker).step()
        assert site.status().frame_retention_fault is None
        return site.starts()

    create_as_0_1_0_did(kafka, site.topic)
    site.send(2)
    wait_for(lambda: configs(kafka, site.topic)["retention.ms"] == "-1")
    site.start_sequencer()
    assert starts_after(WEEK_S) == [0, 0]  # counted, but only in hot state

    site.runtime.sequencer(0).checkpoint()
    site.send()
    assert starts_after(71 * 3600) == [0, 0]
    assert starts_after(73 * 3600) == [2, 0]

    kafka.recreate_topic(site.topic, 2)
    site.send(3)
    assert starts_after(WEEK_S) == [0, 0]  # the checkpoint is of another topic


@pytest.mark.parametrize(("refused", "said"), [("ALTER_CONFIGS", "retention.ms=-1"), ("DELETE", "delete records")])
def test_a_permission_that_retention_lacks_shows_and_stops_no_counting(site, kafka, refused, said):
    create_as_0_1_0_did(kafka, site.topic)
    with kafka.refusing(site.topic, refused):
        site.send()
        site.start_sequencer()
        FrameRetention(site.runtime, site.broker).step()

        assert site.logons() == 1
        assert said in site.status().frame_retention_fault
        assert not (diagnosis := site.diagnosis()).passed
        assert said in diagnosis.detail
    FrameRetention(site.runtime, site.broker).step()
    assert site.status().frame_retention_fault is None


def test_a_failover_to_a_replica_that_lags_loses_and_doubles_nothing(tmp_path, kafka, pair):
    def deliver(offset):
        for shard in (0, 1):
            owned.apply(shard, next(site.broker.read(site.topic, shard, offset, offset + 1)))

    with closing(FramedSite(tmp_path, kafka, pair.url)) as site:
        site.send()
        owned = site.start_sequencer()
        pair.stop_replicating()
        site.send(2)
        deliver(1)
        pair.fail_over(lagging=True)
        site.runtime.state.close()  # so that no error tells of it

        with pytest.raises(StaleOwnerError):
            deliver(2)
        with pytest.raises(StaleOwnerError):
            owned.tick({0, 1})
        owned.tick({0, 1})
        assert (site.logons(), site.status().frames_waiting, site.lost()) == (3, 0, [])


def test_frames_that_faust_does_not_deliver_are_read_within_two_ticks(site):
    site.send()
    owned = site.start_sequencer()
    site.send()

    assert [owned.tick({0, 1}), owned.tick({0, 1})] == [{}, {0: 2, 1: 2}]
    assert site.logons() == 2


def test_a_fault_of_the_set_up_is_never_the_shippers(tmp_path, kafka):
    with closing(FramedSite(tmp_path, kafka, ca_file=tmp_path / "absent.pem")) as site, site.client() as client:
        answers = [client.post("/events", content=jsonl(LOGONS)), client.get("/status")]

    assert [(answer.status_code, "absent.pem" in answer.text) for answer in answers] == [(503, True)] * 2
