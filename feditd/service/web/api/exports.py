"""An incident as one ZIP file for HR or legal, with checksums."""

import hashlib
import io
import zipfile

import msgspec
import polars as pl
from fastapi import APIRouter, Response

from feditd.alerts.incidents.exported_events import MAX_EXPORTED_EVENTS, exported_events
from feditd.csv_output import write_csv
from feditd.service.web.api.fields import Number, Reasoned, Writer
from feditd.service.web.api.incidents import read_incident
from feditd.service.web.api.people import read_person
from feditd.service.web.api.person_events import show_events
from feditd.service.web.console.rendering import TEMPLATES
from feditd.stream.days.evidence import KEYS

router = APIRouter(tags=["incidents"])


@router.post("/incidents/{id}/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def export_incident(context: Writer, id: Number, given: Reasoned) -> Response:
    """It names the person only while they are revealed to the caller. The audit log keeps the file's SHA-256."""
    case = context.incident(id)
    account, file = context.reveal(case.row.person, "export"), read_incident(context, case)
    chosen, left_out = exported_events(context.runtime.events, case.row.person, file.findings)
    events = show_events(context, case.row.person, chosen, revealed=bool(account))
    content = dict(file) | {"labels": read_person(context, case.subject).labels, "events": events}
    content |= {"account": account, "exported_by": context.caller.name, "reason": given.reason}
    content |= {"events_limit": MAX_EXPORTED_EVENTS, "events_left_out": left_out}
    table = io.BytesIO()
    rows = [[_cell(event.get(name)) for name in KEYS] for event in events]
    write_csv(pl.DataFrame(rows, dict.fromkeys(KEYS, pl.String), orient="row"), table)
    files = {
        "report.html": TEMPLATES.get_template("report.html")
        .render(content, zone=context.runtime.site.timezone)
        .encode(),
        "incident.json": msgspec.json.format(msgspec.json.encode(content, enc_hook=lambda model: model.model_dump())),
        "events.csv": table.getvalue(),
    }
    files["SHA256SUMS"] = "".join(f"{_sha256(data)}  {name}\n" for name, data in files.items()).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    digest = _sha256(packed.getvalue())
    with context.runtime.database.write() as connection:
        what = f"exported it {'with' if account else 'without'} the identity, SHA-256 {digest}"
        context.log(connection, case, "incident.exported", what, given.reason, sha256=digest, identified=bool(account))
    headers = {"Content-Disposition": f'attachment; filename="INC-{id}.zip"'}
    return Response(packed.getvalue(), media_type="application/zip", headers=headers)


def _cell(value: object) -> str | None:
    return " ".join(value) if isinstance(value, list) else None if value is None else str(value)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
