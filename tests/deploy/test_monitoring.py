"""Metrics, dashboards and alert rules, with a real Prometheus."""

import json
import math
import re
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
import yaml

from feditd.alerts.incidents.incidents import close, incidents
from feditd.federation.coordinator.state import CoordinatorState, Outcome
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.protocol.terms import Terms
from feditd.federation.site.outline import create_charter
from feditd.service.kafka.frame_losses import record_loss
from feditd.service.monitoring import collectors
from feditd.service.monitoring.metrics import LISTED
from tests.federation.toys import toy
from tests.logs import night_leak, office_weeks
from tests.servers import free_port, wait_for
from tests.servers.process import program
from tests.servers.prometheus import INSTALL, Prometheus
from tests.service.web.site import ConsoleSite as Console

ROOT = Path(__file__).parents[2]
RULE_FILES = sorted(ROOT.glob("helm/*/rules/*.yaml"))
RULES = [rule for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"] for rule in group["rules"]]
BOARDS = [json.loads(path.read_text()) for path in ROOT.glob("helm/feditd/dashboards/*.json")]
QUERIES = [target["expr"] for board in BOARDS for panel in board["panels"] for target in panel["targets"]]


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # which older Grafanas cannot read
def test_the_dashboards_and_the_manuals_table_are_as_their_script_writes_them():
    for path, text in runpy.run_path(ROOT / "scripts" / "write_monitoring.py")["files"]().items():
        assert path.read_text() == text, "run scripts/write_monitoring.py"


def test_queries_use_listed_metrics_and_every_metric_is_used():
    text = " ".join([*QUERIES, *(rule["expr"] for rule in RULES)])

    used = {re.sub(r"_(bucket|count)$", "", name) for name in re.findall(r"feditd_\w+", text)}
    assert used == {metric.name for metric in LISTED}


def test_each_alert_fires_in_promtool_and_has_its_remedy_in_the_manual():
    cases = Path(__file__).with_name("rules.yaml")
    done = subprocess.run([program("promtool", INSTALL), "test", "rules", cases], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    alerts = {rule["alert"] for rule in RULES}
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == alerts
    assert set(re.findall(r"`(Feditd\w+)`", (ROOT / "docs" / "operations.md").read_text())) == alerts


def test_every_panel_has_data_on_the_demo(tmp_path):
    store = CoordinatorStore.create(tmp_path / "office", "127.0.0.1:8471", create_charter("days", toy(0), Terms()))
    store.save(CoordinatorState(rounds=[Outcome(1, 1e9, ["a", "b"], {}, None)]))
    targets = {job: f"127.0.0.1:{free_port()}" for job in ("feditd", "feditd-coordinator")}
    collectors.serve_coordinator_metrics(store, targets["feditd-coordinator"])
    options = ["--stay", "--people=12", "--seconds=8", "--port", targets["feditd"].rpartition(":")[2]]
    fixed = {"$job": "feditd", "$coordinator": "feditd-coordinator", "$__rate_interval": "15m"}

    def without_data():
        answers = {query: prometheus.query(re.sub(r"\$\w+", lambda name: fixed[name[0]], query)) for query in QUERIES}
        # Nobody has closed an incident, and drift needs five weeks of scores when it is first measured.
        unknown = re.compile("analyst_precision|score_drift")
        return [q for q, found in answers.items() if not found or (math.isnan(found[0][1]) and not unknown.search(q))]

    with Prometheus(targets, RULE_FILES) as prometheus, (tmp_path / "log").open("wb") as log:
        demo = subprocess.Popen([sys.executable, "-m", "feditd", "demo", *options], stdout=log, stderr=log)
        try:
            wait_for(lambda: "stays up" in (tmp_path / "log").read_text(), 500, (tmp_path / "log").read_text)
            wait_for(lambda: not without_data(), what=without_data)
            exposed = httpx.get(f"http://{targets['feditd']}/metrics", timeout=60).text
        finally:
            demo.terminate()
            demo.wait()
        groups = httpx.get(f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]

    assert len(QUERIES) > 40
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(RULES)
    assert set(re.findall(r"^# TYPE (feditd_\w+)", exposed, re.M)) <= {metric.name for metric in LISTED}
    assert not re.search(r"[PN]-[0-9a-f]{16}|@|\d+\.\d+\.\d+\.\d+", exposed)


@pytest.fixture
def site(tmp_path, starter):
    with closing(Console(tmp_path, starter)) as site:
        yield site


def measure(site, threads=None):
    with ThreadPoolExecutor(2) as own:
        families = collectors.SiteGauges(site.runtime, threads or own).collect()
        return {(s.name.removeprefix("feditd_"), *s.labels.values()): s.value for f in families for s in f.samples}


def test_the_gauges_follow_lag_incidents_and_decisions(site, monkeypatch):
    monkeypatch.setattr(collectors, "_PATIENCE_S", 120)
    site.send([event for name in ("ana", "bo") for event in (*office_weeks(name), *night_leak(name))])
    assert measure(site)["lag", "scorer"] >= 2

    site.settle()
    gauges = measure(site)
    assert gauges["lag", "scorer"] == 0
    assert sum(value for key, value in gauges.items() if key[0] == "incidents_open") == 2
    assert math.isnan(gauges["analyst_precision",])

    with site.runtime.database.write() as connection:
        numbers = connection.scalars(sa.select(incidents.c.id)).all()
        for number, resolution in zip(numbers, ("confirmed", "benign"), strict=True):
            close(connection, number, resolution, site.now)
    assert measure(site)["analyst_precision",] == 0.5


def test_lost_frames_show_in_health_and_the_gauges(site, monkeypatch):
    monkeypatch.setattr(collectors, "_PATIENCE_S", 120)
    record_loss(site.runtime, 0, "one", 5, 1234)
    record_loss(site.runtime, 0, "another", 5, None)
    page = site.hire("olga").get("/health").text

    assert (measure(site)["frame_losses",], "1,234" in page, "the topic was deleted" in page) == (2, True, True)


def test_a_store_that_hangs_is_reported_and_shows_no_lag_of_zero(site, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(collectors, "read_status", lambda _: released.wait())
    monkeypatch.setattr(collectors, "_PATIENCE_S", 0.2)

    with ThreadPoolExecutor(2) as threads:
        gauges = measure(site, threads)
        released.set()

    assert gauges["measured", "pipeline"] == 0
    assert ("lag", "scorer") not in gauges
