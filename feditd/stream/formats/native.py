"""feditd's own event, as JSON Lines or CSV."""

import polars as pl

from feditd.stream.formats.format import Format

_OPTIONAL = ("id", "host", "address", "target", "size", "attachments", "outcome", "category")

FORMATS = [
    Format(
        "feditd",
        frozenset({"time", account, "action"}),
        {name: pl.col(name) for name in ("time", "action", *_OPTIONAL)} | {"user": pl.col(account)},
    )
    for account in ("user", "account")
]
