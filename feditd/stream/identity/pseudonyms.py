"""The only reader and writer of pseudonyms: a letter for the kind of subject, a hyphen, and its id in hexadecimal.

`prefixes` is the letters that a caller accepts. They are read in either case, and written in upper case.
"""

import re
from collections.abc import Collection

from feditd.errors import InputError

PERSON_PREFIX = "P"
_DIGITS, _ID_BITS = 16, 63
_WHOLE_OR_START = re.compile(rf"([A-Za-z])-([0-9a-fA-F]{{1,{_DIGITS}}})")


def pseudonym(subject: int, prefix: str = PERSON_PREFIX) -> str:
    return f"{pseudonym_start(prefix)}{subject:0{_DIGITS}x}"


def pseudonym_start(prefix: str) -> str:
    """Return what every pseudonym with this prefix starts with."""
    return f"{prefix}-"


def is_pseudonym(text: str, prefixes: Collection[str] = PERSON_PREFIX) -> bool:
    """Whether `text` has the form of a pseudonym, even if its number is too large for an id."""
    return len(_digits(text, prefixes)) == _DIGITS


def parse_pseudonym(text: str, prefixes: Collection[str] = PERSON_PREFIX) -> int:
    """Raises `InputError` unless `text` is a whole pseudonym."""
    if not (is_pseudonym(text, prefixes) and (ids := ids_starting_with(text, prefixes))):
        raise InputError(f"a person is written as {pseudonym_start(PERSON_PREFIX)} and {_DIGITS} hexadecimal digits")
    return ids[0]


def normal_pseudonym(text: str, prefixes: Collection[str]) -> str:
    """Return a typed pseudonym as it would be written. Raises `InputError` if it is none."""
    return pseudonym(parse_pseudonym(text, prefixes), text[0].upper())


def ids_starting_with(text: str, prefixes: Collection[str]) -> tuple[int, int] | None:
    """Return the lowest and the highest id whose pseudonym starts with `text`, which has at least one digit."""
    digits = _digits(text, prefixes)
    lowest, highest = (int(digits.ljust(_DIGITS, filler), 16) for filler in "0f")
    return None if highest >> _ID_BITS else (lowest, highest)


def _digits(text: str, prefixes: Collection[str]) -> str:
    found = _WHOLE_OR_START.fullmatch(text)
    return found[2] if found and found[1].upper() in prefixes else ""
