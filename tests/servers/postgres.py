import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.servers.process import Server, program


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def prepare(self):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = Path(program("initdb", "PostgreSQL (Debian: postgresql)", *debian)).resolve()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        data = self.folder / "data"
        options = ["--username=feditd", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *options, data], check=True, capture_output=True, user=self.user, cwd=self.folder)
        self.url = f"postgresql://feditd@127.0.0.1:{self.port}/postgres"
        return [initdb.with_name("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def ready(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"site_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name
