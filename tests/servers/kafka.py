import hashlib
import os
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.errors import TopicAlreadyExistsError

from tests.servers.process import MissingServerError, Server, free_port, program, wait_for

POM = Path(__file__).with_name("pom.xml")


def jars():
    """Fetch the broker from Maven Central, once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "feditd")
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = program("mvn", "Maven and Java 17 (Debian: maven default-jre-headless)")
        cache.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=cache))
        fetch = [maven, "-q", "-B", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
        result = subprocess.run(fetch, capture_output=True, text=True)
        if result.returncode:
            raise MissingServerError(f"Maven could not fetch Kafka: {result.stdout[-500:]}")
        draft.rename(folder)
    return folder


class Kafka(Server):
    """One KRaft node. `settings` are added to its server.properties."""

    format_options = ()

    def __init__(self, settings=None):
        self.settings = settings or {}

    def prepare(self):
        java = [program("java", "Java 17 (Debian: default-jre-headless)"), "-Xmx768m", "-XX:+UseSerialGC"]
        java += ["-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
        self.servers, controller = f"127.0.0.1:{self.port}", f"127.0.0.1:{free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.servers},CONTROLLER://{controller}",
            "log.dirs": self.folder / "data",
            "num.partitions": 2,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 1 << 21,
        }
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in (settings | self.settings).items()))
        cluster = ["--cluster-id", "ZmVkaXRkLXRlc3Qta2Fmaw", "--config", properties, *self.format_options]
        result = subprocess.run([*java, "kafka.tools.StorageTool", "format", *cluster], capture_output=True, text=True)
        if result.returncode:
            raise MissingServerError(f"Kafka 4 needs Java 17 or later: {(result.stdout + result.stderr)[-500:]}")
        return [*java, "kafka.Kafka", properties]

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.servers))

    def delete_topic(self, topic):
        with self.admin() as admin:
            before = admin.describe_topics([topic])[0]["topic_id"]
            admin.delete_topics([topic])
            wait_for(lambda: admin.describe_topics([topic])[0]["topic_id"] != before)

    def recreate_topic(self, topic, partitions):
        """With the broker's default settings, as an operator would."""
        self.delete_topic(topic)
        with self.admin() as admin, suppress(TopicAlreadyExistsError):
            admin.create_topics({topic: {"num_partitions": partitions}}, wait_for_metadata=True)

    @contextmanager
    def refusing(self, topic, *operations):
        """Deny everyone these operations on a topic, named as in `kafka.admin.ACLOperation`."""
        rules = [("ALL", ACLPermissionType.ALLOW), *((name, ACLPermissionType.DENY) for name in operations)]
        pattern = ResourcePattern(ResourceType.TOPIC, topic)
        acls = [ACL("User:*", "*", ACLOperation[name], kind, pattern) for name, kind in rules]
        with self.admin() as admin:
            admin.create_acls(acls)
            wait_for(lambda: all(admin.describe_acls(acl)[0] for acl in acls))
            yield
            admin.delete_acls(acls[1:])
            wait_for(lambda: not any(admin.describe_acls(acl)[0] for acl in acls[1:]))

    def add_partitions(self, topic, total):
        with self.admin() as admin:
            admin.create_partitions({topic: total})
            wait_for(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == total)
