import json
from dataclasses import replace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.findings import findings
from feditd.alerts.incidents.incidents import incidents
from feditd.config import Site
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.federation.protocol.terms import Terms
from feditd.federation.simulation.rounds import Simulation
from feditd.flows.gate import FlowModels, flow_models
from feditd.flows.intake import flow_positions, forget_flow_positions
from feditd.flows.model.features import SHARED
from feditd.flows.model.model import FlowModel
from feditd.flows.task import CLIP, FlowParticipant, FlowTask
from feditd.service.admin.rejects import read_rejected, rejects
from feditd.service.web.api.flows import flow_router
from tests.flows.traffic import SENSORS, START, browsing, cic, flood, zeek
from tests.harness import SteppedSite


@pytest.fixture
def open_site(tmp_path):
    opened = []

    def open_site(timezone="UTC", **flows):
        site = SteppedSite(tmp_path / str(len(opened)), site=Site(timezone=timezone, flows=flows))
        site.runtime.destinations.append("test")
        opened.append(site)
        return site

    yield open_site
    for site in opened:
        site.close()


@pytest.fixture
def site(open_site, flow_model):
    return open_site(model=flow_model)


def post(site, text, **request):
    app = FastAPI()
    app.include_router(flow_router(site.runtime))
    return TestClient(app).post("/flows", content=text, **request)


def participant(site):
    return FlowParticipant(site.site, site.runtime.database, site.runtime.clock)


def current_model(site):
    return FlowModels(site.site.flows.model, site.runtime.database, site.runtime.clock).current()


def counts(site):
    return {site.runtime.people.name(row.person): row.seen["flows"] for row in site.rows(findings)}


def test_a_flood_from_every_sensor_is_one_incident_for_each_source_and_target(site):
    for sensor in SENSORS:
        receipt = post(site, sensor(browsing(20, 1) + flood(40, 1) + flood(2, 1, source="2001:DB8:0::1"))).json()
        assert (receipt["accepted"], receipt["flagged"]) == (62, 42)

    assert counts(site) == {"203.0.113.9 > 10.0.0.1": 200, "2001:db8::1 > 10.0.0.1": 10}
    assert len(site.rows(incidents)) == 2
    assert [json.loads(row.body)["kind"] for row in site.rows(outbox)] == ["network"] * 2
    assert all("to port 80; most telling: " in row.reasons[0]["text"] for row in site.rows(findings))


def test_a_position_is_deleted_only_once_kafka_can_no_longer_repeat_its_flows(site):
    post(site, zeek(flood(5)), headers={"Idempotency-Key": "old"})
    site.now += site.site.kafka.retention_hours * 3600 + 1
    post(site, zeek(flood(5)), headers={"Idempotency-Key": "new"})
    assert len(site.rows(flow_positions)) == 2

    with site.runtime.database.write() as connection:
        forget_flow_positions(connection, site.site, site.now)
    assert [row.at for row in site.rows(flow_positions)] == [site.now]


def test_a_request_sent_again_under_its_key_counts_once(site):
    for key in ("a", "a", "b"):
        post(site, zeek(flood(5)), headers={"Idempotency-Key": key})

    assert counts(site) == {"203.0.113.9 > 10.0.0.1": 10}


def test_backfill_notifies_nobody(site):
    post(site, zeek(flood(5)), params={"backfill": True})

    assert (len(site.rows(findings)), site.rows(outbox)) == (1, [])


def test_a_flow_belongs_to_its_local_day_unless_that_is_yet_to_come(open_site, flow_model):
    site = open_site("Pacific/Honolulu", model=flow_model)
    post(site, zeek(flood(1, start=START) + flood(1, start=4_000_000_000)))

    assert sorted(str(to_date(row.day)) for row in site.rows(findings)) == ["2026-03-01", "2027-01-14"]
    assert len(site.rows(incidents)) == 1


def test_text_in_place_of_an_address_goes_no_further(site):
    post(site, cic(flood(1, source="<b>x</b>") + flood(1, source="fe80::1%<b>")))

    assert counts(site).keys() == {"unknown > 10.0.0.1", "fe80::1 > 10.0.0.1"}


def test_broken_lines_are_kept_and_the_rest_is_scored(site):
    receipt = post(site, cic(flood(3)) + "broken,line\n").json()

    assert (receipt["flagged"], receipt["rejections"][0]["line"]) == (3, 5)
    assert [line["text"] for line in read_rejected(site.runtime)] == ["broken,line"]


def test_the_unsealed_cause_of_a_rejection_quotes_nothing_of_the_line(site):
    shifted = {"event_type": "flow", "timestamp": "2026-01-05T09:00:00Z", "flow": {"pkts_toserver": "10.1.2.3"}}

    with pytest.raises(InputError, match=r"10\.1\.2\.3"):
        post(site, json.dumps(shifted))

    assert [row.cause for row in site.rows(rejects)] == ["flow.pkts_toserver … is not a number"]


def test_flows_that_lack_a_feature_are_refused_by_name(site):
    with pytest.raises(InputError, match="needs: tcp, udp"):
        post(site, cic(flood(3)).replace("Protocol", "x"))


def test_without_a_model_the_answer_names_the_setting(open_site):
    answer = post(open_site(), zeek(flood(1)))

    assert (answer.status_code, "flows.model" in answer.text) == (409, True)


def test_a_site_that_saw_no_attack_detects_them_with_the_federations_model(open_site, labelled, flow_model, tmp_path):
    (tmp_path / "quiet.csv").write_text(cic(browsing(150, 2)))
    sites = [open_site(labelled=[path], features="shared") for path in (tmp_path / "quiet.csv", labelled, labelled)]
    parts = [participant(site) for site in sites]
    assert FlowTask.blank(SHARED).identity == parts[0].task.identity
    weights = Simulation("flows", [part.task for part in parts], Terms(encryption="none", clip=CLIP)).run(4)

    parts[0].offer({name: part * 1.0001 for name, part in weights.items()}, 3)
    version, adoption, _ = parts[0].offer(weights, 4)
    receipt = post(sites[0], zeek(browsing(9, 3) + flood(7, 3))).json()
    assert (adoption, receipt["model"], receipt["flagged"]) == ("adopted", version, 7)
    assert [row.version for row in sites[0].rows(flow_models)] == [version]

    sites[0].restart(Site(flows={"model": flow_model}))
    assert current_model(sites[0]).version == FlowModel.load(flow_model).version


@pytest.mark.parametrize("bias", [-100, 100], ids=["flags nothing", "flags everything"])
def test_a_worse_global_model_is_refused(open_site, labelled, flow_model, bias):
    site, good = open_site(model=flow_model, labelled=[labelled], features="shared"), FlowModel.load(flow_model)
    worse = replace(good, weights=good.weights | {"2.bias": good.weights["2.bias"] + bias})

    assert participant(site).offer(worse.weights, 1).adoption == "refused"
    assert current_model(site).version == good.version
