"""The kinds of value that several routes take."""

from datetime import date
from typing import Annotated

from fastapi import HTTPException, Path, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

from feditd.dates import to_day
from feditd.errors import ConflictError
from feditd.service.web.auth import RequestContext, needs
from feditd.stream.state.records import LAST_DAY

BLANK_IS_ABSENT = BeforeValidator(lambda value: value or None)  # a form sends its empty fields too
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=1 << 40)]
Number = Annotated[int, Path(ge=0, lt=1 << 63)]
# PostgreSQL stores no NUL.
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Why = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Expected = Annotated[
    str | None,
    Query(
        max_length=200, description="The state that the change was made on, or empty for none. 409 if it is another."
    ),
]

Reader = Annotated[RequestContext, needs("cases:read")]
Writer = Annotated[RequestContext, needs("cases:write")]
Officer = Annotated[RequestContext, needs("privacy:manage")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Reasoned(Body):
    reason: Why


class Dates(BaseModel):
    since: Annotated[date | None, BLANK_IS_ABSENT] = None
    until: Annotated[date | None, BLANK_IS_ABSENT] = None

    @property
    def days(self) -> tuple[int, int]:
        """The first and the last, both included."""
        if self.since and self.until and self.since > self.until:
            raise HTTPException(422, f"since: {self.since} is after until, {self.until}")
        return to_day(self.since) if self.since else 0, to_day(self.until) if self.until else LAST_DAY


def require_expected(expected: str | None, state: object, change: str) -> None:
    """Call it while holding the lock on `state`. `change` says what has happened if that is not as `expected`."""
    if expected not in (None, "" if state is None else str(state)):
        raise ConflictError(f"{change}; look again before you repeat this")
