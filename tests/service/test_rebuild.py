"""Rebuilding days, baselines and scores from the event archive."""

import re
from contextlib import closing
from datetime import date

import polars as pl
import pytest
import sqlalchemy as sa

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.labels import labels
from feditd.alerts.findings.scores import rescore_scored_by
from feditd.alerts.incidents.incidents import incidents
from feditd.config import Site, load_site
from feditd.dates import DAY_S, to_date, to_day
from feditd.errors import FeditdError
from feditd.service.admin.backups import back_up, restore
from feditd.service.admin.rebuild import begin_rebuild, require_success
from feditd.service.monitoring.status import read_status
from feditd.service.runtime import Runtime, Stores
from feditd.stream.archive.events import chunks
from feditd.stream.events import as_json_lines
from feditd.stream.sequencer import rebuild
from feditd.stream.state import archive
from tests.harness import KEY, Cluster, Service, SteppedSite
from tests.logs import event, night_leak, office_weeks, parse, scan_scores
from tests.service.test_archive import as_logged, kept
from tests.service.web.site import WHY

TOKYO = Site(timezone="Asia/Tokyo")
ALIAS = Site(people={"ana": {"aliases": ["bo"]}})
APART = Site(people={"ana": {}, "bo": {}})


def in_utc(events):
    return [one | {"time": one["time"].replace(" ", "T") + ":00Z"} for one in events]


STORY = in_utc([*office_weeks("ana"), *night_leak("ana"), *office_weeks("bo", 4), *office_weeks("cy", 1)])


def finish(site):
    begin_rebuild(site.runtime)
    while read_status(site.runtime).rebuild_left:
        site.wait(1)
    site.wait(1)
    return site.scores()


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    for module in ("sequencer.rebuild", "archive.events"):
        monkeypatch.setattr(f"feditd.stream.{module}.EVENTS_AT_ONCE", 100)


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        (Site(), TOKYO, "the time zone"),
        (Site(), Site(people={"ana": {"timezone": "Pacific/Auckland"}}), "someone's time zone"),
        (Site(), Site(competitor_domains=["s5.example"], domains={"leak": ["s7.example"]}), "the domains"),
        (ALIAS, APART, "whose an account is"),
    ],
)
def test_a_rebuild_equals_a_fresh_scan(site, starter, before, after, changed):
    site.restart(before)
    site.send(STORY)
    site.wait(3600)
    expected = scan_scores(parse(STORY), after, starter)
    assert (site.scores() != pytest.approx(expected, abs=1e-6), read_status(site.runtime).rebuild_due) == (True, [])
    for _ in range(2):
        site.restart(after)
    assert read_status(site.runtime).rebuild_due == [changed]

    assert finish(site) == pytest.approx(expected, abs=1e-6)
    assert kept(site, "bo") == as_logged(one for one in STORY if one["user"] == "bo")
    site.restart()
    assert read_status(site.runtime).rebuild_due == []
    site.lose_hot_state()
    site.restart()
    site.send(late := in_utc([event("ana", "2026-01-06 12:00", "drive_connect")]))
    assert site.scores() == pytest.approx(scan_scores(parse(STORY + late), after, starter), abs=1e-6)


def test_a_new_person_in_the_directory_makes_no_rebuild_due(site):
    site.send(STORY)
    site.restart(Site(people={"dee": {"timezone": "Asia/Tokyo"}}))
    site.send(in_utc(night_leak("dee")))
    site.restart()

    assert read_status(site.runtime).rebuild_due == []


