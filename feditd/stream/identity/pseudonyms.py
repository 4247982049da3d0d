"""The only reader and writer of pseudonyms: a letter for the kind of subject, a hyphen, and its id in hexadecimal.

`prefixes` is the letters that a caller accepts. They are read in either case, and written in upper case.
"""

import re
from collections.abc import Collection
from typing import Any

from feditd.errors import InputError

PERSON_PREFIX, SERVICE_PREFIX = "P", "S"
_ACCOUNT_PREFIXES = PERSON_PREFIX + SERVICE_PREFIX
_DIGITS, _ID_BITS = 16, 63
_WHOLE_OR_START = re.compile(rf"([A-Za-z])-([0-9a-fA-F]{{1,{_DIGITS}}})")
# A service's id starts with these 28 bits, which one person in 268 million has by chance. The other 35 are its own.
_SERVICE_START, _SERVICE_IDS = 0xA5C93D7, 1 << 35


def service_id(digest: int) -> int:
    return _SERVICE_START * _SERVICE_IDS + digest % _SERVICE_IDS


def is_service(subject: Any) -> Any:
    """Whether an id is a service account's. Takes a number, an array, a Polars series or an expression."""
    return subject // _SERVICE_IDS == _SERVICE_START


def pseudonym(subject: int, prefix: str | None = None) -> str:
    prefix = prefix or (SERVICE_PREFIX if is_service(subject) else PERSON_PREFIX)
    return f"{pseudonym_start(prefix)}{subject:0{_DIGITS}x}"


def pseudonym_start(prefix: str) -> str:
    """Return what every pseudonym with this prefix starts with."""
    return f"{prefix}-"


def is_pseudonym(text: str, prefixes: Collection[str] = _ACCOUNT_PREFIXES) -> bool:
    """Whether `text` has the form of a pseudonym, even if its number is too large for an id."""
    return len(_digits(text, prefixes)) == _DIGITS


def parse_pseudonym(text: str, prefixes: Collection[str] = _ACCOUNT_PREFIXES) -> int:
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
