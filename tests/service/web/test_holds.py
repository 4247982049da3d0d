from contextlib import closing

import httpx
import sqlalchemy as sa
from alembic import command

from feditd.alerts.findings.scores import scores
from feditd.alerts.privacy.holds import HELD, holds
from feditd.config import Site
from feditd.service.runtime import Runtime, Stores
from feditd.service.web.auth.accounts import add_account
from feditd.storage.database import Database, alembic_config
from tests.harness import KEY, Cluster
from tests.logs import office_weeks
from tests.service.web.site import DAY_S, PASSWORD, WHY

ALIASED = Site(people={"ana": {"aliases": ["a.silva"]}})


def erase(officer, account):
    return officer.post("erasures", json={"person": account, "reference": "DSR-1"}).status_code


def listed(officer):
    return officer.get("privacy").raise_for_status().json()["holds"]


def check_two_holds(officer, account):
    for matter in ("Matter A", "Matter B"):
        officer.post("holds", json={"person": account, "reason": matter}).raise_for_status()
    first, second = listed(officer)
    path = f"holds/{first['person']}"

    assert (first["reason"], second["reason"]) == ("Matter A", "Matter B")
    assert officer.delete(path).status_code == 409
    assert listed(officer) == [first, second]
    assert [officer.delete(f"{path}/{second['id']}").status_code for _ in range(2)] == [204, 404]
    assert (listed(officer), erase(officer, account)) == ([first], 409)
    assert officer.delete(path).status_code == 204
    assert erase(officer, account) == 204
    released = officer.get("audit", params={"q": "hold.released"}).json()
    assert [entry["detail"]["hold"] for entry in released] == [first["id"], second["id"]]


def test_each_hold_is_released_by_itself(console):
    console.flag("ana")
    check_two_holds(console.hire("kim", "privacy_officer"), "ana")


def test_each_hold_is_released_by_itself_in_a_cluster(tmp_path, kafka, redis, postgres, monkeypatch):
    monkeypatch.setenv("FEDITD_KEY", KEY)
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    with cluster.service() as service, httpx.Client(base_url=f"{service.url}/api/v1", timeout=120) as officer:
        service.wait_until_ready()
        service.send(office_weeks("ana", weeks=1), backfill=True)
        assert service.scores(["ana"], database=cluster.database)
        with closing(Runtime(Site(), Stores(tmp_path / "data", database=cluster.database))) as runtime:
            add_account(runtime, "test", "kim", ["privacy_officer"], password=PASSWORD)
        session = officer.post("session", json={"name": "kim", "password": PASSWORD}).json()
        officer.headers["X-CSRF-Token"] = session["csrf_token"]

        check_two_holds(officer, "ana")
        assert service.scores(["ana"], database=cluster.database) == {}


def test_a_hold_is_not_released_through_another_person(console):
    console.flag("ana")
    console.flag("bo")
    officer = console.hire("kim", "privacy_officer")
    officer.do("POST", "holds", person="ana", **WHY)

    assert officer.delete(f"holds/{console.pseudonym('bo')}/{listed(officer)[0]['id']}").status_code == 404
    assert erase(officer, "bo") == 204


def test_holds_cover_both_sides_of_a_merge_at_once_and_stay_released(open_console, database):
    console = open_console(database)
    console.send([*office_weeks("ana", weeks=1), *office_weeks("a.silva", weeks=1), *office_weeks("bo", weeks=1)])
    console.settle()
    officer, ids = console.hire("kim", "privacy_officer"), {console.person("ana"), console.person("a.silva")}
    for account in ("a.silva", "ana"):
        officer.do("POST", "holds", person=account, reason=f"about {account}")
    officer.do("DELETE", f"holds/{console.pseudonym('ana')}")
    console.restart(ALIASED)
    officer, analyst, person = console.session("kim"), console.hire("sam"), console.pseudonym("ana")

    def held():
        with console.runtime.database.read() as connection:
            return set(connection.scalars(HELD))

    assert (held(), analyst.read(f"people/{person}")["on_hold"], erase(officer, "ana")) == (ids, True, 409)
    officer.do("POST", "holds", person="ana", reason="a later matter")
    console.wait(2 * DAY_S)
    console.settle()
    console.sweep()
    console.sweep(days=400)
    assert {row.person for row in console.rows(scores)} == {console.person("ana")}
    assert [hold["reason"] for hold in listed(officer)] == ["about a.silva", "a later matter"]
    assert officer.delete(f"holds/{person}").status_code == 409
    officer.do("DELETE", f"holds/{person}/{listed(officer)[0]['id']}")
    console.sweep()
    assert ([hold["reason"] for hold in listed(officer)], held()) == (["a later matter"], ids)
    officer.do("DELETE", f"holds/{person}")
    console.sweep()
    assert (held(), erase(officer, "ana")) == (set(), 204)


def test_the_first_releases_holds_are_numbered_and_a_copy_is_no_second_hold(tmp_path, database):
    with closing(Database(database or f"sqlite:///{tmp_path / 'old.db'}")) as old:
        with old.write() as connection:
            command.upgrade(alembic_config(connection), "ba309d9bf30b")
            tables = sa.MetaData()
            tables.reflect(connection, only=["holds", "people"])
            connection.execute(sa.insert(tables.tables["people"]).values(id=2, fate="merged", merged_into=1))
            rows = [(1, b"copied", "kim", 5), (2, b"copied", "kim", 5), (3, b"alone", "lee", 7)]
            connection.execute(sa.insert(tables.tables["holds"]).values(rows))
        old.migrate()
        with old.write() as connection:
            connection.execute(sa.insert(holds).values(person=3, reason=b"new", placed_by="kim", placed_at=9))

            assert connection.execute(sa.select(holds).order_by("id")).all() == [
                (1, 2, b"copied", "kim", 5, 1),
                (2, 3, b"alone", "lee", 7, None),
                (3, 3, b"new", "kim", 9, None),
            ]