def test_a_rebuild_notifies_nobody_and_keeps_labels_cases_and_ages(site):
    site.send(STORY)
    site.wait(3600)
    site.settle()
    analyst, number = site.hire("sam"), site.incident_of("ana")
    analyst.do("PUT", f"people/{site.pseudonym('ana')}/days/2026-03-02/label", verdict="benign", **WHY)
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    before = site.rows(outbox), site.rows(labels), {row.stored_at for row in site.rows(chunks)}
    site.now += 9 * DAY_S
    site.restart(TOKYO)
    finish(site)

    assert (site.rows(outbox), site.rows(labels), {row.stored_at for row in site.rows(chunks)}) == before
    assert {row.stored_at for row in site.rows(archive.days)} == before[2]
    assert [(row.id, row.resolution) for row in site.rows(incidents)] == [(number, "benign")]
    found = {str(to_date(row.day)): (row.status, row.backfill) for row in site.findings()}
    assert found == {"2026-03-02": ("cleared", False), "2026-03-03": ("raised", True)}

    site.send(in_utc(night_leak("ana", "2026-03-04")))
    site.settle()
    assert len(site.rows(outbox)) == len(before[0]) + 1


def test_an_attack_that_waits_for_its_score_still_notifies(site):
    site.send(office_weeks("ana"))
    site.settle()
    site.send(night_leak("ana"))
    finish(site)

    assert len(site.rows(outbox)) == 1


