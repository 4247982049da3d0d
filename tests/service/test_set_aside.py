"""Data on which the sequencer or the scorer always raises is set aside, visibly, while all else goes on."""

from contextlib import closing, contextmanager
from datetime import date
from unittest import mock

import msgspec
import polars as pl
import pytest
import sqlalchemy as sa

from feditd.dates import to_day
from feditd.errors import UnavailableError
from feditd.service.monitoring.set_aside import read_set_aside
from feditd.service.roles.scorer import scoring
from feditd.stream.sequencer import sequencer
from feditd.stream.state import archive
from feditd.stream.state.records import decode_day, encode, hot_key
from feditd.stream.state.set_aside import RETRY_EVERY_S, set_aside
from tests.deploy.test_monitoring import measure
from tests.logs import event, night_leak, office_weeks, parse, scan_scores
from tests.service.test_sequencing import open_days
from tests.service.web.site import DAY_S, ConsoleSite

MONDAY, TUESDAY = "2026-01-05", "2026-01-06"
SECRET = "an error that names ana"


@pytest.fixture
def site(request, tmp_path, starter):
    stores = {}
    if getattr(request, "param", None) == "servers":
        redis, postgres = map(request.getfixturevalue, ("redis", "postgres"))
        stores = {"redis": redis.url, "database": postgres.new_database()}
    with closing(ConsoleSite(tmp_path, starter, **stores)) as site:
        yield site


on_both = pytest.mark.parametrize("site", ["embedded", "servers"], indirect=True)


@contextmanager
def failing(owner, name, when, error=ValueError):
    real = getattr(owner, name)

    def fail(*given):
        if when(*given):
            raise error(SECRET)
        return real(*given)

    with mock.patch.object(owner, name, fail):
        yield


def poisoned(at_least=1, error=ValueError):
    return failing(
        sequencer, "fold", lambda _, classified, *rest: (classified["host"] == "poison").sum() >= at_least, error
    )


def aside(site):
    return {one.stage: one.count for one in read_set_aside(site.runtime)}


def key_of(site, account, day):
    return site.person(account), to_day(date.fromisoformat(day))


def write_hot(site, table, name, data):
    site.runtime.state.commit(0, site.runtime.shards[0].progress().revision >> 32, {table: {name: data}})


BATCH = [
    *(event(user, f"{MONDAY} 09:0{n}") for user in ("ana", "bo") for n in range(3)),
    *[event("ana", f"{MONDAY} 09:01", host="poison")] * 2,
]


@on_both
def test_events_that_cannot_be_counted_wait_alone_and_count_once_when_they_can(site, caplog, monkeypatch):
    monkeypatch.setattr("feditd.service.monitoring.collectors._PATIENCE_S", 120)
    with poisoned():
        site.send(BATCH, origin="topic:0")
        site.send(BATCH, origin="topic:0")
        site.wait(RETRY_EVERY_S)
        site.wait(RETRY_EVERY_S)
        site.lose_hot_state()
        site.restart()

        assert [site.day(user, MONDAY) for user in ("ana", "bo")] == [{"logon": 3}] * 2
        assert (aside(site), measure(site)["set_aside", "counting"]) == ({"counting": 2}, 2)
        assert "2 events" in site.hire("olga").get("/health").text
    assert "ValueError" in caplog.text
    assert SECRET not in caplog.text
    assert not any(b"poison" in row.classified for row in site.rows(set_aside))

    site.restart()
    site.lose_hot_state()  # before a checkpoint has those events
    site.restart()
    site.wait(700)

    assert (site.day("ana", MONDAY), aside(site), site.rows(set_aside)) == ({"logon": 5}, {}, [])


def test_a_crash_after_setting_events_aside_does_not_count_them_twice(site):
    with poisoned():
        with failing(site.runtime.state, "commit", lambda *_: True, UnavailableError), pytest.raises(UnavailableError):
            site.send(BATCH, origin="topic:0")
        site.send(BATCH, origin="topic:0")
        assert aside(site) == {"counting": 2}
    site.wait(RETRY_EVERY_S)

    assert site.day("ana", MONDAY) == {"logon": 5}


def test_of_events_that_fail_only_together_one_is_set_aside(site):
    with poisoned(at_least=2, error=pl.exceptions.PanicException):
        site.send(BATCH)

    assert (site.day("ana", MONDAY), aside(site)) == ({"logon": 4}, {"counting": 1})


@pytest.mark.parametrize(
    ("at_least", "error"), [(1, UnavailableError), (1, MemoryError), (1, OSError), (0, ValueError)]
)
def test_no_event_is_blamed_for_a_store_for_memory_or_for_what_fails_on_all(site, at_least, error):
    with poisoned(at_least, error), pytest.raises(error):
        site.send(BATCH)

    assert site.rows(set_aside) == []


