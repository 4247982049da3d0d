"""The site as a whole: which sources were reporting on each date, and what was usual there."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from feditd.stream.columnar.grouping import Runs
from feditd.stream.days.days import BY_BEHAVIOUR, KEY, Days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SINCE, SOURCE_OF, SOURCES, VOCABULARY_VERSION

HORIZON_DAYS = 126  # nothing older than this affects a day's score
SILENT_AFTER_DAYS = 3  # so that a source without events over a weekend still counts as reporting
# The snapshot for a date covers four weeks that end two days earlier, and so is complete in every time zone.
_SNAPSHOT_FROM, _SNAPSHOT_TO = 29, 2
_STEPS = 16

# For one date: by version, the people active whose day that vocabulary or a newer one counted; then by behaviour, those
# of them who did it; then the sum of their log counts, in steps. Whole numbers, so that they add up alike in any order.
SiteCounts = NDArray[np.int64]
_DID = slice(VOCABULARY_VERSION, VOCABULARY_VERSION + len(BEHAVIOURS))
_WIDTH = _DID.stop + len(BEHAVIOURS)
_FIRST_SOURCES = np.isin(np.arange(len(SOURCES)), SOURCE_OF[SINCE == 1])


def count_site(days: Days) -> dict[int, SiteCounts]:
    counts = Runs(days.cells, BY_BEHAVIOUR).table(count=np.add, vocabulary=np.minimum)
    active = Runs(counts, KEY)
    behaviour, vocabulary = counts["behaviour"].to_numpy(), counts["vocabulary"].to_numpy()
    dates, day = np.unique(counts["day"].to_numpy()[active.starts], return_inverse=True)
    known = SINCE[behaviour] <= vocabulary
    did = (np.repeat(day * _WIDTH, active.lengths) + _DID.start + behaviour)[known]
    level = np.rint(np.log1p(counts["count"].to_numpy()[known]) * _STEPS).astype(np.int64)
    table = np.zeros((len(dates), _WIDTH), np.int64)
    people = [(day[vocabulary[active.starts] > older] * _WIDTH + older, 1) for older in range(VOCABULARY_VERSION)]
    for places, amounts in (*people, (did, 1), (did + len(BEHAVIOURS), level)):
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
        did = self._between(distinct - SILENT_AFTER_DAYS, distinct)[:, _DID]
        return np.asarray(did @ self._in_source > 0)[row]

    def usual(self, days: NDArray[np.integer]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For each date and behaviour, the share of people's days that showed it, and its mean log count on those.

        Both are rounded coarsely, so that one late event seldom changes a snapshot. They are NaN for a behaviour that
        was added to the vocabulary and that none of the snapshot's days counted.
        """
        distinct, row = np.unique(days, return_inverse=True)
        total = self._between(distinct - _SNAPSHOT_FROM, distinct - _SNAPSHOT_TO)
        people, did, levels = total[:, SINCE - 1], total[:, _DID], total[:, _DID.stop :]
        share = np.rint(np.sqrt(did / np.maximum(people, 1)) * 8) ** 2 / 64
        level = np.rint(levels / np.maximum(did, 1) / _STEPS * 2) / 2
        unknown = (people == 0) & (SINCE > 1)
        share[unknown] = level[unknown] = np.nan
        return share.astype(np.float32)[row], level.astype(np.float32)[row]

    def digests(self) -> dict[int, str]:
        """For each date, a hash of everything here that a score of that date depends on.

        Newer behaviours and sources are left out until they are counted, so that an upgrade outdates no stored score.
        """
        reporting, (share, level) = self.reporting(self.dates), self.usual(self.dates)
        starts = np.searchsorted(self.dates, self.dates - HORIZON_DAYS).tolist()
        digests = {}
        for at, (day, start) in enumerate(zip(self.dates.tolist(), starts, strict=True)):
            past, known = reporting[start:at], ~np.isnan(share[at])
            parts = past[:, _FIRST_SOURCES | past.any(axis=0)], share[at, known], level[at, known]
            digests[day] = xxh3_64_hexdigest(b"".join(part.tobytes() for part in parts))
        return digests

    def last_heard(self, until: int) -> dict[str, int]:
        """Return the latest date, up to `until`, on which each source delivered anything."""
        heard = np.diff(self._running, axis=0)[:, _DID] @ self._in_source > 0
        heard &= (self.dates <= until)[:, None]
        return {source: int(self.dates[on][-1]) for source, on in zip(SOURCES, heard.T, strict=True) if on.any()}

    def _between(self, first: NDArray[np.integer], last: NDArray[np.integer]) -> NDArray[np.int64]:
        start, end = np.searchsorted(self.dates, first), np.searchsorted(self.dates, last, side="right")
        return np.asarray(self._running[end] - self._running[start])
