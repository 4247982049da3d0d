from tests.servers.process import Server, program


class Redis(Server):
    """It keeps nothing on disk, so it comes back empty."""

    def prepare(self):
        self.url = f"redis://127.0.0.1:{self.port}/0"
        server = program("redis-server", "Redis (Debian: redis-server)")
        return [server, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
