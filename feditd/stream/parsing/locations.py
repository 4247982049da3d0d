"""Where logs are: files, folders, and prefixes in S3."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from feditd.config import Site
from feditd.config.s3 import is_s3
from feditd.errors import InputError

Location = Path | str


@dataclass(frozen=True)
class LogFile:
    """A file on disk, an object in S3, or a member of an archive."""

    path: Location  # a `Path` only if it is on disk
    size: int
    written: float
    open: Callable[[], IO[bytes]]
    named: bool = False  # by the user, and not only found in a folder or an archive
    version: str = ""  # changes when an object is written again


def files_at(location: Location, site: Site) -> Iterator[LogFile]:
    """Raises `InputError` if there is no such place."""
    if is_s3(location):
        from feditd.stream.parsing.s3 import Bucket  # imports an HTTP client, and few commands get here

        yield from Bucket(str(location), site.s3).files()
        return
    for path in files_in(Path(location)):
        status = path.stat()
        yield LogFile(path, status.st_size, status.st_mtime, partial(_open, path), path == Path(location))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def files_in(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError("no such file or folder", path)
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        is_answer_key = (child / "insiders.csv").is_file()
        if not (is_hidden(child.name) or is_answer_key or (child.is_symlink() and child.is_dir())):
            yield from files_in(child)


def is_hidden(name: str) -> bool:
    """Whether a file, or a folder above it, is one that programs keep for themselves."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in name.split("/") if part not in (".", ".."))
