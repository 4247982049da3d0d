"""The log formats that feditd recognises."""

from feditd.errors import InputError
from feditd.stream.formats import cert, native
from feditd.stream.formats.format import Format

__all__ = ["FORMATS", "Format", "formats_named"]

# The first whose signature matches wins.
FORMATS: list[Format] = [*native.FORMATS, *cert.FORMATS]


def formats_named(name: str | None) -> list[Format]:
    """Return the formats that `--format name` selects; all of them for `None`."""
    chosen = [format for format in FORMATS if name is None or format.name == name.lower()]
    if not chosen:
        known = ", ".join(dict.fromkeys(format.name for format in FORMATS))
        raise InputError(f"unknown format {name!r}; choose from {known}")
    return chosen
