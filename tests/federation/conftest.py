from functools import partial

import pytest

from tests.servers import wait_for

PATIENCE_S = 400


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a `feditd federation` command in the test's folder, and return its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=None):
        status, out, err = cli("federation", *arguments)
        assert (status or 0, (fails or "") in err, len(err.splitlines()) <= 1) == (2 if fails else 0, True, True), err
        return out.strip()

    return run


@pytest.fixture
def wait(tmp_path):
    """Wait for a condition. If it never holds, show the logs of the processes."""
    return partial(wait_for, seconds=PATIENCE_S, what=lambda: "\n".join(p.read_text() for p in tmp_path.rglob("*.log")))
