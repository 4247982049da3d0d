"""The embedded site and the cluster that each release stored answer as they did then, and go on working."""

import json
import shutil
import subprocess
import zipfile
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.findings import findings
from feditd.alerts.incidents.incidents import closings, incidents
from feditd.config import load_site
from feditd.detector.model.model import Model
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.state import Schedule
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.simulation.rounds import LocalLink
from feditd.service.admin.backups import restore
from feditd.service.admin.rejects import read_rejected
from feditd.service.roles.federation.role import FederationConnection, membership_of
from feditd.service.roles.feed import open_delivery
from feditd.service.roles.follow import Follower
from feditd.service.runtime import Stores
from feditd.stream.archive.index import chunk_index
from tests.conftest import run_server
from tests.deploy.stored import PASSPHRASE, RELEASES, ClusterApi, EmbeddedSite, StoredKafka, load_redis
from tests.flows.traffic import flood, zeek
from tests.harness import KEY, TOKEN, Service
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.servers import wait_for
from tests.service.web.receiver import receiver

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


class Stored:
    """A copy of a stored site's files, since a test may add to them."""

    def __init__(self, source, tmp_path):
        self.folder = shutil.copytree(source, tmp_path / "stored")
        self.site = load_site(self.folder / "site.toml")
        written = json.loads((self.folder / "answers.json").read_text())
        self.now, self.token, self.people, self.answers = map(written.get, ("now", "token", "people", "answers"))
        self.present = [account for account in self.people if account != "eve"]  # who was erased
        if source.parent.name == "0.1.0":
            self._mend_answers_of_first_release()

    def _mend_answers_of_first_release(self):
        for entry in self.answers["privacy_officer"]["watchlists"]:
            if entry["added_by"] == "directory":
                entry["expires_at"] = None  # 0.1.0 told it, and with it the leaving date
        for source in self.answers["administrator"]["health"]["status"]["sources"].values():
            del source["silent"]  # 0.1.0 saw no silence while all sources were silent

    def check_answers(self, site):
        clients = {caller: site.sign_in(caller) for caller in self.answers.keys() - {"token"}}
        clients["token"] = site.visitor(Authorization=f"Bearer {self.token}")
        for caller, answers in self.answers.items():
            for path, then in answers.items():
                now = clients[caller].get(path).raise_for_status().json()
                if path.startswith("audit?"):  # it has grown at its start
                    now = now[-len(then) :]
                if path == "models":  # it may have gained this release's starter
                    gained = {Model.load().version} - {one["version"] for one in then["models"]}
                    now["models"] = [one for one in now["models"] if one["version"] not in gained]
                assert without_new_keys(now, then) == then, f"{caller}: {path}"
        assert {account: site.pseudonym(account) for account in self.people} == self.people
        assert {line["text"] for line in read_rejected(site.runtime)} >= {"no event"}
        with site.runtime.database.read() as connection:
            recorded = connection.execute(sa.select(*closings.c["incident", "resolution", "closed_at"])).all()
            closed = connection.execute(
                sa.select(*incidents.c["id", "resolution", "closed_at"]).filter_by(status="closed")
            )
            assert set() < set(closed) <= set(recorded)

    def usual_day(self):
        days = (one for account in self.people for one in office_weeks(account) if "2026-02-25" in one["time"])
        return [one | {"time": one["time"].replace("2026-02-25", "2026-03-04")} for one in days]