@pytest.mark.parametrize("mishap", ["restart", "crash before hot state is written", "compaction meanwhile"])
def test_events_and_mishaps_during_a_rebuild_lose_nothing(site, starter, monkeypatch, mishap):
    site.send(STORY)
    site.restart(TOKYO)
    begin_rebuild(site.runtime)
    with monkeypatch.context() as patched:
        if mishap == "crash before hot state is written":
            patched.setattr(rebuild.Rebuild, "_hot_state", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                site.wait(1)
        if mishap == "compaction meanwhile":
            store = rebuild.store_chunks
            patched.setattr(rebuild, "store_chunks", lambda *given, instead_of: store(*given, [*instead_of, 0]))
        site.wait(1) if mishap != "crash before hot state is written" else None
    assert read_status(site.runtime).rebuild_left
    site.restart()
    site.send(more := in_utc([one for user in ("ana", "bo", "cy") for one in night_leak(user, "2026-01-07")]))

    assert finish(site) == pytest.approx(scan_scores(parse(STORY + more), TOKYO, starter), abs=1e-6)


def test_days_older_than_the_archive_stay_as_they_are(site):
    site.send(in_utc([event("ana", "2026-03-02 20:00"), event("ana", "2026-03-02 21:00")]))
    site.wait(700)
    site.sweep(days=181)
    site.send(in_utc([event("ana", "2026-03-02 22:00"), event("ana", "2026-03-01 20:00")]))
    site.restart(TOKYO)

    for _ in range(2):
        assert finish(site).keys() == {("ana", "2026-03-02")}
        assert (site.day("ana", "2026-03-02"), kept(site, "ana").total()) == ({"logon": 4}, 2)


def test_a_rebuild_mends_a_damaged_day_and_passes_over_damaged_events(site, starter):
    site.send(STORY)
    site.wait(400 * DAY_S)
    with site.runtime.database.write() as connection:
        connection.execute(sa.update(archive.days).filter_by(person=site.person("bo")).values(record=b"damaged"))
        connection.execute(sa.update(chunks).filter_by(person=site.person("cy")).values(data=b"damaged"))
    finish(site)

    assert site.day("bo", "2026-01-05") == site.day("cy", "2026-01-05") == {"logon": 1, "logoff": 1, "web_visit": 5}
    with pytest.raises(FeditdError, match="rebuilt all but 1, whose"):
        require_success(site.runtime)
    site.restart(Site(people={"ana": {"aliases": ["cy"]}}))
    assert site.day("ana", "2026-01-05")["logon"] == 2, "a damaged chunk stopped a merge"


def test_a_feed_still_hears_that_a_finding_fell_after_a_rebuild(site):
    site.send([*office_weeks("ana"), *night_leak("ana")])
    site.settle()
    finish(site)
    assert len(site.rows(outbox)) == 1
    workdays = sorted({one["time"][:10] for one in office_weeks("ana")})
    site.send((one for day in workdays for one in night_leak("ana", day)), live=False)
    site.settle()

    assert any(b'"cleared"' in row.body for row in site.rows(outbox))


def test_events_that_move_into_a_live_day_or_to_a_colleague_notify_nobody_even_later(site):
    site.restart(Site(people={"cy": {"aliases": ["shared"]}}))
    site.send(in_utc([*office_weeks("ana"), *office_weeks("bo"), event("ana", "2026-03-03 09:00")]))
    site.send(in_utc([event("bo", "2026-03-03 09:00"), event("cy", "2026-03-03 09:00")]))
    site.wait(700)
    with site.runtime.database.write() as connection:  # as for a day that 0.1.0 began
        connection.execute(sa.delete(chunks).filter_by(person=site.person("ana"), day=to_day(date(2026, 3, 3))))
    site.send(in_utc([*night_leak("ana"), *night_leak("shared")]))
    site.settle()
    site.hire("sam").do("POST", f"incidents/{site.incident_of('ana')}/close", resolution="benign", **WHY)
    told = site.rows(outbox)
    site.restart(Site(timezone="Asia/Tokyo", people={"bo": {"aliases": ["shared"]}}))
    finish(site)
    with site.runtime.database.write() as connection:
        rescore_scored_by(connection, site.scorer.model.version)

    raised = {row.person for row in site.findings() if (row.status, row.day) == ("raised", to_day(date(2026, 3, 3)))}
    assert raised == {site.person("ana"), site.person("bo")}
    assert site.rows(outbox) == told
    assert [row.status for row in site.rows(incidents) if row.person == site.person("ana")] == ["closed"]


def test_events_of_an_account_that_is_erased_before_it_is_rebuilt_go_and_do_not_return(site):
    site.restart(ALIAS)
    site.send([*office_weeks("ana", 1), *night_leak("bo")])
    site.runtime.close()
    with closing(Runtime(APART, site.stores, lambda: site.now)) as runtime, runtime.database.write() as connection:
        runtime.people.erase(connection, runtime.identities.person("bo"))
    site.restart(Site(people={"zed": {"aliases": ["bo"]}}))

    assert {user for user, _ in finish(site)} == {"ana"}
    assert (kept(site, "ana"), site.runtime.people.name(site.person("zed"))) == (
        as_logged(office_weeks("ana", 1)),
        None,
    )


def test_events_that_go_to_another_person_keep_their_hold_and_their_age_and_count_once(site):
    events = [event("bo", f"2026-03-02 09:0{n}", id=str(n)) for n in range(5)]
    site.restart(ALIAS)
    site.send([*events, event("ana", "2026-03-02 09:00")])
    site.wait(700)
    site.hire("kim", "privacy_officer").do("POST", "holds", person="ana", **WHY)
    ages = {row.stored_at for row in site.rows(archive.days)}
    site.now += 100 * DAY_S
    site.restart(APART)
    site.send(events)
    finish(site)
    site.sweep(days=200)

    assert (kept(site, "bo"), site.day("bo", "2026-03-02")) == (as_logged(events), {"logon": 5})
    assert {row.stored_at for row in site.rows(archive.days) if row.person == site.person("ana")} == ages


def test_a_merge_keeps_a_days_age(site):
    site.send([event("ana", "2026-03-02 09:00"), event("bo", "2026-03-03 09:00")])
    site.wait(700)
    ages = {row.stored_at for row in site.rows(archive.days)}
    site.now += 100 * DAY_S
    site.restart(ALIAS)

    assert ({row.stored_at for row in site.rows(archive.days)}, len(site.rows(archive.days))) == (ages, 2)


def test_events_whose_ids_meet_on_a_new_date_stay_archived(site):
    site.send(events := in_utc([event("ana", "2026-03-02 20:00", id="1"), event("ana", "2026-03-03 09:00", id="1")]))

    for zone, counts in ((TOKYO, [{}, {"logon": 1}]), (Site(), [{"logon": 1}] * 2)):
        site.restart(zone)
        finish(site)
        assert ([site.day("ana", f"2026-03-0{day}") for day in (2, 3)], kept(site, "ana")) == (
            counts,
            as_logged(events),
        )


def test_a_restore_keeps_events_and_leaves_a_rebuild_to_the_service(tmp_path, starter):
    with closing(SteppedSite(tmp_path / "old", starter)) as old:
        old.send(STORY[:100])
        old.wait(700)
        old.send(STORY[100:])
        old.restart(TOKYO)
        begin_rebuild(old.runtime)
        back_up(old.stores, tmp_path / "backup", "a long passphrase")
        erased = [old.person("cy")]
    restore(tmp_path / "backup", Site(), Stores(tmp_path / "new"), "a long passphrase", erased)
    others = [one for one in STORY if one["user"] != "cy"]

    with closing(SteppedSite(tmp_path / "new", starter, TOKYO)) as new:
        assert finish(new) == pytest.approx(scan_scores(parse(others), TOKYO, starter), abs=1e-6)
        assert kept(new, "ana") + kept(new, "bo") + kept(new, "cy") == as_logged(others)


def test_the_command_rebuilds_a_stopped_service_and_doctor_says_when(tmp_path, starter, cli):
    old, new, data = tmp_path / "old.toml", tmp_path / "new.toml", ("--data", tmp_path / "data")
    old.write_text('timezone = "Europe/Berlin"')
    new.write_text('timezone = "Asia/Tokyo"')
    with closing(SteppedSite(tmp_path / "data", starter, load_site(old))) as stepped:
        stepped.send(STORY)
        stepped.settle()

    assert "rebuild" not in cli("doctor", "--site", old, *data)[1].replace(str(tmp_path), "")
    assert re.search("DUE +rebuild .* the time zone", cli("doctor", "--site", new, *data)[1])
    assert cli("rebuild", *data)[::2] == (2, "error: the service last ran with a site file; pass it as --site\n")
    assert cli("rebuild", "--site", new, *data)[0] == 0
    assert "DUE" not in cli("doctor", "--site", new, *data)[1]
    with closing(SteppedSite(tmp_path / "data", None, TOKYO)) as stepped:
        assert read_status(stepped.runtime).settled
        stepped.settle = lambda: None
        assert stepped.scores() == pytest.approx(scan_scores(parse(STORY), TOKYO, starter), abs=1e-6)


@pytest.mark.parametrize("clustered", [False, True], ids=["embedded", "cluster"])
def test_the_command_has_a_running_service_rebuild(request, tmp_path, company, starter, cli, monkeypatch, clustered):
    monkeypatch.setenv("FEDITD_KEY", KEY)
    users = company.events["user"].unique().sort().to_list()
    events = company.events.filter(pl.col("time") < pl.col("time").min() + 30 * DAY_S)
    before = f'people."{users[0]}".aliases = {users[1:5]}'
    after = 'timezone = "Asia/Tokyo"\n' + "".join(f'people."{user}" = {{}}\n' for user in users)
    if clustered:
        cluster = Cluster(tmp_path, *map(request.getfixturevalue, ("kafka", "redis", "postgres")), before)
        site_file, database, start = cluster.site_file, cluster.database, cluster.service
        stores = "--database", database, "--redis", cluster.redis.url
    else:
        (site_file := tmp_path / "site.toml").write_text(before)
        database, start, stores = None, lambda: Service(tmp_path, "--site", site_file), ()
    command = "rebuild", "--site", site_file, "--data", tmp_path / "data", *stores
    with start() as service:
        service.wait_until_ready()
        service.api.post("/events", content=as_json_lines(events).str.join("\n").item()).raise_for_status()
        service.settle()
        site_file.write_text(site_file.read_text().replace(before, after))
        assert "restart it with this file first" in cli(*command)[2]

    with start() as service:
        service.wait_until_ready()
        service.wait_for_metric("feditd_rebuild_due", 1)
        assert cli(*command)[0] == 0
        assert service.api.get("/status").json()["rebuild_due"] == []
        expected = scan_scores(events, load_site(site_file), starter)
        assert service.scores(users, load_site(site_file), database) == pytest.approx(expected, abs=1e-4)
