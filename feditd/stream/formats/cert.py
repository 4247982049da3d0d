"""The CERT Insider Threat Test Dataset, releases 4.2, 5.2 and 6.2. The `content` column is never read."""

import polars as pl

from feditd.stream.formats.base import Format, is_true, translate, without_sender


def _cert(signature: str, **columns: pl.Expr) -> Format:
    shared = {"time": pl.col("date"), "user": pl.col("user"), "id": pl.col("id"), "host": pl.col("pc")}
    shared["product"] = pl.lit(None, pl.String)
    return Format("cert", ("pc", signature, "date", "user"), shared | columns, "month-first")


# Release 4.2 has no `activity` in these three files: its file.csv lists copies to removable media alone.
_WEB = {"www visit": "web_visit", "www download": "download", "www upload": "upload"}
_MAIL = {"send": "mail_send", "view": "mail_read"}
_FILE = {"file open": "file_read", "file write": "file_write", "file copy": "file_copy", "file delete": "file_delete"}
_SESSION = {"logon": "logon", "logoff": "logoff", "connect": "drive_connect", "disconnect": "drive_disconnect"}

# A count in release 4.2, a list of files afterwards.
_attachments = pl.col("attachments").str.strip_chars()
_attachment_count = pl.when(_attachments.str.contains(r"^[\d.,]*$")).then(_attachments)

FORMATS = [
    _cert("url", action=translate("activity", _WEB).fill_null("web_visit"), target=pl.col("url")),
    _cert(
        "to",
        action=translate("activity", _MAIL).fill_null("mail_send"),
        target=without_sender(pl.concat_str("to", "cc", "bcc", separator=";", ignore_nulls=True), pl.col("from")),
        size=pl.col("size"),
        attachments=_attachment_count.otherwise((_attachments.str.count_matches(";") + 1).cast(pl.String)),
    ),
    _cert(
        "filename",
        action=translate("activity", _FILE).fill_null("file_copy"),
        target=pl.col("filename"),
        category=pl.when(pl.col("activity").is_null() | is_true("to_removable_media"))
        .then(pl.lit("to_removable"))
        .when(is_true("from_removable_media"))
        .then(pl.lit("from_removable")),
    ),
    _cert("activity", action=translate("activity", _SESSION)),
]

# Headers of the files that come with the logs but hold no events: personality scores, directory, decoys, answers.
COMPANIONS = [{"employee_name", "user_id"}, {"decoy_filename", "pc"}, {"dataset", "scenario", "details"}]
