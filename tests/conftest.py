import atexit
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from feditd.config.runtime import ModelSettings
from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# Graphs that the tests trace stay out of the user's cache, and are shared by the processes that the tests start.
_GRAPHS = tempfile.TemporaryDirectory()
atexit.register(_GRAPHS.cleanup)
os.environ.setdefault("HF_ASSETS_CACHE", _GRAPHS.name)


def run_server(server):
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except servers.MissingServerError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
        yield server


@pytest.fixture(scope="session")
def kafka():
    yield from run_server(servers.Kafka())


@pytest.fixture(scope="session")
def redis():
    yield from run_server(servers.Redis())


@pytest.fixture(scope="session")
def postgres():
    yield from run_server(servers.Postgres())


@pytest.fixture(scope="session")
def s3():
    from tests.servers.s3 import S3

    yield from run_server(S3())


@pytest.fixture(scope="session")
def outside_data():
    """Data sets that may not be redistributed."""
    folder = Path(os.environ.get("FEDITD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the outside data sets are absent; set FEDITD_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def starter():
    from feditd.detector.model.model import Model
    from feditd.detector.scoring.scorer import Scorer

    return Scorer(Model.load(), ModelSettings())


@pytest.fixture(scope="session")
def company():
    from feditd.simulator import Plan, simulate

    return simulate(Plan(seed=501, people=12, days=70, insiders=0.5, volume=0.4))


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and return its exit status, output and errors."""
    from feditd.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["feditd", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return run
