import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from feditd.config import Site
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.days.corpus import Corpus
from feditd.stream.vocabulary.behaviours import NUMBER
from tests.logs import event, office_weeks, parse


def last_day(events, account="ana"):
    """Return a person's last day, and its behaviours by name."""
    with Corpus([parse(events)], Site()) as corpus:
        (share,) = corpus
        found = corpus.compare(share)
        found = found.take((found.days["person"] == corpus.identities.person(account)).arg_true().to_numpy())
    seen = {row["behaviour"]: row for row in found.behaviours.filter(row=found.days.height - 1).to_dicts()}
    return found.days.row(-1, named=True), {name: seen[number] for name, number in NUMBER.items() if number in seen}


def drive_each_weekday(user):
    return [{**one, "action": "drive_connect"} for one in office_weeks(user) if one["action"] == "logon"]


def test_night_logon_at_another_machine_is_outside_their_hours_and_a_first_time():
    day, seen = last_day([*office_weeks("ana"), event("ana", "2026-03-02 02:00", host="pc-bo")])

    assert (day["depth"], day["learning"]) == (40, False)
    assert [seen["logon"][name] for name in ("off_hours", "first_time", "not_own", "share")] == [1, 1, 1, 1]


def test_usual_logon_is_neither():
    _, seen = last_day([*office_weeks("ana"), event("ana", "2026-03-02 07:50", host="PC-ANA")])

    assert [seen["logon"][name] for name in ("off_hours", "first_time", "not_own")] == [0, 0, 0]
    assert seen["logon"]["usual"] == pytest.approx(math.log(2))


def test_days_on_which_a_source_was_silent_are_unknown_not_zero():
    first_drive = [*office_weeks("ana"), event("ana", "2026-03-02 10:00", "drive_connect")]

    assert last_day(first_drive)[1]["removable_drive"]["known"] == 0
    assert last_day([*first_drive, *drive_each_weekday("bo")])[1]["removable_drive"]["known"] == 40


def test_a_source_that_resumes_finds_the_habit_as_it_was():
    events = [*office_weeks("ana"), *drive_each_weekday("ana")[:15], event("ana", "2026-03-02 10:00", "drive_connect")]

    assert last_day(events)[1]["removable_drive"]["share"] > 0.9


def test_a_new_person_is_compared_with_their_peers():
    day, seen = last_day([*office_weeks("bo"), event("ana", "2026-03-02 09:00", "web_visit")])

    assert day["learning"]
    assert (seen["web_visit"]["share"], seen["web_visit"]["usual"]) == (1, 2)


def test_a_day_sees_neither_the_future_nor_the_rest_of_its_batch(company):
    with Corpus([company.events], company.site) as corpus:
        (share,) = corpus
    whole = compare(share.days, Baselines.of(share.days), corpus.peers)
    for row in range(0, whole.days.height, 61):
        key = whole.days.select("person", "day")[row]
        past = share.days.only(share.days.keys().filter(pl.col("day") < key["day"][0], person=key["person"][0]))
        alone = compare(share.days.only(key), Baselines.of(past), corpus.peers)

        assert_frame_equal(alone.days, whole.take([row]).days)
        assert_frame_equal(alone.behaviours, whole.take([row]).behaviours)
