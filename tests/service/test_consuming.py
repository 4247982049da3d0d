import asyncio
import secrets
import threading
from contextlib import closing

from aiokafka import AIOKafkaProducer

from feditd.service.broker import Broker
from feditd.service.consuming import Consumer
from feditd.service.roles import Pulse
from feditd.site.runtime import KafkaSettings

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
        Consumer(broker, [broker.frames], broker.intake_group, take).run(Pulse("test", stopping))

    assert taken == [codec * 500 for codec in CODECS]
