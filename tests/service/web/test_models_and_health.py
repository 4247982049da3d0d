"""In Chromium: what Models and Health say, and that every page can be read on a phone."""

import json
import re
from datetime import date

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from feditd.alerts.feeds.outbox import Delivery
from feditd.alerts.findings.scores import scores
from feditd.dates import to_day
from feditd.detector.evaluation.gate import Check, GateResult
from feditd.detector.model.model import Model
from feditd.errors import UnavailableError
from feditd.learning.jobs import TRAINER_LEASE
from feditd.learning.model_store import Shadow
from feditd.learning.trainer import Trainer
from feditd.service.roles.follow import Follower
from feditd.service.web.auth.credentials import hidden_from_anyone
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.service.web.browser import click, refresh, visit
from tests.service.web.site import DAY_S, WHY


def judged(console, name, caught, flagged):
    """Put a copy of the starter through a gate at which the active model caught 80% and flagged 0.4%."""
    registry, (card, weights) = console.runtime.registry, console.scorer.model.to_bytes()
    model = Model.from_bytes(json.dumps(json.loads(card) | {"trained_on": name}).encode(), weights)
    checks = [
        Check(name="insiders caught", passed=caught >= 0.7, current=0.8, candidate=caught, detail="may fall a little"),
        Check(name="flag rate", passed=True, current=0.004, candidate=flagged, lower_is_better=True, detail=""),
    ]
    verdict = GateResult(passed=checks[0].passed, checks=checks).model_dump()
    registry.submit(model, "a file")
    registry.record_verdict(model.version, registry.active_version(), verdict, Shadow(after=0))
    return model.version


def test_models_gives_the_gates_numbers_and_says_when_training_runs(console, browse):
    judged(console, "blind", 0.5, 0.004)
    better, mixed = judged(console, "better", 0.9, 0.002), judged(console, "mixed", 0.9, 0.005)
    page = browse(console.hire("sam"), "/models")

    expect(page.locator("#others")).to_contain_text("Failed insiders caught: 50.00% against 80.00% before")
    expect(page.locator(f"#shadow-{better}")).to_contain_text(re.compile("Better .*insiders caught, flag rate"))
    expect(page.locator(f"#shadow-{mixed}")).to_contain_text(re.compile("Mixed .*worse on flag rate"))
    expect(page.locator(f"#shadow-{better}").get_by_role("row", name="Flag rate")).to_contain_text("0.20%")

    for version in (better, mixed):
        console.runtime.registry.refuse(version, "withdrawn")
    click(page, "Train now")
    expect(page.locator("#job")).to_contain_text(re.compile("Training from model .* is waiting"))
    console.runtime.leases().acquire(TRAINER_LEASE, 60)
    refresh(page)
    expect(page.locator("#job")).to_contain_text("is running")


def test_a_stale_page_rolls_back_no_further_and_a_rolled_back_model_can_return(console, browse):
    registry = console.runtime.registry
    registry.promote(first := judged(console, "first", 0.8, 0.004), "test")
    registry.promote(second := judged(console, "second", 0.8, 0.004), "test")
    sam, lee = (browse(console.hire(name), "/models") for name in ("sam", "lee"))

    click(lee, f"Roll back to {first}")
    sam.get_by_role("button", name=f"Roll back to {first}").click()
    expect(sam.locator("#toast")).to_contain_text(f"The active model is now {first}")
    assert registry.active_version() == first

    click(lee, "Offer again")
    refresh(sam)
    expect(sam.locator(f"#waiting-{second}")).to_be_visible()


def fail_delivery(console, fault):
    def send(_):
        raise UnavailableError(fault)

    with pytest.raises(UnavailableError):
        Delivery(console.runtime.database, "test", send, 1).step()


def test_health_lists_shippers_ended_rejections_and_a_dead_feeds_latest_fault(console, browse):
    root = console.hire("root", "administrator")
    root.post("events", content=jsonl([event("ana", "2026-03-02 09:00", product="badge readers")]) + b"no event\n")
    console.flag("ana")
    console.flag("bo")
    with console.runtime.database.write() as connection:
        connection.execute(sa.text("UPDATE outbox SET fault = 'timed out', failed_at = 1"))
    fail_delivery(console, "connection refused")
    page = browse(root, "/health")

    def tile(name):
        return page.locator(".tile").filter(has_text=name).locator("b")

    expect(page.locator("#arrivals tbody tr")).to_have_text([re.compile("badge readers.*http.*arriving", re.DOTALL)])
    expect(page.locator("#feeds tbody tr")).to_contain_text(["connection refused"])
    for name, count in (("feeds failing", "1"), ("rejected lines", "1"), ("silent shippers", "0")):
        expect(tile(name)).to_have_text(count)

    console.now += 4 * DAY_S
    refresh(page)
    expect(page.locator("#rejected .chip")).to_have_text("stopped")
    for name, count in (("rejected lines", "0"), ("silent shippers", "1")):
        expect(tile(name)).to_have_text(count)
    console.sweep(days=30)
    assert root.read("health")["arrivals"] == []


