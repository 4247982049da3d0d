import pytest

from tests.conftest import run_server
from tests.servers.secure_kafka import SecureKafka


@pytest.fixture(scope="session")
def secure_kafka():
    yield from run_server(SecureKafka())
