"""Damaged logs of every format, as far as the stored scores."""

import gzip
import json
from contextlib import closing, suppress

import polars as pl
import pytest

from feditd.errors import InputError
from feditd.storage.keys import BrokenSealError
from feditd.stream.events import LINES
from feditd.stream.parsing.files import Logs
from feditd.stream.parsing.parser import Parser
from feditd.stream.parsing.timestamps import Times
from feditd.stream.sequencer.frames import Frame
from tests.fuzz.damage import damaged_bytes, damaged_tree, fuzz
from tests.harness import SteppedSite
from tests.logs import event, night_leak, parse
from tests.stream.samples import SAMPLES, SITE, read

FULL = event(
    "bo", "2026-03-02 09:30", "upload", id="7", host="pc", address="10.0.0.7", target="https://x.example/a.zip"
)
FULL |= {"size": 9, "attachments": 1, "outcome": "success", "category": "cloud_storage"}
RECORDS = [FULL] * 10 + [record for record, _ in SAMPLES.values() if isinstance(record, dict)]
TEXTS = [text.encode() for text, _ in SAMPLES.values() if isinstance(text, str)]
FILES = [*TEXTS, json.dumps(RECORDS[9:12], indent=1).encode(), b"time,user,action\n2026-03-02 09:30,ana,logon\n"]
SOUND = json.dumps(event("sound", "2026-03-02T09:30:00Z"))
STAMPS = ["2026-03-02T09:30:00Z", "2026-03-02T09:30:00.123+01:00", "2026-03-02 09:30:00", "03/13/2026 09:30:00"]
STAMPS += ["1772443800", "Mon Mar  2 09:30:00 2026", "2 March 2026 at 9:30 pm", "20260302T093000", "Mar  2 09:30:00"]


def damaged_record(rng):
    if rng.random() < 0.7:
        return json.dumps(damaged_tree(rng, rng.choice(RECORDS)))
    sound = rng.choice([json.dumps(rng.choice(RECORDS)).encode(), rng.choice(TEXTS).splitlines()[-1]])
    return damaged_bytes(rng, sound).decode(errors="replace")


def as_lines(texts):
    return pl.DataFrame({"line": range(len(texts)), "text": texts}, LINES)


@pytest.fixture
def site(tmp_path, starter):
    with closing(SteppedSite(tmp_path, starter, SITE.model_copy(update={"timezone": "Europe/Berlin"}))) as site:
        yield site


def test_a_damaged_record_costs_no_other_and_whatever_is_accepted_can_be_scored(site):
    def check(texts):
        batch = Parser(SITE, stream=True).read_records(as_lines([line for text in texts for line in (text, SOUND)]))
        assert batch.events.filter(user="sound")["line"].to_list() == list(range(1, 2 * len(texts), 2))
        site.send(batch.events)
        site.wait()
        site.settle()

    fuzz(3, lambda rng: [damaged_record(rng) for _ in range(60)], check)


def test_a_damaged_line_of_a_file_costs_no_other():
    def check(text):
        assert read(f"{SOUND}\n{text}\n{SOUND}\n").events.filter(user="sound").height == 2

    fuzz(15, damaged_record, check)


def test_a_damaged_file_is_read_or_refused_by_name(tmp_path):
    def make(rng):
        if rng.random() < 0.1:
            return "log.gz", damaged_bytes(rng, gzip.compress(rng.choice(FILES), mtime=0))
        return "log", damaged_bytes(rng, rng.choice(FILES))

    def check(made):
        (path := tmp_path / made[0]).write_bytes(made[1])
        try:
            assert list(Logs([path], SITE).batches())
        except InputError as error:
            assert str(error).startswith(str(path))  # noqa: PT017
        with suppress(InputError):
            read(made[1])

    fuzz(30, make, check)


def test_a_time_is_read_alike_whatever_comes_before_it():
    def make(rng):
        stamp = rng.choice(STAMPS)
        at = rng.randrange(len(stamp))
        slips = [stamp[:at] + put + stamp[at + cut :] for put in ("", *"06 :+") for cut in (0, 1, 2)]
        torn = (damaged_bytes(rng, stamp.encode()).decode(errors="replace") for _ in range(40))
        return stamp, [text.strip() for text in (*slips, *torn)]

    def check(made):
        # The first time of a batch chooses the quick way of reading; an unreadable one chooses none.
        one, other = (
            Times("month-first", learn=False, until=1_780_000_000).read(pl.Series([first, *made[1]]))[1:].rows()
            for first in (made[0], "x")
        )
        differing = [(text, a, b) for text, a, b in zip(made[1], one, other, strict=True) if a != b]
        assert not differing, differing
        assert all((time is None) != (fault is None) for time, _, fault in one)

    fuzz(20, make, check)


@pytest.mark.parametrize(
    ("text", "expected"), [("03/13/20209:30:00", None), ("12/31/2016 23:59:60", 1_483_228_799)], ids=["torn", "leap"]
)
def test_a_time_alone_is_read_as_strictly_as_any(text, expected):
    assert Times("month-first").read(pl.Series([text]))["time"].item() == expected


def test_a_damaged_frame_is_refused(site):
    seal = site.runtime.keys.seal("frames")
    (frame,) = site.runtime.intake.frames(parse(night_leak("ana")), "o", temporary=False, live=True).values()
    (sealed,) = frame.to_bytes(seal)

    def check(data):
        with suppress(BrokenSealError):
            Frame.from_bytes(data, seal)
            assert data == sealed

    fuzz(200, lambda rng: damaged_bytes(rng, sealed), check)
