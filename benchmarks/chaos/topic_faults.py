"""What operators, producers and Kafka's retention do to a cluster's topics."""

import time
from contextlib import closing

from kafka import KafkaProducer

from benchmarks.chaos.outages import paused, stopped
from benchmarks.chaos.sabotage import FRAME_AGE_MS
from tests.servers import wait_for

# So that `expire` need not wait five minutes for Kafka to look.
EAGER_RETENTION = {"log.retention.check.interval.ms": 1000, "log.initial.task.delay.ms": 0}


def recreate_events(site, records):
    """Twice during a short pause of intake. The second new topic ends past the offset that intake had reached."""
    quarter = len(records) // 4
    for some in (records[:quarter], records[quarter:]):
        with paused(site.roles["intake"].process):
            site.servers["kafka"].recreate_topic(site.cluster.topic, 2)
            site.broker.close()  # its producer's sequence numbers were of the old topic
            site.produce(some)
        site.wait_until_done()


def recreate_frames(site, records):
    """No frame is waiting when the topic goes. Those in the new one must show as waiting, below the old offsets too."""
    with paused(site.roles["sequencer"].process):
        site.servers["kafka"].recreate_topic(site.frames, len(site.runtime.shards))
        site.send(records)
        site.wait_for_lag("sequencer")
        assert not site.status()["settled"]
        assert site.status()["frames_lost"]


def grow_frames(site, records):
    """Partitions are added. A process that starts after that takes posts too."""
    site.servers["kafka"].add_partitions(site.frames, len(site.broker.ends([site.frames])) + 2)
    site.send(records[::2])
    site.wait_until_done()
    site.api.api.get("/status").raise_for_status()
    with stopped(site.api):
        site.send(records[1::2])


def expire(site, records):
    """The sequencer is down until retention has deleted, from another topic, a record as old as the waiting frames."""
    control, retention_ms = f"{site.cluster.prefix}.control", site.runtime.site.kafka.retention_hours * 3_600_000
    with stopped(site.roles["sequencer"]), site.servers["kafka"].admin() as admin, open_producer(site) as producer:
        site.send(records)
        site.wait_for_lag("sequencer")
        wait_for(lambda: not site.status()["records_waiting"])
        settings = {"num_partitions": 1, "configs": {"retention.ms": str(retention_ms)}}
        admin.create_topics({control: settings}, wait_for_metadata=True)
        producer.send(control, b"old", timestamp_ms=int(time.time() * 1000) - FRAME_AGE_MS).get(30)
        wait_for(lambda: site.broker.starts([control])[control, 0], 60, "Kafka's retention to run")


def transact(site, records):
    """The records are committed once and aborted twice. The last offset is a marker, which must leave no lag."""
    with open_producer(site, transactional_id=site.cluster.prefix) as producer:
        producer.init_transactions()
        for end in (producer.abort_transaction, producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            for record in records:
                producer.send(site.cluster.topic, record)
            producer.flush()
            end()


def open_producer(site, **options):
    return closing(KafkaProducer(bootstrap_servers=site.servers["kafka"].servers, **options))
