"""Request bodies, and the limits on their size."""

import gzip
import io
import zlib

from fastapi import HTTPException, Request

from feditd.errors import InputError

MAX_BODY_BYTES = 16 << 20


async def read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"a request may hold at most {MAX_BODY_BYTES:,} bytes; send smaller batches")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "the content encoding must be gzip or none")
    if encoding == "identity":
        return bytes(body)
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
            plain = packed.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("the body is not gzip") from None
    if len(plain) > MAX_BODY_BYTES:
        raise too_large
    return plain
