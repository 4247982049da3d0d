"""The kinds of value that several routes take."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, StringConstraints

from feditd.errors import ConflictError
from feditd.service.web.auth import RequestContext, needs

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


def require_expected(expected: str | None, state: object, change: str) -> None:
    """Call it while holding the lock on `state`. `change` says what has happened if that is not as `expected`."""
    if expected not in (None, "" if state is None else str(state)):
        raise ConflictError(f"{change}; look again before you repeat this")
