"""The follow role: reads what is appended to the site's log files, each line once."""

import glob
import hashlib
import io
import itertools
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl
import sqlalchemy as sa

from feditd.errors import InputError, UnavailableError
from feditd.service.roles.pull.progress import unread
from feditd.service.roles.pull.role import BACKFILL_OLDER_THAN_S
from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink, receive
from feditd.service.supervisor import Role, repeat
from feditd.storage.database import metadata, upsert
from feditd.stream.events import LINES, MAX_LINE_CHARS, Batch
from feditd.stream.parsing.containers import MAGIC
from feditd.stream.parsing.csv import MAX_TITLE_LINES
from feditd.stream.parsing.lines import UTF_16, blocks
from feditd.stream.parsing.rejections import gather

file_cursors = sa.Table(
    "file_cursors",
    metadata,
    sa.Column("origin", sa.String, primary_key=True),
    sa.Column("offset", sa.BigInteger, nullable=False),
    sa.Column("lines", sa.BigInteger, nullable=False),
)
_CHUNK_BYTES = 4 << 20
_CHUNK_LINES = 1 << 18
_FINISHED_AFTER_S = 60  # a last line with no line break is read once the file has been unchanged this long
_NO_LINES = "is UTF-16 or no text, and cannot be followed; send it with feditd replay"
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


class Cursor(NamedTuple):
    """How many bytes and lines of a file have been made durable."""

    offset: int = 0
    lines: int = 0


def following_roles(runtime: Runtime, sink: Sink) -> dict[str, Role]:
    if not any(isinstance(place, Path) for place in runtime.site.follow):
        return {}
    return {"follow": lambda heartbeat: repeat(heartbeat, Follower(runtime, sink).step, 0.5)}


class Follower:
    """A file is identified by its first record, so its cursor still applies after rotation renames or copies it."""

    def __init__(self, runtime: Runtime, sink: Sink) -> None:
        self._runtime = runtime
        self._sink = sink
        self._since = float(runtime.database.fixed("following since", b"%f" % time.time()))
        self._read_to_end: dict[Path, tuple[int, int, int]] = {}

    def step(self) -> bool:
        """Take a chunk from each file that has grown. Raises `UnavailableError` if some cannot be read."""
        worked, fault = False, None
        for path, rotated in self._files().items():
            try:
                worked |= self._take(path, rotated)
            except FileNotFoundError:
                continue  # rotated away just now
            except OSError as error:
                fault = f"{path}: {error.strerror}"
        if fault and not worked:
            raise UnavailableError(fault)
        return worked

    def _files(self) -> dict[Path, bool]:
        """Map each file to whether it is only a rotated copy, such as auth.log.1, of one that the site names."""
        files: dict[Path, bool] = {}
        for pattern in (place for place in self._runtime.site.follow if isinstance(place, Path)):
            named = str(pattern / "*" if pattern.is_dir() else pattern)
            files = dict.fromkeys(_matches(named + "[.-]*"), True) | files | dict.fromkeys(_matches(named), False)
        self._read_to_end = {path: stamp for path, stamp in self._read_to_end.items() if path in files}
        return files

    def _take(self, path: Path, rotated: bool) -> bool:
        status = path.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if self._read_to_end.get(path) == stamp:
            return False
        finished = time.time() - status.st_mtime > _FINISHED_AFTER_S
        with path.open("rb") as file:
            head = list(itertools.islice(iter(lambda: file.readline(MAX_LINE_CHARS), b""), MAX_TITLE_LINES))
            if head and head[0].startswith((*MAGIC, *UTF_16)):
                receive(self._runtime, self._sink, unread(path.name, _NO_LINES), str(path), None, live=False)
                self._read_to_end[path] = stamp
                return False
            origin = _origin(path, head, finished)
            cursor = self._cursor(origin) if origin else None
            is_history = rotated and cursor is None and status.st_mtime < self._since
            cursor = cursor or Cursor()
            chunk, end = _whole_lines(file, cursor.offset, finished) if origin and not is_history else (b"", 0)
        if not origin or not chunk:
            if finished or cursor.offset >= status.st_size:
                self._read_to_end[path] = stamp
            return False

        lines = pl.concat([LINES.to_frame(), *self._blocks(chunk)]).with_columns(pl.col("line") + cursor.lines)
        start = next(self._blocks(b"".join(head)), LINES.to_frame())
        batch = self._parse(start.head(cursor.lines), lines, status.st_mtime)
        live = batch.events["time"] > self._since - BACKFILL_OLDER_THAN_S
        folder = str(path.parent)  # a file that rotation has ended is no silent shipper
        receive(self._runtime, self._sink, batch, str(path), origin, live=live, shipper=folder)
        # After a crash just here the lines are sent again, and dropped as duplicates by their positions.
        with self._runtime.database.write() as connection:
            upsert(connection, file_cursors, [{"origin": origin, "offset": end, "lines": cursor.lines + lines.height}])
        return True

    def _cursor(self, origin: str) -> Cursor | None:
        with self._runtime.database.read() as connection:
            row = connection.execute(sa.select(file_cursors).filter_by(origin=origin)).first()
        return Cursor(row.offset, row.lines) if row else None

    def _blocks(self, data: bytes) -> Iterator[pl.DataFrame]:
        return blocks(io.BytesIO(data), self._runtime.site.encoding)

    def _parse(self, head: pl.DataFrame, lines: pl.DataFrame, written: float) -> Batch:
        """The file's `head` is read again each time, for its header."""
        parser = self._runtime.parser(stream=True, written=written)
        try:
            batch = Batch.join(gather(parser.read([pl.concat([head, lines])])))
        except InputError:
            return parser.read_records(lines)
        new = pl.col("line") > head.height
        return Batch(batch.events.filter(new), batch.rejected.filter(new), batch.ignored.filter(new))


def _matches(pattern: str) -> Iterator[Path]:
    paths = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207 - the pattern may be absolute
    return (path for path in paths if path.suffix not in _COMPRESSED and path.is_file())


def _origin(path: Path, head: list[bytes], finished: bool) -> str | None:
    """Identify a file by its folder, the start of its name and its lines up to the first with a time in it."""
    dated = (place for place, line in enumerate(head) if re.search(rb"\d:\d\d|\d{5}", line))
    last = next(dated, MAX_TITLE_LINES - 1)
    if last >= len(head) or not (finished or head[last].endswith(b"\n") or len(head[last]) == MAX_LINE_CHARS):
        return None
    family = bytes(path.absolute().with_name("_" + re.split(r"[.-]", path.name)[0]))
    return "file:" + hashlib.blake2b(family + b"".join(head[: last + 1]).rstrip(), digest_size=16).hexdigest()


def _whole_lines(file: IO[bytes], offset: int, finished: bool) -> tuple[bytes, int]:
    """Return a chunk from `offset` that ends with a line, and where the next begins. A huge line is truncated."""
    file.seek(offset)
    chunk = file.read(_CHUNK_BYTES) + (rest := file.readline(_CHUNK_BYTES))
    if chunk.count(b"\n") > _CHUNK_LINES:
        chunk = b"".join(itertools.islice(io.BytesIO(chunk), _CHUNK_LINES))
        return chunk, offset + len(chunk)
    while len(rest) == _CHUNK_BYTES and not rest.endswith(b"\n"):
        rest = file.readline(_CHUNK_BYTES)
    if finished or rest.endswith(b"\n"):
        return chunk, file.tell()
    chunk = chunk[: chunk.rfind(b"\n") + 1]
    return chunk, offset + len(chunk)
