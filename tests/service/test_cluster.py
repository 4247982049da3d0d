"""Real Kafka, Faust, Redis and PostgreSQL."""

import json
from contextlib import closing

import polars as pl
import pytest

from feditd.config.runtime import KafkaSettings
from feditd.service.kafka.broker import Broker
from tests.harness import TOKEN, Cluster, Service
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.servers import wait_for


def test_cert_scores_are_the_same_through_kafka_embedded_and_scan(tmp_path, kafka, redis, postgres, outside_data, cli):
    cert = outside_data / "cert-r4.2"
    site_file, logs = cert / "site.toml", tmp_path / "logs"
    logs.mkdir()
    accounts = (cert / "folds" / "test-0.txt").read_text().split()[:8]
    for path in (cert / "varied").iterdir():
        rows = pl.read_csv(path, infer_schema=False).filter(pl.col("user").is_in(accounts))
        rows.write_csv(logs / path.stem)
    cluster = Cluster(tmp_path, kafka, redis, postgres, site_file.read_text())
    (tmp_path / "embedded").mkdir()

    with cluster.service() as clustered, Service(tmp_path / "embedded", "--site", site_file) as embedded:
        assert cli("scan", logs, "--site", site_file, "--scores", tmp_path / "scores.csv")[0] == 0
        scanned = {(user.lower(), day): score for user, day, score, _ in pl.read_csv(tmp_path / "scores.csv").rows()}
        clustered.wait_until_ready()
        embedded.wait_until_ready()
        assert cli("replay", logs, "--to", cluster.url)[0] == 0
        assert cli("replay", logs, "--to", embedded.url, "--token", TOKEN)[0] == 0

        assert len(scanned) > 1500
        assert embedded.scores(accounts) == pytest.approx(scanned, abs=1e-4)
        assert clustered.scores(accounts, database=cluster.database) == pytest.approx(scanned, abs=1e-4)


def test_attack_reaches_the_findings_topic_and_a_bad_record_the_dead_letters(
    tmp_path, kafka, redis, postgres, cli, monkeypatch
):
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    with cluster.service() as service, closing(Broker(kafka.servers, KafkaSettings())) as broker:
        service.wait_until_ready()
        service.send([*office_weeks("ana.silva"), *night_leak("ana.silva", "2026-02-02")], backfill=True)
        service.send(office_weeks("bo.chen"), backfill=True)
        service.settle()
        bad = [b"\xff not json", jsonl([event("bo.chen", "31/02/2026 08:00")]), b""]
        laid_out = [json.dumps(one, indent=2).encode() for one in night_leak("bo.chen")]
        broker.send(cluster.topic, [(0, None, value) for value in (*bad, *laid_out)])
        broker.send(f"{cluster.prefix}.frames", [(0, None, b"no frame")])

        finding = json.loads(wait_for(lambda: cluster.records("findings"))[0])
        service.settle()

        assert (finding["unmapped"]["day"], finding["status"]) == ("2026-03-02", "New")
        announced = {json.loads(record)["finding_info"]["uid"] for record in cluster.records("findings")}
        assert announced == {finding["finding_info"]["uid"]}
        reasons = sorted(json.loads(record)["reason"][:11] for record in cluster.records("rejected"))
        assert reasons == ["is in no kn", "is no frame", "… is not a "]
        internal = [value for topic in ("frames", "findings", "rejected") for value in cluster.records(topic)]
        assert not any(b"bo.chen" in value for value in internal)
