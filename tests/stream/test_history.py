"""Dated lookups, against plain loops."""

import numpy as np
import pytest

from feditd.simulator import Plan, simulate
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers, count_site
from feditd.stream.baselines.site_activity import SiteActivity
from feditd.stream.baselines.site_history import SiteHistory
from feditd.stream.columnar.history import NEVER, History
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import Days


@pytest.mark.parametrize("rows", [0, 1, 3, 300])
@pytest.mark.parametrize("first_day", [0, 20_000, 84_000])
def test_lookups_agree_with_a_loop(rows, first_day):
    rng = np.random.default_rng([rows, first_day])
    kinds = np.array([0, 1, 2, -1, (1 << 63) - 1, *rng.integers(1 << 62, size=4)])
    series, days = rng.choice(kinds, rows), first_day + rng.integers(60, size=rows)
    asked, last = rng.choice(kinds, 200), first_day + rng.integers(-5, 70, size=200)
    history = History.of(series, days, row=np.arange(rows))

    earlier = [days[(series == one) & (days <= day)] for one, day in zip(asked, last, strict=True)]
    ages = [day - its.max() if len(its) else NEVER for its, day in zip(earlier, last, strict=True)]
    assert history.latest(asked, last)[1].tolist() == ages
    counts = [(its >= day - 9).sum() for its, day in zip(earlier, last, strict=True)]
    assert history.count(asked, last - 9, last).tolist() == counts
    alone = [not ((series == series[at]) & (days < days[at]) & (days >= days[at] - 3)).any() for at in range(rows)]
    assert history.after_gaps(3).tolist() == [alone[at] for at in history.columns["row"]]


@pytest.mark.parametrize("seed", range(3))
def test_a_history_that_was_updated_date_by_date_equals_one_built_whole(seed):
    company, rng = simulate(Plan(seed, people=12, days=30)), np.random.default_rng(seed)
    with Corpus([company.events], company.site) as corpus:
        days = Days.concat([share.days for share in corpus])
    keys = days.keys()
    dates = keys["day"].unique().to_numpy()

    def teams(rows):
        return rows["person"].to_numpy() % 2

    def activity(some):
        return SiteActivity.of(days.only(some), teams)

    history = SiteHistory(activity(keys.sample(fraction=0.4, seed=seed)), teams)
    for some in np.array_split(rng.permutation(dates), 4):
        history = history.updated(activity(keys.filter(keys["day"].is_in(some))), some.tolist())

    whole, updated = (
        compare(days, Baselines.of(days), Peers(count_site(days), one)).behaviours
        for one in (SiteHistory(activity(keys), teams), history)
    )
    assert whole["idle_7"].sum() > 0
    assert updated.equals(whole)
