"""New evidence after a verdict, or after an exception has ended, is shown again. Nothing else is."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.scores import request_rescore
from feditd.alerts.incidents.incidents import incidents
from feditd.flows.findings import FlowAlert, enrol_pairs, record_flows
from feditd.storage.database import Database, alembic_config
from tests.harness import Cluster, signed_in
from tests.logs import event, night_leak, office_weeks
from tests.servers import wait_for
from tests.service.web.site import DAY_S, WHY


def close(console, analyst, number, resolution="benign"):
    console.now += 1
    analyst.do("POST", f"incidents/{number}/close", resolution=resolution, **WHY)
    console.now += 1


def status(console):
    (incident,) = console.rows(incidents)
    return incident.status


def except_for(console, analyst, *signs, person=None):
    analyst.do("POST", "exceptions", person=person or console.pseudonym("ana"), signs=signs, days=1, **WHY)


def end_exceptions(analyst):
    for exception in analyst.read("exceptions"):
        analyst.do("DELETE", f"exceptions/{exception['id']}")


def reads(count, at="2026-03-02 21:00"):
    return [event("ana", at, "file_read", host="pc-ana", target=f"{at} {number}.docx") for number in range(count)]


def history():
    days = sorted({one["time"][:10] for one in office_weeks("ana")})
    return [*office_weeks("ana"), *(read for day in days for read in reads(5, f"{day} 10:00"))]


def morning():
    """A theft in the small hours of a day that has a few ordinary reads."""
    theft = [one | {"time": one["time"].replace(" 23:", " 03:")} for one in night_leak("ana")]
    return [*theft, *reads(3, "2026-03-02 10:00")]


def afternoon():
    visits = [event("ana", f"2026-03-02 1{n}:15", "web_visit", target=f"https://s{n}.example/") for n in range(1, 6)]
    return [*visits, *reads(4, "2026-03-02 14:00"), event("ana", "2026-03-02 17:05", "logoff", host="pc-ana")]


def send(console, events):
    console.now += 60
    console.send(events)
    console.settle()


@pytest.fixture
def closed(console):
    """The analyst, after closing ana's morning as benign."""
    console.send(history(), live=False)
    send(console, morning())
    analyst = console.hire("sam")
    close(console, analyst, console.incident_of("ana"))
    return analyst


def test_bulk_reads_after_a_verdict_reopen_and_an_ordinary_afternoon_or_a_rescore_does_not(console, closed):
    send(console, afternoon())
    with console.runtime.database.write() as connection:
        request_rescore(connection, console.person("ana"), 0, 30_000)
    console.settle()
    assert status(console) == "closed"

    send(console, reads(3000))

    (incident,) = closed.listed()
    assert incident["risk"] >= 50
    assert "3,004 since the last verdict" in closed.get(f"/incidents/{incident['id']}").text
    assert "Read files 3,007 times" in " ".join(json.loads(console.rows(outbox)[-1].body)["reasons"])


def test_bulk_reads_after_a_verdict_reopen_in_a_cluster(tmp_path, kafka, redis, postgres):
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    with cluster.service() as service:
        service.wait_until_ready()
        with signed_in(service, cluster.database, "sam", "analyst") as analyst:

            def after(events, **query):
                service.send(events, **query)
                service.settle()
                return analyst.get("/incidents", params={"view": "all"}).json()["incidents"]

            after(history(), backfill=True)
            (incident,) = after(morning())
            analyst.post(f"/incidents/{incident['id']}/close", json={"resolution": "benign", **WHY}).raise_for_status()
            assert [one["status"] for one in after(afternoon())] == ["closed"]

            assert [(one["status"], one["risk"] >= 50) for one in after(reads(3000))] == [("open", True)]
            wait_for(lambda: any(b"Read files 3,007 times" in record for record in cluster.records("findings")), 60)


def test_one_far_larger_upload_after_a_verdict_reopens(console, closed):
    upload = event("ana", "2026-03-02 03:55", "upload", host="pc-ana", target="https://wikileaks.org/submit")
    send(console, [upload | {"size": 9_000_000}])
    assert status(console) == "closed"

    send(console, [upload | {"size": 9_000_000_000}])
    assert status(console) == "open"


def test_excepted_rules_cover_nothing_after_their_end(console, closed):
    signs = {reason["behaviour"] for reason in closed.read("findings")[0]["reasons"]}
    except_for(console, closed, *signs, "logon", "rule:night_copy", "rule:upload_with_leak_site")
    copy = event("ana", "2026-03-02 03:58", "file_copy", host="pc-ana", category="to_removable")
    send(console, [copy] * 200)
    assert status(console) == "closed"

    end_exceptions(closed)
    send(console, [copy] * 200)
    assert status(console) == "open"


@pytest.mark.parametrize("resolution", ["benign", "confirmed", "inconclusive", "faded"])
def test_evidence_that_comes_a_little_at_a_time_adds_up(console, resolution):
    analyst, number = console.hire("sam"), console.flag("ana", upload=10)
    console.flag("ana", upload=14)
    if resolution == "faded":
        console.sweep(days=91)
    else:
        close(console, analyst, number, resolution)

    statuses = [console.flag("ana", upload=count) and status(console) for count in range(15, 23)]

    assert statuses == ["closed"] * 7 + ["open"]
    assert (analyst.listed()[0]["findings"], len(console.rows(outbox))) == (1, 2)
    close(console, analyst, number)
    console.flag("ana", upload=23)
    assert (status(console), analyst.read("findings")[0]["since_verdict"]) == ("closed", {"upload": 1})


