"""The same records give the same events, whatever holds them."""

import csv
import gzip
import io
import json
import os
import threading
import zipfile
from datetime import UTC, datetime
from html import escape
from xml.dom import minidom

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.events import MAX_LINE_CHARS, Batch
from feditd.stream.parsing.files import Logs
from tests.logs import event, jsonl
from tests.stream.event_logs import CHUNK_BYTES, event_xml, evtx
from tests.stream.samples import SSH, TIME, read

USERS = ["ana", "bö", "cy"]
RECORDS = [
    {"CreationTime": "2026-03-02T09:30:00", "Id": f"id-{n}", "Operation": "FileAccessed", "UserId": f"{user}@corp.com"}
    | {"ObjectId": 'https://corp.example/a "b", c.docx', "RecordType": 6}
    for n, user in enumerate(USERS)
]
TEXTS = [json.dumps(record) for record in RECORDS]
XML = [event_xml(user, number) for number, user in enumerate(USERS)]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(table, **options):
    pl.DataFrame(table).write_parquet(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def table(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


@pytest.fixture
def read_saved(tmp_path):
    def read_file(content, site=None):
        (path := tmp_path / "export").write_bytes(content.encode() if isinstance(content, str) else content)
        return Batch.join(list(Logs([path], site or Site()).batches()))

    return read_file


def splunk(text):
    return {"_raw": text, "_time": "2026-03-02T10:30:00.000+0100", "host": "forwarder", "action": "read", "user": "x"}


HELD = {
    "zip": zipped({"a/1.json": TEXTS[0], "a/2.json.gz": gzip.compress(jsonl(RECORDS[1:])), "notes.txt": "Hello"}),
    "zip from a Mac": zipped({"a.json": jsonl(RECORDS), "__MACOSX/._a.json": b"\0\5", "a/": "", "b.csv": ""}),
    "zip in a zip": zipped({"inner.zip": zipped({"a.json": jsonl(RECORDS)})}),
    "zip beside a workbook": zipped({"a.json": jsonl(RECORDS), "b.xlsx": zipped({"[Content_Types].xml": "<a/>"})}),
    "Parquet": parquet(RECORDS, compression="gzip", row_group_size=2),
    "Parquet in a zip": zipped({"part-0": parquet(RECORDS)}),
    "Parquet with other types": parquet(
        pl.DataFrame(RECORDS).with_columns(
            pl.col("UserId").cast(pl.Binary),
            pl.col("Operation").cast(pl.Categorical),
            CreationTime=datetime.fromtimestamp(TIME, UTC),
            other=pl.concat_list(pl.struct(key=pl.lit(b"\xff"), value=pl.lit(1.5).cast(pl.Decimal(4, 1)))),
            nothing=None,
        )
    ),
    "UTF-16": json.dumps(RECORDS, indent=4, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": gzip.compress(("\ufeff" + "\n".join(TEXTS)).encode("utf-16-be")),
    "nothing between records": gzip.compress("".join(TEXTS).encode()),
    "Graph": json.dumps({"value": [{"createdDateTime": "x", "operation": "y", "auditData": r} for r in RECORDS]}),
    "Splunk JSON": jsonl(
        [{"preview": True, "offset": 0, "result": splunk(TEXTS[0])}]
        + [{"preview": False, "offset": 0, "result": splunk(text)} for text in TEXTS]
        + [{"preview": False, "lastrow": True}]
    ),
    "Splunk JSON of fields": jsonl({"preview": False, "result": record} for record in RECORDS),
    "Splunk's REST API": json.dumps(
        {"preview": False, "init_offset": 0, "messages": [], "results": [*map(splunk, TEXTS)]}
    ),
    "Splunk CSV": table([splunk(""), *(splunk(text).values() for text in TEXTS)]),
    "Splunk CSV of indented JSON": table([["_raw"], *([json.dumps(record, indent=1)] for record in RECORDS)]),
    "Splunk XML": "<?xml version='1.0'?>\n<results preview='0'>\n<meta/>"
    + "".join(f"<result offset='0'>\n<field k='_raw'><v>{escape(text)}</v></field></result>" for text in TEXTS)
    + "</results>",
    "Log Analytics": json.dumps(
        {"tables": [{"columns": [{"name": n} for n in RECORDS[0]], "rows": [[*r.values()] for r in RECORDS]}]}, indent=1
    ),
    "Elasticsearch": json.dumps({"took": 1, "_shards": {}, "hits": {"hits": [{"_source": r} for r in RECORDS]}}),
}


@pytest.mark.parametrize("name", HELD)
def test_records_in_any_container(read_saved, name):
    batch = read_saved(HELD[name])

    assert batch.events.drop("line").sort("id").equals(read(jsonl(RECORDS)).events.drop("line"))
    assert len(batch) == 3


WINDOWS = {
    "evtx": evtx(XML[:2], XML[2:]),
    "evtx, compressed": gzip.compress(evtx(XML)),
    "Event Viewer": f'<?xml version="1.0" encoding="utf-8"?>\r\n<Events>{"".join(XML)}</Events>',
    "wevtutil": "\r\n".join(XML).encode("utf-16"),
    "wevtutil with a root": f"<root>{''.join(XML)}</root>",
    "indented": minidom.parseString(f"<Events>{''.join(XML)}</Events>").toprettyxml(),
    "with a control character": "".join(XML).replace("PC-7$", "\x0f"),
    "in Splunk": jsonl({"preview": False, "result": splunk(text.replace("><", ">\n<"))} for text in XML),
    "in a shipper's record": jsonl({"message": text} for text in XML),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_windows_events_in_any_container(read_saved, name):
    batch = read_saved(WINDOWS[name])

    assert batch.events.select("time", "user", "action", "host").rows() == [(TIME, u, "logon", "pc-7") for u in USERS]
    assert len(batch) == 3


def test_xml_on_one_line_may_be_longer_than_a_line_and_a_broken_event_stops_nothing(read_saved):
    many, huge = XML[0] * 3000, event_xml("ana", Other="x" * 3 * MAX_LINE_CHARS)
    batch = read_saved(f"<Events>{many}\n{XML[1][:-20]}{XML[2]}\n{huge}{XML[2]}\n{XML[1][:90]}")

    assert batch.events["user"].to_list() == ["ana"] * 3000 + ["cy"] * 2
    assert [(line, reason[:14]) for line, _, reason in batch.rejected.rows()] == [
        (2, "is not well-fo"),
        (3, "is longer than"),
        (3, "is not JSON (i"),
        (4, "is not well-fo"),
    ]


@pytest.mark.parametrize("read_chars", [7, 100, 10_000])
def test_other_lines_may_stand_between_events_in_xml(read_saved, monkeypatch, read_chars):
    monkeypatch.setattr("feditd.stream.parsing.xml_documents._READ_CHARS", read_chars)
    batch = read_saved("\n".join([XML[0], TEXTS[1], f"<38>{SSH}", "Hello you", XML[2], "</Events>", TEXTS[0]]))

    assert (batch.events["line"].to_list(), batch.rejected["line"].to_list()) == ([1, 2, 3, 5, 7], [4])


def test_xml_defines_no_entities(read_saved):
    batch = read_saved(f'<Events><!DOCTYPE a [<!ENTITY who "root">]>{event_xml("&who;")}{event_xml("a&amp;b")}')

    assert (batch.events["user"].to_list(), batch.rejected.height) == (["a&b"], 1)


def test_a_damaged_chunk_of_an_event_log_is_rejected_and_the_others_are_read(read_saved):
    data = bytearray(evtx(*([text] for text in XML)))
    data[4096 + CHUNK_BYTES] = 0xFF
    batch = read_saved(bytes(data))

    assert batch.events["user"].to_list() == ["ana", "cy"]
    assert batch.rejected["reason"].to_list() == ["is a damaged part of an event log"]


def test_a_byte_order_mark_overrides_the_sites_encoding(read_saved):
    for encoding in ("utf-16", "utf-8-sig", "cp1252"):
        saved = "time,user,action\n2026-03-02 09:30,bö,logon".encode(encoding)
        assert read_saved(saved, Site(encoding="cp1252")).events["user"].item() == "bö"


def test_the_limit_on_a_line_holds_inside_a_container(read_saved):
    records = [event("ana", TIME, other=text) for text in ("a", "x" * MAX_LINE_CHARS, "b")]
    for content in (zipped({"a.json": jsonl(records)}), parquet(records)):
        batch = read_saved(content)
        assert (batch.events["line"].to_list(), batch.rejected["line"].to_list()) == ([1, 3], [2])


def test_a_value_that_rows_of_parquet_share_is_written_out_a_block_at_a_time(tmp_path):
    rows = pl.DataFrame([event("ana", TIME)] * 300).with_columns(other=pl.concat_list(pl.lit("x" * 200_000)))
    (path := tmp_path / "a.parquet").write_bytes(parquet(rows))
    heights = [batch.events.height for batch in Logs([path], Site()).batches()]

    assert (sum(heights), max(heights) < 100) == (300, True)


def encrypted(archive):
    at = archive.rindex(b"PK\x01\x02") + 8
    return archive[:at] + b"\1" + archive[at + 1 :]


REFUSED = {
    "/a.zip/b.zip: archives may be nested only 2 deep": zipped({"a.zip": zipped({"b.zip": HELD["zip"]})}),
    "/a.log.gz: unpacks to over 1,100 times": zipped({"a.log.gz": gzip.compress(b"x" * (1 << 20)) * 500}),
    "/a.json: is encrypted": encrypted(zipped({"a.json": TEXTS[0]})),
    "/a.json: is compressed by another method": zipped({"a.json": TEXTS[0]}, zipfile.ZIP_BZIP2),
    "/a.json: cannot be read: Bad CRC": zipped({"a.json": TEXTS[0]}, zipfile.ZIP_STORED).replace(b"ana", b"bob"),
    "/a.csv, line 1: is in no known format": zipped({"a.csv": "Dear diary"}),
    ": holds no log files": zipped({"photo.png": "x"}),
    ": is a workbook or another office document; save it as CSV": zipped({"[Content_Types].xml": "<a/>"}),
    ": cannot be read: File is not a zip file": HELD["zip"][:-30],
    ": cannot be read: parquet": HELD["Parquet"][:-30],
    ": cannot be read: ": evtx(XML)[:50],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_container_that_cannot_be_read_names_its_member_and_the_cause(read_saved, tmp_path, message):
    with pytest.raises(InputError) as refused:
        read_saved(REFUSED[message])

    assert str(refused.value).startswith(f"{tmp_path}/export{message}")


@settings(max_examples=60)
@given(st.sampled_from([HELD["zip"], HELD["Parquet"], evtx(XML)[:8000], "".join(XML).encode()]), st.data())
def test_a_damaged_container_gives_a_batch_or_a_message(tmp_path_factory, content, data):
    at = data.draw(st.integers(4, len(content) - 1))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:at] + data.draw(st.binary(min_size=1, max_size=1)) + content[at + 1 :])
    try:
        assert sum(batch.events.height for batch in Logs([path], Site()).batches()) <= 3
    except InputError as error:
        assert str(error).startswith(str(path))  # noqa: PT017


def test_check_reports_each_member_and_syslog_takes_its_year_from_it(cli, tmp_path):
    old = zipfile.ZipInfo("auth.log", (2019, 4, 1, 0, 0, 0))
    (path := tmp_path / "logs.zip").write_bytes(zipped({old: SSH, "read me.txt": "Hello"}))
    found = json.loads(cli("check", path, "--json")[1])

    assert [(file["path"], file["events"], file["skipped"]) for file in found["files"]] == [
        (f"{path}/auth.log", 1, None),
        (f"{path}/read me.txt", 0, "not a log"),
    ]
    assert found["first"].startswith("2019-03-02")


def test_members_are_merged_by_time_and_an_archive_may_come_through_a_pipe(tmp_path):
    members = {f"{step}.json": jsonl(event("ana", TIME + n * step) for n in range(50)) for step in (2, 3)}
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[zipped(members)])
    writer.start()
    times = pl.concat(Logs([pipe], Site()).in_time_order())["time"]
    writer.join()

    assert (len(times), times.is_sorted()) == (100, True)