def test_no_count_tells_an_analyst_of_their_own_case(console):
    sam, lee = console.hire("sam"), console.hire("lee")
    console.send([*office_weeks("sam"), *office_weeks("ana")], live=False)
    console.settle()
    last = to_day(date(2026, 2, 27))
    row = {"score": 0.01, "flagged": False, "learning": False, "model": "test", "snapshot": ""}
    with console.runtime.database.write() as connection:
        connection.execute(sa.update(scores).values(row))
        others = [{"person": person, "day": last - ago, **row} for person in range(40) for ago in range(35)]
        connection.execute(sa.insert(scores), others)

    def counts(client):
        return [client.read(path) for path in ("models", "health", "status")]

    before = counts(sam), counts(lee)
    console.flag("sam")
    fail_delivery(console, "connection refused")
    with console.runtime.database.write() as connection:
        connection.execute(sa.update(scores).filter_by(person=console.person("sam")).values(score=0.99, flagged=True))

    assert counts(sam) == before[0]
    assert all(now != then for now, then in zip(counts(lee), before[1], strict=True))


def test_the_trainer_counts_nothing_of_those_who_use_the_console(console):
    console.hire("sam")
    console.send([*office_weeks("sam"), *office_weeks("ana")], live=False)
    console.settle()
    runtime = console.runtime

    gathered = Trainer(runtime.shards, runtime.registry, console.site, hidden_from_anyone(runtime)).gather()

    assert set(gathered.days["person"]) == {console.person("ana")}


# The elements whose text is cut off, or is wrapped to fewer than twelve letters a line.
_UNREADABLE = """() => [...document.querySelectorAll("main :is(td, dd, p, i)")].filter((element) => {
  if (element.scrollWidth > element.clientWidth + 1 && element.matches("i")) return true;
  const text = [...element.childNodes].find((node) => node.data?.trim().length > 30);
  if (!text) return false;
  const range = document.createRange();
  range.selectNode(text);
  return text.data.trim().length / new Set([...range.getClientRects()].map((line) => line.top)).size < 12;
}).map((element) => element.innerText)"""


@pytest.mark.parametrize("width", [390, 1280])
def test_no_page_is_wider_than_the_window_or_cuts_or_squeezes_its_text(console, browse, width):
    reads = [event("ana", f"2026-03-02 {hour}:00", "file_read") for hour in (10, 11) for _ in range(888)]
    console.send([*office_weeks("ana"), *night_leak("ana"), *reads])
    console.settle()
    judged(console, "blind", 0.5, 0.004)
    judged(console, "a description of what it was trained on, at some length", 0.9, 0.002)
    both, root = console.hire("sam", "analyst", "privacy_officer"), console.hire("root", "administrator")
    number, person = console.incident_of("ana"), console.pseudonym("ana")
    reason = "Plans went to a leak site at night, and their manager knows of no reason."
    root.post("events", content=jsonl([{"user": "ana", "action": "logon", "time": "the day before yesterday"}]))
    both.do("POST", f"incidents/{number}/reveal", reason=reason)
    both.do("POST", "exceptions", person=person, signs=["upload"], days=3, reason=reason)
    both.do("POST", "holds", person=person, **WHY)
    page = browse(both, f"/incidents/{number}")
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.locator("#timeline i").filter(has_text="888")).to_have_count(2)
    assert page.locator("#timeline .scroll").evaluate("grid => grid.scrollWidth > grid.clientWidth") == (width < 1280)

    sections = page.locator("nav > a").evaluate_all("links => links.map((link) => link.pathname)")
    for path in (f"/incidents/{number}", f"/people/{person}", "/incidents?view=closed", "/profile", *sections):
        visit(page, path)
        assert page.evaluate(_UNREADABLE) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_a_followed_folder_is_one_shipper_however_its_files_rotate(open_console, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    console = open_console(follow=[logs])
    for day in ("2026-03-02", "2026-03-03"):
        (logs / f"{day}.jsonl").write_bytes(jsonl([event("ana", f"{day} 09:00", product="badge readers")]))
    Follower(console.runtime, console.sink).step()

    listed = console.hire("sam").read("health")["arrivals"]
    assert [(one["product"], one["shipper"]) for one in listed] == [("badge readers", str(logs))]
