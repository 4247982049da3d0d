"""Damaged flows of every sensor."""

import json
from contextlib import suppress

import msgspec
import polars as pl

from feditd.errors import InputError
from feditd.flows.model.features import SHARED
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.flows.parsing.parser import FlowParser
from feditd.stream.events import LINES
from tests.flows.traffic import SENSORS, cic_json, flood, suricata, zeek_json
from tests.fuzz.damage import damaged_bytes, damaged_tree, fuzz

RECORDS = [sensor(flood(1)).strip() for sensor in (cic_json, zeek_json, suricata)]


def test_a_damaged_file_of_flows_is_read_or_refused():
    def check(body):
        with suppress(InputError):
            batch = FlowParser(SHARED).read_body(body)
            assert batch.flows["row"].is_unique().all()
            assert batch.rejected["reason"].null_count() == 0

    fuzz(25, lambda rng: damaged_bytes(rng, rng.choice(SENSORS)(flood(3)).encode()), check)


def test_a_damaged_flow_costs_no_other():
    def make(rng):
        texts = []
        for sound in rng.choices(RECORDS, k=80):
            torn = damaged_bytes(rng, sound.encode()).decode(errors="replace")
            texts += [torn if rng.random() < 0.3 else json.dumps(damaged_tree(rng, json.loads(sound))), sound]
        return texts

    def check(texts):
        batch = FlowParser(SHARED).read_records(pl.DataFrame({"line": range(len(texts)), "text": texts}, LINES))
        assert {*range(1, len(texts), 2)} <= {*batch.flows["line"]}

    fuzz(2, make, check)


def test_a_damaged_card_of_a_flow_model_is_refused():
    card = msgspec.json.encode(FlowCard(features=SHARED, trained_on="made-up flows"))

    def check(damaged):
        with suppress(InputError):
            FlowModel.from_bytes(damaged, b"")
            raise AssertionError("a model without weights was taken")

    fuzz(300, lambda rng: damaged_bytes(rng, card), check)
