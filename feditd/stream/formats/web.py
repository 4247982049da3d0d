"""The action and size of a web request, whichever proxy logged it."""

import polars as pl

UPLOAD_BYTES = 100_000  # pages post forms and telemetry all the time, and those are smaller
_FILE = r"(?i)^[^?#]*[^/]/[^/?#]+\.(?:7z|apk|csv|dmg|docx?|exe|gz|iso|msi|pdf|pptx?|ps1|pst|rar|tar|tgz|xlsx?|zip)(?:[?#]|$)"  # noqa: E501


def request(method: pl.Expr, url: pl.Expr, sent: pl.Expr, received: pl.Expr) -> dict[str, pl.Expr]:
    """Return the columns `action` and `size`."""
    method = method.str.to_uppercase()
    upload = method.is_in(["POST", "PUT", "PATCH"]) & (sent.cast(pl.Int64, strict=False) >= UPLOAD_BYTES)
    download = (method == "GET") & url.str.contains(_FILE)
    action = pl.when(upload).then(pl.lit("upload")).when(download).then(pl.lit("download"))
    return {"action": action.otherwise(pl.lit("web_visit")), "size": pl.when(upload).then(sent).otherwise(received)}
