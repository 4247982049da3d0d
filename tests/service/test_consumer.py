import asyncio
import secrets
import threading
from contextlib import closing, contextmanager

import pytest
from aiokafka import AIOKafkaProducer
from kafka import OffsetAndMetadata, TopicPartition

from feditd.config.runtime import KafkaSettings
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.consumer import Consumer
from feditd.service.supervisor import Heartbeat, Supervisor
from tests.servers import wait_for

CODECS = ["gzip", "snappy", "lz4", "zstd"]


def test_shippers_may_compress_in_any_way_that_kafka_knows(kafka):
    stopping, taken = threading.Event(), []

    async def send(codec):
        async with AIOKafkaProducer(bootstrap_servers=kafka.servers, compression_type=codec) as producer:
            await producer.send_and_wait(broker.frames, codec.encode() * 500, partition=0)

    def take(fetched):
        taken.extend(fetched.lines["text"])
        if len(taken) >= len(CODECS):
            stopping.set()

    with closing(Broker(kafka.servers, KafkaSettings(prefix=f"s{secrets.token_hex(4)}"))) as broker:
        broker.create_topics(1)
        for codec in CODECS:
            asyncio.run(send(codec))
        Consumer(broker, [broker.frames], broker.intake_group, take).run(Heartbeat("test", stopping))

    assert taken == [codec * 500 for codec in CODECS]


class Intake:
    """Consumes a topic of its own, and keeps each line once for each position in an origin, as the sequencer does."""

    def __init__(self, kafka):
        prefix = f"s{secrets.token_hex(4)}"
        self.topic, self.taken, self.unpaused = f"{prefix}.events", {}, threading.Event()
        self.broker = Broker(kafka.servers, KafkaSettings(prefix=prefix, topics=[self.topic]))
        self.broker.create_topics(1)
        self.unpaused.set()

    @contextmanager
    def running(self):
        supervisor = Supervisor(
            {"intake": Consumer(self.broker, [self.topic], self.broker.intake_group, self.take).run}
        )
        supervisor.start()
        try:
            yield
        finally:
            supervisor.stop()

    def take(self, fetched):
        self.taken |= {
            (fetched.origin, at): text for at, text in zip(fetched.offsets, fetched.lines["text"], strict=True)
        }
        self.unpaused.wait()

    def send(self, name, count):
        lines = [f"{name} {number}" for number in range(count)]
        self.broker.send(self.topic, [(0, None, line.encode()) for line in lines])
        return lines

    def lag(self):
        return self.broker.lag(self.broker.intake_group, [self.topic])

    def lines(self):
        wait_for(lambda: self.lag() == 0, 60, "the lag to reach 0")
        return list(self.taken.values())


@pytest.fixture
def intake(kafka):
    intake = Intake(kafka)
    with closing(intake.broker):
        yield intake


def test_a_topic_that_is_made_anew_during_a_pause_is_read_whole_wherever_its_offsets_stand(kafka, intake):
    with intake.running():
        sent = intake.send("first", 19)
        for name, count in (("longer", 40), ("as long", 41), ("shorter", 5)):
            assert intake.lines() == sent
            intake.unpaused.clear()
            sent += intake.send(f"before the {name}", 1)
            wait_for(lambda: sent[-1] in intake.taken.values())  # noqa: B023
            kafka.recreate_topic(intake.topic, 2)
            sent += intake.send(name, count)
            intake.unpaused.set()

        assert intake.lines() == sent


def test_an_offset_that_was_committed_for_an_earlier_topic_is_not_used(kafka, intake):
    with intake.running():
        sent = intake.send("old", 20)
        assert intake.lines() == sent
    group, place = intake.broker.intake_group, TopicPartition(intake.topic, 0)
    with kafka.admin() as admin:
        left = admin.list_group_offsets(group)[group][place]
        kafka.recreate_topic(intake.topic, 2)
        sent += intake.send("new", 30)
        admin.alter_group_offsets(group, {place: left})
        assert intake.lag() == 30
        with intake.running():
            assert intake.lines() == sent

        intake.send("skipped", 2)
        admin.alter_group_offsets(group, {place: OffsetAndMetadata(31, "", -1)})  # as 0.1.0 and Kafka's tools commit
        assert intake.lag() == 1


def test_transactions_leave_no_lag_and_aborted_ones_no_lines(kafka, intake):
    async def transact(line, commit):
        async with AIOKafkaProducer(bootstrap_servers=kafka.servers, transactional_id=intake.topic) as producer:
            await producer.begin_transaction()
            await producer.send_and_wait(intake.topic, line, partition=0)
            await (producer.commit_transaction() if commit else producer.abort_transaction())

    with intake.running():
        for count, commit in enumerate([True, False], 1):
            asyncio.run(transact(b"committed" if commit else b"aborted", commit))
            wait_for(lambda: intake.broker.ends([intake.topic])[intake.topic, 0] == 2 * count)  # noqa: B023

            assert intake.lines() == ["committed"]
