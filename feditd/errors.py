"""Every error that feditd raises on purpose."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FeditdError(Exception):
    """The base class of every feditd error. Its message is one line that a user can act on."""


class InputError(FeditdError):
    """A file, request or setting that cannot be used. Commands exit with status 2."""

    def __init__(self, cause: str, source: str | Path | None = None, line: int | None = None) -> None:
        place = [str(part) for part in (source, line and f"line {line}") if part]
        message = f"{', '.join(place)}: {cause}" if place else cause
        super().__init__(re.sub("[\0-\x1f\x7f-\x9f]", "?", message))  # quoted input may hold control characters
        self.cause = cause
        self.line = line


class SetupError(InputError):
    """The site's own files or stored data cannot be used. No request is at fault, so its sender should try again."""


class ConflictError(InputError):
    """A change that was asked for on a state that no longer holds."""


class UnavailableError(FeditdError):
    """A server that the site configured does not answer. Trying again later may work."""


class StaleOwnerError(FeditdError):
    """A write was refused because another process owns the work now, or its state was lost."""


@contextmanager
def using_setup() -> Iterator[None]:
    """Turn any `InputError` into a `SetupError`, around code that reads only the site's own files and data."""
    try:
        yield
    except InputError as error:
        raise SetupError(str(error)) from None
