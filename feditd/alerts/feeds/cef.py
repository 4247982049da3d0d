"""A notice as one line of ArcSight's Common Event Format."""

import re

from feditd.alerts.feeds import PRODUCT, product_version
from feditd.alerts.feeds.notices import Dispatch
from feditd.alerts.feeds.ocsf import is_address

_SEVERITIES = {"low": 3, "medium": 5, "high": 8, "critical": 10}
_MOST_NAME_CHARS, _MOST_VALUE_CHARS = 512, 1023
# Whatever some receiver takes for the end of a line or a field.
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def cef_line(dispatch: Dispatch) -> str:
    notice, named = dispatch.notice, dispatch.name_parts
    fields: dict[str, object] = {
        "rt": round(notice.at * 1000),
        "externalId": notice.id,
        "act": notice.status,
        "suid": notice.subject,
        "suser": named.get("account"),
        "cnt": notice.count if notice.subject_kind.total else None,
    }
    for part, v4, other in (("source", "src", "shost"), ("target", "dst", "dhost")):
        if (text := named.get(part)) is not None:
            fields[v4 if is_address(text) and ":" not in text else other] = text
    custom = {
        "cn1": ("revision", notice.revision),
        "cfp1": ("score", None if notice.score is None else f"{notice.score:.6f}"),
        "cs1": ("day", notice.day),
        "cs2": ("model", notice.model),
        "cs3": ("rule", notice.rule),
        "cs4": ("techniques", ",".join(dict.fromkeys(notice.techniques)) or None),
        "cs5": ("link", dispatch.url),
    }
    for key, (label, value) in custom.items():
        if value is not None:
            fields |= {f"{key}Label": label, key: value}
    # Last, since a receiver may cut a long line short.
    fields["msg"] = " ".join(notice.reasons) or None
    header = (PRODUCT, PRODUCT, product_version(), notice.kind, notice.title, _SEVERITIES[notice.severity])
    extension = (f"{k}={_escape(str(v)[:_MOST_VALUE_CHARS], '=')}" for k, v in fields.items() if v is not None)
    return "|".join(["CEF:0", *(_escape(str(part)[:_MOST_NAME_CHARS], "|") for part in header), " ".join(extension)])


def _escape(text: str, separator: str) -> str:
    return _BREAKS.sub(" ", text).replace("\\", "\\\\").replace(separator, f"\\{separator}")
