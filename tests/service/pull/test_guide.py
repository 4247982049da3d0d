"""The manual's pages on getting logs in, followed as they are written."""

import json
import re
import shlex
import time
import tomllib
from contextlib import closing
from pathlib import Path

import httpx

from feditd.config import Site
from feditd.dates import DAY_S
from tests.harness import KEY, TOKEN, Service
from tests.servers import wait_for
from tests.service.pull.vendors import Microsoft, stamp
from tests.stream.test_containers import table, zipped

DOCS = Path(__file__).parents[3] / "docs"
PASSWORD = "a long enough password"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)


def test_the_sample_settings_are_valid_and_vectors_need_no_variables():
    samples = [*map(tomllib.loads, blocks("sending.md", "toml"))]
    vectors = [sample for sample in samples if "sinks" in sample]

    assert [Site.model_validate(sample) for sample in samples if sample not in vectors]
    assert ("SECRET[feditd.token]" in str(vectors), "${" in str(vectors)) == (True, False)


def test_from_nothing_to_a_backfilled_console(tmp_path, cli, monkeypatch):
    def run(start, *more):
        (line,) = (line for block in blocks("microsoft-365.md", "sh") for line in block.splitlines() if start in line)
        status, output, errors = cli(*shlex.split(line.replace("http://127.0.0.1:8470", service.url))[1:], *more)
        assert status == 0, errors
        return output

    def record(id, days_ago, operation="FileAccessed", **more):
        own = {"CreationTime": stamp(time.time() - days_ago * DAY_S), "Id": id, "Operation": operation}
        return [id, own["CreationTime"], operation, json.dumps(own | {"UserId": "ana@corp.example"} | more)]

    monkeypatch.chdir(tmp_path)
    for name, value in {"FEDITD_KEY": KEY, "FEDITD_TOKEN": TOKEN}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("sys.stdin.readline", lambda: PASSWORD)
    forwarding = record("rule", 3, "New-InboxRule", Parameters=[{"Name": "ForwardTo", "Value": "ana@gmail.com"}])
    rows = [
        ["RecordId", "CreationDate", "Operation", "AuditData"],
        *(record(str(n), n) for n in range(1, 30)),
        forwarding,
    ]
    Path("history").mkdir()
    Path("history/all.csv").write_bytes(table(rows))
    Path("history/overlap.zip").write_bytes(zipped({"some.csv": table(rows[:5])}))
    Path("users.csv").write_text("userPrincipalName,displayName,mail,department\nana@corp.example,Ana Ruiz,,Sales")

    with closing(Microsoft()) as microsoft:
        microsoft.clock = time.time
        microsoft.publish("live")
        Path("m365.secret").write_text(microsoft.secret + "\n")
        (settings,) = blocks("microsoft-365.md", "toml")
        Path("site.toml").write_text(f'{settings}url = "{microsoft.url}"\nlogin_url = "{microsoft.url}"')
        with (
            Service(tmp_path, "--site", "site.toml") as service,
            httpx.Client(base_url=service.url, timeout=120) as sam,
        ):
            service.wait_until_ready()
            run("feditd accounts add", "--data", tmp_path / "data")
            assert "30 events of 1 person" in run("feditd check")
            run("feditd replay")
            wait_for(lambda: sum(bool(p["caught_up_at"]) for p in service.api.get("/health").json()["pulls"]) == 4)
            service.settle()
            sam.post("/api/v1/session", json={"name": "sam", "password": PASSWORD}).raise_for_status()

            assert service.metric("feditd_events_counted_total") == 31
            wait_for(lambda: service.metric('feditd_pull_failing{source="m365 Audit.Exchange"}') == 0)
            assert "Pulled logs" in sam.get("/health").text
            assert sam.get("/api/v1/incidents").json()["incidents"]
