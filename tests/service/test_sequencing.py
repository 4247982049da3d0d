"""The sequencer and the inference worker, stepped by hand, on SQLite and on PostgreSQL with Redis."""

import threading
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.scores import rescore_scored_by, scores
from feditd.config import Site
from feditd.dates import to_day
from feditd.errors import InputError, StaleOwnerError, UnavailableError
from feditd.service.runtime import open_existing
from feditd.stream.baselines.baselines import LATE_DAYS, Baselines
from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.baselines.stored import decode_stored
from feditd.stream.sequencer.checkpoints import Draft
from feditd.stream.sequencer.intake import Delivery
from feditd.stream.state import archive
from feditd.stream.state.records import person_frame
from tests.harness import SteppedSite
from tests.logs import event, night_leak, office_weeks, parse, scan_scores
from tests.servers import wait_for


def open_days(site):
    return site.runtime.state.count(0, "days")


def test_late_event_is_merged_into_its_own_closed_day(site):
    site.send(office_weeks("ana", 1))
    site.send([event("ana", "2026-02-20 09:00")])
    site.wait()
    assert open_days(site) == 1

    site.send([event("ana", "2026-01-06 23:40", "drive_connect")])

    assert site.day("ana", "2026-01-06") == {"logon": 1, "logoff": 1, "web_visit": 6, "removable_drive": 1}


def test_an_id_counts_once_even_after_its_day_has_closed(site):
    once = event("ana", "2026-03-02 09:00", id="e1")
    site.send([once, once, event("ana", "2026-03-02 09:00", "logoff", id="e1")])
    site.wait(3 * 86_400)
    assert open_days(site) == 0
    site.send([once, event("ana", "2026-03-02 09:00"), event("ana", "2026-03-02 09:00")])

    assert site.day("ana", "2026-03-02") == {"logon": 3, "logoff": 1}


def test_an_origin_packed_differently_after_a_restart_counts_once(site):
    events = parse([event("ana", f"2026-03-02 09:0{n}") for n in range(9)])
    site.send(events[:6], origin="topic:0")
    site.restart()
    site.send(events[2:], origin="topic:0")
    site.send(events[:1], origin="topic:1")

    assert site.day("ana", "2026-03-02") == {"logon": 10}


def test_an_event_from_2099_closes_nothing(site):
    site.send([event("ana", "2026-03-02 09:00")])
    site.send([event("bo", "2099-01-01 09:00")])
    site.wait()

    assert open_days(site) == 2
    assert len(site.scores()) == 2


def test_a_paused_sequencer_cannot_write_after_losing_its_shard(site):
    paused = site.runtime.sequencer(0)
    site.runtime.sequencer(0)
    frames = site.runtime.intake.frames(parse([event("ana", "2026-03-02 09:00")]), None, temporary=False, live=True)

    for write in (lambda: paused.apply(list(frames.values())), paused.checkpoint, paused.tick):
        with pytest.raises(StaleOwnerError):
            write()
    assert site.day("ana", "2026-03-02") == {}


def test_lost_hot_state_is_rebuilt_from_the_archive(site, starter):
    history, attack = [*office_weeks("ana"), *office_weeks("bo")], list(night_leak("ana"))
    site.send(history)
    site.send(attack[:3])
    site.wait(700)
    site.lose_hot_state()
    site.restart()
    site.send(attack[3:])

    assert site.scores() == pytest.approx(scan_scores(parse(history + attack), Site(), starter), abs=1e-4)


def test_nothing_is_scored_while_hot_state_is_lost(site, starter):
    site.send(office_weeks("ana"))
    site.wait(700)
    before = site.scores()
    with site.runtime.database.write() as connection:
        rescore_scored_by(connection, starter.model.version)
    site.lose_hot_state()

    with pytest.raises(UnavailableError, match="waiting for a sequencer"):
        site.scorer_worker.step()
    assert sorted(row.score for row in site.rows(scores)) == sorted(before.values())


def test_deliveries_that_are_classified_together_keep_their_own_positions_and_origins(site):
    intake, leaks = site.runtime.intake, [parse(list(night_leak(name))) for name in ("ana", "bo", "ana")]
    leaks[0] = leaks[0].with_columns(
        line=pl.lit(leaks[1]["line"][0], pl.Int64)
    )  # so that one line number spans two deliveries
    deliveries = [
        Delivery(events, f"origin {n}", bool(n), pl.Series([n > 1] * events.height)) for n, events in enumerate(leaks)
    ]

    for frames, one in zip(intake.frames_of_each(deliveries), deliveries, strict=True):
        alone = intake.frames(one.events, one.origin, temporary=one.temporary, live=one.live)[0]
        assert (frames[0].origin, frames[0].temporary) == (one.origin, one.temporary)
        assert frames[0].classified.equals(alone.classified)


