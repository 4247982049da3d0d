"""Which flow model the service scores with: the one in `flows.model`, until a federation agrees on a better one."""

import sqlalchemy as sa

from feditd.errors import using_setup
from feditd.flows.model.examples import FlowExamples
from feditd.flows.model.model import FlowModel
from feditd.service.runtime import Runtime
from feditd.storage import audit
from feditd.storage.database import read_setting, settings, upsert

NO_MODEL = "this site has no flow model; set flows.model in the site file"
_VERSION, _CARD, _WEIGHTS, _REPLACES = (f"flow model {part}" for part in ("version", "card", "weights", "replaces"))
_MOST_FALSE_FLAGS, _LEAST_RECALL = 0.01, 0.5
_SLACK = 0.002  # so that a flow or two does not decide


class FlowModels:
    def __init__(self, runtime: Runtime) -> None:
        """Raises `InputError` if `flows.model` cannot be loaded."""
        folder = runtime.site.flows.model
        self._runtime = runtime
        self._configured = FlowModel.load(folder) if folder else None
        self._configured_version = self._configured.version.encode() if self._configured else b""
        self._federated: FlowModel | None = None

    @using_setup()
    def current(self) -> FlowModel | None:
        """Putting another model in `flows.model` sets the federated one aside."""
        query = sa.select(settings).where(settings.c.name.in_([_VERSION, _CARD, _WEIGHTS]))
        with self._runtime.database.read() as connection:
            if read_setting(connection, _REPLACES) != self._configured_version:
                return self._configured
            if not self._federated or read_setting(connection, _VERSION) != self._federated.version.encode():
                stored = {row.name: row.value for row in connection.execute(query)}
                self._federated = FlowModel.from_bytes(stored[_CARD], stored[_WEIGHTS])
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
        with self._runtime.database.write() as connection:
            if passed:
                values = candidate.version.encode(), *candidate.to_bytes(), self._configured_version
                rows = zip((_VERSION, _CARD, _WEIGHTS, _REPLACES), values, strict=True)
                upsert(connection, settings, [{"name": name, "value": value} for name, value in rows])
            audit.record(connection, self._runtime.clock(), "federation", action, candidate.version, **detail)
        return passed
