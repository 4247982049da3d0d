"""The sites in tests/stored, as the script that writes them and the tests that open them both need them."""

import shutil
import signal
from contextlib import closing
from pathlib import Path

import msgspec
import redis

from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.service.runtime import Runtime
from feditd.service.sinks import KafkaSink
from feditd.service.supervisor import Supervisor
from feditd.service.web.app import web_app
from tests.servers import Kafka
from tests.service.web.site import PASSWORD, ConsoleSite

STORED = Path(__file__).parents[1] / "stored"
RELEASES = sorted(path for path in STORED.iterdir() if path.is_dir())
PASSPHRASE = "the passphrase of the fixtures"


class EmbeddedSite(ConsoleSite):
    """Stepped, on a clock that starts at `now`, and with the feeds of its site file."""

    def __init__(self, now, *arguments, **stores):
        self._starts_at = now
        super().__init__(*arguments, **stores)

    def restart(self, site=None):
        self.now = self.now if self.runtime else self._starts_at
        super().restart(site)
        self.scorer_worker = ScorerWorker(self.runtime, self.scorer, self.runtime.destinations)

    def sign_in(self, name):
        client = self.visitor()
        session = client.do("POST", "session", name=name, password=PASSWORD).json()
        client.headers["X-CSRF-Token"] = session["csrf_token"]
        return client


class ClusterApi(EmbeddedSite):
    """Only the API of a cluster, in this process."""

    def __init__(self, now, site, stores):
        self.now, self.stores, self.runtime = now, stores, None
        self.restart(site)

    def restart(self, site):
        self.close()
        self.site, self.runtime = site, Runtime(site, self.stores, lambda: self.now)
        self.sink = self.runtime.broker and KafkaSink(self.runtime, self.runtime.broker)
        self.app = web_app(self.runtime, self.sink, Supervisor({}), api=True)


class StoredKafka(Kafka):
    """Its topics, their ids and the groups' offsets come from `archive`, or go there. It deletes nothing for age."""

    def __init__(self, archive):
        super().__init__({"log.initial.task.delay.ms": 1 << 40, "offsets.retention.minutes": 1 << 30})
        self._archive = archive

    def prepare(self):
        command = super().prepare()
        if self._archive.exists():
            shutil.rmtree(self.folder / "data")
            shutil.unpack_archive(self._archive, self.folder / "data", filter="data")
        return command

    def store(self):
        """A broker that shuts down in order cuts its index files from 10 MB each to what they hold."""
        self.stop_signal = signal.SIGTERM
        self.stop()
        shutil.make_archive(str(self._archive).removesuffix(".tar.gz"), "gztar", self.folder / "data")


def dump_redis(url):
    """Redis's own dump format could not be loaded into an older server."""
    with closing(redis.Redis.from_url(url)) as client:
        read = {b"hash": client.hgetall, b"string": client.get}
        return msgspec.msgpack.encode({key: read[client.type(key)](key) for key in client.scan_iter()})


def load_redis(url, dump):
    with closing(redis.Redis.from_url(url)) as client:
        for key, value in msgspec.msgpack.decode(dump).items():
            client.delete(key)
            if isinstance(value, dict):
                client.hset(key, mapping=value)
            else:
                client.set(key, value)
