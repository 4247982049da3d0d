"""Live flows, from HTTP or Kafka: they are scored as they come, and only findings are kept."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.policy import Policy
from feditd.config import Site
from feditd.dates import DAY_S
from feditd.errors import StaleOwnerError
from feditd.flows.findings import enrol_pairs, flow_alerts, local_days, record_flows
from feditd.flows.model.model import FlowModel
from feditd.flows.model.scan import hostile_flows, score_flows
from feditd.flows.overflow import Crowds
from feditd.storage.database import Database, insert, metadata
from feditd.storage.keys import Keys
from feditd.stream.identity.people import People

flow_positions = sa.Table(
    "flow_positions",
    metadata,
    sa.Column("origin", sa.String, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False),  # of the last hostile flow that was counted
    sa.Column("at", sa.Double, nullable=False, index=True),
)


class Received(NamedTuple):
    flagged: int = 0  # flows
    counted: int = 0  # of those, the ones that were not delivered before
    new_findings: int = 0


class FlowIntake:
    def __init__(self, site: Site, database: Database, people: People, keys: Keys, destinations: Sequence[str]) -> None:
        self._site = site
        self._database = database
        self._people = people
        self._keys = keys
        self._policy = Policy(site, destinations)
        self._crowds = Crowds(database, people, keys)

    def receive(self, flows: pl.DataFrame, model: FlowModel, origin: str | None, now: float) -> Received:
        """Score flows, and return once the findings of the hostile ones are durable.

        The flows have `live` too. Their `line` is a position that rises within `origin`; one seen before is a repeat.
        """
        threshold = self._site.flows.threshold or model.card.threshold
        if flows.is_empty() or (flagged := hostile_flows(score_flows(flows, model, threshold))).is_empty():
            return Received()
        with self._database.read() as connection:
            counted = connection.scalar(sa.select(flow_positions.c.position).filter_by(origin=origin))
        hostile = flagged if counted is None else flagged.filter(pl.col("line") > counted)
        if hostile.is_empty():
            return Received(flagged.height)
        hostile = self._crowds.fold(hostile.with_columns(day=local_days(hostile["time"], self._site, now)))
        # In one order, so that two replicas never wait for each other's locks.
        alerts = sorted(flow_alerts(hostile, model, threshold), key=lambda a: (a.pair, a.day))
        subjects = enrol_pairs(self._people, self._keys, alerts)
        with self._database.write() as connection:
            if origin:
                _advance(connection, origin, counted, hostile.select(pl.max("line")).item(), now)
            raised = record_flows(connection, self._policy, subjects, alerts, now)
        return Received(flagged.height, hostile.height, raised)


def forget_flow_positions(connection: sa.Connection, site: Site, now: float) -> None:
    """Delete the positions of origins that have had no hostile flow for a day, or for Kafka's retention if longer."""
    kept_s = max(site.kafka.retention_hours * 3600, DAY_S)
    connection.execute(sa.delete(flow_positions).where(flow_positions.c.at < now - kept_s))


def _advance(connection: sa.Connection, origin: str, counted: int | None, position: int, now: float) -> None:
    moved = {"position": position, "at": now}
    unchanged = flow_positions.c.position == counted
    statement = insert(connection, flow_positions).values(origin=origin, **moved)
    statement = statement.on_conflict_do_update(index_elements=["origin"], set_=moved, where=unchanged)
    if connection.execute(statement.returning(flow_positions.c.origin)).first() is None:
        raise StaleOwnerError("these flows are being counted elsewhere")