@pytest.mark.parametrize(("upload", "after"), [(3, "closed"), (4, "open")])
def test_finding_that_was_cleared_at_the_verdict_reopens_when_more_events_raise_it(console, upload, after):
    analyst, number = console.hire("sam"), console.flag("ana")
    console.flag("ana", severity=None)
    close(console, analyst, number)
    console.flag("ana", upload=upload)

    assert status(console) == after


def test_closing_is_refused_if_much_more_came_after_it_was_read(console):
    analyst, number = console.hire("sam"), console.flag("ana")
    as_of = analyst.read(f"incidents/{number}")["as_of"]
    console.flag("ana", upload=3000)

    closing = {"resolution": "benign", "as_of": as_of, **WHY}
    assert analyst.post(f"incidents/{number}/close", json=closing).status_code == 409
    assert len(console.rows(outbox)) == 1


def test_evidence_that_is_being_scored_during_a_verdict_counts(console):
    analyst, number = console.hire("sam"), console.flag("ana")
    (before,) = (dict(row._mapping) for row in console.rows(findings))
    close(console, analyst, number)
    with console.runtime.database.write() as connection:
        Policy(console.site, []).record(connection, [(before, before | {"seen": {"upload": 3000}})], console.now)

    assert [incident["findings"] for incident in analyst.listed()] == [1]


@pytest.mark.parametrize("end", ["ended", "expired"])
def test_activity_after_an_exception_is_not_excepted_on_the_same_day(console, end):
    analyst = console.hire("sam")
    close(console, analyst, console.flag("ana", "2026-03-01"))
    except_for(console, analyst, "upload")
    console.flag("ana", upload=3)
    console.flag("ana", upload=300)
    if end == "ended":
        end_exceptions(analyst)
    else:
        console.now += DAY_S
    console.flag("ana", upload=300, severity="high")
    assert status(console) == "closed"

    console.flag("ana", upload=301)
    console.flag("ana", upload=301)
    assert (status(console), analyst.read("findings")[0]["status"]) == ("open", "raised")


def test_exception_made_with_the_verdict_covers_the_rest_of_that_day(console):
    analyst = console.hire("sam")
    close(console, analyst, console.flag("ana"))
    except_for(console, analyst, "upload")
    console.flag("ana", upload=3000, severity="high")
    end_exceptions(analyst)
    console.flag("ana", upload=3000, severity="high")
    assert status(console) == "closed"

    console.flag("ana", upload=3001, severity="high")
    assert status(console) == "open"


def test_hostile_flows_reopen_after_a_verdict_and_after_an_exception(console):
    runtime, analyst = console.runtime, console.hire("sam")

    def after(flows, day=20_000):
        console.now += 1
        alerts = [FlowAlert("192.0.2.1", "198.51.100.2", day, flows, 0.99, 0.5, "test", [])]
        subjects = enrol_pairs(runtime.people, runtime.keys, alerts)
        with runtime.database.write() as connection:
            record_flows(connection, Policy(console.site, []), subjects, alerts, console.now)
        return status(console)

    after(40)
    (incident,) = analyst.listed()
    close(console, analyst, incident["id"])
    assert [after(10), after(10), after(10)] == ["closed", "closed", "open"]

    close(console, analyst, incident["id"])
    except_for(console, analyst, "flows", person=incident["subject"])
    assert [after(5000), after(5000, day=20_001)] == ["closed", "closed"]
    end_exceptions(analyst)
    assert after(1, day=20_001) == "open"


@pytest.mark.parametrize(
    ("changed_since", "upload", "after"), [(False, 3000, "closed"), (False, 6000, "open"), (True, 3000, "open")]
)
def test_verdict_of_the_first_release_covers_only_what_it_saw(
    open_console, database, tmp_path, changed_since, upload, after
):
    console = open_console(database)
    close(console, console.hire("sam"), console.flag("ana", upload=3000))
    (finding,), (incident,) = console.rows(findings), console.rows(incidents)
    stored = {"raised_on": {"behaviours": {"upload": {"count": 3}}}, "updated_at": incident.closed_at + changed_since}
    url = f"sqlite:///{tmp_path}/old.db" if database is None else database
    with closing(Database(url)) as old, old.engine.connect() as connection:
        if database:
            connection.exec_driver_sql("CREATE SCHEMA old; SET LOCAL search_path = old")
        command.upgrade(alembic_config(connection), "ba309d9bf30b")
        for name, row in (("findings", finding._asdict() | stored), ("incidents", incident._asdict())):
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(sa.insert(table), {column.name: row[column.name] for column in table.c})
        command.upgrade(alembic_config(connection), "heads")
        upgraded = connection.execute(sa.select(findings)).one()._asdict()
    with console.runtime.database.write() as connection:
        connection.execute(sa.update(findings).values(upgraded))

    console.flag("ana", upload=upload)

    assert status(console) == after
