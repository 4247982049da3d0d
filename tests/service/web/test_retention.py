"""How long days are kept, and that housekeeping goes on whatever one of its jobs does."""

import pytest

from feditd.alerts.findings.scores import scores
from feditd.dates import to_date
from feditd.service.roles.housekeeping import role
from feditd.stream.archive.events import chunks
from feditd.stream.state.archive import days
from tests.logs import event
from tests.service.web.site import DAY_S, WHY


def kept(console):
    names = {person: console.runtime.people.name(person) for person in {row.person for row in console.rows(days)}}
    evidence = {names[row.person] for row in console.rows(chunks)}
    return evidence, {names[row.person] for row in console.rows(scores)}, set(names.values())


def store(console, account, day):
    console.send([event(account, f"{day} 09:00")])
    console.wait(700)
    console.settle()
    console.sweep()


@pytest.mark.parametrize("days_ahead", [400, -400], ids=["a wrong clock", "a straggler"])
def test_one_early_event_shortens_the_retention_of_nobody_elses_day(open_console, database, days_ahead):
    console = open_console(database)
    day = to_date(int(console.now // DAY_S) + days_ahead)
    store(console, "early", day)
    console.now += 400 * DAY_S
    store(console, "ana", day)
    console.sweep(days=2)
    assert kept(console) == ({"ana"}, {"ana"}, {"ana", "early"})

    console.sweep(days=179)
    assert kept(console) == (set(), {"ana"}, {"ana"})


def test_a_day_is_kept_while_a_score_depends_on_it(open_console, database):
    console = open_console(database)
    store(console, "ana", "2026-03-02")
    console.now += 400 * DAY_S
    store(console, "ana", "2026-03-03")
    console.sweep(days=200)
    assert len(console.rows(days)) == 2

    console.sweep(days=300)
    assert console.rows(days) == []


def test_someone_whom_only_the_site_file_lists_breaks_neither_housekeeping_nor_their_page(open_console, tmp_path):
    (tmp_path / "staff.csv").write_text("user,team\nbo,Sales\n")
    console = open_console(directory=tmp_path / "staff.csv", people={"ana": {}}, privacy={"second_person": False})
    number, analyst = console.leak("ana"), console.hire("sam")
    console.sweep()
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)

    assert analyst.read(f"people/{console.pseudonym('ana')}/identity")["account"] == "ana"
    assert analyst.get(f"/incidents/{number}").status_code == 200


@pytest.mark.parametrize("broken", ["send_responses", "forget_people", "forget_rejected"])
def test_a_job_that_fails_stops_no_other_and_is_tried_again(console, monkeypatch, broken):
    store(console, "ana", "2026-03-02")
    with console.runtime.database.write() as connection:
        console.runtime.people.erase(connection, console.person("bo"))
    with monkeypatch.context() as patched:
        patched.setattr(role, broken, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            console.sweep(days=181)
        with pytest.raises(ZeroDivisionError):
            console.housekeeper.step()

    assert kept(console) == (set(), {"ana"}, {"ana"})
    assert not console.housekeeper.step()
