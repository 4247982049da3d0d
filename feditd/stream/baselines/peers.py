"""The site as a whole: which sources were reporting on each date, and what was usual there."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from feditd.stream.columnar.grouping import Runs
from feditd.stream.days.days import BY_BEHAVIOUR, KEY, Days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SOURCE_OF, SOURCES

HORIZON_DAYS = 126  # nothing older than this has any bearing on a day's score
SILENT_AFTER_DAYS = 3  # so that a weekend is a quiet source, not a missing one
# The snapshot for a date covers four weeks that end two days earlier, and so is complete in every time zone.
_SNAPSHOT_FROM, _SNAPSHOT_TO = 29, 2
_STEPS = 16

# For one date: people active; then by behaviour, people who did it; then the sum of their log counts, in steps.
# Whole numbers, so that tallies add up to the same in any order.
SiteCounts = NDArray[np.int64]
_WIDTH = 1 + 2 * len(BEHAVIOURS)


def count_site(days: Days) -> dict[int, SiteCounts]:
    counts = Runs(days.cells, BY_BEHAVIOUR).table(count=np.add)
    active = Runs(counts, KEY)
    dates, day = np.unique(counts["day"].to_numpy()[active.starts], return_inverse=True)
    did = np.repeat(day * _WIDTH, active.lengths) + 1 + counts["behaviour"].to_numpy()
    level = np.rint(np.log1p(counts["count"].to_numpy()) * _STEPS).astype(np.int64)
    table = np.zeros((len(dates), _WIDTH), np.int64)
    for places, amounts in ((day * _WIDTH, 1), (did, 1), (did + len(BEHAVIOURS), level)):
        np.add.at(table.ravel(), places, amounts)
    return dict(zip(dates.tolist(), table, strict=True))


def add_site_counts(*parts: dict[int, SiteCounts]) -> dict[int, SiteCounts]:
    total: dict[int, SiteCounts] = {}
    for part in parts:
        for day, row in part.items():
            total[day] = total[day] + row if day in total else row
    return total


class Peers:
    """Dated snapshots of the whole site. The one for a date uses earlier dates alone."""

    def __init__(self, site_counts: dict[int, SiteCounts]) -> None:
        self.dates = np.array(sorted(site_counts), np.int64)
        rows = np.array([np.zeros(_WIDTH, np.int64), *(site_counts[day] for day in self.dates.tolist())])
        self._running = rows.cumsum(axis=0)
        self._in_source = np.eye(len(SOURCES), dtype=np.int64)[SOURCE_OF]

    def reporting(self, days: NDArray[np.integer]) -> NDArray[np.bool_]:
        """For each date, whether each of `SOURCES` had delivered anything lately."""
        distinct, row = np.unique(days, return_inverse=True)
        did = self._between(distinct - SILENT_AFTER_DAYS, distinct)[:, 1 : 1 + len(BEHAVIOURS)]
        return np.asarray(did @ self._in_source > 0)[row]

    def usual(self, days: NDArray[np.integer]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For each date and behaviour, the share of people's days that showed it, and its mean log count on those.

        Both are rounded coarsely, so that one late event seldom changes a snapshot.
        """
        distinct, row = np.unique(days, return_inverse=True)
        total = self._between(distinct - _SNAPSHOT_FROM, distinct - _SNAPSHOT_TO)
        did, levels = np.split(total[:, 1:], 2, axis=1)
        share = np.rint(np.sqrt(did / np.maximum(total[:, :1], 1)) * 8) ** 2 / 64
        level = np.rint(levels / np.maximum(did, 1) / _STEPS * 2) / 2
        return share.astype(np.float32)[row], level.astype(np.float32)[row]

    def digests(self) -> dict[int, str]:
        """For each date, a hash of everything here that a score of that date depends on."""
        reporting, (share, level) = self.reporting(self.dates), self.usual(self.dates)
        starts = np.searchsorted(self.dates, self.dates - HORIZON_DAYS).tolist()
        return {
            day: xxh3_64_hexdigest(b"".join(part.tobytes() for part in (reporting[start:at], share[at], level[at])))
            for at, (day, start) in enumerate(zip(self.dates.tolist(), starts, strict=True))
        }

    def last_heard(self, until: int) -> dict[str, int]:
        """Return the latest date, up to `until`, on which each source delivered anything."""
        heard = np.diff(self._running, axis=0)[:, 1 : 1 + len(BEHAVIOURS)] @ self._in_source > 0
        heard &= (self.dates <= until)[:, None]
        return {source: int(self.dates[on][-1]) for source, on in zip(SOURCES, heard.T, strict=True) if on.any()}

    def _between(self, first: NDArray[np.integer], last: NDArray[np.integer]) -> NDArray[np.int64]:
        start, end = np.searchsorted(self.dates, first), np.searchsorted(self.dates, last, side="right")
        return np.asarray(self._running[end] - self._running[start])
