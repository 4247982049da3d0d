"""What a person has done before is never called new."""

import hashlib
import itertools
from contextlib import closing
from datetime import date, timedelta

import cramjam
import msgspec
import numpy as np
import pytest
from polars.testing import assert_frame_equal

from feditd.config import Site
from feditd.detector.scoring.anomaly import surprise
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers, count_site
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.days import MAX_HASHED_VALUES, Days
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.records import decode_day, pack_days, unpack_days
from feditd.stream.vocabulary.behaviours import NUMBER
from tests.harness import Cluster, SteppedSite
from tests.logs import event, office_weeks, parse, scan_scores

NOVELTY = ("first_time", "not_own", "unsettled", "unsettled_marks", "growing")


def on(day):
    return date(2026, 1, 5) + timedelta(day)


def programs(day, numbers, user="ana"):
    return [event(user, f"{on(day)} 10:{n % 60:02}", "process_start", target=f"{n}.exe") for n in numbers]


def logons(day, numbers):
    return [event("ana", f"{on(day)} 10:{n % 60:02}", host=f"{n}.exe") for n in numbers]


def classify(events):
    return Classifier(Site(), Identities(Site())).classify(parse(events))[0]


def fold(*parts):
    return Days.fold(classify(itertools.chain(*parts)))


def against(past, today, baselines=None):
    """Compare one day with `past`, whose baseline has been stored and read again."""
    people = past.keys()[["person"]].unique()
    baselines = baselines or Baselines.unpack(people, Baselines.of(past).pack(people))
    return compare(today, baselines, Peers(count_site(past)))


def short_hash(number):
    return int.from_bytes(hashlib.blake2b(f"{number}.exe".encode(), digest_size=8, person=b"mark").digest()) >> 32


def stored_by_0_1_0(days, behaviour, numbers):
    """Return days on each of which `behaviour` had `numbers`, and their baseline, from the bytes of that release."""
    keys, number, kept = days.keys(), NUMBER[behaviour], sorted(map(short_hash, numbers))[:32]
    values = np.array([(number, one, 1, 36_000) for one in kept], "u1,<u4,<u4,<i4").tobytes()
    stored = [decode_day(msgspec.msgpack.encode([one.cells, values, b"", 0])) for one in pack_days(keys, days)]
    totals = np.array(
        [(day, number, len(numbers), 1 << 10, len(kept), 0) for day in keys["day"]], "<i4,u1,<u4,<u4,u1,<u2"
    )
    values = np.array([(day, number, one) for one in kept for day in keys["day"]], "<i4,u1,<u4")
    baseline = bytes(cramjam.zstd.compress(msgspec.msgpack.encode([totals.tobytes(), values.tobytes()])))
    return unpack_days(keys, stored), Baselines.unpack(keys[["person"]].unique(), [baseline])


@pytest.mark.parametrize("usual", [80, 3000])
def test_some_of_the_usual_programs_are_not_new_and_another_is(usual):
    past = fold(*(programs(day, range(usual)) for day in range(12)))

    assert against(past, fold(programs(12, range(30)))).behaviours[NOVELTY].row(0) == (0, 0, 0, 0, 0)
    assert against(past, fold(programs(12, range(usual + 5)))).behaviours[NOVELTY].row(0) == (5, 5, 5, 5, 0)


def test_past_the_bound_nothing_known_is_new_and_some_of_what_is_new_is_found():
    usual = MAX_HASHED_VALUES * 3 // 2
    past = fold(*(programs(day, range(usual)) for day in range(4)))
    known, new = (against(past, fold(programs(4, range(at, at + 900)))).behaviours for at in (0, usual))

    assert known[NOVELTY].row(0) == (0, 0, 0, 0, 0)
    assert 500 < new["first_time"].item() == new["unsettled"].item() < 700
    assert new["growing"].item() == 0
    assert len(Baselines.of(past).pack(past.keys()[["person"]][0])[0]) < 4 * MAX_HASHED_VALUES * 10


def test_a_site_that_was_cut_from_the_settled_days_is_no_new_regular():
    def visits(day, numbers):
        return [event("ana", f"{on(day)} 10:00", "web_visit", target=f"https://{n}.indeed.com/") for n in numbers]

    past = fold(visits(0, range(2 * MAX_HASHED_VALUES)), *(visits(day, range(20 * (day > 5))) for day in range(12)))

    assert against(past, fold(visits(12, range(20)))).days["web_job_search_new_5"].item() == 0


