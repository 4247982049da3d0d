import gzip
import io
import json
import os
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.events import LINES, MAX_FIELD_CHARS, MAX_LINE_CHARS, Batch, as_json_lines
from feditd.stream.parsing.files import Logs
from feditd.stream.parsing.lines import blocks
from feditd.stream.parsing.parser import Parser
from tests.logs import event, jsonl, parse
from tests.stream.samples import SAMPLES, SITE, SSH, TIME, read

GOOD = event("ana", "2026-03-02T09:30:00Z")
CLEAN = "time,user,action,target,size\n2026-03-02 09:30:00,ana,upload,a b,25830\n2026-03-13 17:00:00,bö,logoff,,\n"


def read_file(path, site=None):
    return Batch.join(list(Logs([path], site or Site()).batches()))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("25830", "2.583E+04"),
        CLEAN.replace(",", " | "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=,\nActivity for March\n,,,,\n\n" + CLEAN.replace("\n", "\n\n") + ",,,,\n",
        CLEAN.replace("time,user,action", "Time, USER ,Action").replace("upload", "Upload"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
        CLEAN.replace("25830", '"25,830"').replace("2026-03-02", "02/03/2026").replace("2026-03-13", "13/03/2026"),
        CLEAN.replace("\n2026-03-13", "\ntime,user,action,target,size\n2026-03-13"),
    ],
)
def test_csv_as_people_save_it(saved):
    batch = read(saved)

    assert batch.rejected.is_empty()
    assert batch.events.drop("line").equals(read(CLEAN).events.drop("line"))


def test_a_quoted_line_break_may_straddle_two_blocks():
    text = "time,user,action,target\n" + '2026-03-02 09:30,ana,upload,"one\ntwo, ""three"""\n' * 40
    batch = Batch.join(list(Parser(SITE).read(blocks(io.BytesIO(text.encode()), block_chars=70))))

    assert batch.events["target"].to_list() == ['one\ntwo, "three"'] * 40


