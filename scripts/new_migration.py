"""Write a migration for whatever the tables in the code have that the migrations lack: new_migration.py MESSAGE"""

import importlib
import pkgutil
import sys
import tempfile

from alembic import command

import feditd
from feditd.storage.database import Database, alembic_config

# Importing a module defines its tables.
for module in pkgutil.walk_packages(feditd.__path__, "feditd."):
    if not module.name.endswith(("__main__", ".env")):
        importlib.import_module(module.name)

with tempfile.TemporaryDirectory() as folder:
    database = Database(f"sqlite:///{folder}/scratch.db")
    database.migrate()
    with database.write() as connection:
        command.revision(alembic_config(connection), sys.argv[1], autogenerate=True)
