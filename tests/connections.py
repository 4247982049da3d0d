"""Watching where processes connect to, from inside them. Python's audit hooks do not see libraries' native sockets."""

import json
import os
from pathlib import Path

# Notes each address that is looked up, connected to or listened on, and stops short of any beyond loopback.
_HOOK = """
import json, os, sys

PLACES = {"connect": 1, "bind": 1, "sendto": 1, "sendmsg": 1, "gethostbyname": 0, "gethostbyaddr": 0, "getnameinfo": 0}

def watch(event, arguments):
    module, _, act = event.partition(".")
    if module == "socket" and act in (*PLACES, "getaddrinfo"):
        address = arguments[PLACES[act]] if act in PLACES else arguments
        if address is None:  # a message over a socket that is connected already
            return
        host, port = address[:2] if isinstance(address, tuple) else (address, None)
        with open(os.environ["WATCHED_ADDRESSES"], "a") as log:
            print(json.dumps([act, host, port], default=str), file=log)
        if host not in ("127.0.0.1", "::1"):
            raise OSError("beyond loopback")

sys.addaudithook(watch)
"""


def watch_connections(folder, monkeypatch):
    """Watch every process started from now on. Return a function that gives each (act, host, port) so far."""
    log = folder / "addresses"
    (folder / "sitecustomize.py").write_text(_HOOK)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(__file__).parents[1]}")
    monkeypatch.setenv("WATCHED_ADDRESSES", str(log))
    return lambda: {tuple(json.loads(line)) for line in log.read_text().splitlines()}
