"""feditd's own event, as JSON Lines or CSV."""

import polars as pl

from feditd.stream.events import FIELDS
from feditd.stream.formats.base import Format

FORMATS = [
    Format(
        "feditd",
        ("time", "action"),
        {name: pl.col(name) for name in FIELDS} | {"user": pl.coalesce("user", "account")},
        one_of=("user", "account"),
        unless=("class_uid", "urlcat", "urlcategory", "logid"),  # OCSF, Zscaler and FortiGate use the same three names
        homemade=True,
    )
]