def test_what_is_set_aside_goes_with_its_person(site):
    with poisoned():
        site.send(BATCH)
    with site.runtime.database.write() as connection:
        site.runtime.people.erase(connection, site.person("ana"))
    site.wait(RETRY_EVERY_S)
    site.settle()

    assert (site.rows(set_aside), site.day("ana", MONDAY)) == ([], {})


@pytest.mark.parametrize(
    ("site", "step"), [("embedded", "compare"), ("embedded", "record"), ("servers", "record")], indirect=["site"]
)
def test_a_day_that_cannot_be_scored_waits_alone(site, starter, step):
    events = [*office_weeks("ana", 1), *office_weeks("bo", 1), *night_leak("bo")]
    expected = scan_scores(parse(events), site.site, starter)
    site.send(events)
    bad = key_of(site, "ana", TUESDAY)
    fault = {
        "compare": failing(scoring, "compare", lambda days, *_: bad in days.keys().rows()),
        "record": failing(scoring, "record_scores", lambda _, scored: bad in scored["person", "day"].rows()),
    }[step]

    with fault:
        site.settle()
        site.now += RETRY_EVERY_S
        others = {key: score for key, score in expected.items() if key != ("ana", TUESDAY)}
        assert site.scores() == pytest.approx(others, abs=1e-4)
        assert aside(site) == {"scoring": 1}
        assert {row.person for row in site.findings()} <= {site.person("bo")}
    site.restart()

    assert site.scores() == pytest.approx(expected, abs=1e-4)
    assert aside(site) == {}


@pytest.mark.parametrize("step", ["compare", "explain"])
def test_no_day_is_blamed_for_a_broken_model(site, step):
    site.send([*office_weeks("ana"), *night_leak("ana")])
    when = {"compare": lambda *_: True, "explain": lambda _, flagged: flagged.days.height}[step]

    with failing(scoring, step, when), pytest.raises(ValueError, match="ana"):
        site.scorer_worker.step()
    assert site.rows(set_aside) == []
    assert len(site.findings()) == 1


DAMAGES = {
    "no record": lambda data: b"\xc1" + data,
    "cut short": lambda data: encode(msgspec.structs.replace(day := decode_day(data), cells=day.cells[1:])),
    "unknown behaviour": lambda data: encode(
        msgspec.structs.replace(day := decode_day(data), cells=b"\xff" + day.cells[1:])
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_open_day_stops_no_counting_scoring_checkpoint_or_closing(site, damage):
    site.send([*office_weeks("ana", 1), *office_weeks("bo", 1)])
    name = hot_key(key_of(site, "ana", TUESDAY))
    (whole,) = site.runtime.state.read(0, "days", [name])
    write_hot(site, "days", name, DAMAGES[damage](whole))

    site.send([event(user, f"{day} 20:00") for user in ("ana", "bo") for day in (MONDAY, TUESDAY, TUESDAY)])
    site.wait(30 * DAY_S)

    assert (len(site.scores()), open_days(site), site.day("ana", MONDAY)["logon"]) == (9, 1, 2)
    assert aside(site) == {"counting": 2, "closing": 1, "scoring": 1}

    write_hot(site, "days", name, whole)
    site.wait(DAY_S)
    site.wait(DAY_S)

    assert (len(site.scores()), open_days(site), site.day("ana", TUESDAY)["logon"], aside(site)) == (10, 0, 3, {})


def test_a_damaged_archived_day_stops_no_rebuild(site):
    site.send([*office_weeks("ana", 1), *office_weeks("bo", 1)])
    site.wait(30 * DAY_S)
    person, day = key_of(site, "ana", TUESDAY)
    with site.runtime.database.write() as connection:
        connection.execute(sa.update(archive.days).filter_by(person=person, day=day).values(record=b"\xc1"))
    site.lose_hot_state()
    site.restart()

    assert (len(site.scores()), aside(site)) == (9, {"scoring": 1})


@pytest.mark.parametrize("table", ["baselines", "owed_soon"])
def test_what_follows_from_the_days_is_worked_out_again_if_damaged(site, starter, table):
    history, attack = list(office_weeks("ana", 3)), list(night_leak("ana"))
    site.send(history)
    site.wait(30 * DAY_S)
    site.settle()
    site.send(attack)
    write_hot(site, table, str(site.person("ana")), b"\xc1")

    assert site.scores() == pytest.approx(scan_scores(parse(history + attack), site.site, starter), abs=1e-4)
