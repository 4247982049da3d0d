"""Vendors' logs as Elastic's integrations reshape them. ECS's own fields lose who acted and what a result means."""

import re
from dataclasses import replace

import polars as pl

from feditd.stream.formats import cloudtrail, entra, google_workspace, microsoft_365, okta
from feditd.stream.formats.base import Format, first, label, only, renamed
from feditd.stream.formats.values import coordinates, country, network

Sources = dict[str, str | pl.Expr]

# What Elastic looks up for `source.ip`.
ORIGIN = {
    "country": country("source.geo.country_iso_code"),
    "coordinates": coordinates("source.geo.location.lat", "source.geo.location.lon"),
    "network": network("source.as.number", "source.as.organization.name"),
    "client": first("user_agent.original"),
}


def _through_elastic(format: Format, sources: Sources, *signatures: str) -> list[Format]:
    """A record has any of `signatures`."""
    looked_up = {name: pl.coalesce(format.columns.get(name, value), value) for name, value in ORIGIN.items()}
    shapes = (renamed(format, (signature, "@timestamp"), sources, "ecs") for signature in signatures)
    return [replace(shape, columns={**shape.columns, **looked_up}) for shape in shapes]


def _in_snake_case(format: Format, above: str) -> Sources:
    return {name: above + re.sub("(?<=[a-z])([A-Z])", r"_\1", name).lower() for name in format.fields}


_SIGN_IN = "azure.signinlogs.properties."
_SIGN_INS: Sources = _in_snake_case(entra.SIGN_INS, _SIGN_IN) | {
    "time": "@timestamp",
    "category": "azure.signinlogs.category",
    "status.errorCode": first(f"{_SIGN_IN}status.error_code", "azure.signinlogs.result_type", "event.outcome"),
    "id": first("event.id", f"{_SIGN_IN}id"),
    "userPrincipalName": first(f"{_SIGN_IN}user_principal_name", "user.email", "user.name"),
    "callerIpAddress": "source.ip",
    "riskLevelDuringSignIn": f"{_SIGN_IN}risk_level_during_signin",
    "location.countryOrRegion": "geo.country_iso_code",
}
_AUDIT = "azure.auditlogs.properties."
_AUDITS: Sources = _in_snake_case(entra.AUDIT, _AUDIT) | {
    "time": "@timestamp",
    "operationName": "event.action",
    "result": "event.outcome",
    "callerIpAddress": "source.ip",
    **{name: name.replace("initiatedBy", f"{_AUDIT}initiated_by") for name in entra.AUDIT.fields if "By." in name},
}
_IDENTITY = "aws.cloudtrail.user_identity."
_type, _more = pl.col(f"{_IDENTITY}type"), pl.col("aws.cloudtrail.additional_eventdata")
_TRAIL: Sources = _in_snake_case(cloudtrail.TRAIL, "aws.cloudtrail.") | {
    "eventTime": "@timestamp",
    "eventName": "event.action",
    "eventID": "event.id",
    "eventSource": "event.provider",
    "sourceIPAddress": "source.ip",
    # For an assumed role, `user.name` is the role's.
    "userIdentity.userName": only(~_type.is_in(["AssumedRole", "FederatedUser"]), first("user.name")),
    "userIdentity.sessionContext.sessionIssuer.userName": "user.name",
    "requestParameters": first("aws.cloudtrail.flattened.request_parameters"),
    "requestParameters.userName": "user.target.name",
    "responseElements.ConsoleLogin": label((pl.col("event.outcome") == "failure", "Failure")),
    **{
        f"additionalEventData.{name}": _more.str.extract(rf'\b{name}"?[=:] ?"?([^",}}]*)')
        for name in ("MFAUsed", "UserName", "bytesTransferredIn", "bytesTransferredOut")
    },
}
_OKTA: Sources = _in_snake_case(okta.SYSTEM_LOG, "okta.") | {
    "published": "@timestamp",
    "eventType": first("okta.event_type", "event.action"),
    "uuid": first("okta.uuid", "event.id"),
    "actor.alternateId": first("okta.actor.alternate_id", "user.email", "user.name"),
    "outcome.result": first("okta.outcome.result", pl.col("event.outcome").str.to_uppercase()),
    "client.ipAddress": "source.ip",
    "client.geographicalContext.country": "client.geo.country_name",
    "securityContext.asNumber": "okta.security_context.as.number",
    "debugContext.debugData.risk": "level=" + pl.col("okta.debug_context.debug_data.risk_level"),
    "debugContext.debugData.privilegeGranted": "okta.debug_context.debug_data.flattened.privilegeGranted",
}
_OFFICE: Sources = {name: f"o365.audit.{name}" for name in microsoft_365.AUDIT.fields}
_OFFICE |= {
    "CreationTime": "@timestamp",
    # Elastic renames a few operations, and keeps the original only if asked to.
    "Operation": first("o365.audit.Operation", "event.action").replace(
        {
            "added-user-account": "Add user.",
            "modified-user-account": "Update user.",
            "deleted-user-account": "Delete user.",
            "added-users-to-group": "MemberAdded",
        }
    ),
    "UserId": first("o365.audit.UserId", "user.email", "user.id"),
    "Id": first("o365.audit.Id", "event.id"),
    "ClientIP": first("o365.audit.ClientIP", "source.ip"),
    "ResultStatus": first("o365.audit.ResultStatus", label((pl.col("event.outcome") == "failure", "Failed"))),
}
_TRACE = "microsoft.online_message_trace."
_MAIL: Sources = {name: _TRACE + name for name in microsoft_365.TRACE.fields}
_MAIL |= {"Received": "@timestamp"}