def without_new_keys(now, then):
    """A later release may add keys, and another processor may round otherwise."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return then if isinstance(then, float) and now == pytest.approx(then) else now


def verdicts(site):
    analyst = site.sign_in("analyst")
    return (
        {one["id"]: (one["status"], one["severity"]) for one in analyst.read("findings")},
        {one["id"]: (one["status"], one["resolution"]) for one in analyst.listed(view="all")},
    )


def logons(site, account, day):
    activities = site.sign_in("analyst").read(f"people/{site.pseudonym(account)}/days/{day}")["activities"]
    return next(one["count"] for one in activities if one["behaviour"] == "logon")


@pytest.fixture
def embedded(release, tmp_path, starter, monkeypatch):
    stored = Stored(release / "embedded", tmp_path)
    monkeypatch.chdir(stored.folder)  # where its followed file is
    # Unpacked rather than restored, as an upgrade in place finds it. The restore only provides the key.
    restore(stored.folder / "site.backup", stored.site, Stores(tmp_path / "restored"), PASSPHRASE, ())
    with zipfile.ZipFile(stored.folder / "site.backup") as archive:
        archive.extractall(tmp_path / "data", ["feditd.db", "state.db"])
    shutil.copy(tmp_path / "restored" / "key", tmp_path / "data")
    with closing(EmbeddedSite(stored.now, tmp_path / "data", starter, stored.site)) as site:
        site.runtime.registry.adopt(starter.model)
        yield stored, site


def test_an_embedded_site_answers_as_it_did_and_raises_only_what_is_new(embedded):
    stored, site = embedded
    stored.check_answers(site)
    before = verdicts(site)
    waiting = [row for row in site.rows(outbox) if json.loads(row.body)["person"] != site.person("eve")]
    models = stored.answers["administrator"]["models"]["models"]
    (trained,) = (one["version"] for one in models if (one["state"], one["layer"]) == ("active", "personal"))

    site.sweep(days=1)
    site.send(stored.usual_day())
    site.send([*night_leak("eve"), event("cy@branch.example", "2026-01-05 08:30", id="cy@branch.example-0")])
    with (stored.folder / "followed.jsonl").open("ab") as followed:
        followed.write(jsonl([event("gus", "2026-03-03 09:30")]))
    Follower(site.runtime, site.sink).step()
    site.wait(3600)
    site.settle()

    assert (verdicts(site), site.rows(outbox)) == (before, waiting)
    assert (logons(site, "gus", "2026-03-03"), logons(site, "cy@branch.example", "2026-01-05")) == (4, 1)
    scored = site.sign_in("analyst").read("scores", since="2026-03-04")
    assert {(one["person"], one["model"]) for one in scored} == {(site.pseudonym(a), trained) for a in stored.present}

    site.send(night_leak("cy@branch.example", "2026-03-04"))
    (raised,) = (row for row in site.findings() if row.id not in before[0])
    assert (raised.person, raised.learning) == (site.person("cy@branch.example"), False)


def test_a_pivot_finds_stored_events_before_and_after_they_are_indexed(embedded):
    stored, site = embedded
    site.wait(3600)
    analyst, person = site.sign_in("analyst"), site.pseudonym(stored.present[0])
    events = analyst.read(f"people/{person}/events", limit=10_000)
    pivot = {"field": "host", "value": events[0]["pivots"][0]}

    before = analyst.do("POST", "pivots", **pivot).json()
    site.sweep()

    assert (before[0]["person"], before[0]["events"]) == (
        person,
        sum(pivot["value"] in e.get("pivots", ()) for e in events),
    )
    assert None not in {row.hashes for row in site.rows(chunk_index)}
    assert analyst.do("POST", "pivots", **pivot).json() == before


def test_people_of_an_embedded_site_keep_their_history_when_their_domain_becomes_internal(embedded):
    stored, site = embedded
    before = site.sign_in("analyst").read("scores", person=site.pseudonym("cy@branch.example"))

    site.restart(stored.site.model_copy(update={"internal_domains": ("corp.example", "branch.example")}))
    site.send(night_leak("cy@branch.example", "2026-03-04"))
    site.wait(3600)
    site.settle()

    *earlier, leak = site.sign_in("analyst").read("scores", person=site.pseudonym("cy"))
    assert [one["day"] for one in earlier] == [one["day"] for one in before]
    assert (leak["day"], leak["learning"]) == ("2026-03-04", False)
    assert site.incident_of("cy")


def test_what_an_embedded_site_had_begun_can_be_finished(embedded):
    stored, site = embedded
    analyst, officer = site.sign_in("analyst"), site.sign_in("privacy_officer")

    (asked,) = (one for one in officer.read("requests") if one["state"] == "pending" and not one["response"])
    officer.do("POST", f"requests/{asked['id']}/decision", approve=True)
    assert analyst.read(f"people/{stored.people['fay']}/identity")["name"] == "Fay Okafor"
    assert officer.post("erasures", json={"person": "ana", "reference": "1"}).status_code == 409
    assert officer.read("audit/verification")["intact"]

    waiting, received = {row.key for row in site.rows(outbox)}, []
    with receiver(lambda path, headers, body: received.append(body.decode()) or (200, {})) as url:
        feed = stored.site.feeds["soc"].model_copy(update={"url": url})
        site.restart(stored.site.model_copy(update={"feeds": {"soc": feed}}))
        with open_delivery(site.runtime, "soc") as feed_delivery:
            while any(feed_delivery.delivery.step()):
                pass
    assert not site.rows(outbox)
    assert any(row.id in waiting for row in site.rows(findings))
    assert all(row.id in "".join(received) for row in site.rows(findings) if row.id in waiting)

    receipt = site.sign_in("administrator").post("flows", content=zeek(flood(2, 1))).json()
    assert receipt["flagged"] == 2
    assert [row.seen["flows"] for row in site.rows(findings) if row.kind == "flow"] == [10]

    store, link = CoordinatorStore(stored.folder / "coordinator"), LocalLink()
    link.nodes["site"] = FederationConnection(site.runtime, "days").connect(
        membership_of(site.runtime, "days").invitation()
    )
    coordinator = Coordinator(store.federation.charter, Schedule(), link, store.members, store.state(), store.save)
    hello = coordinator.poll_sites()["site"]  # only a site with the current model and group key is returned
    assert (hello.epoch, hello.abstains) == (1, "")


@pytest.fixture
def cluster(release, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDITD_KEY", KEY)
    monkeypatch.setenv("FEDITD_TOKEN", TOKEN)
    return Stored(release / "cluster", tmp_path)


def test_a_clusters_backup_answers_as_the_cluster_did(cluster, tmp_path, redis, postgres):
    stores = Stores(tmp_path / "data", redis=redis.url, database=postgres.new_database())
    restore(cluster.folder / "site.backup", cluster.site, stores, PASSPHRASE, ())
    # These need Kafka: the last events were not in the archive yet, and the findings topic is a destination.
    del cluster.answers["administrator"]["health"]["status"]
    del cluster.answers["privacy_officer"]["privacy"]["destinations"]

    with closing(ClusterApi(cluster.now, cluster.site, stores)) as site:
        for shard in site.runtime.shards:
            site.runtime.sequencer(shard.number)

        cluster.check_answers(site)


def test_a_cluster_that_is_upgraded_in_place_counts_what_waited_once(cluster, tmp_path, redis, postgres):
    database = postgres.new_database()
    with zipfile.ZipFile(cluster.folder / "site.backup") as archive:
        subprocess.run(["pg_restore", f"--dbname={database}"], input=archive.read("database.dump"), check=True)
    load_redis(redis.url, (cluster.folder / "redis.msgpack").read_bytes())

    with contextmanager(run_server)(StoredKafka(cluster.folder / "kafka.tar.gz")) as kafka:
        stores = Stores(tmp_path / "data", kafka.servers, redis.url, database)
        servers = "--kafka", kafka.servers, "--redis", redis.url, "--database", database
        with closing(ClusterApi(cluster.now, cluster.site, stores)) as site:
            cluster.check_answers(site)
            before, waiting = verdicts(site), {row.key for row in site.rows(outbox)}
            with Service(tmp_path, "--site", cluster.folder / "site.toml", *servers) as service:
                service.wait_until_ready()
                service.send(cluster.usual_day())
                service.settle()
                wait_for(lambda: not site.rows(outbox))

            after = verdicts(site)
            assert after[0] == before[0]
            # Housekeeping had yet to close the incident of an alias.
            assert {verdict for _, verdict in after[1].items() - before[1].items()} <= {("closed", "merged")}
            assert after[1].keys() == before[1].keys()
            assert (logons(site, "gus", "2026-03-03"), logons(site, "ana", "2026-02-27")) == (4, 1)
            assert {logons(site, account, "2026-03-04") for account in cluster.present} == {1}
            broker = site.runtime.broker
            records = (one for at, end in broker.ends([broker.findings]).items() for one in broker.read(*at, 0, end))
            sent = [value.decode() for some in records for _, value in some]
            assert cluster.people["eve"] not in "".join(sent)
            published = {json.loads(value)["finding_info"]["uid"] for value in sent}
            assert published & before[0].keys() == waiting & before[0].keys() != set()
