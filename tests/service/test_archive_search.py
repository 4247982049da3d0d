"""Searching and scanning the archive, wherever its events are stored."""

import random
from collections import Counter

import polars as pl
import pytest
import sqlalchemy as sa

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.stream.archive.compaction import compact
from feditd.stream.archive.events import chunks, delete_events
from feditd.stream.archive.index import chunk_index
from feditd.stream.archive.indexing import index_chunks
from feditd.stream.archive.search import scan, scan_days, values_behind, who_touched
from feditd.stream.archive.touched import touched
from tests.harness import SteppedSite
from tests.logs import event, parse

EVER = 0, 1 << 20


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, tmp_path, starter):
    database = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    site = SteppedSite(tmp_path, starter, Site(), database=database)
    yield site
    site.close()


def checkpoint(site):
    site.wait(3600)
    site.wait(3600)


@pytest.mark.parametrize(
    ("action", "fields", "expected"),
    [
        ("logon", {"host": "PC-7", "address": "2001:DB8:1:2::9"}, "host:pc-7 address:2001:db8:1:2::/64"),
        ("web_visit", {"target": "https://WWW.Box.com:443/"}, "site:box.com"),
        ("web_visit", {"target": "a.b.box.com/x"}, "site:a.b.box.com site:b.box.com site:box.com file:a.b.box.com/x"),
        ("web_visit", {"target": "http://10.1.2.3"}, "site:10.1.2.3"),
        ("upload", {"target": "dropbox.com"}, "site:dropbox.com"),
        ("download", {"target": "Plans.docx"}, "file:plans.docx"),
        ("download", {"target": "https://x.example/a.zip?s=1"}, "site:x.example file:x.example/a.zip?s=1 file:a.zip"),
        ("file_read", {"target": "\\\\fs\\HR\\pay.xlsx"}, "file:fs/hr/pay.xlsx file:pay.xlsx"),
        (
            "mail_send",
            {"target": "Bo <Bo@x.example>; cy@x.example."},
            "mailbox:bo@x.example mailbox:cy@x.example site:x.example",
        ),
        ("mailbox_rule", {"grantee": "me@gmail.com"}, "mailbox:me@gmail.com site:gmail.com"),
        ("logoff", {}, ""),
    ],
)
def test_what_an_event_touched(action, fields, expected):
    found = touched(parse([event("ana", "2026-03-02 09:00", action, **fields)]))

    assert {f"{kind}:{value}" for kind, rows in found.items() for value in rows["value"]} == set(expected.split())


def test_a_search_counts_each_event_once_wherever_it_is(site):
    chance, archive = random.Random(5), site.runtime.events
    sent = [
        event(
            f"user{chance.randrange(5)}",
            f"2026-03-0{chance.randrange(2, 6)} 09:{number % 60:02}",
            "mail_send",
            host=f"pc-{int(chance.paretovariate(0.5)) % 40}",
            target="a@x.example;b@x.example",
        )
        for number in range(3000)
    ]

    def check():
        for host in ("pc-1", "pc-2", "pc-9", "pc-39", "pc-unseen"):
            found = who_touched(archive, archive.hasher.one("host", host), *EVER)
            assert dict(found["person", "events"].rows()) == Counter(
                site.person(e["user"]) for e in sent if e["host"] == host
            )
        stand_in = int(archive.hasher.stand_in("host", "PC-2").removeprefix("host-"), 16)
        assert values_behind(archive, "host", stand_in) == {archive.hasher.one("host", "pc-2")}
        assert who_touched(archive, archive.hasher.one("site", "x.example"), *EVER)["events"].sum() == len(sent)
        scanned = pl.concat(
            part for n in range(5) for part in scan(archive, site.person(f"user{n}"), *EVER, ["host"], 200)
        )
        keys = scanned["person", "day"].unique().sort("person", "day")[::3]
        assert Counter(pl.concat(scan_days(archive, keys, ["host"])).rows()) == Counter(
            scanned.join(keys, on=keys.columns).rows()
        )
        assert Counter(scanned["host"]) == Counter(one["host"] for one in sent)

    for some in (sent[::3], sent[1::3]):
        site.send(some)
        checkpoint(site)
    site.send(sent[2::3])
    check()
    with site.runtime.database.write() as connection:
        connection.execute(sa.update(chunk_index).where(chunk_index.c.chunk % 2 == 0).values(hashes=None, counts=None))
    check()
    index_chunks(archive)
    assert None not in [row.hashes for row in site.rows(chunk_index)]
    check()
    checkpoint(site)
    compact(archive, site.now + 2 * DAY_S)
    check()
    assert len(site.rows(chunk_index)) == len(site.rows(chunks)) == 20


def test_entries_go_with_their_events_and_a_damaged_chunk_stops_no_other(site):
    site.send([event(user, "2026-03-02 09:00", host="kiosk") for user in ("ana", "bo", "cy")])
    checkpoint(site)
    archive = site.runtime.events
    with site.runtime.database.write() as connection:
        delete_events(connection, [site.person("ana")])
        connection.execute(sa.update(chunks).filter_by(person=site.person("bo")).values(data=b"damaged"))
        connection.execute(sa.update(chunk_index).values(hashes=None))

    index_chunks(archive)

    assert {row.person for row in site.rows(chunk_index)} == {site.person("bo"), site.person("cy")}
    assert who_touched(archive, archive.hasher.one("host", "kiosk"), *EVER)["person"].to_list() == [site.person("cy")]
