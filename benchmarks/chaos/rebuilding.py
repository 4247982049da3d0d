"""The fault that a cluster and the embedded service share: the sequencer dies during `feditd rebuild`."""

import os
import signal
import subprocess
import sys
import time

from benchmarks.chaos.sabotage import DIE_IN_REBUILD_FILE
from feditd.stream.state.rebuilds import rebuild_left
from tests.harness import KEY
from tests.servers import wait_for

_PARTS = 10
_PAUSE_S = 0.2


def kill_in_rebuild(sequencer, runtime, send, records):
    """Events flow before the kill and after the restart. `send` must not wait for an answer."""

    def under_way():
        with runtime.database.read() as connection:
            return rebuild_left(connection) > 0

    def trickle(records):
        for part in range(_PARTS):
            send(records[part::_PARTS])
            time.sleep(_PAUSE_S)

    data = sequencer.folder / "data"
    (data / DIE_IN_REBUILD_FILE).touch()
    stores = (argument for argument in sequencer.arguments if not argument.startswith("--role"))
    command = [sys.executable, "-m", "feditd", "rebuild", "--data", data, *stores]
    rebuild = subprocess.Popen(command, env=os.environ | {"FEDITD_KEY": KEY})
    try:
        wait_for(lambda: rebuild.poll() is not None or under_way(), what="the rebuild to begin")
        trickle(records[::2])
        assert sequencer.process.wait(120) == -signal.SIGKILL
        assert under_way()
        assert rebuild.poll() is None
        sequencer.start()
        sequencer.wait_until_ready()
        trickle(records[1::2])
        assert rebuild.wait(240) == 0
    finally:
        rebuild.kill()
        rebuild.wait()
