"""Days that cannot be scored: finding them in a round that failed, and trying them again."""

from collections.abc import Collection, Sequence
from functools import partial

import sqlalchemy as sa

from feditd.alerts.findings.scores import request_rescore
from feditd.alerts.findings.snapshots import Snapshots
from feditd.narrowing import halves, narrow
from feditd.service.roles.scorer.scheduler import Work
from feditd.service.roles.scorer.scoring import Inputs, Scoring
from feditd.stream.baselines.peers import Peers, count_site
from feditd.stream.days.days import Days
from feditd.stream.sequencer.uncounted import plain_event
from feditd.stream.state.records import LAST_DAY, DayKey, Pending, key_frame
from feditd.stream.state.set_aside import set_aside, set_days_aside


def set_faults_aside(scoring: Scoring, taken: Sequence[Work]) -> set[int]:
    """Set aside the days on which a round fails. Return the people whose days cannot even be listed.

    Raises if a plain day fails too, since then the fault lies with the model or the code.
    """
    parts: list[Inputs] = []

    def control() -> None:
        [(_, baselines, _)], _ = scoring.read(taken, [[]])
        days = Days.fold(plain_event())
        _dry_run(
            scoring, Inputs(days, baselines, Snapshots(Peers(count_site(days)), {}, {})), days.keys().rows(), flag=True
        )

    def read(people: Sequence[int]) -> None:
        parts.extend(scoring.read(taken, [people])[0])

    control()
    pending = {person: span for work in taken for person, span in work.pending.items()}
    faults = {
        (p, pending[p].first): fault for some, fault in narrow(list(pending), read, halves, control) for p in some
    }
    unreadable = {person for person, _ in faults}
    for part in parts:
        for keys, fault in narrow(part.days.keys().rows(), partial(_dry_run, scoring, part), halves, control):
            faults |= dict.fromkeys(keys, fault)
    with scoring.runtime.database.write() as connection:
        set_days_aside(connection, "scoring", faults, scoring.runtime.clock())
    return unreadable


def _dry_run(scoring: Scoring, inputs: Inputs, keys: Sequence[DayKey], *, flag: bool = False) -> None:
    """Do all that a round does to some days, and store nothing."""
    scored, deviations = scoring.score(inputs._replace(days=inputs.days.only(key_frame(keys))))
    scored = scored.with_columns(flagged=True, score=1.0) if flag else scored
    assessed = scoring.assess(scored, deviations)
    with scoring.runtime.database.write() as connection, connection.begin_nested() as savepoint:
        pending = {person: Pending(0, LAST_DAY) for person, _ in keys}
        scoring.record(connection, assessed, pending)
        savepoint.rollback()


def begin_retries(connection: sa.Connection) -> None:
    """Have each person's days scored again, from the first that is set aside."""
    due = sa.update(set_aside).filter_by(stage="scoring").values(retrying=True)
    days = connection.execute(due.returning(set_aside.c.person, set_aside.c.day)).all()
    for person, first in dict(sorted(map(tuple, days), reverse=True)).items():
        request_rescore(connection, person, first, LAST_DAY)


def end_retries(connection: sa.Connection, people: Collection[int]) -> None:
    """For people whose requests were met. A day that failed once more is no longer marked as retrying."""
    retried = sa.delete(set_aside).filter_by(stage="scoring", retrying=True)
    connection.execute(retried.where(set_aside.c.person.in_(people)))
