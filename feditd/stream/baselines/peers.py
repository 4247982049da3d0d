"""The site as a whole: which sources were reporting on each date, and what was usual there."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from feditd.stream.baselines.shifts import Totals, find_shifts
from feditd.stream.baselines.site_activity import LEVEL_STEPS, without_services
from feditd.stream.baselines.site_history import LAG_DAYS, OBJECT_DAYS, SiteHistory
from feditd.stream.columnar.grouping import Runs
from feditd.stream.columnar.history import series_of
from feditd.stream.days.days import BY_BEHAVIOUR, KEY, Days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SINCE, SOURCE_OF, SOURCES, VOCABULARY_VERSION

HORIZON_DAYS = 126  # nothing older of a person's own affects a day's score
REACH_DAYS = HORIZON_DAYS + OBJECT_DAYS  # and nothing older of the site's
SILENT_AFTER_DAYS = 3  # so that a source without events over a weekend still counts as reporting
# The snapshot for a date covers four weeks that end two days earlier, and so is complete in every time zone.
_SNAPSHOT_FROM, _SNAPSHOT_TO = 29, LAG_DAYS

# For one date: by version, the people active whose day that vocabulary or a newer one counted; by behaviour, those of
# them who did it, the sum of their levels and that of the squares; and a checksum of the date's `SiteActivity`.
# Whole numbers, so that they add up alike in any order.
SiteCounts = NDArray[np.int64]
_DID = slice(VOCABULARY_VERSION, VOCABULARY_VERSION + len(BEHAVIOURS))
_LEVELS = slice(_DID.stop, _DID.stop + len(BEHAVIOURS))
_SQUARES = slice(_LEVELS.stop, _LEVELS.stop + len(BEHAVIOURS))
_WIDTH = _SQUARES.stop + 1
_FIRST_SOURCES = np.isin(np.arange(len(SOURCES)), SOURCE_OF[SINCE == 1])


def count_site(days: Days) -> dict[int, SiteCounts]:
    dates, days = np.unique(days.cells["day"].to_numpy()), without_services(days)
    counts = Runs(days.cells, BY_BEHAVIOUR).table(count=np.add, vocabulary=np.minimum)
    active = Runs(counts, KEY)
    behaviour, vocabulary = counts["behaviour"].to_numpy(), counts["vocabulary"].to_numpy()
    day = np.searchsorted(dates, counts["day"].to_numpy()[active.starts])
    known = SINCE[behaviour] <= vocabulary
    did = (np.repeat(day * _WIDTH, active.lengths) + _DID.start + behaviour)[known]
    level = np.rint(np.log1p(counts["count"].to_numpy()[known]) * LEVEL_STEPS).astype(np.int64)
    table = np.zeros((len(dates), _WIDTH), np.int64)
    people = [(day[vocabulary[active.starts] > older] * _WIDTH + older, 1) for older in range(VOCABULARY_VERSION)]
    for places, amounts in (*people, (did, 1), (did + len(BEHAVIOURS), level), (did + 2 * len(BEHAVIOURS), level**2)):
        np.add.at(table.ravel(), places, amounts)
    for rows, content in (
        (counts.filter(known), level * 256 + behaviour[known]),
        (days.cells, -1 - days.cells["hour"].to_numpy().astype(np.int64) * 256 - days.cells["behaviour"].to_numpy()),
        (days.objects, days.objects["hash"].to_numpy() + days.objects["behaviour"].to_numpy()),
    ):
        mixed = series_of(series_of(content, rows["person"].to_numpy()) >> 23, content) >> 24
        np.add.at(table[:, -1], np.searchsorted(dates, rows["day"].to_numpy()), mixed)
    return dict(zip(dates.tolist(), table, strict=True))


def add_site_counts(*parts: dict[int, SiteCounts]) -> dict[int, SiteCounts]:
    total: dict[int, SiteCounts] = {}
    for part in parts:
        for day, row in part.items():
            total[day] = total[day] + row if day in total else row
    return total


class Peers:
    """Dated snapshots of the whole site. None uses a later date, and only a shift uses the date itself."""

    def __init__(self, site_counts: dict[int, SiteCounts], history: SiteHistory | None = None) -> None:
        self.history = history or SiteHistory()
        self.dates = np.array(sorted(site_counts), np.int64)
        rows = np.array([np.zeros(_WIDTH, np.int64), *(site_counts[day] for day in self.dates.tolist())])
        self._running = rows.cumsum(axis=0)
        self._in_source = np.eye(len(SOURCES), dtype=np.int64)[SOURCE_OF]
        self._checksums = rows[1:, -1]

    def with_history(self, history: SiteHistory) -> "Peers":
        peers = copy(self)
        peers.history = history
        return peers

    def checksums(self) -> dict[int, int]:
        """A date's number changes whenever its `SiteActivity` does."""
        return dict(zip(self.dates.tolist(), self._checksums.tolist(), strict=True))

    @cached_property
    def shifts(self) -> NDArray[np.bool_]:
        """For each of `dates` and each behaviour, whether many people together did far more of it than they used to."""
        before = self._between(self.dates - HORIZON_DAYS, self.dates - _SNAPSHOT_TO)
        dates = np.searchsorted(self.dates, self.dates - _SNAPSHOT_TO, "right") - np.searchsorted(
            self.dates, self.dates - HORIZON_DAYS
        )
        shifts = find_shifts(_totals(np.diff(self._running, axis=0)), _totals(before), dates)
        return np.asarray(shifts & (self._checksums != 0)[:, None])  # release 0.1.0 counted too little to tell

    def shifted(self, days: NDArray[np.integer], behaviours: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Whether each behaviour shifted on its date, or just before: a weekend has too few people to show it."""
        start, end = np.searchsorted(self.dates, days - SILENT_AFTER_DAYS), np.searchsorted(self.dates, days, "right")
        return np.asarray(self._shifts_so_far[end, behaviours] > self._shifts_so_far[start, behaviours])

    @cached_property
    def _shifts_so_far(self) -> NDArray[np.int64]:
        return np.pad(self.shifts.cumsum(axis=0), ((1, 0), (0, 0)))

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
        people, did, levels, _ = _totals(total)
        if self.shifts.any():
            # What is usual after a shift is what people did on the dates that showed it.
            shown = np.array(_totals(np.diff(self._running, axis=0))[:3]) * self.shifts
            running = np.pad(shown.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
            start, end = (
                np.searchsorted(self.dates, distinct - SILENT_AFTER_DAYS),
                np.searchsorted(self.dates, distinct, "right"),
            )
            lately = running[:, end] - running[:, start]
            people, did, levels = np.where(lately[1] > 0, lately, (people, did, levels))
        share = np.rint(np.sqrt(did / np.maximum(people, 1)) * 8) ** 2 / 64
        level = np.rint(levels / np.maximum(did, 1) / LEVEL_STEPS * 2) / 2
        unknown = (people == 0) & (SINCE > 1)
        share[unknown] = level[unknown] = np.nan
        return share.astype(np.float32)[row], level.astype(np.float32)[row]

    def shown(self, day: int, behaviour: int) -> tuple[int, float]:
        """Return how many people showed a behaviour on a date, and their mean level."""
        _, did, levels, _ = _totals(self._between(np.array([day]), np.array([day])))
        return int(did[0, behaviour]), float(levels[0, behaviour] / max(did[0, behaviour], 1) / LEVEL_STEPS)

    def digests(self, checksums: Mapping[int, int]) -> dict[int, str]:
        """For each date, a hash of everything that a score of that date depends on, given the history's `checksums`.

        Newer behaviours and sources are left out until they are counted, so that an upgrade outdates no stored score.
        """
        reporting, (share, level) = self.reporting(self.dates), self.usual(self.dates)
        starts = np.searchsorted(self.dates, self.dates - HORIZON_DAYS).tolist()
        running = np.cumsum([0, *(checksums.get(day, 0) for day in self.dates.tolist())])
        history = (
            running[np.searchsorted(self.dates, self.dates - LAG_DAYS, "right")]
            - running[np.searchsorted(self.dates, self.dates - REACH_DAYS)]
        )
        digests = {}
        for at, (day, start) in enumerate(zip(self.dates.tolist(), starts, strict=True)):
            past, known = reporting[start:at], ~np.isnan(share[at])
            parts = past[:, _FIRST_SOURCES | past.any(axis=0)], share[at, known], level[at, known]
            newer = (
                (history[at], np.argwhere(self.shifts[start : at + 1])) if self._checksums[start : at + 1].any() else ()
            )
            digests[day] = xxh3_64_hexdigest(b"".join(part.tobytes() for part in (*parts, *newer)))
        return digests

    def last_heard(self, until: int) -> dict[str, int]:
        """Return the latest date, up to `until`, on which each source delivered anything."""
        heard = np.diff(self._running, axis=0)[:, _DID] @ self._in_source > 0
        heard &= (self.dates <= until)[:, None]
        return {source: int(self.dates[on][-1]) for source, on in zip(SOURCES, heard.T, strict=True) if on.any()}

    def _between(self, first: NDArray[np.integer], last: NDArray[np.integer]) -> NDArray[np.int64]:
        start, end = np.searchsorted(self.dates, first), np.searchsorted(self.dates, last, side="right")
        return np.asarray(self._running[end] - self._running[start])


def _totals(counts: NDArray[np.int64]) -> Totals:
    return Totals(counts[:, SINCE - 1], counts[:, _DID], counts[:, _LEVELS], counts[:, _SQUARES])