def _google_parameter(name: str, *fields: str) -> pl.Expr:
    value = first(*fields).str.replace_all(r'["\[\]]', "")
    return pl.format(', {{"name": "{}", "value": "{}"}}', pl.lit(name), value)


_DRIVE = ("new_value", "visibility", "visibility_change", "target_domain", "originating_app_id")
_GOOGLE: Sources = {
    "id.time": "@timestamp",
    "id.uniqueQualifier": "event.id",
    "id.applicationName": pl.coalesce("event.provider", pl.col("event.dataset").str.extract(r"[^.]*$", 0)),
    "actor.email": first("source.user.email", "user.email"),
    "actor.callerType": "google_workspace.actor.type",
    "actor.key": "google_workspace.actor.key",
    "ipAddress": "source.ip",
    "events": pl.concat_str(
        pl.format('{{"name": "{}"}}', "event.action"),
        *(_google_parameter(name, f"google_workspace.drive.{name}") for name in _DRIVE),
        _google_parameter("doc_title", "file.name"),
        _google_parameter("owner", "google_workspace.drive.file.owner.email"),
        _google_parameter("target_user", "google_workspace.drive.target_user", "google_workspace.drive.target"),
        _google_parameter("USER_EMAIL", "google_workspace.admin.user.email"),
        _google_parameter("ROLE_NAME", "google_workspace.admin.role.name"),
        _google_parameter("NEW_VALUE", "google_workspace.admin.new_value"),
        _google_parameter("scope", "google_workspace.token.scope.value"),
        _google_parameter("is_suspicious", "google_workspace.login.is_suspicious"),
        _google_parameter("login_challenge_method", "google_workspace.login.challenge_method"),
        _google_parameter("login_challenge_status", "google_workspace.login.challenge_status"),
        ignore_nulls=True,
    ),
}

FORMATS = [
    *_through_elastic(entra.SIGN_INS, _SIGN_INS, "azure.signinlogs.category", f"{_SIGN_IN}status.error_code"),
    *_through_elastic(entra.AUDIT, _AUDITS, "azure.auditlogs.operation_name", f"{_AUDIT}activity_display_name"),
    *_through_elastic(cloudtrail.TRAIL, _TRAIL, f"{_IDENTITY}type", f"{_IDENTITY}arn"),
    *_through_elastic(okta.SYSTEM_LOG, _OKTA, "okta.event_type", "okta.actor.alternate_id"),
    *_through_elastic(microsoft_365.AUDIT, _OFFICE, "o365.audit.RecordType", "o365.audit.UserId"),
    *_through_elastic(microsoft_365.TRACE, _MAIL, f"{_TRACE}RecipientAddress"),
    *_through_elastic(google_workspace.REPORTS, _GOOGLE, "google_workspace.kind", "google_workspace.event.type"),
]