def test_closing_day_by_day_gives_the_baselines_that_restoring_does(site):
    def stored():
        packed = sorted(site.runtime.state.read_all(0, "baselines").items())
        baselines = Baselines.unpack(person_frame(int(name) for name, _ in packed), [data for _, data in packed])
        return [sorted(rows.rows()) for rows in baselines.frames], [decode_stored(data).later for _, data in packed]

    def send(*days):
        dates = [date(2025, 1, 6) + timedelta(day) for day in days]
        reads = ((name, day, f"docs/{day.day % 5}") for name in ("ana", "bo", "cy") for day in dates)
        site.send([event(name, f"{day} 09:00", "file_read", host="pc", target=file) for name, day, file in reads])
        site.wait()

    send(*range(40))
    appended = False
    for day in (*range(40, 50), 42, 50):  # one is late
        send(day)
        appended |= any(stored()[1])
    before, _ = stored()
    site.lose_hot_state()
    site.restart()

    assert appended
    assert stored()[0] == before


def test_a_rebuild_gives_back_the_same_baselines_and_tallies_after_a_long_history_or_absence(site):
    def stored():
        tables = {name: site.runtime.state.read_all(0, name) for name in ("baselines", "tallies")}
        people = person_frame(map(int, sorted(tables["baselines"])))
        baselines = Baselines.unpack(people, [data for _, data in sorted(tables["baselines"].items())])
        return sorted(baselines.totals.rows()), sorted(baselines.hashed_values.rows()), tables["tallies"]

    dates = [date(2025, 1, 6) + timedelta(5 * n) for n in range(70)]
    site.send([event("ana", f"{day} 09:00", host="pc") for day in dates] + [event("bo", f"{dates[0]} 09:00")])
    site.wait(400 * 86_400)
    before = stored()
    site.lose_hot_state()
    site.restart()

    assert stored() == before
    assert (len(before[0]), len(before[2])) == (27 + 1, 70)


def test_hot_state_that_is_lost_during_a_checkpoint_does_not_reach_the_archive(site, starter, monkeypatch):
    history = list(office_weeks("ana"))
    site.send(history)
    site.wait(700)
    site.send(attack := list(night_leak("ana")))
    read_all = site.runtime.state.read_all

    def lose_then_read(shard, table):
        if table == "tallies":
            site.runtime.state.commit(shard, token, {}, replace=True)
        return read_all(shard, table)

    token = site.runtime.shards[0].progress().revision >> 32
    monkeypatch.setattr(site.runtime.state, "read_all", lose_then_read)
    with pytest.raises(StaleOwnerError):
        site.wait(700)
    site.restart()
    site.send(attack)

    assert site.scores() == pytest.approx(scan_scores(parse(history + attack), Site(), starter), abs=1e-4)


@pytest.mark.parametrize(
    "mishap", [None, "restart while storing", "restart once stored", "restart while closing", "lost"]
)
def test_counting_goes_on_while_days_are_archived_and_closed(site, starter, monkeypatch, mishap):
    monkeypatch.setattr("feditd.stream.sequencer.sequencer._FEW_DAYS", 0)
    monkeypatch.setattr("feditd.stream.sequencer.closing.PEOPLE_AT_ONCE", 1)
    store, may_store = Draft.store, threading.Event()
    monkeypatch.setattr(Draft, "store", lambda *given: may_store.wait(60) and store(*given))
    users = ("ana", "bo", "cy")
    history = [one for user in users for one in office_weeks(user, 2)]
    meanwhile, later = ([event(user, f"2026-01-{day} 23:40", "drive_connect") for user in users] for day in (13, 14))
    site.send(history)
    site.wait(30 * 86_400)
    site.send(meanwhile)
    assert site.runtime.shards[0].progress().checkpoint == 0

    if mishap == "restart while storing":
        site.restart()
    may_store.set()
    if mishap == "restart once stored":
        wait_for(lambda: b"checkpoint\x01" in site.rows(archive.shards)[0].checkpoint)
        site.restart()
    wait_for(lambda: site.wait(30 * 86_400) or open_days(site) < 30)
    assert open_days(site) > 10
    if mishap == "restart while closing":
        site.restart()
    if mishap == "lost":
        site.lose_hot_state()
        site.restart()
        site.send(meanwhile)  # as Kafka would
    site.send(later)
    wait_for(lambda: site.wait(30 * 86_400) or not open_days(site))

    assert site.scores() == pytest.approx(scan_scores(parse(history + meanwhile + later), Site(), starter), abs=1e-4)


