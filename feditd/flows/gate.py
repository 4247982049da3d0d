"""Which flow model the service scores with: the one in `flows.model`, until a federation agrees on a better one."""

from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa

from feditd.errors import using_setup
from feditd.flows.model.examples import FlowExamples
from feditd.flows.model.model import FlowModel
from feditd.storage import audit
from feditd.storage.database import Database, Serial, metadata

# Only the federated model that passed the gate last is kept.
flow_models = sa.Table(
    "flow_models",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("version", sa.String, nullable=False),
    sa.Column("replaces", sa.String),  # the version of the model that `flows.model` held then, if any
    sa.Column("card", sa.LargeBinary, nullable=False),
    sa.Column("weights", sa.LargeBinary, nullable=False),
)

NO_MODEL = "this site has no flow model; set flows.model in the site file"
_MOST_FALSE_FLAGS, _LEAST_RECALL = 0.01, 0.5
_SLACK = 0.002  # how far recall may fall, so that one or two flows do not decide


class FlowModels:
    def __init__(self, folder: Path | None, database: Database, clock: Callable[[], float]) -> None:
        """`folder` is `flows.model`. Raises `InputError` if its model cannot be loaded."""
        self._database = database
        self._clock = clock
        self._configured = FlowModel.load(folder) if folder else None
        self._configured_version = self._configured.version if self._configured else None
        self._federated: FlowModel | None = None

    @using_setup()
    def current(self) -> FlowModel | None:
        """Putting another model in `flows.model` ends the use of the federated one."""
        c = flow_models.c
        latest = sa.select(c.version, c.replaces).order_by(c.id.desc()).limit(1)
        with self._database.read() as connection:
            stored = connection.execute(latest).first()
            if stored is None or stored.replaces != self._configured_version:
                return self._configured
            if not self._federated or stored.version != self._federated.version:
                card, weights = connection.execute(latest.with_only_columns(c.card, c.weights)).one()
                self._federated = FlowModel.from_bytes(card, weights)
        return self._federated

    def offer(self, candidate: FlowModel, held_out: FlowExamples) -> bool:
        """Score with `candidate` from now on, if it does well on labelled flows that this site never trained on."""
        recall, false_flags = held_out.evaluate(candidate)
        least_recall = _LEAST_RECALL if held_out.hostile.any() else 0
        if (current := self.current()) and {*current.card.features} <= {*held_out.features}:
            if current.version == candidate.version:
                return True
            least_recall = max(least_recall, held_out.evaluate(current)[0] - _SLACK)
        passed = not held_out.hostile.all() and recall >= least_recall and false_flags <= _MOST_FALSE_FLAGS
        action = "flow_model.promoted" if passed else "flow_model.refused"
        detail = {"recall": round(recall, 4), "false_flags": round(false_flags, 4), "flows": len(held_out)}
        with self._database.write() as connection:
            if passed:
                card, weights = candidate.to_bytes()
                row = {"version": candidate.version, "replaces": self._configured_version}
                connection.execute(sa.delete(flow_models))
                connection.execute(sa.insert(flow_models).values(**row, card=card, weights=weights))
            audit.record(connection, self._clock(), "federation", action, candidate.version, **detail)
        return passed
