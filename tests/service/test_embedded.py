"""`feditd serve` with nothing else installed, as a real process."""

import gzip
import json
import re
import socket

import httpx
import pytest

from feditd.config import Site
from feditd.service.web.limits import MAX_BODY_BYTES
from tests.harness import KEY, TOKEN, Service
from tests.logs import event, jsonl, night_leak, office_weeks, parse, scan_scores
from tests.servers import wait_for


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("embedded")) as service:
        service.wait_until_ready()
        yield service


def counted(service):
    return service.metric("feditd_events_counted_total")


def test_attack_is_found_before_its_day_ends_and_all_survives_stop_and_kill(tmp_path, starter):
    history, attack = list(office_weeks("ana")), list(night_leak("ana"))
    with Service(tmp_path) as service:
        service.wait_until_ready()
        service.send(history)
        service.send(attack[:1])
        service.stop()
        service.start()
        service.wait_until_ready()
        service.send(attack[1:])
        (finding,) = wait_for(lambda: service.api.get("/findings").json())
        service.kill()
        service.start()
        service.wait_until_ready()

        assert (finding["day"], finding["status"]) == ("2026-03-02", "raised")
        assert re.fullmatch("P-[0-9a-f]{16}", finding["person"])
        assert service.api.get(f"/findings/{finding['id']}").json()["raised_at"] == finding["raised_at"]
        assert service.scores(["ana"]) == pytest.approx(scan_scores(parse(history + attack), Site(), starter), abs=1e-4)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}])
def test_the_api_needs_its_token(service, headers):
    assert httpx.post(f"{service.url}/api/v1/events", content=b"{}", headers=headers).status_code == 401
    assert httpx.get(f"{service.url}/api/v1/findings", headers=headers).status_code == 401


def test_it_listens_on_loopback_alone(service):
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.2", service.port)) != 0


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"time;user;action\n2026-03-02 09:00;cy;logon\n", {}),
        (json.dumps([event("cy", "2026-03-02 09:00")], indent=2).encode(), {}),
        (gzip.compress(jsonl([event("cy", "2026-03-02 09:00")])), {"Content-Encoding": "gzip"}),
    ],
)
def test_takes_csv_arrays_and_gzip(service, body, headers):
    assert service.api.post("/events", content=body, headers=headers).json()["accepted"] == 1


def test_a_request_repeated_with_its_key_counts_once(service):
    before = counted(service)
    for minute in ("00", "00", "01"):
        body = jsonl([event("di", f"2026-03-02 09:{minute}")])
        service.api.post("/events", content=body, headers={"Idempotency-Key": "k"}).raise_for_status()

    assert counted(service) - before == 2


def test_a_bad_line_is_reported_and_kept_and_the_rest_count(service, cli, monkeypatch):
    receipt = service.send([event("ed", "2026-03-02 09:00"), event("ed", "2026-03-02 09:00", "dance")])
    monkeypatch.setenv("FEDITD_KEY", KEY)
    kept = [json.loads(line) for line in cli("rejects", "--data", service.folder / "data")[1].splitlines()]

    assert (receipt["accepted"], receipt["rejected"], receipt["rejections"][0]["line"]) == (1, 1, 2)
    assert any("dance" in line["text"] and "is none of" in line["reason"] for line in kept)


def test_a_body_in_which_nothing_can_be_read_is_refused_with_the_cause(service):
    response = service.api.post("/events", content=jsonl([event("ed", "yesterday")]))

    assert (response.status_code, response.json()["detail"]) == (400, "line 1: 'yesterday' is not a date")


def test_a_body_past_the_limit_is_refused_however_well_it_compresses(service):
    bomb = gzip.compress(b" " * (MAX_BODY_BYTES + 1))

    assert service.api.post("/events", content=bomb, headers={"Content-Encoding": "gzip"}).status_code == 413
    assert service.api.post("/events", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413


def test_a_second_service_on_the_same_folder_or_port_is_refused(service, cli, tmp_path):
    assert cli("serve", "--data", service.folder / "data", "--port", 0)[::2] == (
        2,
        f"error: {service.folder / 'data'}: another feditd is serving from this folder, or rebuilding it\n",
    )
    status, _, error = cli("serve", "--data", tmp_path, "--port", service.port)
    assert (status, "cannot listen" in error) == (2, True)


def test_replay_with_a_wrong_token_says_so(service, cli, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl([event("ed", "2026-03-02 09:00")]))
    status, _, error = cli("replay", tmp_path / "a.jsonl", "--to", service.url, "--token", "wrong")

    assert (status, "401" in error) == (2, True)
