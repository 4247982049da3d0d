import socket
import threading
from contextlib import ExitStack, suppress

import redis

from tests.servers.process import Server, free_port, program, wait_for

_REPLICATION = ["--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb"]


class Redis(Server):
    """It keeps nothing on disk, so it comes back empty."""

    def prepare(self):
        self.url = f"redis://127.0.0.1:{self.port}/0"
        server = program("redis-server", "Redis (Debian: redis-server)")
        return [server, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *_REPLICATION]

    def call(self, *command):
        with redis.Redis(host="127.0.0.1", port=self.port) as client:
            return client.execute_command(*command)

    def follow(self, primary):
        self.call("REPLICAOF", "127.0.0.1", primary.port)
        wait_for(lambda: self.call("INFO").get("master_link_status") == "up")

    def replicated(self):
        return self.call("INFO")["master_repl_offset"]


class RedisPair:
    """A primary and its replica behind one address, `url`, as a managed Redis has. Open connections never move."""

    def __enter__(self):
        with ExitStack() as stack:
            self.primary, self.replica = stack.enter_context(Redis()), stack.enter_context(Redis())
            self._listener = stack.enter_context(socket.create_server(("127.0.0.1", free_port())))
            stack.callback(self._listener.shutdown, socket.SHUT_RDWR)
            self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
            threading.Thread(target=self._accept, daemon=True).start()
            self.replica.follow(self.primary)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def stop_replicating(self):
        """The replica gets what has been written so far, and nothing later."""
        written = self.primary.replicated()
        wait_for(lambda: self.replica.replicated() >= written)
        self.replica.call("REPLICAOF", "NO", "ONE")

    def fail_over(self, lagging=False):
        """Swap the two. If `lagging`, what was written since `stop_replicating` is lost."""
        if not lagging:
            self.stop_replicating()
        self.primary, self.replica = self.replica, self.primary
        self.replica.follow(self.primary)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.primary.port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=_forward, args=ends, daemon=True).start()


def _forward(source, target):
    with source, suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
