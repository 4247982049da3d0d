import json

from feditd.config import Site
from feditd.stream.identity.pseudonyms import is_service, parse_pseudonym, pseudonym
from feditd.stream.identity.resolver import Identities
from tests.logs import event, jsonl, parse


def test_a_service_is_told_by_its_id_and_is_not_the_person_of_the_same_name():
    site = Site(internal_domains=["corp.example"], people={"svc-lisa": {}})
    events = [event(user, "2026-03-02 09:00") for user in ("ana", "svc-lisa", "CORP\\SVC-backup")]
    events += [event(user, "2026-03-02 09:00", actor_type="agent") for user in ("svc-backup@corp.example", "ana")]
    ids = list(map(Identities(site, b"secret").person, parse(events, site)["user"]))

    assert list(map(is_service, ids)) == [False, False, True, True, True]
    assert len(set(ids)) == 4
    assert [pseudonym(id)[0] for id in ids] == list("PPSSS")
    assert [parse_pseudonym(pseudonym(id)) for id in ids] == ids


def test_check_counts_people_and_services_apart(cli, tmp_path):
    events = [event(user, "2026-03-02 09:00") for user in ("ana", "svc-backup", "NT AUTHORITY\\SYSTEM")]
    (path := tmp_path / "a.jsonl").write_bytes(
        jsonl([*events, event("helper", "2026-03-02 09:00", actor_type="agent")])
    )
    found = json.loads(cli("check", path, "--json")[1])

    assert (found["users"], found["services"], found["ignored"]) == (1, 2, 1)
    assert "3 events of 1 person and 2 services" in cli("check", path)[1]
