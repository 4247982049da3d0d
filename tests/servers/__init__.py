"""Real Kafka, Redis and PostgreSQL on loopback, each with its own port and folder."""

from tests.servers.kafka import Kafka
from tests.servers.pgbouncer import PgBouncer
from tests.servers.postgres import Postgres
from tests.servers.process import MissingServerError, free_port, wait_for
from tests.servers.redis import Redis, RedisPair

__all__ = ["Kafka", "MissingServerError", "PgBouncer", "Postgres", "Redis", "RedisPair", "free_port", "wait_for"]
