"""The rules that a site has: those of the pack, changed and added to by its site file."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from feditd.config.alerts import RuleSettings

PACK = Path(__file__).with_name("pack")
EXAMPLES = ("fires", "quiet")  # records that show what a rule of the pack does; only the tests read them


@cache
def pack() -> Mapping[str, RuleSettings]:
    rules = {}
    for path in sorted(PACK.glob("*.toml")):
        file = tomllib.loads(path.read_text("utf-8"))
        for name, keys in file["rules"].items():
            own = {key: value for key, value in keys.items() if key not in EXAMPLES}
            rules[name] = RuleSettings(**file.get("all", {}) | own)
    return rules


def enabled_rules(configured: Mapping[str, RuleSettings]) -> dict[str, RuleSettings]:
    given = {name: _changed(pack().get(name), rule) for name, rule in configured.items()}
    return {name: rule for name, rule in {**pack(), **given}.items() if rule.enabled}


def _changed(default: RuleSettings | None, given: RuleSettings) -> RuleSettings:
    """A site's `when` alone is a rule on days, whatever kind of rule the pack has under that name."""
    if default is None:
        return given
    if given.when and given.is_on_days and not default.is_on_days:
        default = RuleSettings(title=default.title, technique=default.technique)
    return default.model_copy(update=given.model_dump(exclude_unset=True))
