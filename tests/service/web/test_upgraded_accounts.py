import sqlalchemy as sa
from alembic import command

from feditd.service.web.auth.accounts import accounts
from feditd.storage import audit
from feditd.storage.database import Database, alembic_config

# Each account's roles and whether it is disabled, then who changed what.
RELEASED = {
    "sam": (["analyst"], False, []),
    "kim": (["privacy_officer"], False, []),
    "promoted": (
        ["privacy_officer"],
        False,
        [("root", {"roles": ["analyst"]}), ("root", {"roles": ["privacy_officer"]})],
    ),
    "lacked.a.group": (["administrator"], True, [("oidc", {"disabled": True})]),
    "dismissed": (["administrator"], True, [("oidc", {"disabled": True}), ("root", {"disabled": True})]),
}


def test_released_accounts_stay_confirmed_and_those_that_lacked_a_group_can_return(tmp_path, database):
    store = Database(database or f"sqlite:///{tmp_path / 'feditd.db'}")
    with store.write() as connection:
        command.upgrade(alembic_config(connection), "ba309d9bf30b")
        released = sa.Table("accounts", sa.MetaData(), autoload_with=connection)
        for name, (roles, disabled, changes) in RELEASED.items():
            connection.execute(sa.insert(released).values(name=name, roles=roles, disabled=disabled, log_accounts=b""))
            for actor, detail in changes:
                audit.record(connection, 0, actor, "account.changed", name, **detail)
    store.migrate()
    with store.read() as connection:
        rows = connection.execute(sa.select(accounts)).all()
    store.close()

    assert not any(row.changed_by or row.temporary_password for row in rows)
    assert {row.name: (row.roles, row.disabled, row.analyst_since) for row in rows} == {
        "sam": (["analyst"], False, 0),
        "kim": (["privacy_officer"], False, None),
        "promoted": (["privacy_officer"], False, 0),
        "lacked.a.group": ([], False, None),
        "dismissed": (["administrator"], True, None),
    }
