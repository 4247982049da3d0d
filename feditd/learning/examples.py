"""A site's labelled and recent days, as examples for training and for the gate."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.labels import current_labels
from feditd.alerts.findings.scores import scores
from feditd.detector.training.examples import LABELS, Examples
from feditd.detector.training.label_files import Labels
from feditd.detector.training.mixing import Histories, people_to_keep
from feditd.detector.training.planted import with_planted
from feditd.detector.training.train import CUTS
from feditd.storage.database import in_chunks
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.peers import HORIZON_DAYS, Peers
from feditd.stream.baselines.site_activity import TeamsOf, no_teams
from feditd.stream.days.days import KEY, Days
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.records import Pending, key_frame
from feditd.stream.state.shard import Shard, latest_date, read_peers, require_state
from feditd.stream.state.site_history import SiteHistoryReader, checksums_needed

SHORTEST_WINDOW, LONGEST_WINDOW = 28, 182  # in dates
MOST_DAYS = 20_000
MOST_LABELS = 5000
_MOST_DAYS_IN_A_ROUND = 6000  # a round draws fewer, and the next one samples other people
# Attacks last weeks and analysts label few of their days, so unlabelled days near a malicious one are not used.
SUSPECT_DAYS = 45
_PEOPLE_AT_ONCE = 200


def gather_site(
    shards: Sequence[Shard],
    now: float,
    recent_days: int | None = None,
    most_days: int = MOST_DAYS,
    cuts: int = 1,
    seed: int = 0,
    teams: TeamsOf = no_teams,
    *,
    planting: bool = False,
) -> Examples:
    """Return the labelled days and up to `most_days` of the recent ones, from the archive and from hot state.

    Raises `UnavailableError` while any shard's state is lost.
    """
    site = _StoredSite(shards, now, recent_days, most_days, seed, teams)
    parts = []
    # Planting takes its measure from people's earlier days.
    for days, baselines in site.read(site.wanted, earlier=HORIZON_DAYS if planting else 0):
        part = labelled_examples(days.only(site.wanted), baselines, site.peers, site.labels, cuts, seed)
        parts.append(with_planted(part, days, site.peers, site.wanted.height, seed) if planting and len(part) else part)
    return Examples.concat(parts)


def gather_for_round(
    shards: Sequence[Shard], now: float, people: pl.Expr, seed: int, teams: TeamsOf = no_teams
) -> tuple[Examples, Histories]:
    """As `gather_site`, for those `people` alone, with the histories that copies and planted misuse are made from."""
    site = _StoredSite(shards, now, None, _MOST_DAYS_IN_A_ROUND, seed, teams)
    wanted, decided = site.wanted.filter(people), _decided(site.labels)
    kept = people_to_keep(wanted.join(decided, on=[*KEY], how="left"))
    parts, histories = [], []
    for days, baselines in site.read(wanted, earlier=HORIZON_DAYS):
        parts.append(labelled_examples(days.only(wanted), baselines, site.peers, site.labels, CUTS, seed))
        histories.append(days.only(kept))
    return Examples.concat(parts), Histories(Days.concat(histories), site.peers, Labels(decided, complete=False))


class _StoredSite:
    """The site's snapshots and labels, and the keys of the days that are `wanted` as examples."""

    def __init__(
        self, shards: Sequence[Shard], now: float, recent_days: int | None, most_days: int, seed: int, teams: TeamsOf
    ) -> None:
        self._shards, self._tokens = shards, require_state(shards)
        peers, today = read_peers(shards, self._tokens), latest_date(shards, now)
        self.peers = peers.with_history(SiteHistoryReader(shards, teams).read(checksums_needed(peers, today)).history)
        with shards[0].archive.database.read() as connection:
            self.labels = current_labels(connection)
            lately = sa.select(sa.func.count()).where(scores.c.day.between(today - SHORTEST_WINDOW + 1, today))
            first = today + 1 - (recent_days or window(connection.scalar(lately) or 0, most_days))
            recent = sa.select(scores.c.person).where(scores.c.day.between(first, today))
            counts = connection.execute(recent.add_columns(sa.func.count()).group_by("person")).all()
            dated = recent.add_columns(scores.c.day)
            keys = key_frame(
                (person, day)
                for some in in_chunks(draw_people(counts, most_days, seed))
                for person, day in connection.execute(dated.where(scores.c.person.in_(some)))
            )
        self.wanted = choose_days(keys, self.labels)

    def read(self, keys: pl.DataFrame, earlier: int) -> Iterator[tuple[Days, Baselines]]:
        """Yield, at least once, the days of some people from `earlier` dates before their first of `keys`."""
        spans = keys.group_by("person").agg(first=pl.col("day").min(), last=pl.col("day").max()).sort("person").rows()
        shards = self._shards
        for some in in_chunks(spans, _PEOPLE_AT_ONCE):
            found = [
                shard.affected(
                    {
                        p: Pending(first - earlier, last)
                        for p, first, last in some
                        if shard_of(p, len(shards)) == shard.number
                    }
                )
                for shard in shards
            ]
            yield Days.concat([part[0] for part in found]), Baselines.concat([part[1] for part in found])
        read_peers(shards, self._tokens)
        if not spans:
            yield Days(), Baselines()


def window(days_in_shortest: int, most_days: int) -> int:
    """How many dates count as recent. A small site looks further back, to have enough days."""
    return min(max(SHORTEST_WINDOW * most_days // max(days_in_shortest, 1), SHORTEST_WINDOW), LONGEST_WINDOW)


def draw_people(counts: Iterable[Sequence[int]], most_days: int, seed: int) -> list[int]:
    """Sample whole people, given their numbers of days, since reading a person's history is most of the cost."""
    drawn = np.random.default_rng(seed).permutation(np.array(sorted(map(tuple, counts)), np.int64).reshape(-1, 2))
    return list(drawn[drawn[:, 1].cumsum() <= most_days, 0].tolist())


def choose_days(recent: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Return the days labelled malicious or benign, and the unlabelled `recent` ones far from any malicious day."""
    malicious = labels.filter(verdict="malicious").select("person", bad="day").sort("bad")
    near = recent.sort("day").join_asof(
        malicious,
        left_on="day",
        right_on="bad",
        by="person",
        strategy="nearest",
        tolerance=SUSPECT_DAYS,
        check_sortedness=False,
    )
    background = near.filter(pl.col("bad").is_null()).join(labels, on=[*KEY], how="anti")
    decided = labels.filter(pl.col("verdict") != "unsure").tail(MOST_LABELS)
    return pl.concat([background.select(*KEY), decided.select(*KEY)])


def labelled_examples(
    days: Days, baselines: Baselines, peers: Peers, labels: pl.DataFrame, cuts: int, seed: int
) -> Examples:
    """Compare `days` with their baselines as the scorer does: without the days labelled malicious."""
    decided = _decided(labels)
    baselines = baselines.without(decided.filter("malicious").select(*KEY))
    return Examples.of(days, baselines, peers, decided, complete=False, cuts=cuts, seed=seed)


def _decided(labels: pl.DataFrame) -> pl.DataFrame:
    decided = labels.filter(pl.col("verdict") != "unsure")
    return decided.with_columns(malicious=pl.col("verdict") == "malicious").select(*LABELS)
