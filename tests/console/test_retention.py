"""How long days are kept, and that housekeeping goes on whatever one of its jobs does."""

import pytest

from feditd.alerts.scores import scores
from feditd.service import housekeeping
from feditd.stream.archive import days
from feditd.stream.days import to_date
from tests.console.office import DAY_S, WHY
from tests.logs import event


def kept(office):
    names = {person: office.runtime.people.name(person) for person in {row.person for row in office.rows(days)}}
    evidence = {names[row.person] for row in office.rows(days) if row.evidence}
    return evidence, {names[row.person] for row in office.rows(scores)}, set(names.values())


def store(office, account, day):
    office.send([event(account, f"{day} 09:00")])
    office.wait(700)
    office.settle()
    office.sweep()


@pytest.mark.parametrize("days_ahead", [400, -400], ids=["a wrong clock", "a straggler"])
def test_one_early_event_shortens_the_retention_of_nobody_elses_day(open_office, database, days_ahead):
    office = open_office(database)
    day = to_date(int(office.now // DAY_S) + days_ahead)
    store(office, "early", day)
    office.now += 400 * DAY_S
    store(office, "ana", day)
    office.sweep(days=2)
    assert kept(office) == ({"ana"}, {"ana"}, {"ana", "early"})

    office.sweep(days=179)
    assert kept(office) == (set(), {"ana"}, {"ana"})


def test_a_day_is_kept_while_a_score_depends_on_it(open_office, database):
    office = open_office(database)
    store(office, "ana", "2026-03-02")
    office.now += 400 * DAY_S
    store(office, "ana", "2026-03-03")
    office.sweep(days=200)
    assert len(office.rows(days)) == 2

    office.sweep(days=300)
    assert office.rows(days) == []


def test_someone_whom_only_the_site_file_lists_breaks_neither_housekeeping_nor_their_page(open_office, tmp_path):
    (tmp_path / "staff.csv").write_text("user,team\nbo,Sales\n")
    office = open_office(directory=tmp_path / "staff.csv", people={"ana": {}}, privacy={"second_person": False})
    number, analyst = office.leak("ana"), office.hire("sam")
    office.sweep()
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)

    assert analyst.read(f"people/{office.pseudonym('ana')}/identity")["account"] == "ana"
    assert analyst.get(f"/incidents/{number}").status_code == 200


@pytest.mark.parametrize("broken", ["send_responses", "forget_people", "forget_rejected"])
def test_a_job_that_fails_stops_no_other_and_is_tried_again(office, monkeypatch, broken):
    store(office, "ana", "2026-03-02")
    with office.runtime.database.write() as connection:
        office.runtime.people.erase(connection, office.person("bo"))
    with monkeypatch.context() as patched:
        patched.setattr(housekeeping, broken, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            office.sweep(days=181)
        with pytest.raises(ZeroDivisionError):
            office.housekeeper.step()

    assert kept(office) == (set(), {"ana"}, {"ana"})
    assert not office.housekeeper.step()
