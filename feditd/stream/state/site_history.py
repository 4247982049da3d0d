"""The site's history for a running service: read from the stored days, and kept in memory."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from feditd.errors import UnavailableError
from feditd.storage.database import in_chunks
from feditd.stream.baselines.peers import Peers
from feditd.stream.baselines.site_activity import SiteActivity, TeamsOf
from feditd.stream.baselines.site_history import LAG_DAYS, SiteHistory
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import DayKey, decode_day, parse_hot_key
from feditd.stream.state.shard import Shard

_LONGEST_WAIT_S = 0.5
_DAYS_AT_ONCE = 5000


class LoadedHistory(NamedTuple):
    history: SiteHistory
    checksums: Mapping[int, int]  # of the dates in it, as they were just before their days were read


def checksums_needed(peers: Peers, today: int) -> dict[int, int]:
    """Return the checksums of the dates on which the scores of `today` and earlier dates depend."""
    return {day: checksum for day, checksum in peers.checksums().items() if day <= today - LAG_DAYS}


class SiteHistoryReader:
    """Not thread-safe. It reads a date again only when that date's checksum has changed."""

    def __init__(self, shards: Sequence[Shard], teams: TeamsOf, first_wait_s: float | None = None) -> None:
        self._first_wait_s = first_wait_s
        self._shards = shards
        self._teams = teams
        self._loaded: LoadedHistory | None = None
        self._loader = ThreadPoolExecutor(1, "site history")
        self._loading: Future[LoadedHistory] | None = None

    def read(self, checksums: Mapping[int, int], ahead: Mapping[int, int] | None = None) -> LoadedHistory:
        """Return the history with these checksums, or else the last one while that takes long to load.

        So no finding waits for a large site's history. Scores record which one they used, and are made again.
        The dates `ahead` will be needed soon, and are read in the background so that they are there by then.
        Raises `UnavailableError` if the very first one takes longer than `first_wait_s`; it goes on loading.
        """
        ahead = ahead or {}

        def without_ahead(loaded: LoadedHistory) -> LoadedHistory:
            return loaded._replace(checksums={day: one for day, one in loaded.checksums.items() if day not in ahead})

        self._wait_for_loading(0)
        is_current = self._loaded and without_ahead(self._loaded).checksums == checksums
        if not self._loading and not (self._loaded and is_current and ahead.keys() <= self._loaded.checksums.keys()):
            self._loading = self._loader.submit(self._load, {**checksums, **ahead})
            self._wait_for_loading(0 if is_current else _LONGEST_WAIT_S)
        if not self._loaded:
            self._wait_for_loading(self._first_wait_s)
        if not self._loaded:
            raise UnavailableError("the site's history is still being read")
        return without_ahead(self._loaded)

    def _wait_for_loading(self, longest_s: float | None) -> None:
        """Take the history that is being loaded if it is ready in time, or raise what its loading raised."""
        if self._loading and wait([self._loading], longest_s).done:
            loading, self._loading = self._loading, None
            self._loaded = loading.result()

    def _load(self, checksums: Mapping[int, int]) -> LoadedHistory:
        """Hot state is read first: a day leaves it only after it is in the archive, so none is missed."""
        history, had = self._loaded or (SiteHistory(teams=self._teams), {})
        changed = {day for day in {*checksums, *had} if checksums.get(day) != had.get(day)}
        hot: dict[int, dict[DayKey, bytes]] = {day: {} for day in changed if day in checksums}
        for shard in self._shards if hot else ():
            for name, data in shard.state.read_all(shard.number, "days").items():
                if (key := parse_hot_key(name))[1] in hot:
                    hot[key[1]][key] = data
        activity = SiteActivity.concat(self._activity(day, hot.pop(day)) for day in list(hot))
        return LoadedHistory(history.updated(activity, changed), checksums)

    def _activity(self, day: int, hot: dict[DayKey, bytes]) -> SiteActivity:
        stored = list((self._shards[0].archive.on(day) | hot).items())
        parts = ({key: decode_day(data) for key, data in some} for some in in_chunks(stored, _DAYS_AT_ONCE))
        return SiteActivity.merge(SiteActivity.of(unpack_readable(part)[0], self._teams) for part in parts)
