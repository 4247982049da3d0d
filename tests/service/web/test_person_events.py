"""Reading the archive: the route, the day, its pages, the export, and `scan --alerts` beside them."""

import csv
import io
import json
import zipfile
from collections import Counter

import pytest
import sqlalchemy as sa

from feditd.detector.scoring.reasons import lead_up
from feditd.stream.archive import events as archive
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.service.web.site import WHY

DAY = "2026-03-02"


def downloads(count, day=DAY, user="ana.silva"):
    """Seven a second, so that pages end within a second."""
    times = (f"{day} 22:{n // 420:02}:{n // 7 % 60:02}" for n in range(count))
    return [event(user, time, "download", target=f"plans/{n}.docx", host="pc-7") for n, time in enumerate(times)]


def checkpoint(console):
    console.wait(3600)
    console.wait(3600)
    assert console.rows(archive.chunks)


def export(analyst, number):
    with zipfile.ZipFile(io.BytesIO(analyst.do("POST", f"incidents/{number}/export", **WHY).content)) as files:
        rows = list(csv.DictReader(io.StringIO(files.read("events.csv").decode())))
        return rows, json.loads(files.read("incident.json")), files.read("report.html").decode()


@pytest.fixture
def console(open_console):
    return open_console(privacy={"second_person": False})


def test_pages_hold_each_event_once_in_one_order_wherever_it_is_stored(open_console, database, monkeypatch):
    monkeypatch.setattr(archive, "MOST_EVENTS", 50)
    console = open_console(database, privacy={"second_person": False})
    sent = [*downloads(30, "2026-03-01"), *downloads(300), event("ana.silva", "2026-03-03 09:00")]
    for some in (sent[::3], sent[1::3]):
        console.send(some)
        checkpoint(console)
    console.send(sent[2::3])
    analyst, path = console.hire("sam"), f"people/{console.pseudonym('ana.silva')}/events"
    analyst.do("POST", f"incidents/{console.flag('ana.silva')}/reveal", **WHY)

    whole = analyst.read(path, limit=1000)
    paged = [one for offset in range(0, 400, 40) for one in analyst.read(path, limit=40, offset=offset)]
    checkpoint(console)

    assert whole == paged == analyst.read(path, limit=1000)
    assert [f"{one['day']} {one['time']}" for one in whole[:-1]] == [one["time"] for one in sent[:-1]]
    assert Counter(one.get("target") for one in whole) == Counter(one.get("target") for one in sent)
    assert analyst.read(path, since=DAY, until=DAY, limit=1000) == whole[30:330]
    assert analyst.read(path, behaviour="download", offset=325) == whole[325:330]
    assert analyst.read(path, behaviour="logon") == whole[330:]
    assert analyst.read(path, offset=1 << 40) == analyst.read(path, until="1900-01-01") == []


def test_dates_before_a_page_are_not_unpacked(console, monkeypatch):
    console.send([*downloads(30, "2026-03-01"), *downloads(30), *downloads(30, "2026-03-03")])
    checkpoint(console)
    unpacked, unpack = [], archive.unpack_chunks
    monkeypatch.setattr(archive, "unpack_chunks", lambda *given: unpacked.append(unpack(*given)) or unpacked[-1])

    page = console.hire("sam").read(f"people/{console.pseudonym('ana.silva')}/events", offset=30, limit=30)

    assert ({one["day"] for one in page}, sum(map(len, unpacked))) == ({DAY}, 30)


def test_bad_filters_are_named(console):
    console.flag("ana")
    analyst, path = console.hire("sam"), f"people/{console.pseudonym('ana')}/events"

    for query, said in {
        "behaviour=downlod": "behaviour: 'downlod' is not one of account_change, ",
        "since=2026-03-03&until=2026-03-02": "since: 2026-03-03 is after until, 2026-03-02",
        "since=monday": "since: ",
        "limit=10001": "limit: ",
    }.items():
        answer = analyst.get(f"{path}?{query}")
        assert (answer.status_code, answer.json()["detail"][: len(said)]) == (422, said)
    assert analyst.get("people/P-00000000000000ff/events").status_code == 404
    assert analyst.read(path, since="", behaviour="") == []


