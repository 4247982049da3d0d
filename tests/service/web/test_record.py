"""What a verdict was about stays on record, and a change is refused if it was made on another state."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import REGISTRY

from feditd.alerts.findings.findings import findings
from feditd.alerts.incidents.incidents import closings, incidents
from feditd.service.monitoring.collectors import measuring
from feditd.service.web.console.rendering import TEMPLATES
from tests.logs import night_leak, office_weeks
from tests.service.web.site import DAY_S, WHY


def close(analyst, number, resolution, **more):
    return analyst.post(f"incidents/{number}/close", json={"resolution": resolution, **WHY, **more}).status_code


def test_a_critical_incident_that_is_closed_as_benign_stays_critical_and_takes_no_budget(open_console, database):
    console = open_console(database)
    analyst, number = console.hire("sam"), console.flag("ana", severity="critical")
    (before,) = analyst.listed()
    close(analyst, number, "benign")
    analyst.do("POST", "watchlists", watchlist="leavers", person=console.pseudonym("ana"), days=9)
    console.flag("ana", severity=None)

    queue = analyst.read("incidents", view="closed")
    with zipfile.ZipFile(io.BytesIO(analyst.do("POST", f"incidents/{number}/export", **WHY).content)) as export:
        exported = json.loads(export.read("incident.json"))["incident"]
    for after in (*queue["incidents"], exported):
        assert (after["severity"], after["findings"], after["title"], after["risk"]) == (
            "critical",
            1,
            before["title"],
            0,
        )
    assert queue["budget_left"] == queue["budget"]


def test_each_closing_counts_towards_precision_until_its_person_is_erased(console):
    analyst = console.hire("sam")
    for account, resolution in (("ana", "confirmed"), ("bo", "confirmed"), ("cy", "benign"), ("di", "benign")):
        close(analyst, console.flag(account), resolution)
    console.flag("ana", "2026-03-03")
    analyst.do("POST", f"incidents/{console.incident_of('bo')}/reopen", **WHY)
    with measuring(console.runtime):
        assert REGISTRY.get_sample_value("feditd_analyst_precision") == 0.5

    console.now += DAY_S
    close(analyst, console.incident_of("ana"), "inconclusive")
    assert console.rows(closings)[-1].closed_at - console.rows(closings)[-1].opened_at == DAY_S
    console.hire("kim", "privacy_officer").do("POST", "erasures", person="ana", reference="4711")
    assert [row.resolution for row in console.rows(closings)] == ["confirmed", "benign", "benign"]


@pytest.mark.parametrize("label_first", [True, False])
def test_a_label_that_flags_a_later_day_neither_reopens_nor_blocks_closing(open_console, label_first):
    console = open_console(rules={"first_leak": {"when": "web_leak_first"}})
    ordinary_visit = [one | {"time": "2026-03-03 10:15"} for one in night_leak("ana") if one["action"] == "upload"]
    console.send([*office_weeks("ana"), *night_leak("ana"), *ordinary_visit])
    console.settle()
    analyst, number = console.hire("sam"), console.incident_of("ana")
    as_of = analyst.read(f"incidents/{number}")["as_of"]

    def label():
        console.now += 1
        analyst.do("PUT", f"people/{console.pseudonym('ana')}/days/2026-03-02/label", verdict="malicious", **WHY)
        console.settle()

    if label_first:
        label()
    assert close(analyst, number, "confirmed", as_of=as_of) == 204
    if not label_first:
        label()

    assert [row.status for row in console.rows(incidents)] == ["closed"]
    assert sum("first_leak" in str(row.rules) for row in console.rows(findings)) == 2


def test_of_two_changes_on_one_state_at_once_one_is_refused(open_console, database):
    console = open_console(database)
    number, analysts = console.leak("ana"), {name: console.hire(name) for name in ("sam", "lee")}
    label = f"people/{console.pseudonym('ana')}/days/2026-03-02/label"

    def work(name):
        return [
            analysts[name].put(f"{label}?expected=", json={"verdict": "benign", **WHY}).status_code,
            analysts[name].put(f"incidents/{number}/assignee?expected=", json={"assignee": name}).status_code,
        ]

    with ThreadPoolExecutor() as threads:
        assert [sorted(pair) for pair in zip(*threads.map(work, analysts), strict=True)] == [[204, 409]] * 2


def test_a_colleagues_exception_watch_or_closing_is_not_undone_from_an_earlier_state(console):
    sam, lee, number, person = console.hire("sam"), console.hire("lee"), console.flag("ana"), console.pseudonym("ana")
    watch = {"watchlist": "leavers", "person": person, "days": 9}
    as_of = sam.read(f"incidents/{number}")["as_of"]
    for analyst, days in ((sam, 3), (lee, 30)):
        console.now += 1
        analyst.do("POST", "exceptions", person=person, signs=["upload"], days=days, **WHY)
        analyst.do("POST", "watchlists", **watch)
    close(lee, number, "confirmed")

    stale = [
        sam.delete("exceptions/1?expected=sam"),
        sam.delete(f"watchlists/leavers/{person}?expected=sam"),
        sam.post("watchlists?expected=", json=watch),
        sam.post(f"incidents/{number}/reopen", json={"as_of": as_of, **WHY}),
        console.hire("kim", "privacy_officer").delete("identity-destination?expected=siem"),
    ]

    assert [response.status_code for response in stale] == [409] * 5
    assert [sam.read(path)[0][who] for path, who in (("exceptions", "owner"), ("watchlists", "added_by"))] == [
        "lee"
    ] * 2
    lee.do("POST", f"incidents/{number}/reopen", **WHY)
    assert close(sam, number, "benign", as_of=as_of) == 409


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"signs": []}, "signs: choose at least 1"),
        ({"signs": [7]}, "signs: must be text"),
        ({"reason": "  "}, "reason: must not be blank"),
        ({"reason": "x" * 2001}, "reason: may have at most 2,000 characters"),
        ({"days": "soon"}, "days: must be a whole number"),
        ({"days": 0}, "days: must be at least 1"),
        ({"person": "a\x00"}, "person: has a character that is not allowed"),
        ({"weeks": 1}, "weeks: is not a field of this request"),
    ],
)
def test_bad_input_is_refused_in_plain_words(console, wrong, said):
    body = {"person": "P-1", "signs": ["upload"], "days": 3, **WHY} | wrong

    assert console.hire("sam").post("exceptions", json=body).json() == {"detail": said}


def test_a_count_in_the_hour_grid_has_three_characters_at_most():
    counts = {999: "999", 1000: "1k", 99_999: "99k", 100_000: ".1M", 999_999: ".9M", 12_345_678: "12M", 10**8: ".1G"}

    assert {count: TEMPLATES.filters["short"](count) for count in counts} == counts
