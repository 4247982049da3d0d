"""The quick ways of reading a batch give what the general way gives."""

import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.config import Site
from feditd.stream.events import LINES, Batch
from feditd.stream.parsing import json_keys
from feditd.stream.parsing.parser import Parser
from tests.logs import event, jsonl
from tests.stream.export_samples import EXPORTS
from tests.stream.samples import SAMPLES, SITE, TIME, read

RECORDS = [record for record, _ in (SAMPLES | EXPORTS).values() if isinstance(record, dict)]
names = st.text("abé:", min_size=1, max_size=3) | st.sampled_from(["TargetUserName", "SubjectUserName", "a" * 30])


@settings(max_examples=200)
@given(
    st.lists(st.dictionaries(names, st.sampled_from([1, "x : y", {}, "x" * 99]))),
    st.sets(names),
    st.sampled_from([":", " : "]),
)
def test_keys_are_found_exactly(records, wanted, colon):
    text = "\n".join(json.dumps(record, ensure_ascii=False, separators=(",", colon)) for record in records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_keys, "_SHORT_BYTES", 8)
        found = json_keys.keys_in(text.encode(), {f'"{name}"' for name in wanted | {"b"}})

    assert found >= {f'"{name}"' for record in records for name in record if name in wanted | {"b"}}
    assert all(key in text for key in found)


def test_a_record_gives_the_same_after_one_of_any_other_format():
    def events(records):
        lines = pl.DataFrame({"line": range(len(records)), "text": [*map(json.dumps, records)]}, LINES)
        return Parser(SITE, stream=True).read_records(lines).events.drop("line")

    alone = pl.concat(events([record]) for record in RECORDS)
    for first in RECORDS[::10]:
        assert events([first, *RECORDS])[1:].equals(alone)


INNER = [SAMPLES["okta"][0], SAMPLES["zscaler flat"][0], {"user": "ana", "action": "logon"}, {"a": 1}]


@pytest.mark.parametrize(
    "envelopes",
    [
        [{"time": TIME, "sourcetype": "x", "event": record} for record in INNER],
        [{"event": text} for text in (SAMPLES["squid"][0], json.dumps(INNER[0], indent=1), "Hello you")],
        [{"preview": False, "offset": 0, "result": {"_raw": json.dumps(record), "host": "h"}} for record in INNER],
        [{"id": "1", "operation": "x", "auditData": record} for record in INNER],
    ],
    ids=["collector", "collector of text", "search", "Graph"],
)
def test_known_envelopes_give_the_same_among_other_lines(envelopes):
    def outcomes(batch: Batch):
        return [part.filter(pl.col("line") <= len(envelopes)).rows() for part in vars(batch).values()]

    alike = outcomes(read(jsonl(envelopes)))

    assert alike == outcomes(read(jsonl([*envelopes, event("bo", TIME)])))
    assert len(alike[0]) >= 2


def test_a_sites_own_format_may_be_for_a_known_envelope():
    site = Site(formats={"own": {"time": "time", "user": "event.who", "always": "logon"}})

    assert read(jsonl([{"time": TIME, "event": {"who": "ana"}}]), site).events["user"].to_list() == ["ana"]
