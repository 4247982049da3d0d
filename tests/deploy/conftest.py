import os

import pytest

from tests.conftest import run_server
from tests.servers import MissingServerError
from tests.servers.kubernetes import ApiServer, Etcd
from tests.servers.secure_kafka import SecureKafka


@pytest.fixture(scope="package")
def secure_kafka():
    yield from run_server(SecureKafka())


@pytest.fixture(scope="module")
def etcd():
    yield from run_server(Etcd())


@pytest.fixture(scope="module")
def kubernetes(etcd):
    yield from run_server(ApiServer(etcd))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that lacks a program skips, as one that lacks a server does."""
    try:
        return (yield)
    except MissingServerError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
