import gzip
import json
import threading
from contextlib import closing

import polars as pl
import pytest

from feditd.config import Site
from feditd.service.admin.rejects import read_rejected
from feditd.service.app import Server
from feditd.service.monitoring.pulls import read_pulls
from feditd.service.roles.pull import role
from feditd.service.runtime import Stores
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.servers import wait_for
from tests.servers.s3 import KEY_ID, SECRET
from tests.service.pull.vendors import Okta
from tests.stream.test_containers import parquet, zipped

NOW = 1_800_000_000


def logons(*minutes):
    return [event("ana", NOW - 60 * minute) for minute in minutes]


@pytest.fixture(autouse=True)
def environment(s3, monkeypatch):
    """A server of the test's own stands for the cloud's metadata address, and must never be asked."""
    with closing(Okta()) as metadata:
        for name in ("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE"):
            monkeypatch.delenv(name, raising=False)
        given = {"ENDPOINT_URL": s3.url, "ACCESS_KEY_ID": KEY_ID, "SECRET_ACCESS_KEY": SECRET}
        for name, value in (given | {"METADATA_ENDPOINT": metadata.url}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield
        assert metadata.asked == []


def test_check_reads_a_prefix_or_one_object(cli, s3, monkeypatch):
    monkeypatch.setattr("feditd.stream.parsing.s3._RANGE_BYTES", 500)
    url, put = s3.new_prefix()
    put("a/day=1/x y+ü%20#.json.gz", gzip.compress(jsonl(logons(1))))
    put("a/day=2/part.gz.parquet", parquet(logons(2, 3)))
    put("a/more.zip", zipped({"a.json": jsonl(logons(4))}))
    put("a/_SUCCESS", b"")
    put("a/notes.txt", b"Hello")
    put("ab/other.json", jsonl(logons(*range(30))))

    def events(location):
        status, output, errors = cli("check", location, "--json")
        assert status == 0, errors
        return {file["path"].removeprefix(url): file["events"] for file in json.loads(output)["files"]}

    assert events(f"{url}/a") == events(f"{url}/a/")
    assert events(f"{url}/a") == {
        "/a/day=1/x y+ü%20#.json.gz": 1,
        "/a/day=2/part.gz.parquet": 2,
        "/a/more.zip/a.json": 1,
        "/a/notes.txt": 0,
    }
    assert events(f"{url}/ab/other.json") == {"/ab/other.json": 30}


def test_scan_gives_the_same_scores_with_the_key_in_the_site_file(cli, s3, tmp_path, monkeypatch):
    url, put = s3.new_prefix()
    put("events.jsonl", content := jsonl([*office_weeks("ana", 3), *night_leak("ana")]))
    (tmp_path / "events.jsonl").write_bytes(content)
    (tmp_path / "secret").write_text(SECRET)
    keys = f'endpoint = "{s3.url}"\naccess_key_id = "{KEY_ID}"\nsecret_access_key = {{ file = "secret" }}'
    (site := tmp_path / "site.toml").write_text(f"[s3]\n{keys}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")

    def scores(location):
        assert cli("scan", location, "--site", site, "--scores", tmp_path / "scores.csv")[0] == 0
        return pl.read_csv(tmp_path / "scores.csv").rows()

    assert scores(url) == scores(tmp_path / "events.jsonl") != []


@pytest.mark.parametrize(
    ("variables", "place", "message"),
    [
        ({"ACCESS_KEY_ID": None, "SECRET_ACCESS_KEY": None}, "logs/a", "S3 answered 403 AccessDenied; no key is set"),
        ({"SECRET_ACCESS_KEY": None}, "logs/a", "set both AWS_ACCESS_KEY_ID and"),
        ({"SECRET_ACCESS_KEY": "wrong"}, "logs/a", "S3 answered 403 SignatureDoesNotMatch"),
        ({}, "no-such-bucket", "S3 answered 404 NoSuchBucket"),
        ({}, "logs/nothing", "holds no log files"),
        ({}, "/a", "is not an address such as"),
    ],
)
def test_what_s3_refuses_exits_2(cli, monkeypatch, variables, place, message):
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value) if value else monkeypatch.delenv(f"AWS_{name}")
    status, _, errors = cli("check", f"s3://{place}")

    assert (status, message in " ".join(errors.split())) == (2, True), errors


