"""The event archive and rebuilding from it, stepped by hand, on SQLite and on PostgreSQL with Redis."""

import threading
from collections import Counter

import cramjam
import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.storage.encryption import BrokenSealError
from feditd.stream.archive.chunks import pack_chunks, unpack_chunks
from feditd.stream.archive.compaction import compact
from feditd.stream.archive.events import chunks
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.days.classifier import ARCHIVED, LOGGED, Classifier
from feditd.stream.identity.resolver import Identities
from feditd.stream.sequencer.checkpoints import Draft
from feditd.stream.state.records import LAST_DAY
from tests.logs import event, night_leak, office_weeks, parse
from tests.servers import wait_for
from tests.service.web.site import WHY


def kept(site, account):
    days = list(site.runtime.events.days(site.person(account), 0, LAST_DAY))
    return as_logged(pl.concat(days)) if days else Counter()


def as_logged(events):
    return Counter((events if hasattr(events, "schema") else parse(list(events)))[LOGGED.names()].rows())


_TEXT = st.none() | st.text(min_size=1, max_size=30)


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "user": st.sampled_from(["ana", "Bo", "CORP\\ana"]),
                "time": st.integers(1_700_000_000, 1_700_300_000),
                "zoned": st.booleans(),
                "action": st.sampled_from(["logon", "upload", "mail_send"]),
                "size": st.none() | st.integers(0, 1 << 62),
                "failed": st.booleans(),
                **dict.fromkeys(["id", "host", "target", "category"], _TEXT),
            }
        ),
        min_size=1,
    )
)
def test_chunks_give_back_every_field_of_every_event(rows):
    site = Site(timezone="Asia/Kolkata")
    classified, _ = Classifier(site, Identities(site)).classify(pl.DataFrame(rows, {"line": pl.Int64} | LOGGED))
    events = classified[ARCHIVED.names()].with_columns(stored_at=5.0)

    assert_frame_equal(
        unpack_chunks(pack_chunks(events, ValueHasher(bytes(32), b"secret"))), events, check_row_order=False
    )


def test_every_counted_event_is_kept_once_from_the_moment_it_is_counted(site):
    twins = [event("ana", "2026-03-02 10:00", "download", target="x" * 5000)] * 2
    once = event("ana", "2026-03-02 11:00", id="e1")
    history, later = [*office_weeks("ana", 2), *twins, once], list(night_leak("ana"))
    site.send([*history, once, *office_weeks("bo", 1)], origin="topic:0")
    assert kept(site, "ana") == as_logged(history)

    site.wait(700)
    site.send(history, origin="topic:0")
    site.send([*later, once])
    assert kept(site, "ana") == as_logged(history + later)

    site.lose_hot_state()
    site.restart()
    site.send(later)  # as Kafka would
    site.wait(700)
    assert kept(site, "ana") == as_logged(history + later)
    assert site.runtime.state.count(0, "segments") == 0


@pytest.mark.parametrize("restart", [False, True])
def test_no_event_is_seen_twice_while_a_checkpoint_moves_it(site, monkeypatch, restart):
    monkeypatch.setattr("feditd.stream.sequencer.sequencer._FEW_DAYS", 0)
    store, stored, may_end = Draft.store, threading.Event(), threading.Event()
    monkeypatch.setattr(Draft, "store", lambda *given: (store(*given), stored.set(), may_end.wait(60))[0])
    site.send(events := list(night_leak("ana")))
    site.wait(700)
    stored.wait(60)
    site.send(events)
    assert (kept(site, "ana"), site.runtime.state.count(0, "segments")) == (as_logged(events * 2), 2)

    if restart:
        site.restart()
    may_end.set()
    wait_for(lambda: site.wait(700) or not site.runtime.state.count(0, "segments"))
    assert kept(site, "ana") == as_logged(events * 2)


def test_hot_state_holds_only_so_many_events_even_if_nothing_ticks(site, monkeypatch):
    monkeypatch.setattr("feditd.stream.sequencer.sequencer._MOST_EVENTS", 10)
    for _ in range(10):
        site.send(night_leak("ana"))

        assert site.runtime.state.count(0, "segments") <= 3
    assert kept(site, "ana").total() == 90


def test_stored_events_open_only_with_their_persons_key(site):
    site.send([event(user, "2026-03-02 09:00", "download", target="plans.docx") for user in ("ana", "bo")])
    (segment,) = site.runtime.state.read_all(0, "segments").values()
    site.wait(700)
    ana, bo = site.rows(chunks)
    seals = site.runtime.people.seals([ana.person, bo.person])

    assert b"plans.docx" not in segment
    assert b"plans.docx" in bytes(cramjam.zstd.decompress(seals[ana.person].open(ana.data)))
    with pytest.raises(BrokenSealError):
        seals[bo.person].open(ana.data)


def test_a_days_chunks_are_joined_a_day_later_but_for_a_damaged_one(site):
    events = [event(user, f"2026-03-02 09:0{minute}") for minute in range(4) for user in ("ana", "bo")]
    for at in range(0, len(events), 2):
        site.send(events[at : at + 2])
        site.wait(700)
    compact(site.runtime.events, site.now)
    rows = site.rows(chunks)
    assert len(rows) == 8
    damaged = max(row.id for row in rows if row.person == site.person("bo"))
    with site.runtime.database.write() as connection:
        connection.execute(sa.update(chunks).filter_by(id=damaged).values(data=b"damaged"))
    site.sweep(days=1)
    compact(site.runtime.events, site.now)

    assert kept(site, "ana") == as_logged(events[::2])
    assert sum(row.events for row in site.rows(chunks)) == 8
    assert [row.stored_at for row in site.rows(chunks) if row.person == site.person("ana")] == [rows[-1].stored_at]


def test_a_flood_is_kept_in_chunks_of_bounded_size(site, monkeypatch):
    monkeypatch.setattr("feditd.stream.archive.chunks.MOST_EVENTS", 4)
    site.send(events := list(night_leak("ana")))
    site.wait(700)

    assert ([row.events for row in site.rows(chunks)], kept(site, "ana")) == ([4, 4, 1], as_logged(events))


def test_events_follow_a_merge_a_hold_retention_and_an_erasure(site):
    events = [*night_leak("ana"), *night_leak("a.silva")]
    site.send([*events, *night_leak("bo")])
    site.restart(Site(people={"ana": {"aliases": ["a.silva"]}}))
    assert kept(site, "ana") == as_logged(events)

    officer = site.hire("kim", "privacy_officer")
    officer.do("POST", "holds", person="a.silva", **WHY)
    site.sweep(days=181)
    assert (kept(site, "ana"), kept(site, "bo")) == (as_logged(events), Counter())

    site.send(night_leak("ana", "2026-03-03"))
    officer.do("DELETE", f"holds/{site.pseudonym('ana')}")
    officer.do("POST", "erasures", person="ana", reference="4711")
    assert (kept(site, "ana"), site.rows(chunks)) == (Counter(), [])
    site.wait(DAY_S)
    assert (site.runtime.state.count(0, "segments"), site.rows(chunks)) == (0, [])
