"""Kafka's topics, and the synchronous clients: administration, producing, and reading frames again."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import InvalidPartitionsError, KafkaError, SaslAuthenticationFailedError, TopicAlreadyExistsError

from feditd.config.runtime import KafkaSettings
from feditd.errors import UnavailableError
from feditd.service.kafka.security import security_options

BACKFILL_HEADER = ("feditd-backfill", b"true")
_TIMEOUT_MS = 15_000
_CHECK_TOPICS_EVERY_S = 1
_RECREATE_AFTER_S = 5  # whoever deleted a topic may be about to create it, with settings of their own
_KEEP_ALL = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}

Record = tuple[int | None, bytes | None, bytes]  # partition, key and value


@dataclass(frozen=True)
class Topic:
    id: str  # differs from that of an earlier topic of the same name, whose offsets are unrelated
    partitions: int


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
        self.before_using_frames: Callable[[str], object] = lambda topic_id: None  # once for each id of that topic
        self._lock = threading.RLock()
        self._producer: Any = None
        self._admin: Any = None
        self._shards = 0
        self._checked_at = -math.inf
        self._missing_since: dict[str, float] = {}  # of the topics that have been seen; infinite while they exist
        self._configured = ""  # the id of the frames' topic, once it has been configured

    def create_topics(self, shards: int, shippers: Sequence[str] = ()) -> None:
        """Create the site's own topics and the shippers', if they are missing, with the cluster's replication factor.

        From then on, `send` recreates the site's own topics if they are deleted.
        """
        self._shards = shards
        self._create({topic: {} for topic in shippers or self.settings.topics})
        self._restore_own_topics()

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        """Return those of the topics that exist."""
        with self._admin_client() as admin:
            found = [topic for topic in admin.describe_topics(list(topics)) if not topic["error_code"]]
        return {t["name"]: Topic(str(t.get("topic_id") or t["name"]), len(t["partitions"])) for t in found}

    def topic_ids(self, topics: Sequence[str]) -> dict[str, str]:
        """Raises `UnavailableError` if one is missing. No id is ever used again."""
        found = self.describe(topics)
        if missing := set(topics) - found.keys():
            raise UnavailableError(f"Kafka has no topic {min(missing)} just now")
        return {name: topic.id for name, topic in found.items()}

    def topic_id(self, topic: str) -> str:
        return self.topic_ids([topic])[topic]

    def ends(self, topics: Sequence[str], spec: OffsetSpec | int = OffsetSpec.LATEST) -> dict[TopicPartition, int]:
        """For a time in milliseconds as `spec`, return the offset of the first record since then, or -1."""
        described = self.describe(topics).items()
        wanted = {TopicPartition(name, n): spec for name, topic in described for n in range(topic.partitions)}
        with self._admin_client() as admin:
            return {place: found.offset for place, found in admin.list_partition_offsets(wanted).items()}

    def starts(self, topics: Sequence[str]) -> dict[TopicPartition, int]:
        return self.ends(topics, OffsetSpec.EARLIEST)

    def uncommitted(self, group: str, topics: Sequence[str]) -> dict[TopicPartition, range]:
        """Return the offsets that a consumer group has yet to commit.

        A commit carries its topic's id. One that has another id, or is past the end, is left from an earlier topic.
        """
        with self._admin_client() as admin:
            commits = admin.list_group_offsets(group).get(group, {})
        starts, ends, found = self.starts(topics), self.ends(topics), self.describe(topics)
        done = {
            place: commit.offset
            for place, commit in commits.items()
            if place.topic in found
            and commit.offset <= ends.get(place, 0)
            and commit.metadata in (found[place.topic].id, "", None)
        }
        return {place: range(max(done.get(place, 0), starts.get(place, 0)), end) for place, end in ends.items()}

    def lag(self, group: str, topics: Sequence[str]) -> int:
        return sum(map(len, self.uncommitted(group, topics).values()))

    def keep_all_frames(self, *, validate_only: bool = False) -> None:
        """Turn Kafka's own retention of frames off. Raises `UnavailableError` if Kafka refuses."""
        with self._admin_client() as admin:
            resource = ConfigResource("topic", self.frames, _KEEP_ALL)
            found = admin.describe_configs([resource], config_filter="all")["topic"][self.frames]
            if {name: config["value"] for name, config in found.items()} == _KEEP_ALL:
                return
            answer = admin.alter_configs([resource], validate_only, raise_on_unknown=False)["topic"][self.frames]
        if answer != "OK":
            wanted = ", ".join(f"{name}={value}" for name, value in _KEEP_ALL.items())
            raise UnavailableError(
                f"Kafka may delete frames before they are archived: let the account describe and alter the configs of "
                f"{self.frames}, or describe them and set {wanted} yourself ({answer})"
            )

    def delete_frames(self, before: dict[int, int]) -> None:
        """Delete each shard's frames below an offset. Raises `UnavailableError` if Kafka refuses."""
        with self._admin_client() as admin:
            try:
                for shard, offset in before.items():
                    admin.delete_records({TopicPartition(self.frames, shard): offset})
            except KafkaError as error:
                raise UnavailableError(
                    f"old frames are not deleted: let the account delete records of {self.frames} ({error})"
                ) from error

    def send(self, topic: str, records: Sequence[Record], headers: Sequence[tuple[str, bytes]] = ()) -> None:
        """Return once every record is acknowledged by all replicas."""
        with _kafka_errors_as_unavailable():
            with self._lock:
                if self._shards and time.monotonic() - self._checked_at > _CHECK_TOPICS_EVERY_S:
                    self._restore_own_topics()
                if topic in self._own_topics() and self._missing_since.get(topic, math.inf) < math.inf:
                    raise UnavailableError(f"Kafka has no topic {topic} just now")
                self._producer = producer = self._producer or KafkaProducer(
                    **self._client(), max_block_ms=_TIMEOUT_MS, delivery_timeout_ms=2 * _TIMEOUT_MS, batch_size=1 << 18
                )
            try:
                sent = [producer.send(topic, value, key, list(headers), partition) for partition, key, value in records]
                for future in sent:
                    future.get(3 * _TIMEOUT_MS / 1000)
            except (KafkaError, ValueError) as error:  # the latter for a partition that the producer does not know
                # An idempotent producer that has failed may refuse everything from then on.
                with self._lock:
                    if self._producer is producer:
                        self._producer = None
                        producer.close(0)
                raise error if isinstance(error, KafkaError) else KafkaError(str(error)) from None

    def read(self, topic: str, partition: int, start: int, end: int) -> Generator[list[tuple[int, bytes]], None, None]:
        """Yield the offsets and values from `start` up to `end`, or those of them that Kafka still has."""
        place = TopicPartition(topic, partition)
        with _kafka_errors_as_unavailable():
            consumer = KafkaConsumer(**self._client(), auto_offset_reset="earliest", enable_auto_commit=False)
            try:
                consumer.assign([place])
                start = max(start, self.starts([topic]).get(place, 0))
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

    def _own_topics(self) -> dict[str, dict[str, object]]:
        return {
            self.frames: {"num_partitions": self._shards, "configs": _KEEP_ALL},
            self.findings: {},
            self.rejected: {"configs": {"retention.ms": str(self.settings.retention_hours * 3_600_000)}},
        }

    def _restore_own_topics(self) -> None:
        """Create missing topics and configure the frames' topic, which an operator or auto-creation may have made."""
        with self._admin_client() as admin:
            frames = self._create(self._own_topics()).get(self.frames)
            if frames and frames.id != self._configured:
                if frames.partitions < self._shards:
                    with suppress(InvalidPartitionsError):  # another process was first
                        admin.create_partitions({self.frames: self._shards})
                with suppress(UnavailableError):  # the sequencer tries again, and reports it
                    self.keep_all_frames()
                self.before_using_frames(frames.id)
                self._configured = frames.id
            self._checked_at = time.monotonic()

    def _create(self, wanted: dict[str, dict[str, object]]) -> dict[str, Topic]:
        """Return those that exist afterwards, which is all but any that were deleted a moment ago."""
        with self._admin_client() as admin:
            found, now = self.describe(list(wanted)), time.monotonic()
            for topic in wanted.keys() - found.keys():
                self._missing_since[topic] = since = min(self._missing_since.get(topic, -math.inf), now)
                if now - since >= _RECREATE_AFTER_S:
                    with suppress(TopicAlreadyExistsError):
                        admin.create_topics({topic: dict(wanted[topic])})
                    admin.wait_for_topics([topic])
                    found |= self.describe([topic])
            self._missing_since |= dict.fromkeys(found, math.inf)
        return found

    def _client(self) -> dict[str, Any]:
        timeouts = dict.fromkeys(("request_timeout_ms", "bootstrap_timeout_ms"), _TIMEOUT_MS)
        options = {"bootstrap_servers": self.servers, "client_id": "feditd", "reconnect_backoff_max_ms": 2000}
        return options | timeouts | security_options(self.settings)

    @contextmanager
    def _admin_client(self) -> Iterator[Any]:
        with self._lock, _kafka_errors_as_unavailable():
            self._admin = self._admin or KafkaAdminClient(**self._client())
            yield self._admin


class _LastRefusal(logging.Filter):
    """kafka-python raises a bare timeout for a refused password or certificate, and only logs the cause.

    It also drops a refusal that it reads together with the end of the connection, so a disconnect counts as one.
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
def _kafka_errors_as_unavailable() -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except KafkaError as error:
        cause = f" ({_refusal.cause})" if _refusal.at > started else ""
        raise UnavailableError(f"Kafka failed: {error}{cause}") from error
