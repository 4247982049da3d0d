"""A short, seeded share of `make chaos`."""

from contextlib import closing

import polars as pl

from benchmarks.chaos.archive import compare_archive
from benchmarks.chaos.counts import compare_counts
from benchmarks.chaos.embedded import embedded_chaos
from benchmarks.chaos.runs import FEW_PROCESSES, cluster_chaos
from benchmarks.chaos.story import Story
from tests.harness import SteppedSite


def test_a_cluster_ends_as_if_no_role_had_been_killed_and_no_store_restarted(tmp_path, kafka, redis, postgres):
    servers = {"kafka": kafka, "redis": redis, "postgres": postgres}
    plan = ["poison intake", "kill scorer sequencer intake api", "restart redis", "restart postgres"]

    wrong, _ = cluster_chaos(tmp_path, servers, FEW_PROCESSES, seed=2, people=12, plan=plan)

    assert not any(wrong.values()), wrong


def test_the_embedded_service_ends_as_if_never_killed_and_its_disk_never_full(tmp_path):
    wrong, _ = embedded_chaos(tmp_path, seed=2, people=12, plan=["full disk", "rebuild", "kill"])

    assert not any(wrong.values()), wrong


def compare(runtime, events):
    return compare_counts(runtime, events) | compare_archive(runtime, events)


def test_the_counts_and_the_archive_show_one_event_without_an_id_that_is_dropped_or_doubled(tmp_path):
    story = Story(2, 3, tmp_path)
    assert len(story.records) > story.events.height > story.events["id"].null_count()  # some have ids, and repeat
    one = story.events.filter(pl.col("id").is_null(), action="logoff").tail(1)
    with closing(SteppedSite(tmp_path / "data", site=story.site)) as site:
        site.send(story.events.filter(pl.col("line") != one["line"].item()))
        site.wait(3600)  # so that most days are only in the archive
        found = [compare(site.runtime, story.events)]
        for _ in range(2):
            site.send(one)
            found.append(compare(site.runtime, story.events))
        elsewhere = story.events.with_columns(host=pl.when(pl.col("line") != one["line"].item()).then("host"))
        changed = compare_archive(site.runtime, elsewhere)

    assert [(one["counts_missing"], one["counts_extra"]) for one in found] == [(1, 0), (0, 0), (0, 1)]
    assert [(one["events_missing"], one["events_extra"]) for one in found] == [(1, 0), (0, 0), (0, 1)]
    assert changed == {"events_missing": 1, "events_extra": 2}
