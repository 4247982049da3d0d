"""After a replay of CERT logs on real Kafka, Redis and PostgreSQL, nothing but the shippers' topic holds a name."""

import re

import httpx
import polars as pl
import redis as redis_client
import sqlalchemy as sa

from feditd.storage.database import Database
from tests.harness import Cluster
from tests.servers import wait_for
from tests.service.web.receiver import receiver

INSIDERS = 3


def as_bytes(value):
    return bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()


def tables_of(url):
    database, found = Database(url), sa.MetaData()
    with database.read() as connection:
        found.reflect(connection)
        stored = {
            f"table {name}": [as_bytes(value) for row in connection.execute(sa.select(table)) for value in row]
            for name, table in found.tables.items()
        }
    database.close()
    return stored


def keys_of(url):
    with redis_client.Redis.from_url(url) as client:
        read = {b"hash": lambda key: [part for item in client.hgetall(key).items() for part in item]}
        read[b"string"] = lambda key: [client.get(key)]
        return [part for key in client.scan_iter() for part in (key, *read[client.type(key)](key))]


def test_no_name_or_address_rests_or_travels_in_the_clear(
    tmp_path, kafka, redis, postgres, outside_data, cli, monkeypatch
):
    cert, logs = outside_data / "cert-r4.2", tmp_path / "logs"
    logs.mkdir()
    accounts = sorted(path.stem.split("-")[2] for path in cert.glob("answers/r4.2-1/*.csv"))
    accounts = [a for a in accounts if a in pl.read_csv(cert / "varied" / "logon.csv.gz")["user"]][:INSIDERS]
    secrets = {"192.0.2.77", *accounts}
    for path in (cert / "varied").iterdir():
        rows = pl.read_csv(path, infer_schema=False).filter(pl.col("user").is_in(accounts))
        rows.write_csv(logs / path.stem)
        secrets |= {*rows["pc"], *rows.get_column("from", default=())}
    pattern = re.compile(b"|".join(re.escape(secret.lower().encode()) for secret in secrets))

    def leaks(values):
        return set(pattern.findall(b"\n".join(values).lower()))

    posted = []
    monkeypatch.setenv("FEED_SECRET", "a secret for the webhook")
    with receiver(lambda path, headers, body: posted.append(f"{headers}".encode() + body) or (200, {})) as url:
        feed = f'\n[feeds.soc]\nkind = "webhook"\nurl = "{url}"\nsecret = {{ env = "FEED_SECRET" }}\n'
        cluster = Cluster(tmp_path, kafka, redis, postgres, (cert / "site.toml").read_text() + feed)
        with cluster.service() as service:
            service.wait_until_ready()
            assert cli("replay", logs, "--to", cluster.url)[0] == 0
            remote = {"user": accounts[0], "action": "logon", "category": "remote", "address": "192.0.2.77"}
            service.send([remote | {"time": "2010-03-01 09:00"}, remote | {"time": accounts[0]}])
            service.settle()
            wait_for(lambda: service.api.get("/status").json()["messages_waiting"] == 0, 120)
            wait_for(lambda: tables_of(cluster.database)["table days"], 120, "days to close")
            places = {f"topic {topic}": cluster.records(topic) for topic in ("frames", "findings", "rejected")}
            places |= {"Redis": keys_of(redis.url), "webhook": posted}
            places["metrics"] = [httpx.get(f"{service.url}/metrics").content]
            places |= {path: [service.api.get(path).content] for path in ("/findings", "/scores", "/health")}
            service.stop()
    places |= {"log": [service.log.read_bytes()]} | tables_of(cluster.database)

    assert leaks(cluster.records("events")) >= {account.lower().encode() for account in accounts}
    expected = [name for name in places if not name.startswith("table")]
    expected += [f"table {name}" for name in ("people", "days", "scores", "findings", "incidents", "rejects")]
    assert [name for name in expected if not places[name]] == []
    assert {name: found for name, values in places.items() if (found := leaks(values))} == {}
