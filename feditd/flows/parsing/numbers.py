"""Numbers as sensors and spreadsheets write them."""

from collections.abc import Sequence

import polars as pl

from feditd.stream.parsing.mapping import excerpt

_MISSING = ["", "-", "?", "na", "n/a", "#n/a", "none", "null", "(empty)", "#num!", "#div/0!", "#name?"]
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:[.,]\d{3})$"  # 1,234 and 1.234 read either way
_SPACES = r"[\s'’]"  # noqa: RUF001


class Numbers:
    """Reads the numbers of one source, and remembers its decimal mark."""

    def __init__(self) -> None:
        self._mark: str | None = None

    def read(self, records: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Turn the named columns into numbers, and add `fault`: why a record is to be rejected, if it is."""
        plain = records.with_columns(pl.col(names).cast(pl.Float64, strict=False), fault=pl.lit(None, pl.String))
        odd = [name for name in names if plain[name].null_count() > records[name].null_count()]
        if not odd and self._mark != ",":
            return plain
        if self._mark is None and any(records[name].str.contains(",", literal=True).any() for name in odd):
            self._mark = _decimal_mark(pl.concat([records[name] for name in names]))
        odd = list(names) if self._mark == "," else odd
        faults = (
            pl.when(self._number(name).is_null() & ~pl.col(name).str.to_lowercase().is_in(_MISSING)).then(
                pl.format("{} '{}' {}", pl.lit(name), excerpt(name), self._complaint(name))
            )
            for name in odd
        )
        return plain.with_columns(records.select(*(self._number(name) for name in odd), fault=pl.coalesce(faults)))

    def _number(self, name: str) -> pl.Expr:
        text = pl.col(name).str.replace_all(_SPACES, "").str.replace("\u2212", "-").str.replace("∞", "inf")
        if self._mark:
            thousands = r"\." if self._mark == "," else ","
            text = text.str.replace_all(thousands + r"(\d{3})\b", "${1}").str.replace(self._mark, ".", literal=True)
        return text.cast(pl.Float64, strict=False)

    def _complaint(self, name: str) -> pl.Expr:
        either_way = pl.lit("could have a decimal comma or a thousands comma; save numbers without separators")
        return pl.when(pl.col(name).str.contains(_GROUPED)).then(either_way).otherwise(pl.lit("is not a number"))


def _decimal_mark(cells: pl.Series) -> str | None:
    """Whichever mark more cells can only be read with."""
    telling = cells.filter(~cells.str.contains(_GROUPED))
    commas = telling.str.contains(r"^[^,]*,\d+(?:[eE][-+]?\d+)?$|^[^,]*\..*\.[^,]*$").sum()
    points = telling.str.contains(r"^[^.]*\.\d+(?:[eE][-+]?\d+)?$|^[^.]*,.*,[^.]*$").sum()
    return "," if commas > points else "." if points > commas else None
