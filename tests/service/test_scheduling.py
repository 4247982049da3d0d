"""Which of the pending scoring goes into the next round."""

import pytest

from feditd.alerts.findings.scores import request_rescore
from feditd.service.roles.scorer.scheduler import Scheduler
from tests.logs import event, night_leak, office_weeks


def test_a_round_takes_few_people_when_each_has_a_long_history_to_score(site):
    people = [f"p{number}" for number in range(40)]
    site.send([event(user, f"{day} 09:00") for user in people for day in ("2025-10-01", "2026-03-02")], live=False)

    assert site.scorer_worker.step() == 12  # of 153 dates each
    assert len(site.scores()) == 80


def test_rounds_shrink_only_while_they_might_outlast_their_lease(site):
    site.send([event(f"p{number}", "2026-03-02 09:00", "logoff") for number in range(1000)])
    scheduler, sizes = Scheduler(site.runtime), []
    for seconds in (3, 100, 100, 0.05, 0.05):
        taken = scheduler.take()
        sizes.append(len(taken[0].pending))
        scheduler.note_duration(taken, seconds)

    assert sizes == [360, 360, 37, 4, 360]


def test_urgent_changes_keep_neither_other_changes_nor_requests_waiting(site):
    site.send(office_weeks("ana"), live=False)
    site.wait(30 * 86_400)
    site.settle()
    site.send([event(f"p{number}", "2026-03-02 09:00") for number in range(1500)])
    site.send([event("ana", "2026-03-02 08:40", host="pc-ana")])
    with site.runtime.database.write() as connection:
        request_rescore(connection, site.person("bo"), 20_000, 20_000)

    (work,) = Scheduler(site.runtime).take()

    assert {site.person("ana"), site.person("bo")} < work.pending.keys()
    assert len(work.pending) < 500


def test_an_attack_is_scored_before_a_crowd_that_only_logged_on(site):
    site.send([*(event(f"p{number}", "2026-03-02 09:00") for number in range(1500)), *night_leak("ana")])
    (work,) = Scheduler(site.runtime).take()

    assert len(work.pending) < 500
    assert next(iter(work.pending)) == site.person("ana")


@pytest.mark.parametrize("lost", [False, True], ids=["closed", "rebuilt"])
@pytest.mark.parametrize(
    ("events", "urgent"),
    [
        ([event("ana", "2026-03-02 08:40", host="pc-ana")], False),
        ([event("ana", "2026-03-02 03:40", host="pc-ana")], True),
        ([event("ana", "2026-03-02 08:40", host="pc-ana")] * 3, True),
        ([event("ana", "2026-03-02 08:40", "drive_connect")], True),
        ([event("new", "2026-03-02 08:40", host="pc-new")], True),
    ],
    ids=["as usual", "at night", "more often", "never before", "no history"],
)
def test_only_a_change_outside_their_routine_is_pressing(site, lost, events, urgent):
    site.send(office_weeks("ana"))
    site.wait(30 * 86_400)
    site.settle()
    if lost:
        site.lose_hot_state()
        site.restart()
        site.settle()
    site.send(events)

    assert [site.runtime.state.count(0, table) for table in ("owed_soon", "owed")] == [urgent, not urgent]


def test_rounds_are_few_while_a_backlog_is_counted(site, monkeypatch):
    monkeypatch.setattr("feditd.service.roles.scorer.scheduler._BACKLOG_BATCH", 9)

    def rounds(users):
        found = []
        for user in users:
            site.now += 0.5
            site.send(list(night_leak(user)) if user.startswith("many") else [event(user, "2026-03-02 09:00")])
            found.append(int(site.scorer_worker.step() > 0))
        return found

    assert rounds(f"many{number}" for number in range(10)) == [1, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    assert rounds(f"few{number}" for number in range(3)) == [0, 1, 1]
