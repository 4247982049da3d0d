from contextlib import closing

import polars as pl

from feditd.stream.events import ACTIONS, EVENT
from feditd.stream.state.base import TABLES
from tests.harness import SteppedSite
from tests.logs import event, parse

BATCH = 200_000


def test_hot_state_stays_bounded_for_one_person_with_a_million_events_in_a_day(tmp_path, starter):
    """Each event has an id of its own, and each batch brings new machines, sites and addresses."""
    one, sizes, waiting = parse([event("ana", "2026-03-02 00:00")]), [], []
    with closing(SteppedSite(tmp_path, starter)) as site:
        for first in range(0, 1_000_000, BATCH):
            n = pl.col("line")
            place = n % 5000 + first
            events = one.drop("line").join(pl.DataFrame({"line": range(first, first + BATCH)}), how="cross")
            events = events.with_columns(
                time=pl.col("time") + n % 86_400,
                action=pl.lit(pl.Series(ACTIONS)).gather(n % len(ACTIONS)),
                id=n,
                host=pl.format("pc-{}", place),
                address=pl.format("2001:db8::{}:{}", place // 1000, place % 1000),
                target=pl.format("https://s{}.example/a.zip", place),
            )
            site.send(events.select(EVENT.names()).cast(EVENT), origin="flood")
            stored = {table: site.runtime.state.read_all(0, table) for table in TABLES}
            waiting.append(len(stored.pop("segments")))
            sizes.append(sum(len(key) + len(value) for entries in stored.values() for key, value in entries.items()))

        assert site.day("ana", "2026-03-02")["logon"] == len(range(0, 1_000_000, len(ACTIONS)))
        assert list(site.scores()) == [("ana", "2026-03-02")]
    assert sizes[-1] < 1.01 * sizes[-2] < 8_000_000
    assert waiting[0] > waiting[-1] == 0  # the events themselves have moved on to the archive
