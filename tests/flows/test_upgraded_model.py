import time
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic import command

from feditd.flows.gate import FlowModels
from feditd.flows.model.model import FlowModel
from feditd.storage.database import Database, alembic_config, settings


@pytest.mark.parametrize("configured", [True, False], ids=["in place of flows.model", "as the only model"])
@pytest.mark.parametrize("server", ["sqlite", "postgres"])
def test_a_federated_model_that_the_first_release_stored_still_scores(
    request, tmp_path, flow_model, server, configured
):
    own = FlowModel.load(flow_model)
    federated = replace(own, weights=own.weights | {"2.bias": own.weights["2.bias"] + 1})
    card, weights = federated.to_bytes()
    stored = {"version": federated.version.encode(), "card": card, "weights": weights}
    stored["replaces"] = own.version.encode() if configured else b""
    url = request.getfixturevalue("postgres").new_database() if server == "postgres" else f"sqlite:///{tmp_path}/db"

    with closing(Database(url)) as database:
        with database.write() as connection:
            command.upgrade(alembic_config(connection), "ba309d9bf30b")
            connection.execute(
                sa.insert(settings), [{"name": f"flow model {k}", "value": v} for k, v in stored.items()]
            )
        database.migrate()

        assert (
            FlowModels(flow_model if configured else None, database, time.time).current().version == federated.version
        )
        with database.read() as connection:
            assert not connection.scalars(sa.select(settings).where(settings.c.name.startswith("flow model"))).all()
