"""A person's timeline: bursts, marks and filters, and their colleagues beside each reason."""

import random
from collections import Counter

import pytest
from playwright.sync_api import expect

from feditd.alerts.investigation import timeline
from tests.logs import event, night_leak, office_weeks
from tests.service.web.browser import HOSTILE, click, follow, photograph
from tests.service.web.cases import DAY, checkpoint, theft
from tests.service.web.site import WHY


def test_bursts_are_folded_and_the_unusual_is_marked(console):
    console.send(
        [*office_weeks("ana.silva"), *(one | {"action": "download"} for one in office_weeks("bo"))], live=False
    )
    checkpoint(console)
    blocked = [
        event("ana.silva", f"{DAY} 15:0{n}", "upload", target="https://mega.nz/", outcome="blocked") for n in range(5)
    ]
    console.send([*theft(), *blocked, *night_leak("ana.silva"), event("ana.silva", f"{DAY} 09:00", host="pc-other")])
    console.flag("ana.silva", download=802)
    analyst, path = console.hire("sam"), f"people/{console.pseudonym('ana.silva')}/timeline"

    found = analyst.read(path, since="2026-02-27")
    friday, monday = ([one for one in found["entries"] if one["day"] == day] for day in ("2026-02-27", DAY))

    assert [one["text"] for one in monday if "count" in one] == [
        "802 downloads from 3 libraries, 2.1 GB, 14:02 to 14:51",
        "5 blocked uploads to 1 site, 15:00 to 15:04",
        "6 file copies, 23:41 to 23:46",
    ]
    assert [(one["time"], one["unusual"]) for one in monday[:2]] == [
        ("09:00:00", ["new_value"]),
        ("14:02:00", {"reason": 802, "first_time": 802}),
    ]
    assert [one["unusual"] for one in monday[-3::2]] == [["off_hours"], ["first_time", "new_value", "off_hours"]]
    assert [one["unusual"] for one in friday] == [[]] * 8
    assert analyst.read(path, unusual=True)["entries"] == monday
    assert analyst.read(path, behaviour="download")["entries"] == [monday[1]]
    assert (found["masked"], found["next"], "silva" in str(found)) == (True, None, False)


@pytest.mark.parametrize("at_once", [7, 20_000])
def test_pages_of_the_timeline_hold_each_event_once_and_bursts_lead_to_theirs(console, monkeypatch, at_once):
    monkeypatch.setattr(timeline, "_EVENTS_AT_ONCE", at_once)
    chance = random.Random(at_once)
    sent = [
        event(
            "ana",
            f"2026-03-0{chance.randint(1, 5)} {chance.choice([9, 9, 9, 14])}:{chance.randrange(60):02}:00",
            chance.choice(["download", "download", "logon", "upload"]),
            outcome=chance.choice(["success"] * 5 + ["failure"]),
        )
        for _ in range(200)
    ]
    for some in (sent[::3], sent[1::3]):
        console.send(some)
        checkpoint(console)
    console.send(sent[2::3])
    analyst, path = console.hire("sam"), f"people/{console.pseudonym('ana')}"

    whole, paged, since = analyst.read(f"{path}/timeline", limit=1000)["entries"], [], ""
    while since is not None:
        page = analyst.read(f"{path}/timeline", since=since, limit=20)
        paged, since = [*paged, *page["entries"]], page["next"]
        assert len(page["entries"]) < len(whole)
    bursts = [one for one in whole if "count" in one]

    assert paged == whole
    assert Counter((one["day"], one["action"]) for one in whole for _ in range(one.get("count", 1))) == Counter(
        (one["time"][:10], one["action"]) for one in sent
    )
    assert len(bursts) > 5
    for burst in bursts[:4]:
        its = {name: burst[name] for name in ("action", "outcome", "end")} | {"start": burst["time"]}
        assert len(analyst.read(f"{path}/events", since=burst["day"], until=burst["day"], **its)) == burst["count"]
    uploads = [one for one in analyst.read(f"{path}/events", limit=1000) if one["action"] == "upload"]
    assert analyst.read(f"{path}/events", action="upload", offset=11, limit=17) == uploads[11:28]


