"""Google Cloud's audit logs, as Cloud Logging's entries."""

import re

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, map_distinct, only
from feditd.stream.formats.parameters import Act, as_detail, interpret, interpreted, member, objects
from feditd.stream.formats.values import details

# A method's name starts with its service and version. The first pattern that it ends in applies.
_ACTS = [
    (name, re.compile(rf"(?:^|\.)(?:{pattern})$"))
    for name, pattern in {
        "download": r"objects\.get",
        "upload": r"objects\.create",
        "file_delete": r"(?:objects|buckets)\.delete",
        "download export": r"instances\.export|export(?:documents|entities|assets)",
        "privilege_use secret": r"accesssecretversion|secrets\.get",
        "privilege_use": r"generateaccesstoken|signjwt|signblob|pods\.exec\.\w+|authorizeuser",
        "account_change credential": r"(?:create|upload)serviceaccountkey|hmackeys\.create|apikeys\.createkey",
        "account_change": r"(?:create|delete|disable|enable)serviceaccount|deleteserviceaccountkey",
        "permission_change": r"setiam(?:policy|permissions)|(?:create|update|delete)role",
        "tamper audit": r"deletesink|deletelog|configservicev2\.deletebucket|createexclusion",
        "tamper dlp": r"dlpservice\.delete(?:jobtrigger|inspecttemplate|discoveryconfig)",
        "logon remote": r"loginsuccess|loginfailure",
        "logoff": r"loginservice\.logout",
        "file_read": r"jobservice\.(?:insertjob|query|insert)|tabledataservice\.list",
        "config_change": r"(?:insert|create|delete|update|patch|set|add|remove|enable|disable|attach|detach|stop)\w*",
    }.items()
]
_PRIVILEGED_ROLE = re.compile(r"(?i)^roles/(?:owner|editor)$|admin$|tokencreator$")
_ANYONE = ("allUsers", "allAuthenticatedUsers")
_GOOGLES_OWN = (
    r"^system:|^service-(?:org-|folder-|agent-)?[\w-]+@|@(?:cloudservices|system|gcp-sa-[\w.-]+)\.gserviceaccount\.com$"
)
_PERMISSION_DENIED = "7"


def _act_of(method: str) -> str | None:
    return next((name for name, pattern in _ACTS if pattern.search(method[-200:])), None)


def _grant(changes: str) -> Act:
    deltas = [one for one in objects(changes) if "action" in one]
    added = [(one["role"], one["member"]) for one in deltas if one["action"] == "ADD" and {"role", "member"} <= {*one}]
    if any(
        (one["action"] == "REMOVE" and "logType" in one) or (one["action"] == "ADD" and "exemptedMember" in one)
        for one in deltas
    ):
        name = "tamper audit"
    elif any(whom in _ANYONE for _, whom in added):
        name = "share public"
    else:
        name = "permission_change" + " privileged" * any(_PRIVILEGED_ROLE.search(role) for role, _ in added)
    grantees = dict.fromkeys(whom.rpartition(":")[2] for _, whom in added)
    return Act(name, as_detail(("role", role) for role, _ in added), ";".join(grantees) or None)


_method, _listed, _code = pl.col("protoPayload.methodName"), pl.col("_listed"), first("protoPayload.status.code")
_who = "protoPayload.authenticationInfo"
_principal, _address = (
    first(f"{_who}.principalEmail", f"{_who}.principalSubject"),
    "protoPayload.requestMetadata.callerIp",
)
_changes = pl.coalesce(
    f"protoPayload.{place}" for place in ("serviceData.policyDelta", "metadata.datasetChange.bindingDeltas")
)
# Someone who impersonates a service account is named beside it.
_impersonator = member(pl.col(f"{_who}.serviceAccountDelegationInfo"), "principalEmail")

FORMATS = [
    Format(
        "google-cloud",
        ("protoPayload.methodName",),
        {
            "time": first("timestamp", "receiveTimestamp"),
            "kind": _method,
            "operation": _method,
            "user": pl.coalesce(only(~_impersonator.str.contains(_GOOGLES_OWN), _impersonator), _principal),
            **act(interpreted("name").fill_null(_listed)),
            # A long operation is logged when it starts and when it ends.
            "id": first("operation.id", "insertId"),
            "address": only(~pl.col(_address).str.contains("[g-z]"), first(_address)),
            "target": first("protoPayload.resourceName"),
            "outcome": label(
                (_code == _PERMISSION_DENIED, "blocked"),
                ((_code != "0") | _method.str.ends_with("loginFailure"), "failure"),
            ),
            "client": first("protoPayload.requestMetadata.callerSuppliedUserAgent"),
            "grantee": interpreted("grantee"),
            "detail": interpreted("detail").fill_null(details(service="protoPayload.serviceName")),
            "ignored": label((_principal.str.contains(_GOOGLES_OWN), "a service account")),
        },
        steps={
            "_listed": map_distinct(_method, _act_of),
            "_interpreted": interpret(_changes.is_not_null(), _grant, _changes),
        },
    ),
    # A sink usually holds other logs too.
    Format("google-cloud", ("logName", "insertId"), {"kind": pl.lit("log entry")}),
]
