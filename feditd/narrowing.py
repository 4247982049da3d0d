"""Finding the smallest parts of some data on which a piece of work always raises."""

import logging
import sqlite3
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TypeVar

import sqlalchemy as sa
from polars.exceptions import PanicException

from feditd.errors import FeditdError
from feditd.storage.encryption import BrokenSealError

log = logging.getLogger(__name__)

Part = TypeVar("Part")

_OF_DATA = (BrokenSealError, sa.exc.DataError)
_NOT_OF_DATA = (FeditdError, sa.exc.DBAPIError, sqlite3.Error, MemoryError, OSError)  # trying again may work


def fault_of(attempt: Callable[[], object]) -> str | None:
    """Return the kind of error that `attempt` raises, if any. A failure of a store or of memory is raised."""
    try:
        attempt()
    except (Exception, PanicException) as error:
        if isinstance(error, _NOT_OF_DATA) and not isinstance(error, _OF_DATA):
            raise
        _log_once(type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return type(error).__name__
    return None


@lru_cache(256)
def _log_once(kind: str, place: str) -> None:
    """Without the error's text, which may name someone."""
    log.warning("looking for the data that causes %s at\n%s", kind, place.rstrip())


def narrow(
    whole: Part,
    attempt: Callable[[Part], object],
    split: Callable[[Part], Sequence[Part]],
    control: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Part, str]]:
    """Attempt `whole`, and in order the parts of whatever raises. Yield each that cannot be split, with its fault.

    `control` does the same work on data that is known to be good. If that raises too, no data is to blame.
    """
    if not fault_of(partial(attempt, whole)):
        return
    if parts := split(whole):
        for part in parts:
            yield from narrow(part, attempt, split, control)
    elif fault := fault_of(partial(attempt, whole)):  # a failure that does not recur is not the data's
        control()
        yield whole, fault


def halves(items: list[Part]) -> list[list[Part]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []
