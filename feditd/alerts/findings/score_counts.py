"""How many days of each date each model scored how high, from which the service calibrates."""

import numpy as np
import sqlalchemy as sa

from feditd.alerts.findings.scores import changed_dates, scores
from feditd.detector.scoring.calibration import BINS, Calibration
from feditd.storage.database import Database, in_chunks, metadata
from feditd.stream.columnar.grouping import Numbers

# They name nobody, and outlive the scores, so that retention changes no calibration.
score_counts = sa.Table(
    "score_counts",
    metadata,
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("model", sa.String, primary_key=True),
    sa.Column("counts", sa.LargeBinary, nullable=False),
)


def read_calibrations(connection: sa.Connection) -> dict[str, Calibration]:
    counts: dict[str, dict[int, Numbers]] = {}
    for day, model, packed in connection.execute(sa.select(score_counts)):
        counts.setdefault(model, {})[day] = np.frombuffer(packed, "<i8")
    return {model: Calibration(its) for model, its in counts.items()}


def are_counted(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(changed_dates).limit(1)).first() is None


def count_scores(database: Database) -> None:
    """Count the dates whose scores have changed. Of two workers that do so at once, only one stores its counts."""
    with database.read() as connection:
        changes = dict(map(tuple, connection.execute(sa.select(changed_dates.c.id, changed_dates.c.day))))
        dates, groups = sorted({*changes.values()}), (scores.c.day, scores.c.model, scores.c.bin)
        counts: dict[tuple[int, str], Numbers] = {}
        for some in in_chunks(dates):
            binned = sa.select(*groups, sa.func.count()).where(scores.c.day.in_(some), scores.c.bin.is_not(None))
            for day, model, place, days in connection.execute(binned.group_by(*groups)):
                counts.setdefault((day, model), np.zeros(BINS, "<i8"))[place] = days
    if not changes:
        return
    with database.write() as connection, connection.begin_nested() as savepoint:
        deletions = (sa.delete(changed_dates).where(changed_dates.c.id.in_(ids)) for ids in in_chunks(sorted(changes)))
        if sum(connection.execute(deletion).rowcount for deletion in deletions) < len(changes):
            savepoint.rollback()
            return
        for some in in_chunks(dates):
            connection.execute(sa.delete(score_counts).where(score_counts.c.day.in_(some)))
        if rows := [{"day": day, "model": model, "counts": its.tobytes()} for (day, model), its in counts.items()]:
            connection.execute(sa.insert(score_counts), rows)
