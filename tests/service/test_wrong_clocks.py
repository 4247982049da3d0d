"""A wrong clock shows, by source, and affects nothing else. A source that stops is silent, whatever others do."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest

from feditd.alerts.incidents.incidents import incidents
from feditd.dates import to_day
from feditd.learning.drift import measure_drift
from feditd.learning.examples import gather_site
from feditd.learning.trainer import Trainer
from feditd.stream.state.shard import PROGRESS
from tests.deploy.test_monitoring import measure
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.service.web.site import DAY_S, ConsoleSite

TODAY = date(2026, 2, 27)
AHEAD = TODAY + timedelta(130)


@pytest.fixture
def site(tmp_path, starter, monkeypatch):
    monkeypatch.setattr("feditd.service.monitoring.collectors._PATIENCE_S", 120)
    with closing(ConsoleSite(tmp_path, starter)) as site:
        site.now = datetime(2026, 2, 27, 18, tzinfo=UTC).timestamp()
        site.restart()
        site.send(office_weeks("ana"))
        yield site


def health(site):
    return site.visitor(Authorization=f"Bearer {site.runtime.token()}").read("health")


def clocks(site):
    return [(c["source"], c["direction"], c["events"], c["claimed"]) for c in health(site)["wrong_clocks"]]


def test_wrong_clocks_show_by_source_until_they_are_mended(site):
    site.send([event("ana", "2001-01-01 09:00")], live=False)
    site.send([event("ana", "2026-02-28 08:00"), event("ana", "2026-02-10 08:00")])
    assert clocks(site) == []

    site.send([event("ana", f"{AHEAD} 09:00", "web_visit")] * 2)
    site.send([event("bo", f"{AHEAD} 10:00", "web_visit"), event("bo", "2001-01-01 09:00", "drive_connect")])
    site.restart()

    assert clocks(site) == [("device", "behind", 1, "2001-01-01"), ("web", "ahead", 3, str(AHEAD))]
    assert site.day("ana", str(AHEAD)) == {"web_visit": 2}
    gauges = measure(site)
    assert [gauges["wrong_clock_events", "web", way] for way in ("ahead", "behind")] == [3, 0]
    assert str(AHEAD) in site.hire("olga").get("/health").text

    site.wait(DAY_S)
    assert (clocks(site), measure(site)["wrong_clock_events", "web", "ahead"]) == ([], 0)


@pytest.mark.parametrize("days", [4, 27, 131])
def test_when_all_logs_stop_every_source_is_silent_even_once_a_wrong_date_has_come(site, days):
    site.send([event("bo", f"{AHEAD} 09:00")])
    site.wait(3 * DAY_S)
    assert not any(source["silent"] for source in health(site)["status"]["sources"].values())

    site.wait((days - 3) * DAY_S)

    silent = {"last_heard": str(TODAY), "silent": True}
    assert health(site)["status"]["sources"] == {"logon": silent, "web": silent}
    assert measure(site)["source_silent", "logon"] == 1


def test_state_without_sources_dates_gets_them_from_its_tallies(site):
    site.send([event("bo", f"{AHEAD} 09:00")])
    progress = msgspec.to_builtins(site.runtime.shards[0].progress())
    del progress["last_heard"], progress["wrong_clocks"]
    site.runtime.state.commit(0, progress["revision"] >> 32, {"progress": {PROGRESS: msgspec.msgpack.encode(progress)}})
    site.restart()
    site.wait(131 * DAY_S)

    assert health(site)["status"]["sources"]["logon"] == {"last_heard": str(TODAY), "silent": True}


@pytest.mark.parametrize("days", [0, 131])
def test_a_wrong_date_is_not_the_sites_latest(site, days, monkeypatch):
    monkeypatch.setattr("feditd.learning.drift.FEWEST_DAYS", 3)
    site.send([event(user, f"{AHEAD} 09:00") for user in ("bo", "cy")])
    site.wait(days * DAY_S + 700)
    site.settle()
    runtime = site.runtime

    assert health(site)["people"] == 1
    assert Trainer(runtime.shards, runtime.registry, site.site).today() == to_day(TODAY)
    assert gather_site(runtime.shards, site.now, recent_days=5, cuts=0).days["day"].max() == to_day(TODAY)
    with runtime.database.read() as connection:
        assert measure_drift(connection, int(site.now // DAY_S) + 1).recent.last == TODAY - timedelta(1)


@pytest.mark.parametrize("wrong", [str(AHEAD), "2001-01-01"])
def test_wrong_clocks_do_not_keep_days_from_closing(site, wrong):
    site.send([event("ana", f"{TODAY} 17:59")])
    site.now += 3 * DAY_S
    site.send([event("bo", f"{wrong} 09:00")])
    site.wait()

    assert site.runtime.shards[0].progress().closed_through >= to_day(TODAY)


def test_a_finding_with_a_wrong_date_leaves_its_incident_as_the_real_ones_make_it(site):
    def incident():
        (row,) = site.rows(incidents)
        return row.rank, row.title, row.last_day

    site.flag("ana", str(TODAY), "medium", upload=3)
    before = incident()
    site.flag("ana", str(AHEAD), "high", download=9)
    site.flag("ana", "2001-01-01", "high", file_delete=9)

    assert incident() == before
    assert site.rows(incidents)[0].severity == "high"


def test_an_incident_whose_only_finding_has_a_wrong_date_is_in_the_queue(site):
    site.flag("bo", str(AHEAD), "high")

    assert [one["risk"] for one in site.hire("alice").listed()] == [50]


def test_check_points_out_dates_in_the_future(cli, tmp_path):
    (tmp_path / "log.jsonl").write_bytes(jsonl([*office_weeks("ana", 1), *night_leak("ana", "2099-01-01")]))

    assert "9  dated in the future" in cli("check", tmp_path / "log.jsonl")[1]
    assert [s["future"] for s in json.loads(cli("check", tmp_path / "log.jsonl", "--json")[1])["sources"].values()] == [
        9
    ]