def test_a_windows_event_as_text_may_straddle_blocks():
    text = (SAMPLES["windows Splunk"][0] + "\n\n") * 3
    batch = Batch.join(list(Parser(SITE).read(blocks(io.BytesIO(text.encode()), block_chars=200))))

    assert batch.events.select("line", "user").rows() == [(1 + n * text.count("\n") // 3, "ana") for n in range(3)]
    assert batch.rejected.is_empty()


def test_cert_columns_become_the_event():
    head = "id,date,user,pc,"
    mail = f"{head}to,cc,bcc,from,activity,size,attachments,content\n1,01/02/2010 07:11:45,A,PC-1,a@x.com,b@y.com,,"
    file = f"{head}filename,activity,to_removable_media,from_removable_media\n1,01/02/2010 07:11:45,A,PC-1,R:\\a.doc,"
    (sent,) = read(mail + 'c@z.com,Send,99,"C:\\a.doc(5);C:\\b.doc(6)",words').events.to_dicts()
    (copied,) = read(file + "File Write,True,False").events.to_dicts()

    assert (sent["time"], sent["target"], sent["attachments"]) == (1262416305, "a@x.com;b@y.com", 2)
    assert (copied["action"], copied["category"], copied["host"]) == ("file_write", "to_removable", "PC-1")


@pytest.mark.parametrize(("to", "target"), [("Me@x.com;b@y.com;some@x.com", "b@y.com;some@x.com"), ("me@x.com",) * 2])
def test_a_copy_to_oneself_is_no_recipient_unless_it_is_the_only_one(to, target):
    assert read(f"date,user,pc,to,from\n01/02/2010 07:11:45,A,PC-1,{to},me@x.com").events["target"].item() == target


def test_events_survive_being_written_and_read(company):
    events = company.events.gather_every(7)

    assert read(as_json_lines(events).str.join("\n").item()).events.drop("line").equals(events.drop("line"))


ZONED = [
    *("2026-03-02T09:30:00Z", "2026-03-02T09:30:00.999999999Z", "2026-03-02T10:30:00+01:00", "20260302T093000Z"),
    *("2026-03-02 04:30:00 -0500", "2026-03-02 09:30:00 UTC", "Mon, 02 Mar 2026 09:30:00 GMT"),
    *("02/Mar/2026:10:30:00 +0100", "Mon Mar  2 09:30:00 UTC 2026", f"/Date({TIME}000)/"),
    *(TIME, TIME + 0.5, TIME * 10**3, TIME * 10**6, TIME * 10**9, str(TIME)),
]
ON_THE_WALL = [
    *("2026-03-02T09:30:00", "2026-03-02 09:30", "2026/3/2 9:30", "2 March 2026 09:30", "Mar 2, 2026 9:30 AM"),
    *("02.03.2026 09:30", "20260302093000", "Mon Mar  2 09:30:00 2026", "Mar  2 09:30:00", 46083.3958333),
]


@pytest.mark.parametrize("first", [*ZONED[:3], TIME, *ON_THE_WALL[:2], "Mon Mar  2 09:30:00 2026"])
def test_spellings_of_a_time_whichever_comes_first(first):
    events = parse([event("ana", time) for time in (first, *ZONED, *ON_THE_WALL)], SITE)[1:]

    assert events.select("time", "zoned").rows() == [(TIME, True)] * len(ZONED) + [(TIME, False)] * len(ON_THE_WALL)


def test_an_ambiguous_date_names_the_setting_that_settles_it():
    table = "time,user,action\n02/03/2026 09:30,ana,logon"

    assert "date_order" in read(table).rejected["reason"].item()
    assert read(table, Site(date_order="day-first")).events["time"].item() == TIME


def test_records_sent_together_do_not_settle_each_others_dates():
    batch = read(jsonl([event("ana", "02/03/2026 09:30"), event("ana", "13/03/2026 09:30")]))

    assert (batch.rejected["line"].to_list(), batch.events["line"].to_list()) == ([1], [2])


def test_syslog_takes_its_year_from_the_file_or_the_site(tmp_path):
    lines = [
        SSH.replace("Mar  2 09:30:00", stamp) for stamp in ("Dec 31 21:14:44", "Jan  1 00:10:00", "Feb 29 09:00:00")
    ]
    (path := tmp_path / "auth.log").write_text("\n".join(lines))
    os.utime(path, (0, datetime(2026, 1, 3, tzinfo=UTC).timestamp()))

    def years(batch):
        return [datetime.fromtimestamp(time, UTC).year for time in batch.events["time"]]

    assert years(read_file(path)) == [2025, 2026]
    assert "syslog_until" in read_file(path).rejected["reason"].item()
    assert years(read_file(path, Site(syslog_until="2020-03-01"))) == [2019, 2020, 2020]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (GOOD | {"time": "31/02/2026 08:00"}, "'31/02/2026 08:00' is not a date"),
        (GOOD | {"time": "21 Feb 21:14:44"}, "is not a date"),
        (GOOD | {"time": "2026-03-02"}, "has no time of day"),
        (GOOD | {"time": 7}, "is not a date"),
        (GOOD | {"user": " "}, "has no user"),
        (GOOD | {"user": "a\nb"}, "control character"),
        (GOOD | {"user": "a" * (MAX_FIELD_CHARS["user"] + 1)}, "user is longer than 256"),
        (GOOD | {"action": "dance"}, "action 'dance' is none of"),
        (GOOD | {"outcome": "maybe"}, "neither success nor failure"),
        (GOOD | {"size": -1}, "not a whole number"),
        (GOOD | {"size": 10**60}, "too large"),
        (GOOD | {"other": "x" * MAX_LINE_CHARS}, "is longer than"),
        ({"time": TIME, "user": "ana"}, "lacks action"),
        ('{"time": 1, "user": "ana", "action": ', "is not JSON"),
        ('{"time": 1, "user": "ana", "action": ' + "[" * 5000 + "]" * 5000 + "}", "nested too deeply"),
        ("[1]", "is not a JSON object"),
        ("some words", "is in no known format"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_rejected_with_its_reason_and_stops_nothing(line, reason):
    text = line if isinstance(line, str) else json.dumps(line)
    batch = read(jsonl([GOOD]) + text.encode() + b"\n" + jsonl([GOOD]))

    assert batch.events["line"].to_list() == [1, 3]
    assert batch.rejected["line"].to_list() == [2]
    assert reason in batch.rejected["reason"].item()


@pytest.mark.parametrize("word", ["n/a", "N/A", "-", "null", "unknown", "NaN", "#N/A"])
def test_a_size_that_is_not_known_does_not_cost_its_event(word):
    events = parse([GOOD | {"size": word, "attachments": word}, GOOD | {"size": 7}])

    assert events.select("size", "attachments").rows() == [(None, None), (7, None)]


def test_a_file_whose_first_line_was_cut_off_is_still_json_lines():
    for cut in ('{"time": "2026-03-02", "user": "ana",', '09:30", "user": "ana"}'):
        assert read(cut.encode() + b"\n" + jsonl([GOOD] * 2)).events["line"].to_list() == [2, 3]


def test_an_endless_line_is_cut_short_while_it_is_read():
    (first, second) = blocks(io.BytesIO(b"x" * (4 * MAX_LINE_CHARS) + b"\nnext"), block_chars=100)

    assert MAX_LINE_CHARS < len(first["text"].item()) < 2 * MAX_LINE_CHARS
    assert second.row(0) == (2, "next")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"time,user,action\n31/02/2026 08:00,ana,logon\n", ", line 2: '31/02/2026 08:00' is not a date"),
        ("a.csv", b"time,user,what\n1,2,3\n", ", line 1: has no known header; as 'feditd' it lacks action"),
        ("a.csv", CLEAN.encode("utf-16-le"), ", line 1: is not UTF-8 text; save it so, or set encoding"),
        ("a.log", b"Dear diary\n", ", line 1: is in no known format"),
        ("a.csv", b"", ": holds no events"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], ": cannot be read"),
    ],
    ids=range(6),
)
def test_a_file_in_which_nothing_can_be_read_exits_2(cli, tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    status, _, errors = cli("check", path, "--rejects", tmp_path / "rejects")

    assert status == 2
    assert errors.startswith(f"error: {path}{message}")
    assert errors.count("\n") == 1


def test_another_encoding_is_a_site_key(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(CLEAN.encode("cp1252"))

    assert "set encoding" in read_file(path).rejected["reason"].item()
    assert read_file(path, Site(encoding="cp1252")).events.equals(read(CLEAN).events)


def test_files_are_merged_by_time(tmp_path):
    for step in (2, 3, 7):
        times = range(TIME, TIME + 3000 * step, step)
        (tmp_path / f"{step}.jsonl.gz").write_bytes(gzip.compress(jsonl(event("ana", time) for time in times)))
    times = pl.concat(Logs([tmp_path], Site()).in_time_order())["time"]

    assert (len(times), times.is_sorted()) == (9000, True)


RECORDS = [record for record, _ in SAMPLES.values() if isinstance(record, dict)] + [GOOD]
TEXTS = [*map(json.dumps, RECORDS), *(text.splitlines()[-1] for text, _ in SAMPLES.values() if isinstance(text, str))]
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["-", "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "id", "ip"]), inner),
    max_leaves=3,
)


@st.composite
def reshaped(draw):
    record = inner = json.loads(json.dumps(draw(st.sampled_from(RECORDS))))
    while isinstance(inner[key := draw(st.sampled_from(list(inner)))], dict) and draw(st.booleans()):
        inner = inner[key]
    inner[key] = draw(values)
    return json.dumps(record)


@st.composite
def damaged(draw, texts=TEXTS):
    text = draw(st.sampled_from(texts))
    start = draw(st.integers(1, len(text)))
    return text[:start] + draw(st.text('"{}[],:\\ 0é\0', max_size=3)) + text[start + draw(st.integers(0, 20)) :]


def outcomes(batch):
    return {row.pop("line"): row for part in (batch.events, batch.ignored, batch.rejected) for row in part.to_dicts()}


@settings(max_examples=25)
@given(st.lists(reshaped() | damaged(), min_size=4, max_size=8))
def test_every_line_has_one_outcome_and_the_same_one_alone(texts):
    lines = pl.DataFrame({"line": range(len(texts)), "text": texts}, LINES).filter(pl.col("text") != '"')
    parser = Parser(SITE, stream=True)
    batch = parser.read_records(lines)

    assert batch.events.height + batch.ignored.height + batch.rejected.height == lines.height
    assert outcomes(batch) == outcomes(Batch.join([parser.read_records(line) for line in lines.iter_slices(1)]))


@settings(max_examples=40)
@given(st.lists(damaged(CLEAN.splitlines()[1:]), max_size=6))
def test_damaged_rows_never_take_a_sound_one_with_them(rows):
    header, sound, _ = CLEAN.splitlines()
    batch = read("\n".join([header, *(line for row in rows for line in (row, sound))]))

    assert sorted(outcomes(batch)) == list(range(2, 2 + 2 * len(rows)))
    assert {*range(3, 2 + 2 * len(rows), 2)} <= {*batch.events["line"]}


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*b'{ } [ ] , " : \\ \xff 1 "Records": time,user,action'.split(), b"\n", jsonl([GOOD])]))
)
def test_any_bytes_give_a_batch_or_a_message(parts):
    try:
        batch = read(b"".join(parts))
    except InputError as error:
        assert error.line  # noqa: PT017
    else:
        assert {*batch.events["user"]} <= {"ana"}
