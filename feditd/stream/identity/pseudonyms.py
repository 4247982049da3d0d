"""How a subject's id is written for people and feeds."""

import re

from feditd.errors import InputError


def pseudonym(person: int) -> str:
    """Spell a person id for people and feeds."""
    return f"P-{person:016x}"


def parse_pseudonym(text: str) -> int:
    if not re.fullmatch(r"[Pp]-[0-7][0-9a-fA-F]{15}", text):
        raise InputError("a person is written as P- and 16 hexadecimal digits")
    return int(text[2:], 16)
