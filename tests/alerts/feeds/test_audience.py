"""Which messages a feed gets: every change of a finding that it knows, and nothing about someone who was erased."""

from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from feditd.alerts.feeds.notices import forget_messages
from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.feeds.recipients import told
from feditd.storage.database import Database, alembic_config
from tests.alerts.feeds.sites import FeedingSite, webhook
from tests.servers import wait_for

both_databases = pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)


def heard(receiver):
    return [(body["metadata"]["uid"], body["activity_name"]) for body in receiver.bodies]


@both_databases
def test_feed_hears_every_change_of_what_it_was_told_and_nothing_of_the_rest(site, receiver):
    site.use(siem=webhook(receiver, least_severity="high"))
    site.tell("a-1", "b-1", severity="medium")
    site.tell("a-2", "c-1")
    site.deliver()
    site.restart()
    site.tell("a-3", "b-2", severity="low")
    site.tell("a-4", "b-3", severity="low", status="cleared")
    site.tell("c-2", severity="low", status="excepted")
    site.tell("d-2", status="cleared")
    site.deliver()

    assert heard(receiver) == [
        ("a-2", "Create"),
        ("c-1", "Create"),
        ("a-3", "Update"),
        ("a-4", "Close"),
        ("c-2", "Close"),
    ]
    assert site.backlog() == {}


def test_feed_whose_bar_is_raised_still_hears_the_end_of_what_it_knows(site, receiver):
    site.tell("a-1", severity="low")
    site.deliver()
    site.use(siem=webhook(receiver, least_severity="critical"))
    site.tell("a-2", severity="low", status="cleared")
    site.deliver()

    assert heard(receiver) == [("a-1", "Create"), ("a-2", "Close")]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_feed_hears_the_end_of_findings_from_the_first_release(request, engine, tmp_path, receiver):
    url = request.getfixturevalue("postgres").new_database() if engine == "postgres" else f"sqlite:///{tmp_path}/old.db"
    with closing(Database(url)) as database, database.write() as connection:
        command.upgrade(alembic_config(connection), "ba309d9bf30b")
        findings = sa.Table("findings", sa.MetaData(), autoload_with=connection)
        blank = {column.name: {} if column.name in ("seen", "raised_on") else [] for column in findings.c}
        blank |= {c.name: c.type.python_type() for c in findings.c if not isinstance(c.type, sa.JSON)}
        given = [("high", "high", 1), ("fallen", "medium", 2), ("medium", "medium", 1)]
        rows = [blank | {"id": id, "severity": severity, "revision": revision} for id, severity, revision in given]
        connection.execute(sa.insert(findings), rows)

    with closing(FeedingSite(tmp_path, database=url)) as site:
        site.use(siem=webhook(receiver, least_severity="high"))
        site.tell("high-2", "fallen-3", "medium-2", severity="low", status="cleared")
        site.deliver()

    assert heard(receiver) == [("high-2", "Close"), ("fallen-3", "Close")]


@both_databases
def test_erasure_deletes_waiting_and_refused_messages(site, receiver):
    receiver.answer = lambda body: 422
    site.tell("a-1", person=1)
    site.deliver()
    site.tell("b-1", person=2)
    site.tell("c-1", person=3)

    with site.runtime.database.write() as connection:
        forget_messages(connection, [1, 2])

    assert ([row.key for row in site.rows(outbox)], site.rows(told)) == (["c"], [])


def test_message_queued_during_an_erasure_is_neither_sent_nor_kept(site, receiver):
    site.runtime.people.enrol({1: "ana", 2: "a.silva", 3: "bo"})
    with site.runtime.database.write() as connection:
        site.runtime.people.merge(connection, 2, 1)
        site.runtime.people.erase(connection, 1)
    for name, person in (("a-1", 1), ("b-1", 2), ("c-1", 3)):
        site.tell(name, person=person)
    site.deliver()
    assert receiver.messages == ["c-1"]

    site.tell("a-2", person=1)
    site.use()
    with site.feeding():
        wait_for(lambda: site.rows(outbox) == site.rows(told) == [])
