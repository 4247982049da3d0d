"""The service for tests: stepped by hand in this process, or running as real processes."""

import os
import random
import secrets
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import date
from unittest import mock

import httpx
import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.scores import scores
from feditd.config import Site
from feditd.config.runtime import KafkaSettings
from feditd.dates import to_date, to_day
from feditd.service.kafka.broker import Broker
from feditd.service.monitoring.status import read_status
from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.service.runtime import Runtime, Stores, open_existing
from feditd.service.sinks import LocalSink, receive
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.credentials import issue
from feditd.service.web.auth.permissions import granted
from feditd.stream.events import Batch
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.state.records import decode_day, key_frame, unpack_days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS
from tests.logs import jsonl, parse
from tests.servers import free_port, wait_for

TOKEN = "a-token-for-the-tests"
KEY = "a-key-for-the-tests-only"
_SITES_MADE = Counter()


class SteppedSite:
    """The embedded service without threads, on a clock that the test moves."""

    def __init__(self, folder, scorer=None, site=None, **stores):
        self.now = 1_800_000_000.0
        self.scorer = scorer
        self.stores = Stores(folder, **stores)
        self.runtime = None
        # The root secret decides people's ids, and those decide who trains a model and who judges it.
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        _SITES_MADE[test] += 1
        seeded = random.Random(f"{test} {_SITES_MADE[test]}")
        with mock.patch("feditd.storage.keys.secrets", wraps=secrets, token_bytes=seeded.randbytes):
            self.restart(site or Site())

    def restart(self, site=None):
        self.site = site or self.site
        self.close()
        self.runtime = Runtime(self.site, self.stores, lambda: self.now)
        self.sink = LocalSink(self.runtime)
        self.sink.put({})
        self.scorer_worker = ScorerWorker(self.runtime, self.scorer, ["test"])

    def close(self):
        if self.runtime:
            self.runtime.close()

    def send(self, events, origin=None, live=True):
        events = events if hasattr(events, "schema") else parse(events, self.site)
        receive(self.runtime, self.sink, Batch(events), "test", origin, live=live)

    def wait(self, seconds=30):
        """Let time pass, so that the sequencer closes the days that are due."""
        self.now += seconds
        self.sink.put({})

    def lose_hot_state(self):
        token = self.runtime.shards[0].progress().revision >> 32
        self.runtime.state.commit(0, token, {}, replace=True)

    def settle(self):
        while self.scorer_worker.step() or not read_status(self.runtime).settled:
            self.now += 2

    def person(self, account):
        return self.runtime.identities.person(account)

    def day(self, account, day):
        """Return a stored day as behaviour names and counts."""
        key = self.person(account), to_day(date.fromisoformat(day))
        (data,) = self.runtime.shards[0].fetch([key])
        if data is None:
            return {}
        cells = unpack_days(key_frame([key]), [decode_day(data)]).cells
        return {BEHAVIOURS[number].name: part["count"].sum() for (number,), part in cells.group_by("behaviour")}

    def rows(self, table):
        with self.runtime.database.read() as connection:
            return connection.execute(sa.select(table)).all()

    def scores(self):
        self.settle()
        name = {person: self.runtime.people.name(person) for person in {row.person for row in self.rows(scores)}}
        return {(name[row.person].lower(), str(to_date(row.day))): row.score for row in self.rows(scores)}

    def findings(self):
        self.settle()
        return self.rows(findings)


class Service:
    """One `feditd serve` process."""

    def __init__(self, folder, *arguments, module="feditd"):
        self.module = module
        self.folder = folder
        self.arguments = [str(argument) for argument in arguments]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"serve-{self.port}.log"
        # A kept connection may be closed by the server just as it is used again.
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=120,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        self.api.close()

    def start(self):
        command = [sys.executable, "-m", self.module, "serve", "--port", str(self.port), "--data", self.folder / "data"]
        environment = os.environ | {"FEDITD_TOKEN": TOKEN, "FEDITD_KEY": KEY}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*command, *self.arguments], stdout=log, stderr=log, env=environment)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def readiness(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.api.get(f"{self.url}/readyz").json()
        return {"ready": False}

    def metric(self, series):
        """Return the value of a series, given with its labels, or `None` if there is none."""
        lines = self.api.get(f"{self.url}/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"{series} ")), None)

    def wait_for_metric(self, series, value):
        wait_for(lambda: self.metric(series) == value, 60, lambda: f"{series} to be {value}, not {self.metric(series)}")

    def wait_until_ready(self):
        wait_for(lambda: self.readiness()["ready"], 400, self.log.read_text)

    def settle(self, seconds=400):
        wait_for(lambda: self.api.get("/status").json().get("settled"), seconds, self.log.read_text)

    def send(self, events, **query):
        return self.api.post("/events", content=jsonl(events), params=query).raise_for_status().json()

    def scores(self, accounts, site=None, database=None):
        """Map (account, ISO date) to the stored score, once all work is done."""
        self.settle()
        with mock.patch.dict(os.environ, FEDITD_KEY=KEY):
            runtime = Runtime(site or Site(), Stores(self.folder / "data", database=database, create=False))
        names = {pseudonym(runtime.identities.person(account)): account.lower() for account in accounts}
        runtime.close()
        found = {}
        while page := self.api.get("/scores", params={"limit": 10_000, "offset": len(found)}).json():
            found |= {(names[row["person"]], row["day"]): row["score"] for row in page}
        return found


def signed_in(service, database, name, *roles):
    """Add an account to a running site, and return a client of its API that acts as them."""
    with (
        mock.patch.dict(os.environ, FEDITD_KEY=KEY),
        open_existing(None, service.folder / "data", database) as runtime,
    ):
        add_account(runtime, "cli", name, roles)
        with runtime.database.write() as connection:
            token = issue(connection, "token", name, runtime.clock() + 3600, "tests", granted(roles))
    return httpx.Client(base_url=service.api.base_url, headers={"Authorization": f"Bearer {token}"}, timeout=120)


class Cluster:
    """A site of its own on the shared servers."""

    def __init__(self, folder, kafka, redis, postgres, site_text=""):
        self.folder, self.kafka, self.redis = folder, kafka, redis
        self.prefix = f"site-{secrets.token_hex(4)}"
        self.topic = f"{self.prefix}.events"
        self.database = postgres.new_database()
        self.site_file = folder / "cluster.toml"
        self.site_file.write_text(
            f'{site_text}\n[kafka]\nprefix = "{self.prefix}"\ntopics = ["{self.topic}"]\nshards = 3\n'
        )
        self.url = f"kafka://{kafka.servers}/{self.topic}"

    def service(self, *roles, **options):
        stores = "--kafka", self.kafka.servers, "--redis", self.redis.url, "--database", self.database
        return Service(self.folder, "--site", self.site_file, *stores, *(f"--role={role}" for role in roles), **options)

    def records(self, topic):
        """Return the values of all records in one of the site's topics."""
        broker = Broker(self.kafka.servers, KafkaSettings())
        ends = broker.ends([f"{self.prefix}.{topic}"])
        found = [value for at, end in ends.items() for some in broker.read(*at, 0, end) for _, value in some]
        broker.close()
        return found
