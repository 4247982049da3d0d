"""A small company's logs and its analysts' work on them, all through the API, and what the API then answers."""

import json
from pathlib import Path
from typing import Any

from feditd.service.web.auth.accounts import add_account
from tests.deploy.stored import EmbeddedSite
from tests.logs import event, jsonl, night_leak, office_weeks
from tests.service.web.site import PASSWORD, Client

_SITE = """\
timezone = "Europe/Berlin"
internal_domains = ["corp.example"]
directory = "staff.csv"
# So that no test depends on the date on which it runs.
privacy = { evidence_days = 36500, history_days = 36500, incident_days = 36500 }
responses.wipe = { title = "Wipe the laptop", url = "https://soc.example/wipe", secret = { file = "secret" } }
"""
_STAFF = """\
user,name,team,leaves,aliases
ana,Ana Silva,Design,,
bo,Bo Chen,Design,,
eve,Eve Novak,Sales,,
fay,Fay Okafor,Sales,,{alias}
gus,Gus Berg,Sales,2026-03-31,
"""
_CY, _DEE = "cy@branch.example", "dee@branch.example"
PRESENT, _ERASED, _ALIAS = ("ana", "bo", _CY, _DEE, "fay", "gus"), "eve", "f.okafor"
_DAY = "2026-03-02"


def write_site_files(folder: Path, more: str, *, alias: bool = False) -> Path:
    (folder / "staff.csv").write_text(_STAFF.format(alias=_ALIAS if alias else ""))
    (folder / "secret").write_text("the-signing-secret-of-the-fixtures\n")
    (folder / "site.toml").write_text(_SITE + more)
    return folder / "site.toml"


def post(site: EmbeddedSite, body: bytes, path: str = "events", **query: bool) -> None:
    shipper = site.visitor(Authorization=f"Bearer {site.runtime.token()}")
    shipper.post(path, content=body, params=query).raise_for_status()


def send_history(site: EmbeddedSite) -> None:
    """Only the events of the branch have ids."""
    for account in (*PRESENT, _ERASED, _ALIAS):
        events = list(office_weeks(account))
        if "@" in account:
            events = [one | {"id": f"{account}-{number}"} for number, one in enumerate(events)]
        post(site, jsonl(events), backfill=True)
    for account in ("ana", "bo", _DEE, _ERASED, _ALIAS):
        post(site, jsonl(night_leak(account)))
    post(site, jsonl([event("gus", f"{_DAY} 09:00"), event("gus", "31/02/2026 08:00")]) + b"no event\n")


def hire(site: EmbeddedSite) -> None:
    add_account(site.runtime, "cli", "administrator", ["administrator"], password=PASSWORD)
    for role in ("analyst", "privacy_officer"):
        add_account(site.runtime, "cli", role, [role], password=PASSWORD, log_accounts=[f"{role}.in.logs"])


def _staff(site: EmbeddedSite) -> dict[str, Client]:
    return {name: site.sign_in(name) for name in ("analyst", "privacy_officer", "administrator")}


def note_the_alias(site: EmbeddedSite) -> None:
    site.sign_in("analyst").do("POST", f"incidents/{site.incident_of(_ALIAS)}/notes", text="May be a second account.")


def work_on_cases(site: EmbeddedSite) -> None:
    analyst, officer, _ = _staff(site).values()
    ana, bo, dee, eve, fay = (f"incidents/{site.incident_of(one)}" for one in ("ana", "bo", _DEE, _ERASED, "fay"))

    def label(account: str, day: str, verdict: str) -> None:
        path = f"people/{site.pseudonym(account)}/days/{day}/label"
        analyst.do("PUT", path, verdict=verdict, reason=f"The logs show that it is {verdict}.")

    analyst.do("PUT", f"{ana}/assignee", assignee="analyst")
    analyst.do("POST", f"{ana}/notes", text="Copied the plans at night, «größtenteils» drafts.")
    label("ana", _DAY, "unsure")
    label("ana", _DAY, "malicious")
    reveal = analyst.do("POST", f"{ana}/reveal", reason="To tell the manager.").json()
    officer.do("POST", f"requests/{reveal['id']}/decision", approve=True)
    officer.do("POST", "holds", person="ana", reason="Case 2026-17.")
    analyst.do("POST", f"{ana}/responses", response="wipe", reason="It may hold the plans.")

    label("bo", _DAY, "benign")
    analyst.do("POST", f"{bo}/close", resolution="benign", reason="An agreed test of the controls.")
    signs = ["removable_drive", "web_leak"]
    analyst.do("POST", "exceptions", person=site.pseudonym("bo"), signs=signs, days=90, reason="Tests the controls.")

    label(_DEE, _DAY, "malicious")
    analyst.do("POST", f"{dee}/close", resolution="confirmed", reason="Admitted it.")
    officer.do("POST", "watchlists", watchlist="leavers", person=_CY, days=365)
    analyst.do("POST", f"{fay}/reveal", reason="Two accounts did the same.")

    analyst.do("POST", f"{eve}/notes", text="This note is erased with its person.")
    officer.do("POST", "erasures", person=_ERASED, reference="ticket 4711")


def write_answers(site: EmbeddedSite, folder: Path) -> None:
    """What each account, and a token of the analyst, is told at the time `now`."""
    clients = _staff(site)
    analyst = clients["analyst"]
    token = analyst.do("POST", "tokens", name="reports", scopes=["findings:read"], days=366).json()["token"]
    clients["token"] = site.visitor(Authorization=f"Bearer {token}")
    people = {account: site.pseudonym(account) for account in (*PRESENT, _ERASED)}
    incidents = [one["id"] for view in ("open", "closed") for one in analyst.listed(view=view)]
    present = [f"people/{people[account]}" for account in PRESENT]
    paths = {
        "token": ["scores?limit=10000", "findings"],
        "analyst": [
            *("incidents", "incidents?view=open", "incidents?view=closed", "exceptions", "requests", "tokens"),
            *(f"incidents/{number}" for number in incidents),
            *present,
            *(f"{person}/days/2026-02-27" for person in present),
            f"people/{people['ana']}/identity",
        ],
        "administrator": ["accounts", "models", "models/federation", "health"],
        "privacy_officer": ["privacy", "watchlists", "audit/verification", "audit?limit=10000"],
    }
    answers: dict[str, dict[str, Any]] = {
        caller: {path: clients[caller].get(path).raise_for_status().json() for path in some}
        for caller, some in paths.items()
    }
    # The rest of the status is work that waits, and some is added after this.
    health = answers["administrator"]["health"]
    health["status"] = {"sources": health["status"]["sources"]}
    stored = {"now": site.now, "token": token, "people": people, "answers": answers}
    (folder / "answers.json").write_text(json.dumps(stored, separators=(",", ":")) + "\n")
