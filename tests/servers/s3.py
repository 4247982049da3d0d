import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.servers.process import Server, free_port, program

KEY_ID, SECRET = "a-key-id", "a-secret-for-the-tests"
BUCKET = "logs"


class S3(Server):
    """SeaweedFS, with one bucket that needs a key."""

    def prepare(self):
        folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "feditd", "tools-s3")
        weed = program("weed", f"it with: micromamba create -p {folder} -c conda-forge seaweedfs", folder / "bin")
        identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.url = f"http://127.0.0.1:{self.port}"
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        ports |= {"s3.port": self.port, "s3.port.iceberg": 0}
        self._filer = f"http://127.0.0.1:{ports['filer.port']}"
        self.store = S3Store(
            BUCKET,
            endpoint=self.url,
            access_key_id=KEY_ID,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )
        return [
            *(
                weed,
                "server",
                "-s3",
                "-s3.config=s3.json",
                f"-dir={self.folder}",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
            ),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
            *(f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("s3", "filer")),
            *("-master.peers=none", *(f"-{name}={port}" for name, port in ports.items())),
        ]

    def ready(self):
        with suppress(httpx.TransportError, BaseError, OSError):
            httpx.post(f"{self._filer}/buckets/{BUCKET}/", timeout=60)
            return self.store.put("ready", b"yes")
        return False

    def new_prefix(self):
        """Return a folder's address, and a function that writes an object in it."""
        folder = secrets.token_hex(4)
        return f"s3://{BUCKET}/{folder}", lambda key, content: self.store.put(f"{folder}/{key}", content)
