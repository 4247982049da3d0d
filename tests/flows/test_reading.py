import gzip
import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from feditd.errors import InputError
from feditd.flows.model.features import FULL, SHARED
from feditd.flows.parsing.files import FlowFiles
from feditd.flows.parsing.parser import FlowParser, stack
from tests.flows.traffic import SENSORS, browsing, cic, cic_json, flood, suricata, zeek, zeek_json

SOME = browsing(3) + flood(2)


def parse(text, needed=()):
    return FlowParser(needed).read_body(text.encode())


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_gives_the_same_shared_features(sensor):
    flows = parse(sensor(SOME)).flows

    assert flows.select(
        "source", "target", "port", "flow_duration", "fwd_ip_bytes", "bwd_packets", "saw_rst"
    ).rows() == [(c.source, c.target, "80", c.micros, c.ip_bytes(0), c.packets[1], c.reset) for c in SOME]
    assert_frame_equal(flows.select(SHARED), parse(cic(SOME)).flows.select(SHARED))


@pytest.mark.parametrize("spelling", ["2017", "2018"])
def test_cicflowmeter_spellings_are_one(spelling):
    assert_frame_equal(parse(cic(SOME, spelling)).flows, parse(cic(SOME)).flows)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Flows of Monday\n\n" + text + ",,,,\n",
        lambda text: text.replace(",", "\t"),
        lambda text: re.sub(r"(?<=\d)\.(?=\d+;)(?<!\.\d\.)(?=\d+;[A-Z])", ",", text.replace(",", ";")),
        lambda text: re.sub(r"(?<=,)\d{4,}(?=,)", lambda number: f'"{int(number[0]):,}"', text),
        lambda text: text.upper(),
        lambda text: text + text.splitlines()[0],
    ],
    ids=["bom-crlf", "title", "tabs", "decimal-comma", "thousands", "upper-case", "repeated-header"],
)
def test_a_file_as_people_save_it_gives_the_same_flows(save):
    saved = save(cic(SOME))

    assert saved != cic(SOME)
    assert_frame_equal(parse(saved).flows.select(pl.col(pl.Float32)), parse(cic(SOME)).flows.select(pl.col(pl.Float32)))


def test_infinite_and_missing_values_are_read_and_other_text_is_rejected():
    cells = ["Infinity", "-inf", "NaN", "", "N/A", "many", '"1,234"']
    batch = parse("Flow Bytes/s,Flow Duration,Tot Fwd Pkts\n" + "".join(f"{cell},5,2\n" for cell in cells))

    assert np.isfinite(batch.flows["flow_bytes_s"].to_numpy()).tolist() == [False] * 5
    assert batch.rejected["line"].to_list() == [7, 8]
    assert batch.rejected["reason"][0] == "flow bytes/s 'many' is not a number"
    assert "decimal comma or a thousands comma" in batch.rejected["reason"][1]


def test_json_may_spell_infinity_as_python_does():
    batch = parse(json.dumps({"Flow Duration": float("nan"), "Tot Fwd Pkts": 2, "Flow Byts/s": float("-inf")}))

    assert batch.flows.select("fwd_packets", "flow_bytes_s").rows() == [(2, float("-inf"))]


def test_totals_and_rows_without_numbers_are_no_flows():
    batch = parse("id,Flow Bytes/s,Flow Duration,Tot Fwd Pkts\n1,4,5,2\n2,,,\nTotal,4,5,2\n")

    assert batch.rejected["reason"].to_list() == ["has none of a flow's numbers", "is a row of totals"]


def test_zeek_leaves_the_duration_of_one_packet_unset():
    text = zeek(flood(1)).replace(f"\t{flood(1)[0].micros / 1e6}\t", "\t-\t")

    assert parse(text).flows["flow_duration"].to_list() == [0]


def test_suricatas_other_events_are_no_flows_even_with_flow_counts():
    batch = parse(suricata(SOME).replace('"event_type": "flow"', '"event_type": "alert"', 2))

    assert (batch.flows.height, batch.ignored, batch.rejected.height) == (3, 2, 0)


def test_a_body_may_be_an_array():
    records = [json.loads(line) for line in suricata(SOME).splitlines()]

    for body in (json.dumps(records), json.dumps(records, indent=2)):
        assert_frame_equal(parse(body).flows.drop("line"), parse(suricata(SOME)).flows.drop("line"))


def test_in_a_mixed_stream_only_the_records_that_lack_a_feature_are_refused():
    batch = parse(zeek_json(SOME[:1]) + cic_json(SOME[1:3]) + cic_json(SOME[3:]).replace("TotLen", "x"), ["fwd_bytes"])

    assert batch.flows["line"].to_list() == [2, 3]
    assert (
        batch.rejected["reason"].str.contains("lacks features that the model needs: fwd_bytes").to_list() == [True] * 3
    )


def test_rows_count_on_through_broken_lines_and_further_files(tmp_path):
    header, *rows = cic(SOME).splitlines()
    (tmp_path / "a.csv").write_text("\n".join([header, rows[0], "", "broken,row", rows[1]]))
    (tmp_path / "b.log.gz").write_bytes(gzip.compress(zeek(SOME[:2]).encode()))
    (tmp_path / "notes.txt").write_text("captured on Monday\n")
    files = FlowFiles([tmp_path])

    assert stack(list(files.read()))["row"].to_list() == [0, 2, 3, 4]
    assert "a.csv, line 4: has 2 fields" in files.warnings[0]
    assert "notes.txt" in files.warnings[1]


def test_zeek_logs_of_other_fields_in_one_file_are_refused():
    with pytest.raises(InputError, match="the fields change"):
        parse(zeek(SOME) + zeek(SOME).replace("orig_pkts\torig_ip_bytes", "orig_ip_bytes\torig_pkts"))


@settings(max_examples=40)
@given(st.sampled_from(SENSORS), st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=40))
def test_a_stray_line_never_costs_another_flow(sensor, stray):
    *before, last = sensor(SOME).removesuffix("\n").split("\n")

    assert parse("\n".join([*before, stray, last])).flows.height == len(SOME)


@pytest.mark.parametrize(
    ("name", "rows", "features"),
    [
        ("cic-ids2017-85-columns.csv", 100, FULL + SHARED),
        ("cic-ids2017-original.csv", 300, FULL),
        ("cic-ids2018-snake-case.csv", 180, FULL + SHARED),
        ("suricata-eve.json", 300, SHARED),
        ("zeek-conn.json", 50, SHARED),
        ("zeek-conn.log", 360, SHARED),
    ],
)
def test_real_files_are_read_whole(outside_data, name, rows, features):
    files = FlowFiles([outside_data / "flows" / "formats" / name], features)
    flows = stack(list(files.read()))

    assert (flows["row"].to_list(), files.warnings) == (list(range(rows)), [])
    assert flows["flow_duration"].null_count() == 0
