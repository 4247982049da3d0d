"""Templates, all of which escape what they are given."""

import operator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from feditd.alerts.incidents.assessment import words_for
from feditd.alerts.investigation.unusual import MARKS
from feditd.alerts.subjects import KINDS
from feditd.service.web.auth.sign_in import SESSION_COOKIE, csrf_token
from feditd.stream.days.evidence import KEYS
from feditd.stream.vocabulary.behaviours import NUMBER

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("feditd.service.web.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    runtime = request.app.state.runtime
    caller = getattr(request.state, "caller", None)
    shared = {
        "request": request,
        "caller": caller,
        "can": caller.permissions if caller else (),
        "csrf": csrf_token(runtime, request.cookies.get(SESSION_COOKIE, "")),
        "site": runtime.site,
        "zone": runtime.site.timezone,
        "status": status,
    }
    return HTMLResponse(TEMPLATES.get_template(template).render(shared | context), status)


@jinja2.pass_context
def _moment(context: jinja2.runtime.Context, at: datetime | float) -> str:
    at = at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC)
    return at.astimezone(ZoneInfo(context["zone"])).strftime("%Y-%m-%d %H:%M")


def _short(count: int) -> str:
    """At most three characters, rounded down: 999, 1k, 99k, .1M, 1M."""
    for least, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= least:
            return f"{count // least}{unit}"
        if count >= least // 10 > 100:
            return f".{count * 10 // least}{unit}"
    return str(count)


def _expecting(api: str, state: object) -> str:
    """Add to a form's route the state that the page shows."""
    return f"{api}?{urlencode({'expected': '' if state is None else state})}"


TEMPLATES.globals |= {"subject_kinds": KINDS, "behaviours": NUMBER, "event_keys": KEYS, "unusual_marks": MARKS}
TEMPLATES.tests["containing"] = operator.contains
TEMPLATES.filters |= {
    "moment": _moment,
    "words": words_for,
    "expecting": _expecting,
    "number": lambda value: f"{value:,.0f}",
    "percent": lambda share: f"{share:.2%}",
    "short": _short,
}
