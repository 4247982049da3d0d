"""The charts on a real kube-apiserver, and their containers' commands against real servers."""

import json
import os
import subprocess
import tomllib
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import yaml

from feditd.config import Site
from feditd.service.app import ROLES
from tests.deploy.pods import Pod
from tests.harness import KEY, TOKEN
from tests.logs import jsonl, night_leak, office_weeks
from tests.servers import wait_for
from tests.servers.kubernetes import tool
from tests.servers.secure_kafka import PASSWORD, USER

ROOT = Path(__file__).parents[2]
MONITORED = {"serviceMonitor": True, "rules": True}
SITE = {"kafka": {"servers": "kafka:9093"}}
EVERYTHING = {
    "kafka": {
        "servers": "kafka:9093",
        "ca": {"name": "kafka"},
        "certificate": {"name": "kafka"},
        "sasl": {"mechanism": "SCRAM-SHA-512", "username": USER},
    },
    "roles": {
        "scorer": {"gpu": True, "nodeSelector": {"gpu": "yes"}},
        "flows": {"replicas": 1},
        "follow": {"replicas": 1},
    },
    "ingress": {"host": "feditd.example", "tlsSecret": "console"},
    "monitoring": MONITORED | {"dashboards": True},
    "env": [{"name": "HOOK", "valueFrom": {"secretKeyRef": {"name": "feeds", "key": "hook"}}}],
    "volumes": [{"name": "staff", "configMap": {"name": "staff"}}],
    "volumeMounts": [{"name": "staff", "mountPath": "/etc/staff"}],
}
COORDINATOR = {"address": "federation.example:443", "terms": {"cohort": 2}, "schedule": {"every": 86400, "quorum": 0.6}}


