import sqlalchemy as sa
from kafka import KafkaConsumer, TopicPartition
from kafka.structs import OffsetAndMetadata

from feditd.alerts.findings.findings import findings
from feditd.config.runtime import KafkaSettings
from feditd.service.kafka.broker import Broker
from feditd.storage.database import Database
from tests.flows.traffic import browsing, flood, suricata, zeek, zeek_json
from tests.harness import Cluster
from tests.servers import wait_for


def test_flows_from_a_topic_and_from_http_reach_the_feed_and_count_once(tmp_path, kafka, redis, postgres, flow_model):
    cluster = Cluster(tmp_path, kafka, redis, postgres, f'[flows]\nmodel = "{flow_model}"')
    topic, broker, database = (
        f"{cluster.prefix}.flows",
        Broker(kafka.servers, KafkaSettings()),
        Database(cluster.database),
    )
    texts = [*suricata(browsing(5) + flood(30)).splitlines(), "not a flow", zeek_json(flood(10))]

    def counted_after_reading_all():
        wait_for(lambda: broker.lag(topic, [topic]) == 0, 180, service.log.read_text)
        with database.read() as connection:
            return [seen["flows"] for seen in connection.scalars(sa.select(findings.c.seen))]

    with cluster.service("api", "flows", "feed") as service:
        service.wait_until_ready()
        broker.send(topic, [(0, None, text.encode()) for text in texts])
        # Or the two flows below might raise the finding, and the rest announce it again as more severe.
        assert counted_after_reading_all() == [40]
        assert service.api.post("/flows", content=zeek(flood(2))).raise_for_status().json()["flagged"] == 2
        assert counted_after_reading_all() == [42]
        wait_for(lambda: cluster.records("findings"), 60, service.log.read_text)
        service.stop()

        rewinder = KafkaConsumer(bootstrap_servers=kafka.servers, group_id=topic, enable_auto_commit=False)
        rewinder.commit({TopicPartition(topic, 0): OffsetAndMetadata(0, "", -1)})
        rewinder.close()
        assert broker.lag(topic, [topic]) == len(texts)
        service.start()
        assert counted_after_reading_all() == [42]

    (notice,) = cluster.records("findings")
    assert b"203.0.113.9" in notice
    assert b"10.0.0.1" in notice
    assert cluster.records("rejected")
    broker.close()
    database.close()
