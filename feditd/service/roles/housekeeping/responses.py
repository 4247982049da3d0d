"""Sending approved responses to their signed webhooks. Nothing here ever starts one."""

from typing import Any

import msgspec
import sqlalchemy as sa

from feditd.alerts.feeds.http import Webhook
from feditd.alerts.feeds.outbox import UndeliverableError
from feditd.alerts.findings.findings import COUNTED, findings
from feditd.alerts.incidents.incidents import SYSTEM, add_history, incidents
from feditd.alerts.privacy.approvals import requests, response_title
from feditd.alerts.subjects import KINDS
from feditd.config.alerts import ResponseSettings
from feditd.errors import FeditdError, InputError
from feditd.service.runtime import Runtime
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.storage import audit

_RETRY_AFTER_S = 30


def send_responses(runtime: Runtime) -> int:
    """Try the response that is due first, and return how many were tried. Any number of processes may call this."""
    cancel_invalid_requests(runtime)
    c, now = requests.c, runtime.clock()
    due = (c.state == "approved") & c.response.is_not(None) & (c.attempt_at <= now)
    query = sa.select(requests, incidents.c.kind, incidents.c.title, incidents.c.severity).where(due)
    with runtime.database.read() as connection:
        row = connection.execute(
            query.join(incidents, incidents.c.id == c.incident).order_by(c.attempt_at, c.id)
        ).first()
    if row is None:
        return 0
    this = sa.update(requests).filter_by(id=row.id)
    with runtime.database.write() as connection:
        if not connection.execute(this.where(due).values(attempt_at=now + _RETRY_AFTER_S)).rowcount:
            return 0
    state, fault = _attempt(runtime, row, now)
    # One that was ended during the attempt stays ended, unless it arrived.
    outcome = this.where(c.state != "delivered") if state == "delivered" else this.filter_by(state="approved")
    with runtime.database.write() as connection:
        if connection.execute(outcome.values(state=state, fault=fault, ended_by=None)).rowcount and state != "approved":
            named = f"the response “{response_title(runtime.site, row.response)}”"
            what = f"could not send {named}: {fault}" if fault else f"sent {named}"
            add_history(connection, row.incident, now, SYSTEM, what)
            subject = KINDS[row.kind].pseudonym(row.person)
            audit.record(connection, now, SYSTEM, f"response.{state}", subject, request=row.id, response=row.response)
    return 1


def _attempt(runtime: Runtime, row: sa.Row[Any], now: float) -> tuple[str, str | None]:
    if row.expires_at <= now:
        return "failed", row.fault or "its time ran out"
    if (response := runtime.site.responses.get(row.response)) is None:
        return "failed", "the site file no longer has it"
    try:
        with Webhook(response.url, response.secret.read(), response.ca_file) as webhook:
            webhook.post(f"response-{row.incident}-{row.id}", _body(runtime, row, response), now)
    except (UndeliverableError, InputError) as error:
        return "failed", str(error)
    except FeditdError as error:
        return "approved", str(error)
    return "delivered", None


def _body(runtime: Runtime, row: sa.Row[Any], response: ResponseSettings) -> bytes:
    if (seal := runtime.people.seals([row.person]).get(row.person)) is None:
        raise InputError("the person was erased")
    body = {name: getattr(row, name) for name in ("response", "incident", "title", "severity", "requester")}
    kind = KINDS[row.kind]
    body |= {"subject": kind.pseudonym(row.person), "approver": row.decided_by}
    # Whether it may carry a name was decided when it was asked for, whatever the site file says by now.
    approved = row.decided_by or not (kind.needs_approval and runtime.site.privacy.second_person)
    if response.carries_account and approved:
        body["reason"] = seal.open(row.reason).decode()
        body |= kind.split_name(runtime.people.name(row.person) or "")
        if kind.has_days:
            flagged = sa.select(findings.c.day).where(findings.c.person == row.person, COUNTED)
            with runtime.database.read() as connection:
                day = connection.scalar(flagged.order_by(findings.c.day.desc()).limit(1))
            hosts = runtime.events.day(row.person, day)["host"].drop_nulls().unique().sort().to_list() if day else []
            body |= {"hosts": hosts}
    return msgspec.json.encode(body)
