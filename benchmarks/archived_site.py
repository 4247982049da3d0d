"""A site on a stepped clock whose event archive is filled as the service fills it, and the events to fill it with."""

import numpy as np
import polars as pl
import sqlalchemy as sa

from benchmarks import crowd
from feditd.dates import DAY_S, to_day
from feditd.service.runtime import Runtime
from feditd.simulator import Plan
from feditd.stream.archive.compaction import compact
from feditd.stream.archive.events import chunks
from feditd.stream.sequencer.sequencer import CHECKPOINT_EVERY_S

WEEK_S = 7 * DAY_S
FIRST_MONDAY = to_day(Plan.first_day) * DAY_S
_SIMULATED_WEEKS = 4
_WORDS = 20_000
_TICKS_A_BATCH = 4  # enough to close days as fast as a backfill opens them
_HOUR_S = 3600


class Events:
    """Any stretch of time of any number of people, from four weeks of one simulated company.

    Each person's day is compressed and sealed by itself, so repeating people and weeks saves no space. What counts is
    the variety within a day: every id is a random UUID, and every page and file gets a name of random letters.
    """

    def __init__(self, seed):
        self._rng = np.random.default_rng(seed)
        self.site, events = crowd.company_of(Plan(seed, days=_SIMULATED_WEEKS * 7, insiders=0.01))
        letters = list("abcdefghijklmnopqrstuvwxyz")
        words = pl.Series(["".join(self._rng.choice(letters, self._rng.integers(4, 10))) for _ in range(_WORDS)])
        folder, name = (words.sample(events.height, with_replacement=True, seed=seed + n) for n in range(2))
        target = pl.col("target")
        named = (
            pl.when(target.str.ends_with("/"))
            .then(target + folder + "/" + name)
            .otherwise(pl.concat_str(target.str.split("report").list.first(), name, target.str.extract(r"\.\w+$", 0)))
        )
        self._events = events.with_columns(target=pl.when(target.str.contains("/")).then(named).otherwise(target))

    def between(self, start, end, copies, first_copy=0):
        """Return the events of some copies of the company in time order. `start` and `end` are within one week."""
        shift = start - FIRST_MONDAY - (start - FIRST_MONDAY) % (_SIMULATED_WEEKS * WEEK_S)
        first, last = self._events["time"].search_sorted(pl.Series([start - shift, end - shift]))
        events = crowd.multiplied(self._events[first:last], copies, first_copy).sort("time")
        return events.with_columns(pl.col("time") + shift, id=self._uuids(events.height), line=pl.int_range(pl.len()))

    def _uuids(self, count):
        digits = self._rng.integers(0, 16, (count, 37), np.uint8)
        digits[:, 14], digits[:, 19] = 4, digits[:, 19] % 4 + 8  # the version and the variant
        text = np.frombuffer(b"0123456789abcdef", np.uint8)[digits]
        text[:, [8, 13, 18, 23]], text[:, 36] = ord("-"), ord("\n")
        return pl.read_csv(b"id\n" + text.tobytes(), infer_schema=False)["id"]


class ArchivedSite:
    """Intake, one sequencer and housekeeping's compaction. Nothing is parsed or scored."""

    def __init__(self, site, stores):
        self.now, self.sent = float(FIRST_MONDAY), 0
        self.runtime = Runtime(site, stores, lambda: self.now)
        self.sequencer = self.runtime.sequencer(0)

    def send(self, events, *, live=True):
        if frames := self.runtime.intake.frames(events, None, temporary=False, live=live):
            self.sent += self.sequencer.apply(list(frames.values()))

    def backfill(self, events):
        self.now = max(self.now + 1, events["time"].max())
        self.send(events, live=False)
        for _ in range(_TICKS_A_BATCH):
            self.sequencer.tick()
        compact(self.runtime.events, self.now)

    def trickle(self, events_between, start, end):
        """Send events as they happen, with a checkpoint every ten minutes and compaction every hour."""
        for at in range(start, end, CHECKPOINT_EVERY_S):
            self.now = at + CHECKPOINT_EVERY_S
            self.send(events_between(at, self.now))
            self.sequencer.checkpoint()
            self.sequencer.tick()
            if self.now % _HOUR_S == 0:
                compact(self.runtime.events, self.now)

    def rest(self):
        """Archive everything, and let the day pass after which the last of it is compacted."""
        self.sequencer.checkpoint()
        self.now += DAY_S + _HOUR_S
        compact(self.runtime.events, self.now)

    def archived(self):
        with self.runtime.database.read() as connection:
            return connection.scalar(sa.select(sa.func.sum(chunks.c.events))) or 0

    def bytes_on_disk(self):
        """Return the size of the archive's tables with their indexes, and that of the whole database."""
        with self.runtime.database.read() as connection:
            if self.runtime.database.is_sqlite:
                query = (  # by page, since dbstat's own totals wrap at 2 GiB
                    "SELECT (SELECT sum(pgsize) FROM dbstat"
                    " WHERE name IN (SELECT name FROM sqlite_schema WHERE tbl_name IN ('chunks', 'chunk_index'))),"
                    " page_count * page_size FROM pragma_page_count, pragma_page_size"
                )
            else:
                # Autovacuum goes by the real clock. This plain one, like it, only lets space be used again.
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")
                query = (
                    "SELECT pg_total_relation_size('chunks') + pg_total_relation_size('chunk_index'),"
                    " pg_database_size(current_database())"
                )
            return np.array(connection.exec_driver_sql(query).one())
