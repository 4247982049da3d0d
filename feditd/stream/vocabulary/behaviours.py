"""The vocabulary: what a person can do that is counted. It is the same for every format and every site.

A behaviour's number is its place in `BEHAVIOURS`. Stored days and models hold those numbers, so any change to the
table or to a test in it needs a new `VOCABULARY_VERSION`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

VOCABULARY_VERSION = 1

# The kinds of log that a site may or may not collect.
SOURCES = ("logon", "remote", "admin", "process", "device", "file", "transfer", "mail", "web")

MASS_MAIL_RECIPIENTS = 10
_EXECUTABLE = "apk|bat|cmd|com|dll|dmg|exe|hta|jar|msi|pkg|ps1|scr|sh|vbs"
_ARCHIVE = "7z|bz2|cab|gz|iso|pst|rar|tar|tgz|xz|zip|zst"


@dataclass(frozen=True)
class Behaviour:
    name: str
    source: str
    test: pl.Expr
    words: str  # completes "This person ..."
    # What is remembered of each event to tell a first time: its machine, its address, or its site or program.
    mark: Literal["machine", "address", "subject"] | None = None
    technique: str | None = None  # in MITRE ATT&CK


def _did(*actions: str) -> pl.Expr:
    return pl.col("action").is_in(actions)


def _category(*names: str) -> pl.Expr:
    return pl.col("category").is_in(names)


def _visited(kind: str) -> pl.Expr:
    return _did("web_visit", "upload", "download") & (pl.col("site_kind") == kind)


def _mailed(*kinds: str) -> pl.Expr:
    return _did("mail_send") & pl.any_horizontal(pl.col(f"to_{kind}") for kind in kinds)


def _file_of(extensions: str) -> pl.Expr:
    return pl.col("extension").is_in(extensions.split("|"))


_logon = _did("logon") & ~pl.col("failed")
_mailed_out = _mailed("outside", "personal", "competitor")
_attached = pl.col("attachments") > 0
_to_removable = _did("file_write", "file_copy") & _category("to_removable")

BEHAVIOURS = (
    Behaviour("logon", "logon", _logon, "logged on", "machine", "T1078"),
    Behaviour("logoff", "logon", _did("logoff"), "logged off", "machine"),
    Behaviour("failed_logon", "logon", _did("logon") & pl.col("failed"), "failed to log on", "machine", "T1110"),
    Behaviour("remote_logon", "remote", _logon & _category("remote"), "logged on remotely", "address", "T1133"),
    Behaviour("mfa", "remote", _did("mfa") & ~pl.col("failed"), "passed a second factor", "address"),
    Behaviour("denied_mfa", "remote", _did("mfa") & pl.col("failed"), "failed a second factor", "address", "T1621"),
    Behaviour("privilege_use", "admin", _did("privilege_use"), "used privileges", "machine", "T1548"),
    Behaviour("account_change", "admin", _did("account_change"), "changed an account", None, "T1098"),
    Behaviour("permission_change", "admin", _did("permission_change"), "changed permissions", None, "T1098"),
    Behaviour("tampering", "admin", _did("tamper"), "changed a security tool or cleared a log", None, "T1562"),
    Behaviour("process_start", "process", _did("process_start"), "started a program", "subject"),
    Behaviour("removable_drive", "device", _did("drive_connect"), "used a removable drive", "machine", "T1052.001"),
    Behaviour("drive_removed", "device", _did("drive_disconnect"), "took out a removable drive"),
    Behaviour("file_read", "file", _did("file_read"), "read files", "machine", "T1005"),
    Behaviour("file_write", "file", _did("file_write", "file_copy") & ~_to_removable.fill_null(False), "wrote files"),
    Behaviour("file_delete", "file", _did("file_delete"), "deleted files", None, "T1485"),
    Behaviour("copy_to_removable", "file", _to_removable, "copied files to removable media", None, "T1052.001"),
    Behaviour("executable", "file", _file_of(_EXECUTABLE), "handled an executable file", None, "T1105"),
    Behaviour("archive", "file", _file_of(_ARCHIVE), "handled an archive", None, "T1560"),
    Behaviour("download", "transfer", _did("download"), "downloaded files", None, "T1213"),
    Behaviour("upload", "transfer", _did("upload"), "uploaded files", "subject", "T1567"),
    Behaviour("share", "transfer", _did("share"), "shared files"),
    Behaviour(
        "external_share", "transfer", _did("share") & _category("external"), "shared files outside", None, "T1537"
    ),
    Behaviour(
        "anonymous_share", "transfer", _did("share") & _category("anonymous"), "made a link for anyone", None, "T1537"
    ),
    Behaviour("mail_internal", "mail", _did("mail_send") & ~_mailed_out, "sent mail inside", "machine"),
    Behaviour("mail_outside", "mail", _mailed_out, "sent mail outside"),
    Behaviour("mail_personal", "mail", _mailed("personal"), "mailed a private mailbox", "subject", "T1048"),
    Behaviour("mail_competitor", "mail", _mailed("competitor"), "mailed a competitor", None, "T1048"),
    Behaviour(
        "mail_competitor_alone",
        "mail",
        _mailed("competitor") & (pl.col("recipients") == 1),
        "mailed a competitor with nobody in copy",
        "subject",
        "T1048",
    ),
    Behaviour("mail_attachment", "mail", _did("mail_send") & _attached, "mailed attachments"),
    Behaviour("mail_attachment_out", "mail", _mailed_out & _attached, "mailed attachments outside", "subject", "T1048"),
    Behaviour(
        "mail_mass",
        "mail",
        _did("mail_send") & (pl.col("recipients") >= MASS_MAIL_RECIPIENTS),
        "mailed many people at once",
        None,
        "T1534",
    ),
    Behaviour("mail_read", "mail", _did("mail_read"), "read mail"),
    Behaviour("mailbox_rule", "mail", _did("mailbox_rule"), "set a mailbox rule", None, "T1114.003"),
    Behaviour("web_visit", "web", _did("web_visit"), "browsed the web"),
    Behaviour("web_job_search", "web", _visited("job_search"), "visited job sites", "subject"),
    Behaviour("web_competitor", "web", _visited("competitor"), "visited a competitor's site", "subject"),
    Behaviour("web_leak", "web", _visited("leak"), "visited a leak or paste site", "subject", "T1567.003"),
    Behaviour("web_cloud_storage", "web", _visited("cloud_storage"), "used cloud storage", "subject", "T1567.002"),
    Behaviour("web_webmail", "web", _visited("webmail"), "used webmail", "subject"),
    Behaviour("web_hacking", "web", _visited("hacking"), "visited a site for hacking tools", "subject", "T1588.002"),
)
NUMBER = {behaviour.name: number for number, behaviour in enumerate(BEHAVIOURS)}
SOURCE_OF = np.array([SOURCES.index(behaviour.source) for behaviour in BEHAVIOURS])
