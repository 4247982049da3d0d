"""feditd's own event, as JSON Lines or CSV."""

import polars as pl

from feditd.stream.formats.format import Format

_FIELDS = ("time", "action", "id", "host", "address", "target", "size", "attachments", "outcome", "category")

FORMATS = [
    Format(
        "feditd",
        ("time", "action"),
        {name: pl.col(name) for name in _FIELDS} | {"user": pl.coalesce("user", "account")},
        one_of=("user", "account"),
        unless=("class_uid", "urlcat", "urlcategory"),  # OCSF and Zscaler use the same three names
        homemade=True,
    )
]