@pytest.mark.parametrize("age", [0, LATE_DAYS - 1, LATE_DAYS, 60])
def test_a_late_event_is_set_against_the_whole_past_of_its_day(site, starter, age):
    last = date(2026, 3, 2)
    # So seldom that the oldest date within reach is still among the 90 that count.
    ages = {*range(0, 200, 9), age, age + HORIZON_DAYS}
    history = [event("ana", f"{last - timedelta(n)} 09:00", host=f"pc-{n}") for n in ages]
    late = [event("ana", f"{last - timedelta(age)} 09:30", host=f"pc-{age + HORIZON_DAYS}")]
    site.send(history)
    site.wait(400 * 86_400)
    site.settle()
    site.send(late)

    assert site.scores() == pytest.approx(scan_scores(parse(history + late), Site(), starter), rel=1e-3)


def test_finding_is_raised_on_the_open_day_and_announced_once(site):
    site.send(office_weeks("ana"))
    assert site.findings() == []
    site.send(night_leak("ana"))
    (finding,) = site.findings()
    site.restart()

    assert (finding.day, finding.status) == (to_day(date(2026, 3, 2)), "raised")
    assert [(one.id, one.revision) for one in site.findings()] == [(finding.id, 1)]
    assert len(site.rows(outbox)) == 1


def test_backfill_keeps_its_findings_and_notifies_nobody(site):
    site.send([*office_weeks("ana"), *night_leak("ana")], live=False)

    assert [finding.backfill for finding in site.findings()] == [True]
    assert site.rows(outbox) == []


def test_finding_whose_score_falls_is_cleared_and_keeps_what_it_was_raised_on(site):
    site.send([*office_weeks("ana"), *night_leak("ana")])
    (raised,) = site.findings()
    workdays = sorted({one["time"][:10] for one in office_weeks("ana")})
    site.send(one for day in workdays for one in night_leak("ana", day))
    (cleared,) = (finding for finding in site.findings() if finding.id == raised.id)

    assert cleared.status == "cleared"
    assert cleared.score < cleared.threshold <= cleared.raised_on["score"] == raised.score


def test_naming_an_alias_later_merges_the_two_people(site, starter):
    events = [{**one, "user": "a.silva" if at % 3 else "ana"} for at, one in enumerate(office_weeks("ana", 3))]
    site.send(events[:-4])
    site.wait()
    assert len(site.scores()) > 15
    merged = Site(people={"ana": {"aliases": ["A.Silva"]}})
    site.restart(merged)
    site.send(events[-4:])
    site.wait()
    site.wait()

    assert site.scores() == pytest.approx(scan_scores(parse(events), merged, starter), abs=1e-4)
    assert site.runtime.events.day(site.person("ana"), to_day(date(2026, 1, 5))).height == 7


def test_a_command_that_looks_after_the_service_merges_nobody(site, tmp_path):
    site.send([*office_weeks("ana", 1), *office_weeks("a.silva", 1)])
    draft = tmp_path / "draft.toml"
    draft.write_text('[people.ana]\naliases = ["a.silva"]\n')

    with open_existing(draft, site.stores.data, site.stores.database) as runtime:
        assert runtime.people.erased_or_merged() == {}


def test_an_erased_person_is_gone_and_a_replay_does_not_bring_them_back(site):
    events = [*office_weeks("ana"), *night_leak("ana"), *office_weeks("bo", 1)]
    site.send(events)
    site.settle()
    with site.runtime.database.write() as connection:
        site.runtime.people.erase(connection, site.person("ana"))
    site.wait()
    site.send(events)
    site.wait(700)

    assert {user for user, _ in site.scores()} == {"bo"}
    assert {row.person for row in site.rows(archive.days)} == {site.person("bo")}
    assert (site.findings(), site.runtime.people.name(site.person("ana"))) == ([], None)


def test_a_rotated_key_keeps_the_same_people_and_the_old_key_is_refused(site):
    site.send([event("ana", "2026-03-02 09:00")])
    person = site.person("ana")
    with site.runtime.database.write() as connection:
        site.runtime.keys.rotate(connection, "the-new-key-of-this-site")
    with pytest.raises(InputError, match="not the one that this database was created with"):
        site.restart()
    (site.stores.data / "key").write_text("the-new-key-of-this-site")
    site.restart()

    assert (site.person("ana"), site.runtime.people.name(person)) == (person, "ana")


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), batches=st.integers(2, 9), shuffled=st.sampled_from([True, True, False]))
def test_final_scores_are_those_of_scan_in_any_order_and_batches(
    tmp_path_factory, company, starter, seed, batches, shuffled
):
    events = company.events.filter(pl.col("user").is_in(company.events["user"].unique().sort()[:5].implode()))
    delivered = events.sample(fraction=1, shuffle=True, seed=seed) if shuffled else events
    with closing(SteppedSite(tmp_path_factory.mktemp("site"), starter, company.site)) as site:
        for at, batch in enumerate(delivered.iter_slices(events.height // batches + 1)):
            site.send(batch)
            if seed >> at & 1:
                site.wait(90 * 86_400)
            site.settle()

        assert site.scores() == pytest.approx(scan_scores(events, company.site, starter), abs=1e-4)
