import gzip
import json
from contextlib import closing
from unittest import mock

import msgspec
import polars as pl
import pytest

from feditd.service.admin.rejects import forget_erased_rejects, keep_rejected, read_rejected, rejects
from feditd.stream.events import reject
from tests.logs import event, jsonl
from tests.service.web.site import ConsoleSite


@pytest.fixture
def site(tmp_path):
    with closing(ConsoleSite(tmp_path)) as site:
        site.shipper = site.visitor(Authorization=f"Bearer {site.runtime.token()}")
        yield site


def health(site):
    return {row["cause"]: row["lines"] for row in site.hire("root", "administrator").read("health")["rejected"]}


def keep(site, texts, reason="is broken"):
    keep_rejected(site.runtime, "test", reject(pl.DataFrame({"text": texts}).with_row_index("line"), reason))


def kept(site):
    return [line["text"] for line in read_rejected(site.runtime)]


def stored(site):
    seal = site.runtime.keys.seal("rejects")
    return [
        line["text"] for row in site.rows(rejects) if row.lines for line in msgspec.json.decode(seal.open(row.lines))
    ]


def test_a_request_that_is_refused_whole_shows_in_health_and_rejects(site):
    def post(body, encoding="identity", **query):
        return site.shipper.post("events", content=body, params=query, headers={"Content-Encoding": encoding})

    answers = [
        post(b"some text\n\nmore text\n"),
        post(b"time,user\n2026-03-02 09:00,ana\n"),
        post(b"a line", format="unheard-of"),
        post(b"plain", "gzip"),
        post(b"plain", "br"),
        post(b" " * (17 << 20)),
        post(gzip.compress(b" " * (17 << 20), 1), "gzip"),
    ]

    assert [answer.status_code for answer in answers] == [400, 400, 400, 400, 415, 413, 413]
    assert kept(site)[:5] == ["some text", "more text", "time,user", "2026-03-02 09:00,ana", "a line"]
    assert {cause[:16]: lines for cause, lines in health(site).items()} == {
        "is in no known f": 2,
        "has no known hea": 2,
        "unknown format …": 1,
        "the body is not ": 1,
        "the content enco": 1,
        "a request may ho": 2,
    }


def test_a_flood_is_counted_exactly_and_leaves_room_for_other_faults(site):
    with mock.patch.object(site.runtime, "broker") as broker:
        for _ in range(20):
            keep(site, ["x"] * 5000)
            keep(site, ["y" * 100_000] * 3, "is long")
        keep(site, ["rare"], "is rare")
    lines = kept(site)

    assert health(site) == {"is broken": 100_000, "is long": 60, "is rare": 1}
    assert (lines.count("x"), lines.count("y" * 32_768), lines.count("rare")) == (1000, 7, 1)
    assert sum(len(call.args[1]) for call in broker.send.call_args_list) == len(lines)
    assert len(site.rows(rejects)) < 10


def test_an_hour_keeps_a_mebibyte_whatever_the_causes_and_the_next_has_room_again(site):
    for cause in "abcdefgh":
        keep(site, ["y" * 30_000] * 10, cause)
    assert 900_000 < sum(len(row.lines) for row in site.rows(rejects)) <= 1 << 20

    site.now += 3600
    keep(site, ["z" * 30_000], "h")
    assert kept(site)[-1] == "z" * 30_000


def test_no_line_that_names_an_erased_person_is_kept_or_printed(site):
    record = json.dumps(event("CORP\\nancy", "never"))
    hers = [
        record,
        json.dumps({"message": record}),
        '{"user": "n\\u0061ncy", "ti',
        "never;NANCY@corp.local;logon",
        "sshd[1]: no session for user=nancy.",
        "never,nancy,logon".encode("utf-16-le").decode(),
        "never,Jo O'Neil,logon",
    ]
    others = ["never,nancy.smith,logon", record.replace("nancy", "bob")]
    site.send([event("nancy", "2026-03-02 09:00"), event("jo o'neil", "2026-03-02 09:00")])
    keep(site, hers + others)
    assert kept(site) == hers + others

    with site.runtime.database.write() as connection:
        for account in ("nancy", "jo o'neil"):
            site.runtime.people.erase(connection, site.person(account))
    assert kept(site) == others
    forget_erased_rejects(site.runtime)
    assert stored(site) == others

    keep(site, hers)
    site.shipper.post("events", content=jsonl([event("nancy", "never")]))
    assert stored(site) == others
    assert sum(health(site).values()) == 2 * len(hers) + len(others) + 1
