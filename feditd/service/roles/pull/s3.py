"""A followed prefix in S3: each object is read once, in whatever order objects appear."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from feditd.config.s3 import S3Settings
from feditd.errors import InputError, SetupError
from feditd.service.roles.pull.progress import Item, Page, Progress, source_key, unread
from feditd.stream.events import Batch
from feditd.stream.parsing.files import Logs
from feditd.stream.parsing.locations import LogFile
from feditd.stream.parsing.s3 import Bucket

_LISTED_AT_ONCE = 1000
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 10.0, 1800.0
_PAUSE_S_FOR_AN_OBJECT = 0.01  # each thousand that are listed cost a request


class FollowedBucket:
    kept_s = math.inf

    def __init__(self, url: str, settings: S3Settings) -> None:
        self.name = url
        self.key = source_key("s3", url.rstrip("/"))
        self.pause_s = _SHORTEST_PAUSE_S
        self._settings = settings
        # The remedy is in the site file or on the disk, so these are tried again after a restart.
        self._unreadable: set[tuple[str, str]] = set()

    def check(self) -> None:
        Bucket(self.name, self._settings)

    def pages(self, progress: Progress) -> Iterator[Page]:
        files, listed, refusals = Bucket(self.name, self._settings).files(), 0, []
        while some := {progress.item_key(str(file.path)): file for file in itertools.islice(files, _LISTED_AT_ONCE)}:
            listed, taken = listed + len(some), progress.taken(some)
            for key, file in some.items():
                stored = taken.get(key, Item(key, None))
                if stored.version == file.version or (key, file.version) in self._unreadable:
                    continue
                try:
                    yield from _read(replace(file, named=True), stored, progress)  # so that none is skipped unseen
                except SetupError as error:
                    refusals.append(error)  # the objects after it need not wait for it
                    yield Page()
                except InputError as error:
                    yield Page(unread(str(file.path), error.cause))
                    self._unreadable.add((key, file.version))
            yield Page()
        self.pause_s = min(max(listed * _PAUSE_S_FOR_AN_OBJECT, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        progress.forget_unlisted()
        if refusals:
            raise refusals[0]


def _read(file: LogFile, stored: Item, progress: Progress) -> Iterator[Page]:
    """Go on after the events taken earlier, if the object still begins with them: it was half read, or has grown."""
    skipped = stored.events if stored.events and _digest_of_first(stored.events, file, progress) == stored.digest else 0
    digest, count = progress.hasher(), 0
    origin = "s3:" + progress.item_key(f"{file.path} {file.version}")
    for batch in _batches(file, progress):
        # Many records may share a line, and each member of an archive has its own.
        events = batch.events.with_columns(line=pl.int_range(pl.len(), dtype=pl.Int64) + count)
        digest.update(_identifying(events))
        count += events.height
        if skipped and count <= skipped:
            yield Page()
        else:
            new = replace(batch, events=events.filter(pl.col("line") >= skipped))
            yield Page(new, item=Item(stored.item, None, count, digest.hexdigest()), origin=origin)
    yield Page(item=Item(stored.item, file.version, count, digest.hexdigest()))


def _batches(file: LogFile, progress: Progress) -> Iterator[Batch]:
    return Logs([], progress.runtime.site, earlier=progress.runtime.earlier_records).read(file)


def _digest_of_first(count: int, file: LogFile, progress: Progress) -> str | None:
    digest = progress.hasher()
    for batch in _batches(file, progress):
        digest.update(_identifying(batch.events.head(count)))
        if (count := count - batch.events.height) <= 0:
            return digest.hexdigest()
    return None


def _identifying(events: pl.DataFrame) -> bytes:
    """The same however the events are cut into batches."""
    return events["time", "user", "action", "id", "target"].write_csv(include_header=False).encode()
