"""A cluster under load: its processes, the three ways in, and what its health checks and metrics say."""

import json
import random
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import sqlalchemy as sa

from benchmarks.chaos import sabotage
from benchmarks.chaos.counts import stored_cells
from benchmarks.chaos.story import Story, open_runtime
from feditd.alerts.findings.findings import findings
from feditd.config.runtime import KafkaSettings
from feditd.service.kafka.broker import Broker
from feditd.service.roles.follow import file_cursors
from feditd.storage.database import Database
from tests.harness import Cluster
from tests.servers import wait_for

PATIENCE_S = 240


def post(service, records):
    """A request that is cut off or refused for now is sent again under its idempotency key."""
    request = {"content": b"\n".join(records), "headers": {"Idempotency-Key": secrets.token_hex()}}

    def acknowledged():
        with suppress(httpx.TransportError):
            response = service.api.post("/events", **request)
            return response.status_code != 503 and response.raise_for_status()
        return False

    wait_for(acknowledged, PATIENCE_S, "the API to take a request")


class LoadedCluster:
    """`processes` lists the roles of each process. `servers` has `kafka`, `redis` and `postgres`."""

    revised_in_rebuild = frozenset()

    def __init__(self, folder, servers, processes, seed, people):
        self.story, self.rng = Story(seed, people, folder), random.Random(seed)
        self.servers, self._processes = servers, processes
        self._followed = folder / "followed.log"
        site_text = f'follow = ["{self._followed}"]\n{self.story.site_file.read_text()}'
        self.cluster = Cluster(folder, **servers, site_text=site_text)
        self.frames = f"{self.cluster.prefix}.frames"
        self.roles = {}
        self._posts = []

    def __enter__(self):
        with ExitStack() as stack:
            self.broker = stack.enter_context(closing(Broker(self.servers["kafka"].servers, KafkaSettings())))
            self._poster = stack.enter_context(ThreadPoolExecutor(1))
            for roles in self._processes:
                self.roles |= dict.fromkeys(roles, stack.enter_context(self.service(*roles)))
            self.api = self.roles["api"]
            self.recover()
            stores = {"redis": self.servers["redis"].url, "database": self.cluster.database}
            self.runtime = stack.enter_context(open_runtime(self.api, self.cluster.site_file, **stores))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def service(self, *roles):
        return self.cluster.service(*roles, module=sabotage.__name__)

    def send(self, records):
        """Send a third each by Kafka, by a followed file and, in the background, by HTTP."""
        self.produce(records[::3])
        with self._followed.open("ab") as file:
            file.writelines(record + b"\n" for record in records[1::3])
        self._posts.append(self._poster.submit(post, self.api, records[2::3]))

    def produce(self, records):
        # One partition gets nearly nothing, and so is idle or far behind the other.
        self.broker.send(self.cluster.topic, [(int(self.rng.random() < 0.01), None, record) for record in records])

    def status(self):
        return self.api.api.get("/status").json()

    def wait_until_done(self):
        """Wait until all that was sent is scored, and its findings are delivered."""
        while self._posts:
            self._posts.pop(0).result()
        wait_for(self._is_done, PATIENCE_S, self._describe)

    def recover(self):
        """Return the seconds until every role is ready and no work waits. The metrics must then say the same."""
        began = time.monotonic()
        for service in self.roles.values():
            service.wait_until_ready()
        self.wait_until_done()
        seconds = time.monotonic() - began
        for role, service in self.roles.items():
            service.wait_for_metric(f'feditd_role_up{{role="{role}"}}', 1)
        for stage in ("intake", "sequencer", "scorer"):
            self.api.wait_for_metric(f'feditd_lag{{stage="{stage}"}}', 0)
        for part in ("pipeline", "database"):
            self.api.wait_for_metric(f'feditd_measured{{part="{part}"}}', 1)
        return seconds

    def wait_until_down(self, role):
        service = self.roles[role]
        wait_for(lambda: role in service.readiness().get("faults", ()), 60, f"/readyz to name {role}")
        service.wait_for_metric(f'feditd_role_up{{role="{role}"}}', 0)

    def wait_for_lag(self, stage):
        return wait_for(lambda: self.api.metric(f'feditd_lag{{stage="{stage}"}}'), 60, f"the lag of {stage} to show")

    def revisions(self):
        with self.runtime.database.read() as connection:
            return set(connection.execute(sa.select(findings.c.id, findings.c.revision)))

    def check(self):
        self.runtime.close()  # its connections may be to servers that have gone since; it opens new ones
        wrong = self.story.check(self.api, self.runtime)
        return wrong | {"findings_not_published": self._unpublished()["unexplained"]}

    def _unpublished(self):
        """Count the findings whose latest revision is not in the topic, by why it was not announced."""
        messages = map(json.loads, self.cluster.records("findings"))
        published = {(one["finding_info"]["uid"], one["metadata"]["sequence"]) for one in messages}
        live = set(stored_cells(self.runtime).filter(live=1)["person", "day"].iter_rows())

        def cause(finding):
            if finding.kind == "site":
                return "an old site-wide change"
            if finding.status == "cleared" and not any(finding.id == id for id, _ in published):
                return "cleared, and only a backfill had raised it"
            if (finding.person, finding.day) not in live:
                return "only the followed file had events of its day"  # which are old, and so a backfill
            return "a rebuild" if (finding.id, finding.revision) in self.revised_in_rebuild else "unexplained"

        with self.runtime.database.read() as connection:
            missing = [
                row for row in connection.execute(sa.select(findings)) if (row.id, row.revision) not in published
            ]
        for finding in (one for one in missing if cause(one) == "unexplained"):
            print("not published:", finding, flush=True)
        print("not announced:", dict(causes := Counter(map(cause, missing))), flush=True)
        return causes

    def _is_done(self):
        if self._followed.exists() and self._followed_bytes() < self._followed.stat().st_size:
            return False
        status = self.status()
        return status.get("settled") and not status["messages_waiting"]

    def _followed_bytes(self):
        with closing(Database(self.cluster.database)) as database, database.read() as connection:
            return connection.scalar(sa.select(file_cursors.c.offset)) or 0

    def _describe(self):
        unready = {role: said for role, service in self.roles.items() if not (said := service.readiness())["ready"]}
        return f"the work to be done: {self.api.api.get('/status').text}, {unready}"
