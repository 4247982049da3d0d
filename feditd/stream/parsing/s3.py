"""Logs in an S3 bucket."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import IO, Any
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from feditd.config.s3 import S3Settings
from feditd.config.secrets import Secret, is_loopback
from feditd.errors import InputError, SetupError, UnavailableError
from feditd.stream.parsing.locations import LogFile, is_hidden

_RANGE_BYTES = 8 << 20
_RETRIES: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=30)}
_NO_KEY = "no key is set; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or [s3] in the site file"


class Bucket:
    """One `s3://bucket/prefix`. Raises `SetupError` for what S3 refuses, and `UnavailableError` if it fails."""

    def __init__(self, url: str, settings: S3Settings) -> None:
        self._url = url
        self._name, _, self._prefix = url[len("s3://") :].partition("/")
        if not re.fullmatch(r"[\w.-]+", self._name):
            raise InputError("is not an address such as s3://bucket/prefix", url)
        config = _credentials(settings)
        self._unsigned = "skip_signature" in config
        endpoint = settings.endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        options: Any = {"timeout": timedelta(seconds=60)}
        if endpoint:
            config |= dict.fromkeys(("endpoint", "aws_endpoint_url_s3"), endpoint.rstrip("/"))
            if is_loopback(urlsplit(endpoint).hostname or ""):
                options["allow_http"] = True
            elif not endpoint.lower().startswith("https://"):
                raise InputError("S3's endpoint must start with https://, unless it is on this machine", url)
        if settings.region:
            config["region"] = settings.region
        with self._explained():
            self._store = S3Store(self._name, config=config, client_options=options, retry_config=_RETRIES)

    def files(self) -> Iterator[LogFile]:
        """Yield what is under the prefix, which ends at a slash, or else the object with exactly that key."""
        folder, found = self._prefix.strip("/"), False
        with self._explained():
            for page in self._store.list(folder or None, chunk_size=1000):
                for meta in page:
                    found = True
                    if meta["size"] and not is_hidden(meta["path"].removeprefix(folder)):
                        yield self._file(meta, named=False)
            if folder and not found and not self._prefix.endswith("/"):
                try:
                    yield self._file(self._store.head(folder), named=True)
                except FileNotFoundError:
                    return

    def _file(self, meta: Any, *, named: bool) -> LogFile:
        written = meta["last_modified"].timestamp()
        name, version = f"s3://{self._name}/{meta['path']}", meta["e_tag"] or str(written)
        return LogFile(name, meta["size"], written, partial(self._open, meta), named, version)

    def _open(self, meta: Any) -> IO[bytes]:
        def fetch(start: int, end: int) -> bytes:
            # If the object is replaced meanwhile, this fails, so that halves of two are never joined.
            options: Any = {"range": (start, end)} | ({"if_match": meta["e_tag"]} if meta["e_tag"] else {})
            with self._explained():
                return bytes(self._store.get(meta["path"], options=options).bytes())

        return io.BufferedReader(_Ranges(fetch, meta["size"]))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            said = str(error).partition("\n\nDebug source")[0]
            status = re.search(r"status code: (\d{3})", said)
            code = re.search(r"<Code>(\w{1,60})</Code>", said)
            if "redirect" in said.lower() or (code and code[1] == "AuthorizationHeaderMalformed"):
                raise SetupError("the bucket is in another region; set AWS_REGION, or s3.region", self._url) from None
            if status and status[1] in ("400", "401", "403", "404", "412"):
                advice = f"; {_NO_KEY}" if self._unsigned and status[1] in ("401", "403") else ""
                raise SetupError(f"S3 answered {status[1]}{f' {code[1]}' if code else ''}{advice}", self._url) from None
            # The library's own message quotes the key, which may name someone.
            fault = f"answered {status[1]}" if status else "cannot be reached, or its answer cannot be read"
            raise UnavailableError(f"{self._url}: S3 {fault}") from None


def _credentials(settings: S3Settings) -> Any:
    """Without a key the library would call the cloud's metadata address, so only `machine_role` leaves it none."""
    if settings.secret_access_key:
        key = settings.access_key_id
        given = {"access_key_id": key.read() if isinstance(key, Secret) else key}
        return given | {"secret_access_key": settings.secret_access_key.read()}
    has_key = bool(os.environ.get("AWS_ACCESS_KEY_ID"))
    if has_key != bool(os.environ.get("AWS_SECRET_ACCESS_KEY")):
        raise InputError("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
    return {} if has_key or settings.machine_role else {"skip_signature": True}


class _Ranges(io.RawIOBase):
    """An object read from start to end in short requests, so that a slow reader never outlasts one."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._parts = (fetch(start, min(start + _RANGE_BYTES, size)) for start in range(0, size, _RANGE_BYTES))
        self._part = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (count := self._part.readinto(buffer)):
            self._part = io.BytesIO(next(self._parts, b""))
            return self._part.readinto(buffer)
        return count
