"""Forged addresses open a bounded number of incidents, and hide no attack beside them."""

from contextlib import closing

import pytest

from feditd.alerts.incidents.incidents import incidents
from feditd.config import Site
from feditd.stream.identity.people import people
from tests.flows.traffic import START, flood, zeek
from tests.service.web.site import WHY, ConsoleSite


@pytest.fixture
def console(tmp_path, flow_model):
    with closing(
        ConsoleSite(tmp_path, site=Site(flows={"model": flow_model}, privacy={"incident_days": 1}))
    ) as console:
        yield console


def post(console, flows):
    sender = console.visitor(Authorization=f"Bearer {console.runtime.token()}")
    assert sender.post("flows", content=zeek(flows)).json()["flagged"] == len(flows)


def forged(numbers, *ends, **given):
    addresses = [f"2001:db8::{number + 1:x}" for number in numbers]
    return [flow for address in addresses for flow in flood(1, **dict.fromkeys(ends, address), **given)]


def listed(analyst):
    return {incident["addresses"]: incident for incident in analyst.listed(view="all", limit=1000)}


@pytest.mark.parametrize(
    ("ends", "crowd", "pairs"),
    [
        (["source"], "many > 10.0.0.1", 10),
        (["target"], "203.0.113.9 > many", 10),
        (["source", "target"], "many > many", 100),
    ],
)
def test_pairs_past_the_bound_are_one_incident_that_counts_their_flows(console, ends, crowd, pairs):
    post(console, forged(range(150), *ends))
    console.restart()
    post(console, forged(range(150, 300), *ends))

    counts = {console.runtime.people.name(row.person): row.seen["flows"] for row in console.findings()}
    assert (counts[crowd], sum(counts.values())) == (300 - pairs, 300)
    assert len(console.rows(incidents)) == len(console.rows(people)) == pairs + 1


def test_a_flood_hides_neither_a_slow_attack_on_its_target_nor_one_flow_to_another(console):
    for first in range(0, 200, 20):
        post(console, forged(range(first, first + 20), "source") + flood(1, source="203.0.113.9"))
    post(console, flood(1, source="192.0.2.7", target="10.0.0.2"))

    found = listed(console.hire("sam"))
    assert found.keys() >= {"203.0.113.9 > 10.0.0.1", "192.0.2.7 > 10.0.0.2"}
    assert len(found) == 13


def test_a_pair_with_an_incident_stays_out_of_a_later_crowd(console):
    post(console, flood(1, start=START - 86_400))
    post(console, forged(range(20), "source") + flood(1))

    assert listed(console.hire("sam"))["203.0.113.9 > 10.0.0.1"]["findings"] == 2


def test_a_crowd_of_sources_can_be_neither_excepted_nor_closed_for_the_day(console):
    analyst = console.hire("sam")
    post(console, forged(range(20), "source"))
    crowd = listed(analyst)["many > 10.0.0.1"]

    refusal = analyst.post("exceptions", json={"person": crowd["subject"], "signs": ["flows"], "days": 1, **WHY})
    analyst.do("POST", f"incidents/{crowd['id']}/close", resolution="benign", **WHY)
    post(console, flood(1))

    assert (refusal.status_code, "anyone's" in refusal.text) == (400, True)
    assert listed(analyst)["many > 10.0.0.1"].items() >= {"status": "open", "findings": 1}.items()


def test_retention_deletes_a_pairs_addresses_once_nothing_needs_them_and_the_pair_can_return(console):
    analyst = console.hire("sam")
    post(console, flood(1) + flood(1, source="192.0.2.7"))
    found = listed(analyst)
    analyst.do("POST", "exceptions", person=found["192.0.2.7 > 10.0.0.1"]["subject"], signs=["flows"], days=5, **WHY)
    for incident in found.values():
        analyst.do("POST", f"incidents/{incident['id']}/close", resolution="benign", **WHY)

    console.sweep(2)
    assert [console.runtime.people.name(row.id) for row in console.rows(people)] == ["192.0.2.7 > 10.0.0.1"]
    console.sweep(5)
    assert console.rows(people) == []
    post(console, flood(1))
    assert listed(analyst).keys() == {"203.0.113.9 > 10.0.0.1"}
