import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path


class MissingServerError(Exception):
    """This machine cannot run a server. The message says what to install."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, what=None):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what or condition}")
        time.sleep(0.1)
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
