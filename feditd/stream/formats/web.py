"""The action and size of a web request, whichever proxy logged it."""

import re

import polars as pl

from feditd.stream.formats.base import label, only
from feditd.stream.vocabulary.behaviours import WEB_CATEGORIES

UPLOAD_BYTES = 100_000  # pages post forms and telemetry all the time, and those are smaller
PASTE_BYTES = 10_000  # several pages of text; a typed question, with its headers, is smaller
_AI_SITE = (
    rf"(?i)^(?:\w+://)?(?:[^/]*\.)?(?:{'|'.join(map(re.escape, WEB_CATEGORIES['ai'].domains.split()))})(?:[:/]|$)"
)
_FILE = r"(?i)^[^?#]*[^/]/[^/?#]+\.(?:7z|apk|csv|dmg|docx?|exe|gz|iso|msi|pdf|pptx?|ps1|pst|rar|tar|tgz|xlsx?|zip)(?:[?#]|$)"  # noqa: E501


def request(method: pl.Expr, url: pl.Expr, sent: pl.Expr, received: pl.Expr) -> dict[str, pl.Expr]:
    """Return the columns `action` and `size`."""
    method = method.str.to_uppercase()
    posted = only(method.is_in(["POST", "PUT", "PATCH"]), sent.cast(pl.Int64, strict=False))
    upload = posted >= UPLOAD_BYTES
    paste = only(posted >= PASTE_BYTES, url).str.contains(_AI_SITE)
    download = only(method == "GET", url).str.contains(_FILE)
    action = label((upload, "upload"), (paste, "paste"), (download, "download")).fill_null("web_visit")
    return {"action": action, "size": pl.when(upload | paste).then(sent).otherwise(received)}
