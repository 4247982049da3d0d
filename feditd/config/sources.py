"""The site file's keys for log sources and the directory."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from feditd.config.section import Section, SitePath

DateOrder = Literal["month-first", "day-first"]
ActionName = Literal[
    "logon",
    "logoff",
    "mfa",
    "privilege_use",
    "account_change",
    "permission_change",
    "tamper",
    "process_start",
    "drive_connect",
    "drive_disconnect",
    "file_read",
    "file_write",
    "file_delete",
    "file_copy",
    "download",
    "upload",
    "share",
    "mail_send",
    "mail_read",
    "mailbox_rule",
    "web_visit",
]


class FormatSettings(Section):
    """One of the site's own formats. Each key that is named like a part of an event says which field holds it."""

    time: str
    user: str
    action: str | None = None
    id: str | None = None
    host: str | None = None
    address: str | None = None
    target: str | None = None
    size: str | None = None
    attachments: str | None = None
    outcome: str | None = None
    category: str | None = None
    always: ActionName | None = None
    actions: dict[str, ActionName] = Field(default_factory=dict)
    outcomes: dict[str, Literal["success", "failure"]] = Field(default_factory=dict)
    categories: dict[str, str] = Field(default_factory=dict)
    recognise_by: tuple[str, ...] = ()
    pattern: str | None = None
    date_order: DateOrder | None = None
    utc: bool = False

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        import polars as pl  # whose dialect it must be in; slow to import, and few sites get here

        try:
            pl.Series([""]).str.extract_groups(pattern)
        except pl.exceptions.ComputeError as error:
            raise ValueError(f"is not a regular expression ({str(error).splitlines()[-1]})") from None
        return pattern

    @model_validator(mode="after")
    def _says_what_happened(self) -> Self:
        if (self.action is None) == (self.always is None):
            raise ValueError("give either action, the field that holds it, or always, the action of every record")
        for field in (self.time, self.user, self.action) if self.pattern else ():
            if field and f"<{field}>" not in (self.pattern or ""):
                raise ValueError(f"the pattern has no group (?P<{field}>…)")
        return self


class SourceKeys(Section):
    formats: dict[str, FormatSettings] = Field(default_factory=dict)
    directory: SitePath | None = None
    service_accounts: tuple[str, ...] = ("svc[-_.]*",)
    syslog_until: date | None = None
    follow: tuple[SitePath, ...] = ()
