"""Reading in pieces gives what reading at once gives."""

import io
import json

import pytest

from feditd.config import Site
from feditd.flows.parsing.parser import FlowParser
from feditd.stream.events import Batch
from feditd.stream.parsing import nesting, pieces
from feditd.stream.parsing.lines import blocks
from feditd.stream.parsing.parser import Parser
from feditd.stream.parsing.rejections import KEPT_OF_A_CAUSE, TooManyLinesError
from tests.logs import event
from tests.stream.samples import SITE, SSH

TARGETS = ["a,b", 'say "},{"', "C:\\", "[é]", '\\",']
EVENTS = [event("ana", "2026-03-02 09:00", "file_read", id=str(n), target=TARGETS[n % 5]) for n in range(40)]
RECORDS = [*EVENTS[:20], {"nothing": [1, {"b": 2}]}, *EVENTS[20:]]
BODIES = {
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "array": json.dumps(RECORDS),
    "envelope": json.dumps({"Records": RECORDS}),
    "indented": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "message": json.dumps({"message": "\n".join([SSH] * 40 + ["not known"])}),
    "csv": "time,user,action,target\n" + '2026-03-02 09:00,ana,file_read,"a\nb"\n' * 40 + "broken\n",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_size_of_pieces_changes_nothing(body, monkeypatch):
    whole = Parser(SITE).read_body(body.encode())
    monkeypatch.setattr(pieces, "PIECE_LINES", 7)
    monkeypatch.setattr(nesting, "_ITEMS_AT_ONCE", 3)
    monkeypatch.setattr(nesting, "_WINDOW_BYTES", 13)
    batches = list(Parser(SITE).read(blocks(io.BytesIO(body.encode()))))

    assert (whole.events.height, whole.rejected.height) == (40, 1)
    assert max(map(len, batches)) <= 7
    assert Batch.join(batches).events.drop("line").equals(whole.events.drop("line"))
    assert Parser(SITE).read_body(body.encode()).events.equals(whole.events)


def test_a_date_in_a_later_piece_shows_the_order_of_the_first():
    body = b"time,user,action\n" + b"02/03/2026 09:00,ana,logon\n" * 2 * pieces.PIECE_LINES
    batch = Parser(Site()).read_body(body + b"13/03/2026 09:00,ana,logon\n")

    assert batch.rejected.is_empty()
    assert batch.events["time"][-1] - batch.events["time"][0] == 11 * 86_400


def test_blocks_of_short_lines_are_limited_in_lines():
    heights = [block.height for block in blocks(io.BytesIO(b"\n" * 3 * pieces.BLOCK_LINES))]

    assert sum(heights) == 3 * pieces.BLOCK_LINES
    assert max(heights) < 1.3 * pieces.BLOCK_LINES


@pytest.mark.parametrize("parser", [Parser(SITE), FlowParser()], ids=["events", "flows"])
def test_every_rejected_record_counts_up_to_the_limit_and_the_first_have_their_text(parser, monkeypatch):
    monkeypatch.setattr("feditd.stream.parsing.rejections.MAX_BATCH_LINES", 3000)
    rejected = parser.read_body(json.dumps([{}] * 3000).encode()).rejected

    assert (rejected.height, rejected["text"].count()) == (3000, KEPT_OF_A_CAUSE)
    with pytest.raises(TooManyLinesError):
        parser.read_body(json.dumps([{}] * 3001).encode())
