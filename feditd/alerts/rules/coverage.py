"""Which rules some logs can never fire."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from feditd.alerts.findings.rules import COLUMNS, Rule
from feditd.alerts.rules.day_columns import OF_BEHAVIOUR
from feditd.alerts.rules.event_columns import OF_FIELD
from feditd.alerts.rules.person_columns import FROM_DIRECTORY
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.events import EVENT
from feditd.stream.rules.conditions import FAILED_SIGN_IN, Condition, tested
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

_BARE_EVENT = ARCHIVED.to_frame().clear(1).with_columns(behaviours=pl.lit(b""))


@dataclass(frozen=True)
class Logged:
    """What a site's logs hold. `None` stands for not known, which rules nothing out."""

    sources: Collection[str]  # of behaviours
    products: Collection[str] | None = None
    fields: Collection[str] | None = None  # those that any event has
    has_directory: bool = True

    def lacks(self, name: str) -> str | None:
        """Given a behaviour or a field, say what is missing for it."""
        if name in NUMBER:
            source = BEHAVIOURS[NUMBER[name]].source
            return None if source in self.sources else f"no {source} events"
        return (
            f"no event has the field {name}"
            if name in EVENT and name not in (EVENT if self.fields is None else self.fields)
            else None
        )


def why_never(rule: Rule, logged: Logged) -> str | None:
    """Return why such logs cannot fire the rule, or `None` if they may."""
    if rule.is_on_addresses:
        return _why_no_match(FAILED_SIGN_IN, logged)
    return (rule.condition and _why_no_match(rule.condition, logged)) or _why_never_true(rule, logged)


def _why_no_match(condition: Condition, logged: Logged) -> str | None:
    if condition.products and logged.products is not None and condition.products.isdisjoint(logged.products):
        return f"no logs of {' or '.join(sorted(condition.products))}"
    # An event needs one of each of these. The test needs one of its columns only if it fails without them all.
    needs = [sorted(condition.behaviours), ["operation"] * bool(condition.operations)]
    if condition.named and not tested(_BARE_EVENT, [condition]).item():
        needs.append(sorted(condition.named))
    return next((logged.lacks(names[0]) for names in needs if names and all(map(logged.lacks, names))), None)


def _why_never_true(rule: Rule, logged: Logged) -> str | None:
    """Set each column that cannot vary to its one value and leave the others unknown. Is `when` false even so?"""
    about = {name: OF_BEHAVIOUR[name][0] if name in OF_BEHAVIOUR else OF_FIELD.get(name, "") for name in rule.columns}
    lacking = {name: reason for name, what in about.items() if (reason := logged.lacks(what))}
    row = pl.DataFrame([pl.Series(name, [0 if name in lacking else None]).cast(COLUMNS[name]) for name in about])
    if lacking and rule.is_monotonic and row.select(rule.test).item() is False:
        return " and ".join(sorted(set(lacking.values())))
    # Without OR and NOT, one null column keeps it from being true.
    needs_all = rule.is_monotonic and not re.search(r"(?i)\b(?:or|not)\b", rule.settings.when or "")
    return "no directory" if needs_all and not logged.has_directory and rule.columns & FROM_DIRECTORY.keys() else None
