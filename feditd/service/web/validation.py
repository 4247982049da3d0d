"""Pydantic's complaints about a request, in plain words. They never repeat the input, which may be a password."""

from collections.abc import Mapping
from typing import Any

_WORDS = {
    "missing": "is needed",
    "extra_forbidden": "is not a field of this request",
    "json_invalid": "is not valid JSON",
    "model_attributes_type": "must be a JSON object",
    "too_short": "choose at least {min_length}",
    "too_long": "give at most {max_length:,}",
    "string_too_short": "must not be blank",
    "string_too_long": "may have at most {max_length:,} characters",
    "string_pattern_mismatch": "has a character that is not allowed",
    "greater_than_equal": "must be at least {ge}",
    "greater_than": "must be above {gt}",
    "less_than_equal": "must be at most {le}",
    "less_than": "must be below {lt}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
}
# For the other faults, by the first word of their type.
_KINDS = {
    "bool": "true or false",
    "date": "a date, such as 2026-03-02",
    "datetime": "a date and time, such as 2026-03-02T23:40:00Z",
    "timezone": "a date and time with its offset, such as 2026-03-02T23:40:00Z",
    "float": "a number",
    "int": "a whole number",
    "list": "a list",
    "string": "text",
}


def describe(error: Mapping[str, Any]) -> str:
    """Return "FIELD: what is wrong". The console puts the field's label in place of its name."""
    place, *path = error["loc"]
    # After a field's name, the path has places in a list, and names the types of a union.
    field = next((step for step in path if isinstance(step, str)), place)
    if words := _WORDS.get(error["type"]):
        return f"{field}: {words.format(**error.get('ctx', {}))}"
    kind = _KINDS.get(error["type"].partition("_")[0])
    return f"{field}: must be {kind}" if kind else f"{field}: {error['msg']}"
