"""Bisecting a batch to find the records that make its processing raise."""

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

_DATA_ERRORS = (BrokenSealError, sa.exc.DataError)
_TRANSIENT_ERRORS = (FeditdError, sa.exc.DBAPIError, sqlite3.Error, MemoryError, OSError)  # trying again may work


def fault_of(attempt: Callable[[], object]) -> str | None:
    """Return the name of the error that `attempt` raises, if any. Transient errors, as of a store, are re-raised."""
    try:
        attempt()
    except (Exception, PanicException) as error:
        if isinstance(error, _TRANSIENT_ERRORS) and not isinstance(error, _DATA_ERRORS):
            raise
        _log_once(type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return type(error).__name__
    return None


@lru_cache(256)
def _log_once(kind: str, place: str) -> None:
    """Log the error's type and traceback but not its text, which may name someone."""
    log.warning("looking for the data that causes %s at\n%s", kind, place.rstrip())


def narrow(
    whole: Part,
    attempt: Callable[[Part], object],
    split: Callable[[Part], Sequence[Part]],
    control: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Part, str]]:
    """Attempt `whole`; if it raises, split it and recurse. Yield each failing part that cannot be split, and its error.

    `control` does the same work on data that is known to be good. If that raises too, the error is passed on.
    """
    if not fault_of(partial(attempt, whole)):
        return
    if parts := split(whole):
        for part in parts:
            yield from narrow(part, attempt, split, control)
    elif fault := fault_of(partial(attempt, whole)):  # only an error that repeats is caused by the data
        control()
        yield whole, fault


def halves(items: list[Part]) -> list[list[Part]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []
