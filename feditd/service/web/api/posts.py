"""A post of events or flows: read in bounded memory, and kept as rejected lines if it is refused whole."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TypeVar

import polars as pl
from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from feditd.errors import InputError, UnavailableError
from feditd.service.admin.rejects import keep_rejected
from feditd.service.runtime import Runtime
from feditd.service.web.limits import MAX_BODY_BYTES, read_body, require_fitting, unpack
from feditd.stream.events import LINES, MAX_BATCH_LINES, MAX_LINE_CHARS, reject
from feditd.stream.parsing.csv import is_blank
from feditd.stream.parsing.lines import blocks
from feditd.stream.parsing.rejections import TooManyLinesError

Read = TypeVar("Read")
Answer = TypeVar("Answer")

_SMALL_BYTES = 64 << 10
_REFUSED_BLOCK_CHARS = 512 << 10
_LONGEST_WAIT_S = 60
_one_large_body = threading.Lock()  # each may take some hundred MB


class Posts:
    def __init__(self, runtime: Runtime, count_rejected: Callable[[int], None], source: str = "http") -> None:
        self._source = source
        self._runtime = runtime
        self._count_rejected = count_rejected

    async def take(
        self, request: Request, read: Callable[[bytes], Read], store: Callable[[Read, bytes], Answer]
    ) -> Answer:
        """`read` gets the unpacked body, and `store` gets the result with that body. Both run in a thread."""
        try:
            sent = await read_body(request)
        except HTTPException as error:
            await run_in_threadpool(self._keep_refused, b"", error.detail)
            raise
        return await run_in_threadpool(
            self._take, sent, request.headers.get("content-encoding", "identity"), read, store
        )

    def _take(
        self, sent: bytes, encoding: str, read: Callable[[bytes], Read], store: Callable[[Read, bytes], Answer]
    ) -> Answer:
        body = b""
        with ExitStack() as turn:
            try:
                if len(body := unpack(sent, encoding, _SMALL_BYTES)) > _SMALL_BYTES:
                    if not _one_large_body.acquire(timeout=_LONGEST_WAIT_S):
                        raise UnavailableError("the service is busy with other large requests")
                    turn.callback(_one_large_body.release)
                    body = unpack(sent, encoding, MAX_BODY_BYTES)
                    _require_within_limits(body)
                batch = read(body)
            except (HTTPException, InputError) as error:
                self._keep_refused(body, error.cause if isinstance(error, InputError) else error.detail)
                if isinstance(error, TooManyLinesError):
                    raise HTTPException(413, error.cause) from None
                raise
            return store(batch, body)

    def _keep_refused(self, body: bytes, reason: str) -> None:
        """A body that shows no lines counts as one."""
        count = 0
        for lines in _filled_lines(body):
            keep_rejected(self._runtime, self._source, reject(lines, reason))
            count += lines.height
        if not count:
            keep_rejected(self._runtime, self._source, reject(pl.DataFrame({"line": [1], "text": [""]}, LINES), reason))
        self._count_rejected(count or 1)


def _require_within_limits(body: bytes) -> None:
    """The parser counts exactly. This refuses in a moment what would take it many seconds."""
    require_fitting(len(body))
    may_be_many = body.count(b"\n") + body.count(b"\r") >= MAX_BATCH_LINES
    if body.count(b"{") > MAX_BATCH_LINES or (may_be_many and sum(map(len, _filled_lines(body))) > MAX_BATCH_LINES):
        raise TooManyLinesError


def _filled_lines(body: bytes) -> Iterator[pl.DataFrame]:
    text = pl.col("text")
    for block in blocks(io.BytesIO(body), block_chars=_REFUSED_BLOCK_CHARS):
        yield block.with_columns(text.str.head(MAX_LINE_CHARS)).filter(~is_blank(text))
