"""An incident as one ZIP file for HR or legal, with checksums."""

import hashlib
import io
import zipfile
from collections import defaultdict
from typing import Any

import msgspec
import polars as pl
from fastapi import APIRouter, Response

from feditd.alerts.investigation.bursts import fold, to_fold
from feditd.alerts.investigation.exported_events import MAX_EXPORTED_EVENTS, Scope
from feditd.alerts.privacy.masking import mask
from feditd.csv_output import write_csv
from feditd.dates import day_at, to_date
from feditd.service.web.api.fields import Dates, Number, Reasoned, Writer
from feditd.service.web.api.incidents import read_incident
from feditd.service.web.api.people import identify, read_person
from feditd.service.web.api.person_events import show_events
from feditd.service.web.auth import RequestContext
from feditd.service.web.console.rendering import TEMPLATES
from feditd.stream.days.evidence import KEYS

router = APIRouter(tags=["incidents"])

_DAYS_BEFORE_REFERRAL = 30


class Exporting(Dates, Reasoned):
    """With `since` or `until`, the export has every event of those dates, and no other."""


@router.post("/incidents/{id}/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def export_incident(context: Writer, id: Number, given: Exporting) -> Response:
    """It names the person only while they are revealed to the caller. The audit log keeps the file's SHA-256."""
    case, archive = context.incident(id), context.runtime.events
    person = case.row.person
    identity, file = identify(context, person, "export"), read_incident(context, case)
    all_since = case.row.referred_at and min(day_at(case.row.referred_at), case.row.last_day) - _DAYS_BEFORE_REFERRAL
    scope = Scope.of(file.findings, given.days if given.since or given.until else None, all_since)
    (chosen, left_out), totals = scope.events(archive, person), scope.totals(archive, person)
    events = show_events(context, person, chosen, revealed=bool(identity), pivots=False)
    content: dict[str, Any] = dict(file) | {"labels": read_person(context, case.subject).labels}
    content |= {"account": identity and identity.account, "exported_by": context.caller.name, **dict(given)}
    content |= {"totals": totals.of_files, "totals_by_behaviour": totals.by_behaviour, "events": events}
    content |= {"events_limit": MAX_EXPORTED_EVENTS, "events_left_out": left_out}
    content |= {"all_since": all_since and to_date(all_since)}
    bursts = defaultdict(list)
    for burst in fold(to_fold(chosen))[0]:
        bursts[str(burst.day)].append(burst)
    report = TEMPLATES.get_template("export.html")
    rows = [[_cell(event.get(name)) for name in KEYS] for event in events]
    packed = _zipped(
        {
            "report.html": report.render(
                content, identity=identity, bursts=bursts, zone=context.runtime.site.timezone
            ).encode(),
            "incident.json": msgspec.json.format(
                msgspec.json.encode(content, enc_hook=lambda model: model.model_dump())
            ),
            "events.csv": _csv(pl.DataFrame(rows, dict.fromkeys(KEYS, pl.String), orient="row")),
            "files.csv": _csv(_listed_files(context, person, totals.files, revealed=bool(identity))),
        }
    )
    digest = _sha256(packed)
    with context.runtime.database.write() as connection:
        what = f"exported it {'with' if identity else 'without'} the identity, SHA-256 {digest}"
        context.log(connection, case, "incident.exported", what, given.reason, sha256=digest, identified=bool(identity))
    headers = {"Content-Disposition": f'attachment; filename="INC-{id}.zip"'}
    return Response(packed, media_type="application/zip", headers=headers)


def _listed_files(context: RequestContext, person: int, files: pl.DataFrame, *, revealed: bool) -> pl.DataFrame:
    files = files.with_columns(pl.col("first", "last").dt.to_string("%Y-%m-%d %H:%M:%S"))
    if revealed:
        return files
    name, hasher = context.runtime.people.name(person) or "", context.runtime.events.hasher
    masked = [mask(file, name, hasher)["target"] for file in files["action", "target"].iter_rows(named=True)]
    return files.with_columns(target=pl.Series(masked, dtype=pl.String))


def _csv(table: pl.DataFrame) -> bytes:
    write_csv(table, written := io.BytesIO())
    return written.getvalue()


def _zipped(files: dict[str, bytes]) -> bytes:
    sums, packed = "".join(f"{_sha256(data)}  {name}\n" for name, data in files.items()), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (files | {"SHA256SUMS": sums.encode()}).items():
            archive.writestr(name, data)
    return packed.getvalue()


def _cell(value: object) -> str | None:
    return " ".join(value) if isinstance(value, list) else None if value is None else str(value)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