def test_values_whose_first_32_bits_are_equal_are_told_apart():
    seen = {}
    second = next(n for n in itertools.count() if seen.setdefault(short_hash(n), n) != n)
    past = fold(programs(0, [seen[short_hash(second)]]))

    assert against(past, fold(programs(1, [second]))).behaviours["first_time"].item() == 1


@pytest.mark.parametrize("usual", [3, 31, 32, 80])
def test_days_of_0_1_0_make_nothing_new_and_no_count_of_machines_larger(usual, starter):
    past, today = fold(*(logons(day, range(usual)) for day in range(30))), fold(logons(30, range(usual)))
    days, baselines = stored_by_0_1_0(past, "logon", range(usual))

    for found in (against(days, today), against(days, today, baselines)):
        assert found.behaviours[NOVELTY].row(0) == (0, 0, 0, 0, 0)
        assert found.behaviours["marks", "usual_marks", "settled_marks", "marks_rise"].row(0) == (*[usual] * 3, 0)
        assert starter.score(found) == pytest.approx(starter.score(against(past, today)), abs=1e-4)
    more = against(days, fold(logons(30, range(usual + 100))), baselines)
    assert more.behaviours["first_time"].item() in ([100] if usual < 32 else range(20, 101))
    assert surprise(more) > surprise(found)


def test_full_days_after_those_of_0_1_0_are_no_rise():
    days, _ = stored_by_0_1_0(fold(*(logons(day, range(80)) for day in range(20))), "logon", range(80))
    past = Days.concat([days, fold(*(logons(day, range(80)) for day in range(20, 28)))])
    seen = against(past, fold(logons(28, range(30)))).behaviours

    assert seen[*NOVELTY, "usual_marks", "marks_rise"].row(0) == (0, 0, 0, 0, 0, 80, 0)


@pytest.mark.parametrize(("before", "after", "kept"), [(10, 20, 20), (80, 100, None), (10, 9000, MAX_HASHED_VALUES)])
def test_events_join_a_day_of_0_1_0_in_any_order_and_batches(before, after, kept):
    day, _ = stored_by_0_1_0(fold(programs(0, range(before))), "process_start", range(before))
    classified = classify(programs(0, range(after)))
    whole = Days.fold(classified, day)

    for seed in range(4):
        parts = [day, *map(Days.fold, classified.sample(fraction=1, shuffle=True, seed=seed).iter_slices(after // 2))]
        merged = Days()
        for at in np.random.default_rng(seed).permutation(len(parts)):
            merged = Days.merge([merged, parts[at]])
        assert_frame_equal(merged.cells, whole.cells)
        assert_frame_equal(merged.hashed_values, whole.hashed_values)
    assert whole.hashed_values.height == (kept or whole.hashed_values.height) < after + 1
    assert whole.hashed_values["cut"].sum() == (kept != after)


@pytest.fixture(scope="module")
def busy_days():
    """500 distinct objects a day: the same ones, a choice from thousands, and mostly new ones."""
    rng = np.random.default_rng(5)
    choices = {
        "ana": lambda day: range(500 if day < 25 else 200),
        "bo": lambda day: rng.choice(3000, 500, replace=False).tolist(),
        "cy": lambda day: [*range(50), *range(450 * day + 50, 450 * day + 500)],
    }
    events = [one for user in choices for one in office_weeks(user, 4)]
    events += [one for day in range(26) for user, choose in choices.items() for one in programs(day, choose(day), user)]
    return sorted(events, key=lambda one: one["time"])


def test_the_embedded_service_scores_as_scan_does_under_another_key(busy_days, tmp_path, starter):
    events = parse(busy_days)
    with closing(SteppedSite(tmp_path, starter)) as site:
        for batch in events.iter_slices(7001):
            site.send(batch)
            site.wait()
            site.settle()

        assert site.scores() == pytest.approx(scan_scores(events, Site(), starter), abs=1e-4)


def test_a_cluster_scores_as_scan_does_under_another_key(busy_days, tmp_path, starter, kafka, redis, postgres):
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    with cluster.service() as service:
        scanned = scan_scores(parse(busy_days), Site(), starter)
        service.wait_until_ready()
        for at in range(0, len(busy_days), 7001):
            service.send(busy_days[at : at + 7001])

        assert service.scores(["ana", "bo", "cy"], database=cluster.database) == pytest.approx(scanned, abs=1e-4)
