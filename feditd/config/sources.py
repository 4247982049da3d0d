"""The site file's keys for log sources and the directory."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from feditd.config.s3 import S3Settings, is_s3
from feditd.config.section import Section, SitePath
from feditd.stream.vocabulary.actions import ACTIONS

DateOrder = Literal["month-first", "day-first"]


def _known_action(name: str) -> str:
    if name not in ACTIONS:
        raise ValueError(f"{name!r} is none of {', '.join(ACTIONS)}")
    return name


ActionName = Annotated[str, AfterValidator(_known_action)]


def _known_field(key: str) -> str:
    from feditd.stream.events import FIELDS  # imports Polars, which is slow, and few sites get here

    if key not in FIELDS:
        raise PydanticKnownError("extra_forbidden")
    return key


class FormatSettings(Section):
    """One of the site's own formats. A key that is named like an event's field says where a record holds it."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Annotated[str, AfterValidator(_known_field)], str]  # the event's optional fields

    time: str
    user: str
    action: str | None = None
    always: ActionName | None = None
    actions: dict[str, ActionName] = Field(default_factory=dict)
    outcomes: dict[str, Literal["success", "failure", "blocked"]] = Field(default_factory=dict)
    categories: dict[str, str] = Field(default_factory=dict)
    recognise_by: tuple[str, ...] = ()
    pattern: str | None = None
    date_order: DateOrder | None = None
    utc: bool = False

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        import polars as pl  # Polars runs the pattern; it is slow to import, and few sites get here

        try:
            pl.Series([""]).str.extract_groups(pattern)
        except pl.exceptions.ComputeError as error:
            raise ValueError(f"is not a regular expression ({str(error).splitlines()[-1]})") from None
        return pattern

    @model_validator(mode="after")
    def _has_action(self) -> Self:
        if (self.action is None) == (self.always is None):
            raise ValueError("give either action, the field that holds it, or always, the action of every record")
        for field in (self.time, self.user, self.action) if self.pattern else ():
            if field and f"<{field}>" not in (self.pattern or ""):
                raise ValueError(f"the pattern has no group (?P<{field}>…)")
        return self


def _path_or_bucket(value: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
    return value if is_s3(value) else as_path(value)


if TYPE_CHECKING:
    Followed = Path | str
else:
    Followed = Annotated[SitePath, WrapValidator(_path_or_bucket), PlainSerializer(str)]


class SourceKeys(Section):
    formats: dict[str, FormatSettings] = Field(default_factory=dict)
    directory: SitePath | None = None
    service_accounts: tuple[str, ...] = ("svc[-_.]*",)
    address_databases: tuple[SitePath, ...] = ()
    syslog_until: date | None = None
    follow: tuple[Followed, ...] = ()
    s3: S3Settings = S3Settings()
