"""A request is valid only while its incident is not benign, and its requester and approver may still act."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from feditd.alerts.incidents.incidents import SYSTEM, incidents
from feditd.alerts.privacy.approvals import CLOSED_AS_BENIGN, end_requests, live_at, requests
from feditd.alerts.privacy.pivot_requests import cancel_pivot, live_pivots, pivot_requests
from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import Account, read_accounts


def cancel_invalid_requests(runtime: Runtime) -> None:
    """Cancel for good each request that is no longer valid. Call this before one is shown, decided on or acted on."""
    now = runtime.clock()
    query = sa.select(requests, incidents.c.resolution).join(incidents, incidents.c.id == requests.c.incident)
    with runtime.database.read() as connection:
        live = connection.execute(query.where(live_at(now)).order_by(requests.c.id)).all()
        pivots = connection.execute(sa.select(pivot_requests).where(live_pivots(now))).all()
        enabled = (
            {one.name: one for one in read_accounts(connection, runtime, disabled=False)} if live or pivots else {}
        )
    for pivot in pivots:
        if fault := _fault(pivot, enabled):
            with runtime.database.write() as connection:
                cancel_pivot(connection, pivot.id, now, fault)
    for request in live:
        if fault := CLOSED_AS_BENIGN if request.resolution == "benign" else _fault(request, enabled):
            with runtime.database.write() as connection:
                end_requests(connection, runtime.site, requests.c.id == request.id, "cancelled", SYSTEM, now, fault)


def _fault(request: sa.Row[Any], enabled: Mapping[str, Account]) -> str | None:
    for name, role in ((request.requester, "analyst"), (request.decided_by, "privacy_officer")):
        if name and name not in enabled:
            return f"{name}'s account was disabled"
        if name and role not in enabled[name].roles:
            return f"{name} lost the role {role.replace('_', ' ')}"
    return None
