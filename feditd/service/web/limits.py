"""Request bodies, and the limits on their size."""

import gzip
import io
import zlib
from collections.abc import Collection

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from feditd.errors import InputError

MAX_BODY_BYTES = 16 << 20
MAX_JSON_BYTES = 64 << 10


async def read_body(request: Request) -> bytes:
    """Return the body as it was sent. Raises `HTTPException` for one that is too large."""
    require_fitting(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        require_fitting(len(body))
    return bytes(body)


def require_fitting(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a request may hold at most {MAX_BODY_BYTES:,} bytes; send smaller batches")


def unpack(body: bytes, encoding: str, limit: int) -> bytes:
    """Undo the content encoding, and stop just past `limit` bytes."""
    if encoding.lower() == "identity":
        return body[: limit + 1]
    if encoding.lower() != "gzip":
        raise HTTPException(415, "the content encoding must be gzip or none")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
            return packed.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("the body is not gzip") from None


class SmallBodies:
    """FastAPI reads a JSON body whole, before it knows who is calling. Routes that use `read_body` are exempt."""

    def __init__(self, app: ASGIApp, exempt: Collection[str]) -> None:
        self._app = app
        self._exempt = exempt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        taken = 0

        async def counted() -> Message:
            nonlocal taken
            message = await receive()
            taken += len(message.get("body", b""))
            if taken > MAX_JSON_BYTES:
                raise HTTPException(413, f"this request may hold at most {MAX_JSON_BYTES:,} bytes")
            return message

        await self._app(scope, receive if scope.get("path") in self._exempt else counted, send)
