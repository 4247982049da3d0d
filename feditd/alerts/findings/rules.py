"""Site rules: conditions in Polars SQL over a day's behaviours, which run beside the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from feditd.config.alerts import RuleSettings
from feditd.config.feeds import Severity
from feditd.detector.scoring.reasons import Reason, seen_today
from feditd.errors import InputError
from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.days.days import KEY
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER, SINCE

DEFAULTS = {
    "first_tampering": RuleSettings(
        title="Changed a security tool or cleared a log for the first time, outside their hours",
        when="tampering_first AND tampering_off_hours > 0",
        severity="high",
    ),
    "upload_with_leak_site": RuleSettings(
        title="Uploaded files on the day of a first visit to a leak site",
        when="web_leak_first AND upload > 0",
        severity="high",
    ),
    "night_copy": RuleSettings(
        title="Copied files to removable media for the first time, outside their hours",
        when="copy_to_removable_first AND copy_to_removable_off_hours >= 5",
        severity="high",
    ),
    "mfa_fatigue": RuleSettings(
        title="Many failed second factors, and one passed from a new address",
        when="denied_mfa >= 5 AND mfa_new > 0",
        severity="high",
    ),
    "mailbox_takeover": RuleSettings(
        title="Set a first mailbox rule on the day of a logon from a new address",
        when="mailbox_rule_first AND remote_logon_new > 0",
        severity="medium",
    ),
}

_known = pl.col("known") >= LEARNING_DAYS
# What a rule may ask of each behaviour, by the ending of the column's name.
_MEASURES = {
    "": pl.col("count"),
    "_off_hours": pl.col("off_hours") * _known,
    "_new": pl.col("first_time") * _known,
    "_usual": pl.col("usual").exp() - 1,
    "_first": (pl.col("since_first") == 0) & _known,
}
_COLUMNS = {name + ending: (name, ending) for name in NUMBER for ending in _MEASURES}
_SCHEMA = pl.Schema(
    {column: pl.Boolean() if ending == "_first" else pl.Float64() for column, (_, ending) in _COLUMNS.items()}
    | {"learning": pl.Boolean(), "weekday": pl.Int8()}
)


class RuleHit(BaseModel):
    name: str
    title: str
    severity: Severity


@dataclass(frozen=True, eq=False)
class Rule:
    hit: RuleHit
    when: str
    test: pl.Expr

    @property
    def behaviours(self) -> set[str]:
        return {_COLUMNS[column][0] for column in self.test.meta.root_names() if column in _COLUMNS}


class Rules:
    def __init__(self, configured: Mapping[str, RuleSettings]) -> None:
        """Raises `InputError` for a rule that cannot run."""
        given = {
            name: DEFAULTS.get(name, rule).model_copy(update=rule.model_dump(exclude_unset=True))
            for name, rule in configured.items()
        }
        self.rules = [_compile(name, rule) for name, rule in (DEFAULTS | given).items() if rule.enabled]
        self._columns = {name for rule in self.rules for name in rule.test.meta.root_names()} & _COLUMNS.keys()

    def match(self, deviations: Deviations) -> dict[tuple[int, int], list[Rule]]:
        """Return the rules that hold, by person and day."""
        days = deviations.days.select(*KEY, "learning", weekday=pl.col("day").cast(pl.Date).dt.weekday())
        days = days.hstack(_measure(deviations, self._columns))
        found: dict[tuple[int, int], list[Rule]] = {}
        for rule in self.rules:
            for key in days.filter(rule.test).select(*KEY).iter_rows():
                found.setdefault(key, []).append(rule)
        return found


def rule_reasons(seen: Sequence[dict[str, Any]], reasons: Sequence[Reason], rules: Sequence[Rule]) -> list[Reason]:
    """Describe the behaviours that rules looked at, where the model's reasons do not."""
    named = {name for rule in rules for name in rule.behaviours} - {reason.behaviour for reason in reasons}
    return [seen_today(row, 0) for row in seen if BEHAVIOURS[row["behaviour"]].name in named]


def _measure(deviations: Deviations, columns: Collection[str]) -> list[pl.Series]:
    """A value for each day, which is zero or false where the day lacks the behaviour.

    It is null instead if the day's vocabulary did not have the behaviour, so that no condition on it holds.
    """
    asked = pl.col("behaviour").is_in([NUMBER[_COLUMNS[column][0]] for column in columns])
    measures = (how.cast(pl.Float64).fill_null(0).alias(f"B{ending}") for ending, how in _MEASURES.items())
    seen = deviations.behaviours.lazy().filter(asked).select("row", "behaviour", *measures).collect()
    rows, behaviours = seen["row"].to_numpy(), seen["behaviour"].to_numpy()
    found = []
    for column in columns:
        behaviour, ending = _COLUMNS[column]
        counted = deviations.days["vocabulary"].to_numpy() >= SINCE[NUMBER[behaviour]]
        values, its = np.where(counted, 0, np.nan), behaviours == NUMBER[behaviour]
        values[rows[its]] = seen[f"B{ending}"].to_numpy()[its]
        found.append(pl.Series(column, values, nan_to_null=True).cast(_SCHEMA[column]))
    return found


def _each_day_alone(test: pl.Expr) -> bool:
    """An aggregate would make a day's finding depend on the days that were scored with it."""
    try:
        return test.meta.is_row_separable()
    except pl.exceptions.ColumnNotFoundError:  # Polars cannot tell for IN (…) without a table
        return True


def _compile(name: str, rule: RuleSettings) -> Rule:
    key = f"rules.{name}.when"
    if not rule.when:
        raise InputError(f"{key} is missing")
    try:
        test = pl.sql_expr(rule.when)
        columns = {*test.meta.root_names(), "weekday"}
        if unknown := columns - _SCHEMA.keys():
            raise InputError(f"{key}: there is no column {min(unknown)!r}")
        tried = pl.DataFrame(schema={column: _SCHEMA[column] for column in columns}).clear(2).select(test)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{key}: {str(error).splitlines()[0]}") from None
    if tried.dtypes != [pl.Boolean] or tried.height != 2 or not _each_day_alone(test):
        raise InputError(f"{key} must be true or false for each day, such as 'upload > 10'")
    title = rule.title or name.replace("_", " ").capitalize()
    return Rule(RuleHit(name=name, title=title, severity=rule.severity or "medium"), rule.when, test)
