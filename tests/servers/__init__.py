"""Real Kafka, Redis and PostgreSQL on loopback, each with its own port and folder."""

from tests.servers.kafka import Kafka
from tests.servers.postgres import Postgres
from tests.servers.process import MissingServerError, free_port, wait_for
from tests.servers.redis import Redis

__all__ = ["Kafka", "MissingServerError", "Postgres", "Redis", "free_port", "wait_for"]
