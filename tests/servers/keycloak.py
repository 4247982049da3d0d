import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

import httpx

from tests.servers.process import MissingServerError, Server, program

VERSION = "26.5.6"


def distribution():
    """Fetch Keycloak from Maven Central and build it, once. The build is most of its first start."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "feditd")
    folder = cache / f"keycloak-{VERSION}"
    if not folder.exists():
        maven = program("mvn", "Maven and Java 17 (Debian: maven default-jre-headless)")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
            _run([maven, "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={draft}"], draft)
            with tarfile.open(next(Path(draft).glob("*.tar.gz"))) as archive:
                archive.extractall(draft, filter="data")
            built = Path(draft, folder.name)
            _run([*_launcher(built), "build", "--db=dev-mem"], draft)
            built.rename(folder)
    return folder


def _run(command, folder):
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if result.returncode:
        raise MissingServerError(f"Keycloak could not be fetched or built: {(result.stdout + result.stderr)[-500:]}")


def _launcher(folder):
    program("java", "Java 17 (Debian: default-jre-headless)")
    return ["env", "JAVA_OPTS=-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1", folder / "bin" / "kc.sh"]


class Keycloak(Server):
    """Serves one realm, given as Keycloak exports it, from memory. Its administrator is admin, with that password."""

    stop_signal = signal.SIGTERM  # which its script passes on to Java

    def __init__(self, realm):
        self.realm = realm

    def prepare(self):
        # Keycloak imports from its own folder, and writes there.
        home = self.folder / "keycloak"
        shutil.copytree(distribution(), home, ignore=shutil.ignore_patterns("lib", "data"))
        (home / "lib").symlink_to(distribution() / "lib")
        (home / "data" / "import").mkdir(parents=True)
        (home / "data" / "import" / "realm.json").write_text(json.dumps(self.realm))
        self.url = f"http://127.0.0.1:{self.port}"
        self.issuer = f"{self.url}/realms/{self.realm['realm']}"
        listening = [
            "--http-enabled=true",
            "--http-host=127.0.0.1",
            f"--http-port={self.port}",
            f"--hostname={self.url}",
        ]
        admin = ["--bootstrap-admin-username=admin", "--bootstrap-admin-password=admin"]
        return [*_launcher(home), "start", "--optimized", "--import-realm", "--cache=local", *listening, *admin]

    def ready(self):
        try:
            return httpx.get(self.issuer, timeout=30).is_success
        except httpx.TransportError:
            return False