def helm(*arguments, chart, values):
    command = [tool("helm"), *map(str, arguments), ROOT / "helm" / chart, "--values=-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stdout + done.stderr)
    return done.stdout


def render(chart, values):
    return [found for found in yaml.safe_load_all(helm("template", "test", chart=chart, values=values)) if found]


def templates(objects):
    return {
        found["metadata"]["name"]: found["spec"]["template"] for found in objects if "template" in found.get("spec", {})
    }


def pods(objects, folder, secrets):
    maps = {found["metadata"]["name"]: found["data"] for found in objects if found["kind"] == "ConfigMap"}
    specs = [template["spec"] for template in templates(objects).values()]
    return {(name := spec["containers"][0]["name"]): Pod(spec, folder / name, maps, secrets) for spec in specs}


def define(api, group, version, kind):
    """Stands in for an operator's definition, and checks no field."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition)
    wait_for(lambda: plural in api.get(f"/apis/{group}/{version}").text)


@pytest.mark.parametrize(
    ("name", "chart", "values"),
    [
        ("least", "feditd", SITE),
        ("hpa", "feditd", EVERYTHING | {"autoscaling": {"by": "hpa"}, "runAsUser": None}),
        ("keda", "feditd", EVERYTHING | {"autoscaling": {"by": "keda", "prometheus": "http://prometheus:9090"}}),
        ("coordinator", "feditd-coordinator", COORDINATOR | {"monitoring": MONITORED}),
    ],
)
def test_chart_installs_and_its_pods_are_admitted_as_restricted(kubernetes, name, chart, values):
    api, admit = kubernetes.api, f"/api/v1/namespaces/{name}/pods?dryRun=All&fieldValidation=Strict"
    define(api, "monitoring.coreos.com", "v1", "ServiceMonitor")
    define(api, "monitoring.coreos.com", "v1", "PrometheusRule")
    define(api, "keda.sh", "v1alpha1", "ScaledObject")
    namespace = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    api.post("/api/v1/namespaces", json={"metadata": namespace}).raise_for_status()

    helm("lint", "--strict", chart=chart, values=values)
    helm("install", "test", f"--kubeconfig={kubernetes.config}", f"--namespace={name}", chart=chart, values=values)

    objects = render(chart, values)
    for job in (found for found in objects if found["kind"] == "Job"):  # a hook, which an install leaves out
        assert api.post(f"/apis/batch/v1/namespaces/{name}/jobs?fieldValidation=Strict", json=job).is_success
    for pod_name, template in templates(objects).items():
        pod = {"metadata": template["metadata"] | {"name": pod_name}, "spec": template["spec"]}
        pod["spec"]["volumes"] += [{"name": "data", "emptyDir": {}}]  # as a StatefulSet adds its claim
        assert (answer := api.post(admit, json=pod)).is_success, answer.text
    del pod["spec"]["containers"][0]["securityContext"]
    assert "violates PodSecurity" in api.post(admit, json=pod).text


def test_the_sites_containers_raise_a_finding_over_sasl_and_tls(tmp_path, secure_kafka, redis, postgres):
    (tmp_path / "logs").mkdir()
    kafka = EVERYTHING["kafka"] | {"servers": secure_kafka.sasl_servers}
    site_file = f'follow = ["{tmp_path}/logs"]\n[kafka]\nprefix = "chart"\nshards = 2\n'
    files = {"ca.crt": "ca.pem", "tls.crt": "client.pem", "tls.key": "client.key"}
    stores = {"redis": redis.url, "database": postgres.new_database()}
    secrets = {
        "feditd": {"key": KEY, "token": TOKEN, "kafka-password": PASSWORD, **stores},
        "kafka": {key: (secure_kafka.folder / name).read_text() for key, name in files.items()},
    }
    values = {"kafka": kafka, "siteFile": site_file, "roles": {role: {"replicas": 1} for role in ROLES}}
    roles = pods(render("feditd", values), tmp_path, secrets)
    with roles.pop("migration") as migration:
        assert migration.process.wait(300) == 0, migration.log.read_text()
    assert roles.keys() == set(ROLES)

    with ExitStack() as stack:
        for pod in [stack.enter_context(pod) for pod in roles.values()]:
            pod.wait_until_ready()
        url = roles["api"].url("http")
        api = stack.enter_context(httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120))
        api.post(f"{url}/api/v1/events?backfill=true", content=jsonl(office_weeks("ana"))).raise_for_status()
        (tmp_path / "leak.jsonl").write_bytes(jsonl(night_leak("ana")))
        roles["api"].execute("feditd", "replay", tmp_path / "leak.jsonl", f"--to=kafka://{secure_kafka.sasl_servers}")

        delivered = 'feditd_feed_messages_total{feed="kafka",outcome="delivered"}'
        wait_for(lambda: delivered in api.get(roles["feed"].url("http") + "/metrics").text, 300)
        assert api.get(f"{url}/api/v1/findings").json()
        wait_for(lambda: 'feditd_lag{stage="intake"} 0.0' in api.get(f"{url}/metrics").text)
        assert "answers over TLS with SCRAM-SHA-512" in roles["api"].execute("feditd", "doctor")
    for pod in roles.values():
        lines = [json.loads(line) for line in pod.log.read_text().splitlines()]
        assert {"time", "level", "logger", "message"} <= lines[0].keys()
        assert not any(secret in str(lines) for secret in (KEY, TOKEN, PASSWORD))


def test_the_coordinators_containers_make_a_federation_once(tmp_path):
    (pod,) = pods(render("feditd-coordinator", COORDINATOR), tmp_path, {}).values()
    charter = tmp_path / "coordinator" / "data" / "feditd-federation" / "federation.json"

    with pod:
        made = charter.read_text()
    with pod:
        pod.wait_until_ready()
        assert "feditd_coordinator_members 0.0" in httpx.get(pod.url("metrics")).text

    assert charter.read_text() == made
    assert json.loads(made)["charter"]["terms"]["cohort"] == 2


def test_the_site_file_survives_the_chart():
    text = '\ufeffsyslog_until = 2026-03-01\n[people."CORP\\\\Zoë {{ x }}"]\naliases = ["z"]\n[kafka]\nshards = 8\n'
    objects = render("feditd", EVERYTHING | {"siteFile": text})

    (rendered,) = (found["data"]["site.toml"] for found in objects if "site.toml" in found.get("data", {}))
    site = Site.model_validate(tomllib.loads(rendered))
    assert (str(site.syslog_until), list(site.people)) == ("2026-03-01", ["CORP\\Zoë {{ x }}"])
    assert (site.kafka.shards, site.kafka.sasl.username, str(site.access.url)) == (8, USER, "https://feditd.example/")


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"kafka": {}}, "kafka.servers is needed"),
        ({"roles": {"scorrer": {"replicas": 2}}}, "scorrer"),
        ({"roles": {"api": {"gpu": True}}}, "gpu"),
        ({"secrets": {"key": "in clear"}}, "key"),
        ({"siteFile": "timezone = "}, "siteFile is not TOML"),
        ({"siteFile": "[kafka]\ntls = false"}, "use the chart's kafka values"),
        ({"ingress": {"host": "feditd.example"}}, "tlsSecret is needed"),
    ],
)
def test_bad_values_are_named(values, said):
    with pytest.raises(ValueError, match=said):
        render("feditd", SITE | values)


def test_only_a_role_with_a_gpu_insists_on_one():
    containers = [template["spec"]["containers"][0] for template in templates(render("feditd", EVERYTHING)).values()]

    assert [one["name"] for one in containers if "--device=cuda" in one["command"]] == ["scorer"]


def test_an_empty_list_of_peers_lets_nobody_in():
    objects = render("feditd", SITE | {"networkPolicy": {"consoleFrom": [], "metricsFrom": []}})

    (policy,) = (found["spec"] for found in objects if found["kind"] == "NetworkPolicy")
    assert "Ingress" in policy["policyTypes"]
    assert "ingress" not in policy


def test_the_charts_are_of_this_version():
    charts = [yaml.safe_load(path.read_text()) for path in ROOT.glob("helm/*/Chart.yaml")]

    assert [(chart["version"], chart["appVersion"]) for chart in charts] == [(version("feditd"),) * 2] * 2


def test_the_compose_file_is_valid_and_listens_on_loopback_alone():
    secrets = ("FEDITD_KEY", "FEDITD_TOKEN", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "GRAFANA_PASSWORD")
    command = [tool("docker-compose"), "config", "--format=json"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | dict.fromkeys(secrets, KEY), capture_output=True, check=True
    )

    services = json.loads(done.stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    mounted = [Path(v["source"]) for service in services for v in service.get("volumes", []) if v["type"] == "bind"]
    assert mounted
    assert all(path.exists() for path in mounted)
