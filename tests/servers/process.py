import itertools
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path


class MissingServerError(Exception):
    """This machine cannot run a server. The message says what to install."""


# Below those that the system hands out, which anything may take before a slow server gets to listen. Runs that share
# a machine start at different places.
_PORTS = (10_000 + at % 20_000 for at in itertools.count(secrets.randbelow(20_000)))


def free_port():
    """Return a port that nothing uses, and that this process has not been given before."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, seconds=180, what=None):
    """Return the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what or condition}")
        time.sleep(min(0.05 + waited / 10, 0.5))  # asking often would slow what is waited for
    return value


def program(name, install, *folders):
    for folder in (None, *folders):
        if found := shutil.which(name, path=folder):
            return found
    raise MissingServerError(f"{name} is not installed; install {install}")


class Server:
    """A subclass gives `prepare`, which returns the command, and `ready`. It can be stopped and started again."""

    user = None
    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"feditd-{type(self).__name__.lower()}-"))
        self.process = None
        try:
            self.command = self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output, cwd=self.folder, user=self.user)
        wait_for(lambda: self.process.poll() is not None or self.ready(), 180, log.read_text)
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-3000:]}")

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
