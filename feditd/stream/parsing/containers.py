"""What a file holds, by its first bytes: compressed or plain text, a zip archive, Parquet, or a Windows event log."""

import io
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

import polars as pl
from xopen import xopen

from feditd.errors import InputError
from feditd.stream.parsing import evtx, parquet
from feditd.stream.parsing.lines import read_errors
from feditd.stream.parsing.locations import LogFile, is_hidden
from feditd.stream.parsing.pieces import BLOCK_CHARS
from feditd.stream.parsing.xml_documents import text_blocks

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_READERS = {b"PAR1": parquet.rows, b"ElfFile\0": evtx.records}
MAGIC = (*_ZIP, *_READERS)
MAX_ARCHIVES = 2  # inside one another
# Deflate alone reaches 1,032 at most, so only what was compressed twice can pass this.
MAX_UNPACKED_TIMES, ALWAYS_UNPACKED_BYTES = 1100, 64 << 20
MAX_COPIED_BYTES = 4 << 30


@dataclass(frozen=True)
class Opened:
    """A file that is no archive, past its compression."""

    file: LogFile
    packed: IO[bytes]
    stream: IO[bytes]
    start: bytes

    @property
    def is_office_document(self) -> bool:
        return self.start.startswith(_ZIP)

    def blocks(self, encoding: str, block_chars: int = BLOCK_CHARS) -> Generator[pl.DataFrame, None, None]:
        """Yield numbered lines or records, once. Raises `InputError` if the file cannot be read to its end."""
        reader = next((reader for magic, reader in _READERS.items() if self.start.startswith(magic)), None)
        with read_errors(self.file.path), ExitStack() as stack:
            stack.enter_context(self.packed)
            stack.enter_context(self.stream)
            if reader:
                yield from reader(_seekable(self.stream, stack), block_chars)
            else:
                yield from text_blocks(self.stream, encoding, block_chars)


def unpack(file: LogFile, stack: ExitStack) -> Iterator[Opened]:
    """Yield the file itself, or each member of an archive. They can be read until `stack` closes."""
    return _unpack(file, stack, _Allowance(file), 0)


def _unpack(file: LogFile, stack: ExitStack, allowance: "_Allowance", archives: int) -> Iterator[Opened]:
    with read_errors(file.path):
        packed = stack.enter_context(file.open())
        stream: Any = xopen(packed, "rb", threads=0)
        if archives or stream is not packed:
            stream = stack.enter_context(io.BufferedReader(_Unpacked(stream, allowance if archives else None)))
        start = stream.peek(8)[:8]
        archive = None
        if start.startswith(_ZIP):
            archive = stack.enter_context(zipfile.ZipFile(_seekable(stream, stack)))
    if archive is None or {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
        yield Opened(file, packed, stream, start)
        return
    if archives == MAX_ARCHIVES:
        raise InputError(f"archives may be nested only {MAX_ARCHIVES} deep; unpack the outer one", file.path)
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if not member.is_dir() and not is_hidden(member.filename):
            yield from _unpack(_member(file, archive, member), stack, allowance, archives + 1)


def _member(file: LogFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> LogFile:
    def open_member() -> IO[bytes]:
        if member.flag_bits & 1:
            raise InputError("is encrypted; unpack the archive with its password first")
        # The library unpacks all that it has read of the other methods at once, however much that is.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("is compressed by another method than deflate; unpack the archive first")
        return archive.open(member)

    try:
        written = datetime(*member.date_time).timestamp() if member.date_time[0] > 1980 else file.written
    except ValueError:
        written = file.written
    return LogFile(f"{file.path}/{member.filename}", member.file_size, written, open_member)


def _seekable(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Return a file on disk as it is, and copy anything else to one that has no name."""
    if stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile(prefix="feditd-"))  # noqa: SIM115
    while part := stream.read(1 << 20):
        if copy.tell() + len(part) > MAX_COPIED_BYTES:
            raise InputError(f"is larger than {MAX_COPIED_BYTES >> 30} GiB; unpack or download it first")
        copy.write(part)
    copy.seek(0)
    return copy


class _Allowance:
    """How much more one archive may unpack to, at all its levels."""

    def __init__(self, archive: LogFile) -> None:
        self._bytes = max(
            archive.size * MAX_UNPACKED_TIMES, ALWAYS_UNPACKED_BYTES if archive.size else MAX_COPIED_BYTES
        )

    def spend(self, count: int) -> None:
        self._bytes -= count
        if self._bytes < 0:
            raise InputError(f"unpacks to over {MAX_UNPACKED_TIMES:,} times the size of its archive; unpack that first")


class _Unpacked(io.RawIOBase):
    """Can only be read forwards, since a decompressor seeks by starting again."""

    def __init__(self, stream: IO[bytes], allowance: _Allowance | None) -> None:
        self._stream: Any = stream
        self._allowance = allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        if self._allowance:
            self._allowance.spend(count)
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()
