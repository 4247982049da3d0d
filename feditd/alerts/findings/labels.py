"""Labels: what analysts decided about a day. A day without one is unreviewed, which is not benign."""

from datetime import UTC, date, datetime
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.findings.scores import request_rescore, scores
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.storage.database import Serial, metadata
from feditd.storage.encryption import Seal
from feditd.stream.days.days import KEY

MOST_REASON_CHARS = 2000

Verdict = Literal["malicious", "benign", "unsure"]

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),
    sa.Column("verdict", sa.String, nullable=False),
    sa.Column("state", sa.String, nullable=False),  # at most one label of a day is "current"
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed with the person's key
    sa.Column("author", sa.String, nullable=False),
    sa.Column("labelled_at", sa.Double, nullable=False),
    sa.Column("undone_by", sa.String),
    sa.Column("undone_at", sa.Double),
    sa.Index(None, "person", "day"),
    sa.Index(None, "state", "verdict"),
)


class Label(BaseModel):
    id: int
    day: date
    verdict: Verdict
    state: Literal["current", "replaced", "undone"]
    reason: str
    author: str
    labelled_at: datetime
    undone_by: str | None


def set_label(
    connection: sa.Connection, seal: Seal, person: int, day: int, verdict: Verdict, reason: str, author: str, now: float
) -> None:
    """Label a day, in place of any label that it has. `seal` is the person's."""
    if not 0 < len(reason.strip()) <= MOST_REASON_CHARS:
        raise InputError(f"a label needs a reason, of at most {MOST_REASON_CHARS:,} characters")
    if not _lock_day(connection, person, day):
        raise InputError("that person has no scored activity on that day")
    before = _move(connection, person, day, "current", state="replaced")
    sealed = seal.seal(reason.strip().encode())
    row = {"verdict": verdict, "state": "current", "reason": sealed, "author": author, "labelled_at": now}
    connection.execute(sa.insert(labels).values(person=person, day=day, **row))
    _rescore_if_baseline_changed(connection, person, day, before, verdict)


def undo_label(connection: sa.Connection, person: int, day: int, author: str, now: float) -> Verdict | None:
    """Take a day's label back. Return the earlier one that holds again, or `None` if the day is now unreviewed."""
    _lock_day(connection, person, day)
    before = _move(connection, person, day, "current", state="undone", undone_by=author, undone_at=now)
    if before is None:
        raise InputError("that day has no label to undo")
    after = _move(connection, person, day, "replaced", state="current")
    _rescore_if_baseline_changed(connection, person, day, before, after)
    return after


def lock_label(connection: sa.Connection, person: int, day: int) -> sa.Row[Any] | None:
    """Return the label that a day has, which nobody else can change until this transaction ends."""
    _lock_day(connection, person, day)
    return connection.execute(sa.select(labels).filter_by(person=person, day=day, state="current")).first()


def label_history(connection: sa.Connection, seal: Seal, person: int) -> list[Label]:
    """Return every label that a person's days have had, the newest first."""
    return [
        Label.model_validate(
            dict(row._mapping)
            | {"day": to_date(row.day), "reason": seal.open(row.reason).decode()}
            | {"labelled_at": datetime.fromtimestamp(row.labelled_at, UTC)}
        )
        for row in connection.execute(sa.select(labels).filter_by(person=person).order_by(labels.c.id.desc()))
    ]


def current_labels(connection: sa.Connection) -> pl.DataFrame:
    """Return `person`, `day` and `verdict` for each labelled day, in the order of labelling."""
    query = sa.select(labels.c.person, labels.c.day, labels.c.verdict).filter_by(state="current").order_by("id")
    rows = connection.execute(query)
    return pl.DataFrame(list(map(tuple, rows)), KEY | {"verdict": pl.String}, orient="row")


def malicious_days(connection: sa.Connection) -> pl.DataFrame:
    """Return the `person` and `day` of each day that baselines leave out."""
    query = sa.select(labels.c.person, labels.c.day).filter_by(state="current", verdict="malicious")
    return pl.DataFrame(list(map(tuple, connection.execute(query))), KEY, orient="row")


def hand_over_labels(connection: sa.Connection, person: int, merge_target: int, seals: dict[int, Seal]) -> None:
    """Give a merged person's labels to the merge target. Of two for one day, malicious wins, else the target's."""
    for row in connection.execute(sa.select(labels).filter_by(person=person).with_for_update()).all():
        state = row.state
        if state == "current":
            own = sa.select(labels.c.id).filter_by(person=merge_target, day=row.day, state="current")
            if row.verdict == "malicious":
                _move(connection, merge_target, row.day, "current", state="replaced")
                request_rescore(connection, merge_target, row.day, row.day)
            elif connection.scalar(own):
                state = "replaced"
        reason = seals[merge_target].seal(seals[person].open(row.reason))
        connection.execute(
            sa.update(labels).filter_by(id=row.id).values(person=merge_target, state=state, reason=reason)
        )


def _lock_day(connection: sa.Connection, person: int, day: int) -> bool:
    """Lock a day against another analyst who labels it at the same time. Return whether the day has a score."""
    query = sa.select(scores.c.day).filter_by(person=person, day=day).with_for_update()
    return connection.scalar(query) is not None


def _move(connection: sa.Connection, person: int, day: int, old_state: str, **values: object) -> Verdict | None:
    """Change the day's newest label in `old_state`, and return its verdict."""
    newest = sa.select(sa.func.max(labels.c.id)).filter_by(person=person, day=day, state=old_state)
    change = sa.update(labels).filter_by(id=connection.scalar(newest)).values(**values)
    verdict: Verdict | None = connection.scalar(change.returning(labels.c.verdict))
    return verdict


def _rescore_if_baseline_changed(
    connection: sa.Connection, person: int, day: int, before: Verdict | None, after: Verdict | None
) -> None:
    if (before == "malicious") != (after == "malicious"):
        # The day's own score does not depend on its label, only those of the days after it.
        request_rescore(connection, person, day + 1, day + 1, relabelled=True)
