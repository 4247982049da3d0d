"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO

import polars as pl


def write_csv(table: pl.DataFrame, to: Path | IO[bytes]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'${1}")).write_csv(to)
