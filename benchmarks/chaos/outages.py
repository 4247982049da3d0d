"""Taking a process or a server away for the length of a `with` block."""

import signal
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def paused(process):
    parent = psutil.Process(process.pid)
    parent.suspend()
    family = [parent, *parent.children(recursive=True)]
    try:
        _signal(family, signal.SIGSTOP)
        yield
    finally:
        _signal(family, signal.SIGCONT)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def _signal(family, number):
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
