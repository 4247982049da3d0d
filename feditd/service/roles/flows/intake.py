"""The way in that HTTP and the flows topics share: flows are scored as they come, and only findings are kept."""

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.policy import Policy
from feditd.errors import StaleOwnerError
from feditd.flows.alerts import flow_alerts, local_days
from feditd.flows.findings import enrol_pairs, record_flows
from feditd.flows.model.model import FlowModel
from feditd.flows.model.scan import hostile_flows, score_flows
from feditd.flows.overflow import Crowds
from feditd.flows.parsing.parser import FlowBatch
from feditd.service.admin.rejects import keep_rejected
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.storage.database import insert, metadata

flow_positions = sa.Table(
    "flow_positions",
    metadata,
    sa.Column("origin", sa.String, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False),  # of the last hostile flow that was counted
    sa.Column("at", sa.Double, nullable=False, index=True),
)


class FlowIntake:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._policy = Policy(runtime.site, runtime.destinations)
        self._crowds = Crowds(runtime.database, runtime.people, runtime.keys)

    def receive(self, batch: FlowBatch, model: FlowModel, source: str, origin: str | None) -> int:
        """Return the number of hostile flows, once their findings are durable.

        The flows have `live` too. Their `line` is a position that rises within `origin`; one seen before is a repeat.
        """
        keep_rejected(self._runtime, source, batch.rejected)
        flagged = 0
        if batch.flows.height:
            threshold = self._runtime.site.flows.threshold or model.card.threshold
            hostile = hostile_flows(score_flows(batch.flows, model, threshold))
            if flagged := hostile.height:
                self._record(hostile, model, threshold, origin)
        for outcome, lines in (
            ("flow", len(batch.flows)),
            ("ignored", batch.ignored),
            ("rejected", len(batch.rejected)),
        ):
            metrics.FLOW_LINES.labels(outcome).inc(lines)
        return flagged

    def _record(self, hostile: pl.DataFrame, model: FlowModel, threshold: float, origin: str | None) -> None:
        runtime, now = self._runtime, self._runtime.clock()
        with runtime.database.read() as connection:
            counted = connection.scalar(sa.select(flow_positions.c.position).filter_by(origin=origin))
        hostile = hostile if counted is None else hostile.filter(pl.col("line") > counted)
        if hostile.is_empty():
            return
        hostile = self._crowds.fold(hostile.with_columns(day=local_days(hostile["time"], runtime.site, now)))
        # In one order, so that two replicas never wait for each other's locks.
        alerts = sorted(flow_alerts(hostile, model, threshold), key=lambda a: (a.pair, a.day))
        subjects = enrol_pairs(runtime.people, runtime.keys, alerts)
        with runtime.database.write() as connection:
            if origin:
                self._advance(connection, origin, counted, hostile.select(pl.max("line")).item(), now)
            raised = record_flows(connection, self._policy, subjects, alerts, now)
        metrics.FINDINGS.inc(raised)
        metrics.HOSTILE_FLOWS.inc(hostile.height)

    def _advance(self, connection: sa.Connection, origin: str, counted: int | None, position: int, now: float) -> None:
        moved = {"position": position, "at": now}
        unchanged = flow_positions.c.position == counted
        statement = insert(connection, flow_positions).values(origin=origin, **moved)
        statement = statement.on_conflict_do_update(index_elements=["origin"], set_=moved, where=unchanged)
        if connection.execute(statement.returning(flow_positions.c.origin)).first() is None:
            raise StaleOwnerError("these flows are being counted elsewhere")
        kept_s = max(self._runtime.site.kafka.retention_hours, 24) * 3600
        connection.execute(sa.delete(flow_positions).where(flow_positions.c.at < now - kept_s))
