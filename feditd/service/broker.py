"""Kafka's topics, and the synchronous clients: administration, producing, and reading frames again."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, SaslAuthenticationFailedError, TopicAlreadyExistsError

from feditd.errors import InputError, UnavailableError
from feditd.service.kafka_security import security_options
from feditd.site.runtime import KafkaSettings

BACKFILL_HEADER = ("feditd-backfill", b"true")
_TIMEOUT_MS = 15_000
_ALIVE_FOR_S = 3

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
        self._alive_at = -math.inf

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
        if (partitions := self.partitions([self.frames]).get(self.frames, shards)) != shards:
            raise InputError(f"the topic {self.frames} has {partitions} partitions, but this site has {shards} shards")

    def partitions(self, topics: Sequence[str]) -> dict[str, int]:
        """Count the partitions of those topics that exist."""
        with self._administering() as admin:
            present = list(set(topics) & set(admin.list_topics()))
            return {t["name"]: len(t["partitions"]) for t in (admin.describe_topics(present) if present else ())}

    def require_alive(self) -> None:
        """A consumer gets nothing alike from a quiet topic and from a dead broker. Asks every few seconds at most."""
        if time.monotonic() - self._alive_at > _ALIVE_FOR_S:
            self.topic_id(self.frames)
            self._alive_at = time.monotonic()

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
        options = {"bootstrap_servers": self.servers, "client_id": "feditd", "reconnect_backoff_max_ms": 2000}
        return options | timeouts | security_options(self.settings)

    @contextmanager
    def _administering(self) -> Iterator[Any]:
        with self._lock, _reaching():
            self._admin = self._admin or KafkaAdminClient(**self._client())
            yield self._admin


class _LastRefusal(logging.Filter):
    """kafka-python raises a bare timeout for a refused password or certificate, and tells the cause only to its log.

    It also drops a refusal that it reads together with the end of the connection, so a hang-up counts as one.
    """

    at, cause = 0.0, ""

    def filter(self, record: logging.LogRecord) -> bool:
        for argument in record.args or ():
            if isinstance(argument, SaslAuthenticationFailedError) or "Handshake failed" in str(argument):
                self.at, self.cause = time.monotonic(), str(argument).rpartition("Error: ")[2]
            elif "socket disconnected" in str(argument):
                self.at, self.cause = time.monotonic(), "the broker hung up; check TLS and authentication"
        return False


_refusal = _LastRefusal()
logging.getLogger("kafka.net.manager").setLevel(logging.WARNING)
logging.getLogger("kafka.net.manager").addFilter(_refusal)


@contextmanager
def _reaching() -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except KafkaError as error:
        cause = f" ({_refusal.cause})" if _refusal.at > started else ""
        raise UnavailableError(f"Kafka failed: {error}{cause}") from error
