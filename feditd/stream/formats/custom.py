"""The formats that a site maps for itself, under `[formats]` in its site file."""

from collections.abc import Mapping

import polars as pl

from feditd.config.sources import FormatSettings
from feditd.stream.events import FIELDS
from feditd.stream.formats.base import Format, map_distinct, translate
from feditd.stream.formats.values import in_usual_form


def own_format(name: str, settings: FormatSettings) -> Format:
    fields = {column: field for column in FIELDS if (field := getattr(settings, column, None))}
    columns = {column: pl.col(field) for column, field in fields.items()} | {"utc": pl.lit(settings.utc)}
    columns |= in_usual_form(columns)
    if settings.always:
        columns["action"] = pl.lit(settings.always)
    elif settings.actions:
        actions = _lower(settings.actions)
        columns |= {"kind": columns["action"], "action": map_distinct(columns["action"], actions.get)}
    for column, table in (("outcome", settings.outcomes), ("category", settings.categories)):
        if column in fields:
            columns[column] = translate(fields[column], _lower(table))
    signature = (*settings.recognise_by, *(fields[column] for column in ("action", "user", "time") if column in fields))
    return Format(name, signature, columns, settings.date_order, pattern=settings.pattern, homemade=True)


def _lower(table: Mapping[str, str]) -> dict[str, str]:
    return {key.strip().lower(): value for key, value in table.items()}