def test_followed_objects_count_once_in_any_order_and_across_restarts(pulling, s3):
    url, put = s3.new_prefix()
    site = pulling(follow=[url])
    assert site.pull() == 0

    put("m.json.gz", gzip.compress(json.dumps({"Records": logons(1, 1)}).encode()))
    put("z.zip", zipped({"a.json": jsonl(logons(2)), "b.json": jsonl(logons(2))}))
    assert site.pull(20) == 4
    site.restart()
    put("a.json", jsonl(logons(3)))
    assert site.pull(2 * 86_400) == 5
    assert [(pull["source"], pull["state"], pull["events"]) for pull in site.pulls()] == [(url, "pulling", 5)]


def test_an_object_that_is_written_again_gives_what_is_new(pulling, s3):
    url, put = s3.new_prefix()
    site = pulling(follow=[url])
    counts = []
    for minutes in [(1, 2), (1, 2, 3), (1, 2, 3), (4, 5, 6, 7)]:
        put("today.json", jsonl(logons(*minutes)))
        counts.append(site.pull(20))

    assert counts == [2, 3, 3, 7]


@pytest.mark.parametrize("batches_stored", [0, 1])
def test_a_crash_in_an_object_counts_nothing_twice(pulling, s3, monkeypatch, batches_stored):
    url, put = s3.new_prefix()
    put("a.zip", zipped({name: jsonl(logons(1, 2)) for name in ("a.json", "b.json", "c.json")}))
    site, receive, left = pulling(follow=[url]), role.receive, iter(range(batches_stored, -1, -1))
    with monkeypatch.context() as patch:
        patch.setattr(role, "receive", lambda *given, **more: receive(*given, **more) or 1 / next(left))
        with pytest.raises(ZeroDivisionError):
            site.pull()

    site.restart()
    assert site.pull() == 6


def test_an_unreadable_object_is_reported_once_and_read_when_the_site_file_explains_it(pulling, s3):
    url, put = s3.new_prefix()
    put("a.csv", f"at,who\n{NOW - 60},ana".encode())
    put("b.json", jsonl(logons(1)))
    site = pulling(follow=[url])

    assert (site.pull(), site.pull(20)) == (1, 1)
    assert [line["text"] for line in read_rejected(site.runtime)] == [f"{url}/a.csv"]
    site.restart(Site(follow=[url], formats={"own": {"time": "at", "user": "who", "always": "logon"}}))
    assert site.pull() == 2


def test_an_outage_shows_on_health_and_loses_nothing(pulling, s3, monkeypatch):
    monkeypatch.setattr("feditd.stream.parsing.s3._RETRIES", {"max_retries": 0})
    url, put = s3.new_prefix()
    put("a.json", jsonl(logons(1)))
    site = pulling(follow=[url])
    with closing(Okta()) as failing, monkeypatch.context() as patch:
        failing.troubles = [("", 503, "", [])]
        patch.setenv("AWS_ENDPOINT_URL", failing.url)
        assert (site.pull(), site.pulls()[0]["fault"]) == (0, f"{url}: S3 answered 503")

    assert (site.pull(20), site.pulls()[0]["fault"]) == (1, None)


def test_the_service_follows_a_bucket_in_the_role_follow(s3, tmp_path):
    url, put = s3.new_prefix()
    put("a.json", jsonl(logons(1, 2)))
    site = Site(follow=[url, tmp_path / "auth.log"])
    with Server(site, Stores(tmp_path / "data"), None, "127.0.0.1", 0, ["follow"]) as server:
        (serving := threading.Thread(target=server.run)).start()
        try:
            wait_for(lambda: read_pulls(server.runtime)[0].events == 2)
        finally:
            server.stop()
            serving.join()
