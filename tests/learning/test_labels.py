from datetime import date

import pytest

from feditd.alerts.findings.labels import current_labels, label_history, labels
from feditd.config import PersonSettings, Site
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.learning.examples import gather_site
from tests.logs import night_leak, office_weeks

FIRST, SECOND = date(2026, 3, 2), date(2026, 3, 4)
on_both = pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def two_leaks(site):
    site.send([*office_weeks("ana"), *office_weeks("bo"), *night_leak("ana", FIRST), *night_leak("ana", SECOND)])
    site.wait(200_000)
    site.settle()


def history(site, account):
    person = site.person(account)
    seal = site.runtime.people.seals([person])[person]
    with site.runtime.database.read() as connection:
        return [(label.verdict, label.state, label.reason) for label in label_history(connection, seal, person)]


@on_both
def test_malicious_day_leaves_the_baseline_until_the_label_is_undone(site):
    before = site.scores()

    site.label("ana", FIRST, "malicious")
    changed = {key for key, score in site.scores().items() if score != pytest.approx(before[key], abs=1e-7)}
    site.undo("ana", FIRST)

    assert changed == {("ana", str(SECOND))}
    assert site.scores() == pytest.approx(before, abs=1e-6)


def test_benign_and_unsure_days_stay_in_the_baseline(site):
    site.label("ana", FIRST, "benign")
    site.label("ana", FIRST, "unsure")

    assert site.scorer_worker.step() == 0


@on_both
def test_undo_brings_back_the_label_before(site):
    site.label("ana", FIRST, "benign", "a backup")
    site.label("ana", FIRST, "malicious", "it was not")

    assert site.undo("ana", FIRST) == "benign"
    assert history(site, "ana") == [("malicious", "undone", "it was not"), ("benign", "current", "a backup")]
    assert site.undo("ana", FIRST) is None
    with pytest.raises(InputError, match="no label"):
        site.undo("ana", FIRST)


@pytest.mark.parametrize(("day", "reason"), [(FIRST, " "), (FIRST, "x" * 2001), (date(2026, 3, 3), "no events")])
def test_label_needs_a_reason_and_a_day_with_events(site, day, reason):
    with pytest.raises(InputError):
        site.label("ana", day, "malicious", reason)

    assert site.rows(labels) == []


def test_reason_rests_sealed_and_goes_with_the_person(site):
    site.label("ana", FIRST, "malicious", "Ana Silva admitted it")
    assert "Silva" not in repr(site.rows(labels))

    with site.runtime.database.write() as connection:
        site.runtime.people.erase(connection, site.person("ana"))
    site.wait(90)
    site.scorer_worker.step()

    assert site.rows(labels) == []


def test_merged_person_keeps_their_malicious_label(site):
    day = date(2026, 2, 2)
    site.label("ana", day, "malicious", "hers")
    site.label("bo", day, "benign", "his")

    site.restart(Site(people={"bo": PersonSettings(aliases=("ana",))}))
    site.wait()
    site.settle()

    assert sorted(history(site, "bo")) == [("benign", "replaced", "his"), ("malicious", "current", "hers")]
    with site.runtime.database.read() as connection:
        assert current_labels(connection)["person"].to_list() == [site.person("bo")]


def test_gathered_days_are_the_ones_that_the_scorer_saw(site, starter):
    site.label("ana", FIRST, "malicious")
    site.label("ana", SECOND, "malicious")
    site.label("bo", date(2026, 1, 6), "benign")
    site.label("bo", date(2026, 2, 26), "unsure")
    stored, names = site.scores(), {site.person(name): name for name in ("ana", "bo")}

    examples = gather_site(site.runtime.shards, site.now, recent_days=9, cuts=0)

    rows = examples.days.select("person", "day", "reviewed", "malicious").rows()
    found = {(names[person], str(to_date(day))): (reviewed, bad) for person, day, reviewed, bad in rows}
    # Ana's other days are too near her malicious ones to stand for ordinary days.
    assert found == {
        ("ana", str(FIRST)): (True, True),
        ("ana", str(SECOND)): (True, True),
        ("bo", "2026-01-06"): (True, False),
        **dict.fromkeys([("bo", f"2026-02-{day}") for day in (24, 25, 27)], (False, False)),
    }
    assert starter.score(examples.deviations).tolist() == pytest.approx([stored[key] for key in found], abs=1e-5)


def test_gathering_keeps_to_its_limit(site):
    examples = gather_site(site.runtime.shards, site.now, most_days=45, cuts=0)

    assert examples.days["person"].n_unique() == 1
