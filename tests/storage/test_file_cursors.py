from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from feditd.service.roles.follow import file_cursors
from feditd.storage.database import Database, alembic_config, settings


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_first_releases_cursors_move_from_the_settings_to_their_table(kind, request, tmp_path):
    url = request.getfixturevalue(kind).new_database() if kind == "postgres" else f"sqlite:///{tmp_path / 'old.db'}"
    stored = [("file:ab12", b'{"offset":5000000000,"lines":7}'), ("following since", b"1.5")]
    with closing(Database(url)) as database:
        with database.write() as connection:
            command.upgrade(alembic_config(connection), "ba309d9bf30b")
            connection.execute(sa.insert(settings).values(stored))

        database.migrate()

        with database.read() as connection:
            assert connection.execute(sa.select(file_cursors)).all() == [("file:ab12", 5_000_000_000, 7)]
            assert [row for row in stored if row in connection.execute(sa.select(settings)).all()] == stored[1:]