def test_no_field_names_the_person_until_a_reveal(console):
    named = {"id": "silva-1", "host": "pc-silva", "address": "192.0.2.77"}
    mailboxes = ";".join(f"friend{n}@mail.silva.example" for n in range(500))
    console.send(
        [
            event("ana.silva", f"{DAY} 09:00", category="remote", outcome="failure", **named),
            event("ana.silva", f"{DAY} 09:01", "mail_send", target=mailboxes, attachments=2, **named),
            event("ana.silva", f"{DAY} 09:02", "web_visit", target="https://a.example/" + "silva/" * 999, **named),
            event("ana.silva", f"{DAY} 09:03", "web_visit", category="Blog of Silva"),
        ]
    )
    number, person = console.flag("ana.silva", web_visit=2), console.pseudonym("ana.silva")
    analyst, path = console.hire("sam"), f"people/{person}/events"

    shown = [analyst.get(at).text for at in (path, f"/{path}", f"people/{person}/days/{DAY}", f"/incidents/{number}")]
    shown.append(str(export(analyst, number)))
    logon, mail, *_ = analyst.read(path)
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)
    revealed = analyst.read(path)

    assert [word for text in shown for word in ("silva", "192.0.2.77", "friend") if word in text.lower()] == []
    assert (logon["outcome"], logon["category"], mail["attachments"]) == ("failure", "remote", 2)
    assert (revealed[1]["target"], revealed[3]["category"]) == (mailboxes, "blog_of_silva")
    assert "ana.silva" not in str(revealed)


def test_a_day_and_an_export_prefer_the_events_behind_reasons(console, monkeypatch):
    visits = [event("ana.silva", f"{DAY} 08:00", "web_visit", id=str(n)) for n in range(60)]
    console.send([*visits, *downloads(1200), *night_leak("ana.silva")])
    number, person = console.flag("ana.silva", download=1200, upload=1), console.pseudonym("ana.silva")
    analyst = console.hire("sam")

    day, page = analyst.read(f"people/{person}/days/{DAY}"), analyst.get(f"/incidents/{number}").text
    whole = export(analyst, number)
    monkeypatch.setattr("feditd.alerts.investigation.exported_events.MAX_EXPORTED_EVENTS", 100)
    rows, content, report = export(analyst, number)

    assert Counter(one["action"] for one in day["events"]) == {"download": 999, "upload": 1}
    assert (day["events_total"], day["evidence_total"], day["kept"]["download"]) == (1269, 1201, 1200)
    assert all(text in page for text in ("All 1,200 events", "the first 50 of 68 events", "wikileaks.org/…"))
    assert (page.count("….docx"), "Fewer events are kept" in page) == (5, False)
    assert (len(whole[0]), whole[1]["events_left_out"]) == (1269, 0)
    assert Counter(row["action"] for row in rows) == {"download": 99, "upload": 1}
    assert content["events_left_out"] == 1169
    assert "99 of these 1,200 events are in this export" in report


def test_a_day_says_when_its_events_are_gone(console):
    console.send(downloads(20))
    checkpoint(console)
    number = console.flag("ana.silva", download=20)
    with console.runtime.database.write() as connection:
        connection.execute(sa.delete(archive.chunks))

    page = console.hire("sam").get(f"/incidents/{number}").text

    assert "Events kept: 0 of the 20 that were counted." in page
    assert "Fewer events are kept for this day than were counted." in page


