"""Write a migration for whatever the tables in the code have that the migrations lack: new_migration.py MESSAGE"""

import sys
import tempfile

from alembic import command

import feditd.service.app  # noqa: F401 - defines every table
from feditd.storage.database import Database, alembic_config

with tempfile.TemporaryDirectory() as folder:
    database = Database(f"sqlite:///{folder}/scratch.db")
    database.migrate()
    with database.write() as connection:
        command.revision(alembic_config(connection), sys.argv[1], autogenerate=True)
