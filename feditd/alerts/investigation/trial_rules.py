"""A rule as an analyst types it for a trial. Unlike the site file's, its text is not trusted."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from feditd.alerts.findings.rules import Rule, compile_rule
from feditd.alerts.rules.person_columns import FROM_DIRECTORY
from feditd.config.alerts import RuleSettings, Slug
from feditd.errors import InputError
from feditd.stream.events import EVENT
from feditd.stream.rules.definitions import enabled_rules, pack

_UNNAMED = "trial"
_CONDITIONS = ("event", "unless", "when")
_RULES = TypeAdapter(dict[Slug, RuleSettings])
# Polars SQL can also read files and addresses, and build texts of any size.
_FUNCTIONS = ["abs", "array_contains", "ceil", "coalesce", "ends_with", "floor", "greatest", "least", "left", "length"]
_FUNCTIONS += ["lower", "nullif", "regexp_like", "right", "round", "split_part", "starts_with", "substr", "upper"]
_KEYWORDS = ["and", "or", "not", "in", "between", "case", "when", "then", "else", "any", "all"]
_TEXT = re.compile(r"(?<!\w)'(?:[^']|'')*'")
_NOT_PLAIN = re.compile(r"(?i)[^\w\s(),.<>=!~*+/%-]|--|/\*|\b(?:select|from|values|table|with)\b")
# A masked event shows these fields, so testing them tells nothing that an analyst cannot see.
_SHOWN = {"product", "operation", "category", "country", "risk", "label", "actor_type"}
_NAMING = {name for name, dtype in EVENT.items() if dtype == pl.String} - _SHOWN | FROM_DIRECTORY.keys()
_ONLY_PRESENCE = re.compile(rf"\b(?:{'|'.join(_NAMING)})\s+(?i:IS\s+(?:NOT\s+)?NULL)\b")


def read_rule(text: str, configured: Mapping[str, RuleSettings]) -> Rule:
    """Read one rule in the site file's form. Under a known rule's name, the keys given replace its own."""
    try:
        keys: dict[str, Any] = tomllib.loads(text)
        given = _RULES.validate_python(keys["rules"] if keys.keys() == {"rules"} else {_UNNAMED: keys})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"rule: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"rule: {'.'.join(map(str, first['loc'][1:] or first['loc']))}: {first['msg']}") from None
    if len(given) != 1:
        raise InputError("rule: give exactly one")
    ((name, typed),) = given.items()
    for key, condition in _typed_conditions(typed).items():
        _require_plain(key, condition)
    before = configured[name].model_dump(exclude_unset=True) if name in configured else {}
    changed = RuleSettings.model_validate(before | typed.model_dump(exclude_unset=True) | {"enabled": True})
    return compile_rule(name, enabled_rules({name: changed})[name])


def as_toml(name: str, rule: RuleSettings) -> str:
    """JSON writes texts and lists of them as TOML does."""
    keys = rule.model_dump(exclude_defaults=True)
    return "\n".join(
        [f"[rules.{name}]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())]
    )


def naming_columns(rule: Rule, configured: Mapping[str, RuleSettings]) -> set[str]:
    """Return the columns by which a rule could single out someone whom its author knows, as `host = 'pc-ana'` does.

    What a rule of the site's finds is in the queue anyway.
    """
    if rule.settings == enabled_rules(configured).get(rule.hit.name):
        return set()
    tests = (pl.sql_expr(_ONLY_PRESENCE.sub("TRUE", text)) for text in _typed_conditions(rule.settings).values())
    return {name for test in tests for name in test.meta.root_names()} & _NAMING


def _typed_conditions(rule: RuleSettings) -> dict[str, str]:
    shipped = {getattr(one, key) for one in pack().values() for key in _CONDITIONS}
    return {key: text for key in _CONDITIONS if (text := getattr(rule, key)) and text not in shipped}


def _require_plain(key: str, condition: str) -> None:
    code = re.sub(r'"(\w+)"', r"\1", _TEXT.sub(" 0 ", condition))
    if found := _NOT_PLAIN.search(code):
        raise InputError(f"rule: {key}: a trial takes no {found[0]!r} outside a text in single quotes")
    if others := set(re.findall(r"\b([^\W\d]\w*)\s*\(", code.lower())) - {*_FUNCTIONS, *_KEYWORDS}:
        raise InputError(f"rule: {key}: a trial cannot call {min(others)}, only {', '.join(_FUNCTIONS)}")
