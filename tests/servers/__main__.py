"""`make services`: the servers of the tests, for trying cluster mode by hand."""

import contextlib
import signal
import sys

from tests.servers import Kafka, MissingServerError, Postgres, Redis

signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with Kafka() as kafka, Redis() as redis, Postgres() as postgres, contextlib.suppress(KeyboardInterrupt):
        print("Running until Ctrl-C, which also deletes their data. In another terminal:\n")
        print(f"  feditd serve --kafka {kafka.servers} --redis {redis.url} --database {postgres.new_database()}")
        print(f"  feditd replay LOGS --to kafka://{kafka.servers}", flush=True)
        signal.pause()
except MissingServerError as error:
    sys.exit(f"error: {error}")
