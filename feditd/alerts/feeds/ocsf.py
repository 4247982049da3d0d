"""A notice as an OCSF Detection Finding."""

import ipaddress
from typing import Any

from feditd.alerts.feeds import PRODUCT, product_version
from feditd.alerts.feeds.notices import Dispatch, Notice

OCSF_VERSION = "1.6.0"

_CLASS = 2004
_SEVERITIES = {"low": 2, "medium": 3, "high": 4, "critical": 5}
_STATUSES = {"raised": (1, "New"), "excepted": (3, "Suppressed"), "cleared": (4, "Resolved")}
_ENDPOINTS = {"source": "src_endpoint", "target": "dst_endpoint"}
_IP_ADDRESS, _USER_NAME, _USER_UID = 2, 4, 31  # kinds of observable

Json = dict[str, Any]


def detection_finding(dispatch: Dispatch) -> Json:
    notice = dispatch.notice
    activity_id, activity = _activity(dispatch)
    status_id, status = _STATUSES[notice.status]
    time = round(notice.at * 1000)
    evidence, observables = _parties(dispatch)
    return _present(
        category_uid=2,
        category_name="Findings",
        class_uid=_CLASS,
        class_name="Detection Finding",
        activity_id=activity_id,
        activity_name=activity,
        type_uid=_CLASS * 100 + activity_id,
        type_name=f"Detection Finding: {activity}",
        time=time,
        severity_id=_SEVERITIES[notice.severity],
        severity=notice.severity.capitalize(),
        status_id=status_id,
        status=status,
        is_alert=notice.status == "raised",
        message=notice.title,
        confidence_score=None if notice.score is None or notice.by_rules_alone else round(notice.score * 100),
        metadata={
            "version": OCSF_VERSION,
            "uid": notice.message_id,
            "sequence": notice.revision,
            "product": {"name": PRODUCT, "vendor_name": PRODUCT, "version": product_version()},
        },
        finding_info=_present(
            uid=notice.id,
            title=notice.title,
            desc="\n".join(notice.reasons),
            types=[notice.subject_kind.threat],
            modified_time=time,
            src_url=dispatch.url,
            analytic=_analytic(notice),
            attacks=[_attack(technique) for technique in dict.fromkeys(notice.techniques)],
        ),
        evidences=[evidence] if evidence else None,
        observables=observables,
        unmapped=_present(
            day=notice.day and notice.day.isoformat(),
            score=notice.score,
            threshold=notice.threshold,
            model=notice.model,
            rule=notice.rule,
            **({total.name: notice.count} if (total := notice.subject_kind.total) else {}),
        ),
    )


def is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _activity(dispatch: Dispatch) -> tuple[int, str]:
    if dispatch.notice.status != "raised":
        return 3, "Close"
    return (1, "Create") if dispatch.is_first else (2, "Update")


def _analytic(notice: Notice) -> Json:
    if notice.by_rules_alone:
        return {"type_id": 1, "type": "Rule", "name": notice.rule or notice.title}
    return _present(type_id=4, type="Learning (ML/DL)", name=f"{PRODUCT} {notice.kind} model", version=notice.model)


def _attack(technique: str) -> Json:
    parent, dot, _ = technique.partition(".")
    return _present(technique={"uid": parent}, sub_technique={"uid": technique} if dot else None)


def _parties(dispatch: Dispatch) -> tuple[Json, list[Json]]:
    """Return the evidence that says whom the finding is about, and the observables that point into it."""
    subject, parts = dispatch.notice.subject, dispatch.name_parts
    if subject is None:
        return {}, []
    if "account" in dispatch.notice.subject_kind.name_parts:
        evidence = {"user": _present(uid=subject, name=parts.get("account"))}
        named = [("user.uid", _USER_UID, subject), ("user.name", _USER_NAME, parts.get("account"))]
    else:
        ends = [(_ENDPOINTS[part], text) for part, text in parts.items()]
        evidence = {"connection_info": {"uid": subject, "direction_id": 0}}
        evidence |= {
            end: {"ip" if is_address(text) else "name": text} for end, text in ends if text not in ("", "unknown")
        }
        named = [(f"{end}.ip", _IP_ADDRESS, text) for end, text in ends if is_address(text)]
    return evidence, [
        {"name": f"evidences[0].{at}", "type_id": kind, "value": text} for at, kind, text in named if text
    ]


def _present(**fields: object) -> Json:
    """OCSF has no null: what is unknown is left out."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
