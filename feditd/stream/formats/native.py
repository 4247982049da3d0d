"""feditd's own event, as JSON Lines or CSV."""

import polars as pl

from feditd.stream.events import FIELDS
from feditd.stream.formats.base import Format
from feditd.stream.formats.values import in_usual_form

_FIELDS = {name: pl.col(name) for name in FIELDS}

FORMATS = [
    Format(
        "feditd",
        ("time", "action"),
        _FIELDS | {"user": pl.coalesce("user", "account")} | in_usual_form(_FIELDS),
        one_of=("user", "account"),
        unless=("class_uid", "urlcat", "urlcategory", "logid"),  # OCSF, Zscaler and FortiGate use the same three names
        homemade=True,
    )
]
