import pytest

from feditd.alerts.feeds.cef import cef_line
from feditd.alerts.feeds.notices import Dispatch, Notice
from feditd.alerts.feeds.ocsf import detection_finding
from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.findings import Finding
from feditd.alerts.findings.policy import Policy
from feditd.alerts.incidents.queue import Incident
from feditd.alerts.subjects import ADDRESS_PAIR, KINDS, PERSON, SubjectKind, declare, kinds_by_notice, prefixes
from feditd.config import Site
from feditd.stream.vocabulary.behaviours import NUMBER
from tests.service.web.site import WHY, ConsoleSite

ADDRESS = SubjectKind(
    name="test address",
    prefix="Z",
    title="Test addresses",
    name_parts=("source",),
    needs_approval=False,
    has_days=False,
    temporary=True,
    threat="Password spraying",
    model_notice="spray",
    heading="One address",
)


def _rebuild_models():
    """The models read the kinds when they are imported, which for a real declaration is after it."""
    for model in (Notice, Finding, Incident):
        model.model_rebuild(force=True)


@pytest.fixture
def console_with_addresses(tmp_path):
    declare(ADDRESS)
    _rebuild_models()
    console = ConsoleSite(tmp_path, site=Site())
    yield console
    console.close()
    del KINDS[ADDRESS.name]
    _rebuild_models()


def test_one_declaration_takes_a_new_kind_through_the_console_the_feeds_and_retention(console_with_addresses):
    console = console_with_addresses
    analyst, people = console.hire("sam"), console.runtime.people
    people.enrol_temporary({7: "192.0.2.1"})
    row = {"kind": ADDRESS.name, "person": 7, "day": 20_000, "learning": False, "backfill": False, "model": "test"}
    row |= {"score": 0.9, "threshold": 0.5, "reasons": [], "rules": [], "seen": {}, "raised_on": {}}
    with console.runtime.database.write() as connection:
        Policy(console.site, ["test"]).record(connection, [(None, row)], console.now)

    (incident,) = analyst.listed(view="all", q="z-000")
    path = f"incidents/{incident['id']}"
    assert (incident["subject"], incident["addresses"]) == ("Z-0000000000000007", "192.0.2.1")
    assert incident["title"] == "One address"
    assert "Test addresses" in analyst.get("/incidents").text
    assert "192.0.2.1" in analyst.get(f"/{path}").text
    assert "about no person" in analyst.post(f"{path}/reveal", json=WHY).text

    (message,) = console.rows(outbox)
    dispatch = Dispatch(Notice.model_validate_json(message.body), identity="192.0.2.1")
    assert "suid=Z-0000000000000007 src=192.0.2.1 " in cef_line(dispatch)
    sent = detection_finding(dispatch)
    assert sent["finding_info"]["types"] == ["Password spraying"]
    assert sent["evidences"][0]["src_endpoint"] == {"ip": "192.0.2.1"}

    analyst.do("POST", f"{path}/close", resolution="confirmed", **WHY)
    console.sweep(console.site.privacy.incident_days + 1)
    assert people.name(7) is None


def test_no_two_kinds_can_be_taken_for_each_other():
    assert len(set(prefixes())) == len(KINDS)
    for kind in KINDS.values():
        assert all(kinds_by_notice()[notice] is kind for notice in (kind.model_notice, kind.rule_notice) if notice)
        assert kind.total is None or kind.total.name not in NUMBER


def test_a_name_is_split_into_no_more_parts_than_its_kind_has():
    assert PERSON.split_name("a > b") == {"account": "a > b"}
    assert ADDRESS_PAIR.split_name("a > b > c") == {"source": "a", "target": "b > c"}
    assert ADDRESS_PAIR.split_name("") == {"source": "", "target": ""}