def test_a_reason_about_the_weeks_before_leads_to_their_events(console):
    console.send([*downloads(2, "2025-12-01"), *downloads(3, "2026-02-10"), event("ana.silva", "2026-02-10 09:00")])
    number, analyst = console.flag("ana.silva", download=0), console.hire("sam")
    link = f"/people/{console.pseudonym('ana.silva')}/events?since=2026-01-06&until={DAY}&behaviour=download"

    rows, _, report = export(analyst, number)

    assert link.replace("&", "&amp;") in analyst.get(f"/incidents/{number}").text
    assert "1 to 3 of 3" in analyst.get(link).text
    assert [(row["day"], row["action"]) for row in rows] == [("2026-02-10", "download")] * 3
    assert "<h3>2026-02-10</h3>" in report


def test_scan_gives_the_events_that_the_service_does(console, cli, tmp_path, monkeypatch):
    events = [*office_weeks("ana.silva"), *night_leak("ana.silva"), *downloads(802)]
    (tmp_path / "log.jsonl").write_bytes(jsonl(reversed(events)))
    (tmp_path / "site.toml").write_text('rules.bulk.when = "download > 800"')
    console.send(events)
    checkpoint(console)
    analyst = console.hire("sam")
    analyst.do("POST", f"incidents/{console.flag('ana.silva')}/reveal", **WHY)
    served = analyst.read(f"people/{console.pseudonym('ana.silva')}/events", since=DAY, limit=1000)
    assert all(one.pop("pivots") for one in served)

    def scan():
        cli("scan", tmp_path / "log.jsonl", "--site", tmp_path / "site.toml", "--alerts", tmp_path / "found.jsonl")
        return json.loads((tmp_path / "found.jsonl").read_text())

    found = scan()
    monkeypatch.setattr("feditd.alerts.findings.scan.MAX_EVIDENCE_EVENTS", 20)
    cut = scan()

    named = {reason["behaviour"] for reason in found["reasons"]}
    assert found["evidence"] == [one for one in served if named & {*one["behaviours"]}]
    assert cut["evidence_total"] == len(found["evidence"]) > 802
    assert len(cut["evidence"]) == 20
    assert named <= {name for one in cut["evidence"] for name in one["behaviours"]}


def test_scan_gives_the_earlier_events_of_a_reason_about_the_weeks_before(cli, tmp_path, monkeypatch):
    rise = [lead_up("web_job_search", 1)]
    monkeypatch.setattr("feditd.alerts.findings.scan.explain", lambda scorer, days: [rise] * days.days.height)
    visits = [
        event("ana", f"{day} 10:00", "web_visit", target="https://indeed.com") for day in ("2026-01-05", "2026-02-20")
    ]
    (tmp_path / "log.jsonl").write_bytes(jsonl([*office_weeks("ana"), *visits, *night_leak("ana")]))

    cli("scan", tmp_path / "log.jsonl", "--alerts", tmp_path / "found.jsonl")

    found = json.loads((tmp_path / "found.jsonl").read_text().splitlines()[0])
    assert ([one["day"] for one in found["earlier_evidence"]], found["earlier_evidence_total"]) == (["2026-02-20"], 1)


def test_a_merged_persons_events_are_listed_under_the_pseudonym_that_remains(open_console):
    console = open_console(internal_domains=["corp.example"])
    console.send([*downloads(2, user="ana"), *downloads(3, user="ana@branch.example")])
    before = {console.pseudonym("ana"), console.pseudonym("ana@branch.example")}

    console.restart(console.site.model_copy(update={"internal_domains": ("corp.example", "branch.example")}))
    checkpoint(console)
    analyst = console.hire("sam")

    (old,) = before - {console.pseudonym("ana")}
    assert len(analyst.read(f"people/{console.pseudonym('ana')}/events")) == 5
    assert analyst.read(f"people/{old}/events") == analyst.read(f"people/{old}/days/{DAY}")["events"] == []
    pivot = {"field": "host", "value": analyst.read(f"people/{console.pseudonym('ana')}/events")[0]["host"]}
    assert [(one["person"], one["events"]) for one in analyst.do("POST", "pivots", **pivot).json()] == [
        (console.pseudonym("ana"), 5)
    ]
