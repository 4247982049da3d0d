"""Evaluating a format's table on records."""

from functools import lru_cache

import polars as pl

from feditd.stream.events import FIELDS
from feditd.stream.formats import Format
from feditd.stream.parsing.csv import without_empties

_COLUMNS = (*FIELDS, "ignored", "kind", "remember", "remembered", "recall", "mail", "repeats")


def columns_of(format: Format, records: pl.DataFrame) -> pl.DataFrame:
    """Return `line`, `text`, `utc`, and each column that a format may give as trimmed text that is never empty."""
    fields = pl.DataFrame([records[f".{name}"].alias(name) for name in format.fields])
    fields = without_empties(fields, fields.columns) if format.writes_empties else fields
    absent = frozenset(field.name for field in fields if field.null_count() == fields.height)
    stages, given = _plan(format, absent)
    lazy = fields.lazy()
    for stage in stages:
        lazy = lazy.with_columns(stage)
    raw = lazy.select(*given, "utc").collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())
    nothing = records["text"].clear(records.height)
    lacking = [nothing.alias(name) for name in _COLUMNS if name not in given]
    return without_empties(raw, given).hstack([*lacking, records["line"], records["text"]])


@lru_cache(1024)
def _plan(format: Format, absent: frozenset[str]) -> tuple[list[list[pl.Expr]], list[str]]:
    """Return the stages to evaluate, and the columns that may have a value.

    A batch has few of a format's fields. What depends only on the others is worked out here, once.
    """
    constants = pl.DataFrame({name: [None] for name in ("", *absent)}, dict.fromkeys(("", *absent), pl.String))
    stages = []
    for stage in _stages(format):
        fixed = {name: value for name, value in stage.items() if {*value.meta.root_names()} <= {*constants.columns}}
        found = constants.with_columns(**fixed)
        constants = found.drop(stage.keys() - fixed.keys(), strict=False)
        literals = {
            name: pl.lit(found[name].item(), found[name].dtype) for name in fixed if not found[name].dtype.is_nested()
        }
        stages.append([value.alias(name) for name, value in (stage | literals).items()])
    given = [name for name in _COLUMNS if name in stage and not (name in fixed and found[name].has_nulls())]
    return stages, given


@lru_cache(256)
def _stages(format: Format) -> list[dict[str, pl.Expr]]:
    """Steps that do not depend on each other share a stage, since each stage costs time. The columns come last."""
    stages: list[dict[str, pl.Expr]] = [{}]
    for name, step in format.steps.items():
        if not stages[-1].keys().isdisjoint(step.meta.root_names()):
            stages.append({})
        stages[-1][name] = step
    columns = {"product": pl.lit(format.name), **format.columns}
    stages.append({name: columns[name].cast(pl.String).str.strip_chars() for name in _COLUMNS if name in columns})
    if "id" in columns:
        stages[-1]["id"] = stages[-1]["id"].replace("-", None)  # an export's word for none would join all events
    stages[-1]["utc"] = columns.get("utc", pl.lit(False))
    return [stage for stage in stages if stage]
