"""A cluster with casework, stopped with work at each stage: its backup, its Redis and its Kafka."""

import os
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

from feditd.config import load_site
from feditd.service.admin.backups import back_up
from feditd.service.runtime import Stores
from feditd.stream.state.archive import days
from scripts.write_fixtures import casework
from tests.deploy.stored import PASSPHRASE, ClusterApi, StoredKafka, dump_redis
from tests.harness import KEY, TOKEN, Service
from tests.logs import event, jsonl
from tests.servers import Postgres, Redis, wait_for

_SITE = 'kafka = { prefix = "stored", topics = ["stored.events"], shards = 3 }\n'
# Without the feed, so that its messages stay in the outbox.
_ROLES = [f"--role={role}" for role in ("api", "intake", "sequencer", "scorer", "housekeeping")]


def write_cluster(folder: Path, scratch: Path) -> None:
    site_file = casework.write_site_files(folder, _SITE)
    with (
        mock.patch.dict(os.environ, FEDITD_KEY=KEY, FEDITD_TOKEN=TOKEN),
        StoredKafka(folder / "kafka.tar.gz") as kafka,
        Redis() as redis,
        Postgres() as postgres,
    ):
        stores = Stores(scratch / "data", kafka.servers, redis.url, postgres.new_database())
        servers = "--kafka", stores.kafka, "--redis", stores.redis, "--database", stores.database
        with (
            closing(ClusterApi(time.time(), load_site(site_file), stores)) as site,
            Service(scratch, "--site", site_file, *servers, *_ROLES) as service,
        ):

            def settle() -> None:
                service.wait_until_ready()
                service.settle()
                site.now = time.time()

            def produce(*events: dict[str, str]) -> None:
                site.runtime.broker.send("stored.events", [(0, None, jsonl([one])) for one in events])

            casework.hire(site)
            casework.send_history(site)
            settle()
            casework.note_the_alias(site)

            service.stop()
            site.restart(load_site(casework.write_site_files(folder, _SITE, alias=True)))
            service.start()
            wait_for(lambda: site.incident_of("fay"))
            settle()
            casework.work_on_cases(site)
            wait_for(lambda: {row.person for row in site.rows(days)} == set(map(site.person, casework.PRESENT)))
            settle()

            # Of these four logons, two are counted, one is in a frame and one in the shippers' topic.
            produce(event("gus", "2026-03-03 09:00"))
            casework.post(site, jsonl([event("gus", "2026-03-03 09:01")]))
            settle()
            service.stop()
            casework.write_answers(site, folder)
            casework.post(site, jsonl([event("gus", "2026-03-03 10:00")]))
            produce(event("gus", "2026-03-03 11:00"))
        back_up(stores, folder / "site.backup", PASSPHRASE)
        (folder / "redis.msgpack").write_bytes(dump_redis(redis.url))
        kafka.store()