def test_colleagues_are_the_team_unless_that_is_too_small_to_tell(open_console, tmp_path):
    teams = {f"sales{n}": "Sales" for n in range(6)} | {"chief": "Board", "deputy": "Board"}
    teams |= {f"lab{n}": "Lab" for n in range(12)}
    (tmp_path / "people.csv").write_text("user,department\n" + "".join(f"{u},{t}\n" for u, t in teams.items()))
    console = open_console(directory=tmp_path / "people.csv")
    counts = {"Sales": 30, "Board": 77, "Lab": 0}
    for user, team in teams.items():
        uploads = [event(user, f"{DAY} 10:00", "upload")] * counts[team]
        console.send(
            [event(user, f"{DAY} 09:00"), *uploads, *[event(user, f"{DAY} 11:00", "share")] * (user == "sales1")]
        )
    console.settle()
    analyst = console.hire("sam")

    def compared(user):
        console.flag(user, upload=1, share=1)
        return analyst.read(f"people/{console.pseudonym(user)}/days/{DAY}")["colleagues"]

    assert compared("sales0") == {
        "upload": {"share": "most", "share_that_day": "most", "usual": 30},
        "share": {"share": "few", "share_that_day": "few", "usual": None},
    }
    assert compared("lab0")["upload"] == {"share": "none", "share_that_day": "none", "usual": None}
    assert compared("chief")["upload"] == {"share": "many", "share_that_day": "many", "usual": 30}


def test_a_site_of_few_people_is_compared_with_nobody(console):
    console.send([event(user, f"{DAY} 10:00", "upload") for user in ("ana", "bo", "cy", "di", "ed")])
    console.settle()
    console.flag("ana")

    assert console.hire("sam").read(f"people/{console.pseudonym('ana')}/days/{DAY}")["colleagues"] == {}


def test_from_a_reason_to_the_timeline_and_into_a_burst(open_console, browse):
    console = open_console(privacy={"second_person": False})
    colleagues = [one for n in range(6) for one in theft(f"colleague{n}", 40, "2026-02-26")]
    console.send([*office_weeks("ana.silva"), *colleagues], live=False)
    deleted = event("ana.silva", f"{DAY} 23:55", "file_delete", target=HOSTILE, operation="FileDeleted", country="NL")
    console.send([*theft(), *night_leak("ana.silva"), deleted])
    console.settle()
    number, analyst = console.incident_of("ana.silva"), console.hire("sam")
    page = browse(analyst, f"/incidents/{number}")
    expect(page.locator("#reasons li", has_text="Downloaded files")).to_contain_text(
        "Colleagues: most do this, 40 a day"
    )
    expect(page.locator("#reasons line.colleagues")).to_have_count(1)
    photograph(page, "colleagues")

    follow(page, "Timeline")
    expect(page.locator(".unusual", has_text="802 downloads from 3 libraries")).to_contain_text("behind a finding")
    expect(page.locator("#events")).to_contain_text("operation: FileDeleted · country: NL")
    assert "silva" not in page.content()
    photograph(page, "timeline")
    follow(page, "A week earlier")
    expect(page.locator(".date")).to_have_count(6)
    page.get_by_label("Only unusual").check()
    click(page, "Show")
    expect(page.locator(".date")).to_have_text([f"Monday {DAY}"])
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)
    page.reload()
    expect(page.locator("#events")).to_contain_text(HOSTILE)
    follow(page, "802 downloads")
    expect(page.locator("#events")).to_contain_text("1 to 100 of 802")
    expect(page.locator("tbody tr").first).to_contain_text("design0.docx")
    photograph(page, "burst")
