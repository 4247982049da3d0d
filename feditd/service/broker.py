"""Kafka's topics, and the synchronous clients: administration, producing, and reading frames again."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError

from feditd.errors import InputError, UnavailableError
from feditd.site.runtime import KafkaSettings

BACKFILL_HEADER = ("feditd-backfill", b"true")
_TIMEOUT_MS = 15_000

Record = tuple[int | None, bytes | None, bytes]  # partition, key and value


class Broker:
    """Thread-safe. Every method raises `UnavailableError` if Kafka does not answer in time."""

    def __init__(self, servers: str, settings: KafkaSettings) -> None:
        self.servers = servers.removeprefix("kafka://").split(",")
        self.settings = settings
        self.frames = f"{settings.prefix}.frames"
        self.findings = f"{settings.prefix}.findings"
        self.rejected = f"{settings.prefix}.rejected"
        self.intake_group = f"{settings.prefix}.intake"
        self.sequencer_group = f"{settings.prefix}.sequencer"
        self._lock = threading.RLock()
        self._producer: Any = None
        self._admin: Any = None

    def create_topics(self, shards: int) -> None:
        """Create those that are missing, with the cluster's own replication factor."""
        brief = {"configs": {"retention.ms": str(self.settings.retention_hours * 3_600_000)}}
        wanted: dict[str, dict[str, object]] = {topic: {} for topic in (*self.settings.topics, self.findings)}
        wanted |= {self.frames: {"num_partitions": shards, **brief}, self.rejected: {**brief}}
        with self._administering() as admin:
            for topic in wanted.keys() - admin.list_topics():
                try:
                    admin.create_topics({topic: wanted[topic]})
                except TopicAlreadyExistsError:
                    continue
            admin.wait_for_topics(list(wanted))
            partitions = len(admin.describe_topics([self.frames])[0]["partitions"])
        if partitions != shards:
            raise InputError(f"the topic {self.frames} has {partitions} partitions, but this site has {shards} shards")

    def topic_id(self, topic: str) -> str:
        """Differs from that of an earlier topic of the same name, whose offsets meant other records."""
        with self._administering() as admin:
            (found,) = admin.describe_topics([topic])
        if found["error_code"]:
            raise UnavailableError(f"Kafka has no topic {topic} just now")
        return str(found.get("topic_id") or topic)

    def ends(self, topics: Sequence[str], spec: OffsetSpec = OffsetSpec.LATEST) -> dict[TopicPartition, int]:
        with self._administering() as admin:
            described = admin.describe_topics(list(topics))
            wanted = {TopicPartition(t["name"], p["partition_index"]): spec for t in described for p in t["partitions"]}
            return {place: found.offset for place, found in admin.list_partition_offsets(wanted).items()}

    def lag(self, group: str, topics: Sequence[str]) -> int:
        """Count the records that a consumer group has yet to commit."""
        with self._administering() as admin:
            done = {place: at.offset for place, at in admin.list_group_offsets(group).get(group, {}).items()}
        starts = self.ends(topics, OffsetSpec.EARLIEST)
        return sum(max(end - max(done.get(at, 0), starts.get(at, 0)), 0) for at, end in self.ends(topics).items())

    def send(self, topic: str, records: Sequence[Record], headers: Sequence[tuple[str, bytes]] = ()) -> None:
        """Return once every record is acknowledged by all replicas."""
        with _reaching():
            with self._lock:
                self._producer = producer = self._producer or KafkaProducer(
                    **self._client(), max_block_ms=_TIMEOUT_MS, delivery_timeout_ms=2 * _TIMEOUT_MS, batch_size=1 << 18
                )
            try:
                sent = [producer.send(topic, value, key, list(headers), partition) for partition, key, value in records]
                for future in sent:
                    future.get(3 * _TIMEOUT_MS / 1000)
            except KafkaError:
                # An idempotent producer that has failed may refuse everything from then on.
                with self._lock:
                    if self._producer is producer:
                        self._producer = None
                        producer.close(0)
                raise

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[list[tuple[int, bytes]]]:
        """Yield the offsets and values from `start` up to `end`, or those of them that Kafka still has."""
        place = TopicPartition(topic, partition)
        with _reaching():
            consumer = KafkaConsumer(**self._client(), auto_offset_reset="earliest", enable_auto_commit=False)
            try:
                consumer.assign([place])
                consumer.seek(place, start)
                while start < end:
                    records = consumer.poll(_TIMEOUT_MS).get(place, [])
                    yield [(record.offset, record.value) for record in records if record.offset < end]
                    if not records and consumer.position(place, _TIMEOUT_MS) == start:
                        raise UnavailableError(f"Kafka gave no records of {topic}")
                    start = consumer.position(place, _TIMEOUT_MS)
            finally:
                consumer.close()

    def close(self) -> None:
        with self._lock:
            for client in (self._producer, self._admin):
                if client:
                    client.close()
            self._producer = self._admin = None

    def _client(self) -> dict[str, Any]:
        timeouts = dict.fromkeys(("request_timeout_ms", "bootstrap_timeout_ms"), _TIMEOUT_MS)
        return {"bootstrap_servers": self.servers, "client_id": "feditd", "reconnect_backoff_max_ms": 2000, **timeouts}

    @contextmanager
    def _administering(self) -> Iterator[Any]:
        with self._lock, _reaching():
            self._admin = self._admin or KafkaAdminClient(**self._client())
            yield self._admin


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise UnavailableError(f"Kafka failed: {error}") from error
