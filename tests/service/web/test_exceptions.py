"""An exception covers the day that it was made for when that day comes again, and no more than that."""

import pytest

from feditd.alerts.findings.suppressions import exceptions
from feditd.alerts.incidents.incidents import incidents
from tests.logs import event, night_leak, office_weeks
from tests.service.web.site import DAY_S, WHY


def excepted(console, analyst, *signs, days=30):
    console.now += 1
    analyst.do("POST", "exceptions", person=console.pseudonym("ana"), signs=signs, days=days, **WHY)
    console.now += 1


def test_the_same_night_again_opens_nothing_even_while_it_arrives_but_a_theft_beside_it_does(open_console):
    console = open_console(rules={"copies": {"when": "copy_to_removable > 3"}})
    analyst, number = console.hire("sam"), console.leak("ana")
    (finding,) = analyst.read("findings", status="raised")
    rules = [f"rule:{rule['name']}" for rule in finding["rules"]]
    excepted(console, analyst, *(reason["behaviour"] for reason in finding["reasons"]), *rules)
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)

    for day in ("2026-03-03", "2026-03-04", "2026-03-05"):
        night = list(night_leak("ana", day))
        for part in (night[:1], night[1:2], night[2:]):
            console.send(part)
            console.settle()
    assert [row.status for row in console.rows(incidents)] == ["closed"]
    assert len(analyst.read("findings", status="excepted")) >= 3

    console.send([*night_leak("ana", "2026-03-06"), event("ana", "2026-03-06 04:00", "tamper")])
    console.settle()
    assert [row.status for row in console.rows(incidents)] == ["open"]


@pytest.mark.parametrize(("logons", "status"), [(4, "closed"), (6, "closed"), (7, "open")])
def test_another_reason_is_covered_up_to_half_as_much_again_as_the_excepted_day_had(console, logons, status):
    analyst = console.hire("sam")
    number = console.flag("ana", "2026-03-01", upload=3, beside={"logon": 4})
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    excepted(console, analyst, "upload")

    console.flag("ana", upload=3, logon=logons)

    assert [row.status for row in console.rows(incidents)] == [status]


def test_a_reason_that_was_left_out_of_an_exception_is_not_expected(console):
    analyst = console.hire("sam")
    ticked = dict.fromkeys(("upload", "logon", "logoff", "share", "archive"), 1)
    number = console.flag("ana", "2026-03-01", **ticked, download=9)
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    excepted(console, analyst, *ticked)

    console.flag("ana", download=9)

    assert [row.status for row in console.rows(incidents)] == ["open"]


def test_saving_again_extends_an_exception_and_never_shortens_it(open_console, database):
    console = open_console(database)
    sam, lee = console.hire("sam"), console.hire("lee")
    console.flag("ana")
    excepted(console, sam, "upload", days=10)
    excepted(console, sam, "upload", days=10)
    excepted(console, lee, "upload", "logon", days=20)
    excepted(console, sam, "upload", days=5)

    left = [(row.sign, row.owner, round((row.expires_at - console.now) / DAY_S)) for row in console.rows(exceptions)]
    assert sorted(left) == [("logon", "lee", 20), ("upload", "lee", 20)]


@pytest.mark.parametrize("earlier", [[], ["2026-01-14"]])
def test_first_tampering_is_found_where_admin_events_are_rare(console, earlier):
    console.send(
        [*office_weeks("ana"), *(event("bo", f"{day} 10:00", "account_change") for day in earlier)], live=False
    )
    console.send([event("ana", "2026-03-02 23:10", "tamper"), *night_leak("ana")])
    console.settle()

    analyst = console.hire("sam")
    (finding,) = analyst.read("findings", person=console.pseudonym("ana"), since="2026-03-02")
    texts = {reason["behaviour"]: reason["text"] for reason in finding["reasons"]}
    assert "first_tampering" in [rule["name"] for rule in finding["rules"]]
    assert texts["tampering"].endswith("never before in 40 days")
    assert texts["upload"].endswith("this kind of log covers 0 of their 40 days, too few to compare")


def test_the_chart_beside_a_reason_has_its_usual_count(console):
    days = sorted({one["time"][:10] for one in office_weeks("ana")})
    counts = {day: 2 if at % 3 else 90 for at, day in enumerate(days)} | {"2026-03-02": 3000}
    reads = [event("ana", f"{day} 10:00", "file_read") for day, count in counts.items() for _ in range(count)]
    console.send([*office_weeks("ana"), *reads, *night_leak("ana")])
    console.settle()

    analyst, person = console.hire("sam"), console.pseudonym("ana")
    (finding,) = analyst.read("findings", person=person, since="2026-03-02")
    charted = {one["behaviour"]: one["usual"] for one in analyst.read(f"people/{person}/days/2026-03-02")["activities"]}
    stated = {reason["behaviour"]: reason["usual"] for reason in finding["reasons"] if reason["count"]}
    assert stated.items() <= charted.items()
    assert stated["file_read"] > 2  # the median
    assert f"usual: {stated['file_read']:.0f}<" in analyst.get(f"/incidents/{finding['incident']}").text
