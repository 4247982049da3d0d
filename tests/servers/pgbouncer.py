import os
import shutil

from tests.servers.process import Server, program


class PgBouncer(Server):
    """In transaction mode. Transactions take the server's connections in turn, and each leaves nothing behind."""

    def __init__(self, postgres):
        self.postgres = postgres

    def prepare(self):
        command = program("pgbouncer", "PgBouncer (Debian: pgbouncer)", "/usr/sbin")
        if os.geteuid() == 0:  # PgBouncer refuses to run as root
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port} user=feditd\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\nserver_round_robin = 1\nserver_reset_query_always = 1\n"
        )
        return [command, "pgbouncer.ini"]

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")
