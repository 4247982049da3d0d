"""Microsoft Entra's sign-ins and audit log, from diagnostic settings, Graph, Log Analytics or the portal's download."""

import re

import polars as pl

from feditd.stream.formats.base import Format, act, address, first, label, map_distinct, only, renamed
from feditd.stream.formats.entra_directory import directory_act
from feditd.stream.formats.parameters import interpret, interpreted, member
from feditd.stream.formats.values import GUID, coordinates, country, details, network, risk

# Results by number, and by the name that Microsoft 365 gives them.
_RESULTS = {
    "success": "0|none|success",
    "denied factor": "500121|500571|50088|.*strongauthenticationrequest",
    "no account": "50034|51004|useraccountnotfound|useraccountnotindirectory",
    # Conditional access, or a lack of assignment, refused someone whose password was right.
    "blocked": "5300[0-39]|53011|53002[0-9]|53003[0-9]|50005|50105|50131|.*blockedby.*|devicenot.*",
    # Entra asks for a second factor, consent, a new password or a new token, and then logs how that ended.
    "interrupt": """1600[013]|5005[58]|5007[24689]|5008[59]|50097|5012[579]|5013[23]|5014[034]|5015[58]|5017[38]|50199
        |5020[137]|502031|51006|53004|6500[14]|70008|7004[3-6]|70008[24]|8101[0-2]|9009[45]|9002341
        |.*interrupt.*|.*required|.*expired|.*expiredpassword|ssoartifact.*|userinformationnotprovided""",
}
_RESULT_PATTERNS = {name: re.compile(pattern, re.VERBOSE) for name, pattern in _RESULTS.items()}
# The directory's own services, which change accounts and groups all day.
MICROSOFT_SERVICE = (
    r"(?i)^(?:microsoft (?:azure|approval|substrate|teams|office|online|intune|exchange|invitation|b2b|password)"
    r"|azure (?:ad|mfa|credential|active|esti)|office ?365|o365|windows azure|device registration|ms-pim"
    r"|managed service|signup|groups? (?:configuration|management)|skype|power (?:bi|apps|virtual)|aad |intune"
    r"|identity ?protection)"
)


def _result_of(code: str) -> str:
    return next((name for name, pattern in _RESULT_PATTERNS.items() if pattern.fullmatch(code[:100])), "failure")


def sign_in_result(code: pl.Expr) -> pl.Expr:
    """One of the keys of `_RESULTS`, or `failure`."""
    return map_distinct(code, _result_of)


def sign_in_columns(result: pl.Expr) -> dict[str, pl.Expr]:
    """Return `act`, `outcome` and `ignored` for what `sign_in_result` gave."""

    def meaning(**table: str) -> pl.Expr:
        return map_distinct(result, lambda name: table.get(name.replace(" ", "_")))

    return {
        "act": meaning(denied_factor="mfa"),
        "outcome": meaning(failure="failure", denied_factor="failure", blocked="blocked"),
        "ignored": meaning(no_account="an account that does not exist", interrupt="a prompt during a sign-in"),
    }


def _sign_ins() -> Format:
    """As Graph names the fields, which diagnostic settings put under `properties`."""
    result, kind, name = sign_in_columns(pl.col("_result")), pl.col("_kind"), pl.col("_name")
    by_service = kind.str.contains("(?i)ServicePrincipal|ManagedIdentity")
    failure = only(pl.col("_result") != "success", pl.col("status.errorCode"))
    steps = only(
        pl.col("authenticationRequirement").ne_missing("singleFactorAuthentication"), pl.col("authenticationDetails")
    )
    factor = steps.str.extract(
        r'(?i)"authentication_?method": ?"((?:mobile app|phone|text|sms|voice|oath|fido|passkey|windows hello'
        r'|microsoft auth|authenticator|passwordless|temporary|x\.?509|software|hardware|external|email)[^"]*)"'
    )
    columns = {
        "time": first("createdDateTime", "time"),
        "utc": pl.lit(True),
        "kind": pl.lit("sign-in"),
        "operation": pl.lit("Sign-in"),
        "user": pl.when(by_service).then(first("servicePrincipalName", "appDisplayName")).otherwise(name),
        # Entra sometimes gives an account's id in place of its name.
        "recall": only(pl.col("_is_id"), "id:" + name),
        "remember": only(~pl.col("_is_id"), "id:" + first("userId")),
        "actor_type": label((pl.col("agent.agentType").str.contains("(?i)^agent"), "agent"), (by_service, "service")),
        "action": result["act"].fill_null("logon"),
        "category": pl.lit("remote"),
        # The rows of one sign-in share an id, and a wrong password must not hide the success that followed.
        "id": pl.when(failure.is_null()).then("id").otherwise(pl.concat_str("id", failure, separator="/")),
        "host": first("deviceDetail.displayName").replace("{PII Removed}", None),
        "address": address(first("ipAddress", "callerIpAddress")),
        "target": first("appDisplayName"),
        "outcome": result["outcome"],
        "factor": pl.coalesce(factor, first("mfaDetail.authMethod")),
        "country": country("location.countryOrRegion"),
        "coordinates": coordinates("location.geoCoordinates.latitude", "location.geoCoordinates.longitude"),
        "network": network("autonomousSystemNumber"),
        "device": first("deviceDetail.deviceId").replace("{PII Removed}", None),
        "client": first("userAgent", "deviceDetail.browser"),
        "risk": risk("riskLevelDuringSignIn"),
        "detail": details(
            Error=failure, ClientApp="clientAppUsed", Protocol=first("authenticationProtocol").replace("none", None)
        ),
        "ignored": label(
            (kind.str.contains("(?i)NonInteractive"), "a sign-in that an application made by itself")
        ).fill_null(result["ignored"]),
    }
    named = first("userPrincipalName")
    other_name = first("alternateSignInName", "signInIdentifier")
    return Format(
        "entra",
        ("createdDateTime", "status.errorCode"),
        columns,
        steps={
            "_result": sign_in_result(pl.col("status.errorCode")),
            "_kind": first("category", "signInEventTypes"),
            "_name": only(named.str.contains(GUID) & other_name.str.contains("@"), other_name).fill_null(named),
            "_is_id": name.str.contains(GUID),
        },
    )


def _audit() -> Format:
    operation, targets = pl.col("_operation"), pl.col("targetResources")
    person, program = first("initiatedBy.user.userPrincipalName"), first("initiatedBy.app.displayName")
    whom = first(member(targets, "userPrincipalName"), member(targets, "user_principal_name"))
    columns = {
        "time": first("activityDateTime", "time"),
        "utc": pl.lit(True),
        "kind": operation,
        "operation": operation,
        "user": pl.coalesce(person, program, first("initiatedBy.app.servicePrincipalId")),
        "actor_type": label((person.is_null(), "service")),
        **act(interpreted("name")),
        "id": pl.col("id"),
        "address": address(first("initiatedBy.user.ipAddress", "callerIpAddress")),
        "target": pl.coalesce(whom, member(targets, "display_?[nN]ame")),
        "grantee": only(interpreted("name").str.starts_with("permission_change"), whom),
        "detail": interpreted("detail"),
        "outcome": label((pl.col("result").str.contains("(?i)^(?:failure|timeout|1|2)$"), "failure")),
        "ignored": label((person.is_null() & program.str.contains(MICROSOFT_SERVICE), "a service account")),
    }
    steps = {
        "_operation": first("activityDisplayName", "operationName").str.strip_chars().str.strip_suffix("."),
        "_interpreted": interpret(operation.is_not_null(), directory_act, operation, targets, "additionalDetails"),
    }
    return Format("entra", ("activityDateTime", "activityDisplayName"), columns, steps=steps)


def _under_properties(format: Format, signature: tuple[str, ...]) -> Format:
    outside = {"time", "category", "callerIpAddress", "operationName"}
    return renamed(
        format, signature, {name: name if name in outside else f"properties.{name}" for name in format.fields}
    )


def _in_log_analytics(format: Format, signature: tuple[str, ...], **others: str | pl.Expr) -> Format:
    """Its columns start with a capital, and an export may give a column's object as text."""

    def column(name: str) -> str | pl.Expr:
        top, _, rest = name.partition(".")
        top = {"location": "LocationDetails", "ipAddress": "IPAddress"}.get(top, top[0].upper() + top[1:])
        if not rest:
            return top
        *between, last = rest.split(".")
        inside = "".join(rf'"{key}": ?\{{[^}}]*?' for key in between)
        return pl.col(top).str.extract(rf'{inside}"{last}": ?"?([^",}}]*)').replace("null", None)

    time = first("TimeGenerated", "TimeGenerated [UTC]")
    return renamed(format, signature, {name: column(name) for name in format.fields} | {"time": time} | others)


SIGN_INS, AUDIT = _sign_ins(), _audit()
_status, _code = pl.col("Status"), first("Sign-in error code")
_PORTAL_SIGN_INS: dict[str, str | pl.Expr] = {
    "createdDateTime": "Date (UTC)",
    "id": "Request ID",
    "userPrincipalName": "Username",
    "userId": "User ID",
    "signInIdentifier": "Sign-in identifier",
    "status.errorCode": pl.when(_status == "Success")
    .then(pl.lit("0"))
    .when((_status == "Interrupted") & _code.ne_missing("500121"))
    .then(_status)
    .otherwise(pl.coalesce(_code, _status)),
    "ipAddress": "IP address",
    "appDisplayName": "Application",
    "location.countryOrRegion": pl.col("Location").str.extract(r"\b([A-Z]{2})$"),
    "autonomousSystemNumber": first("Autonomous system number", "Autonomous system  number"),
    "deviceDetail.deviceId": "Device ID",
    "userAgent": "User agent",
    "clientAppUsed": "Client app",
    "authenticationProtocol": "Authentication Protocol",
    "mfaDetail.authMethod": "Multifactor authentication auth method",
}
_by_application = pl.col("ActorType") == "Application"
_PORTAL_AUDIT: dict[str, str | pl.Expr] = {
    "activityDateTime": "Date (UTC)",
    "activityDisplayName": "Activity",
    "result": "Result",
    "initiatedBy.user.userPrincipalName": "ActorUserPrincipalName",
    "initiatedBy.app.displayName": only(_by_application, pl.col("ActorDisplayName")),
    "initiatedBy.user.ipAddress": "IPAddress",
    "targetResources": pl.concat_str(
        '{"userPrincipalName": "' + first("Target1UserPrincipalName") + '"}',
        '{"displayName": "' + first("Target1DisplayName") + '"}',
        *(
            pl.format(
                '{{"name": "{}", "oldValue": "{}", "newValue": "{}"}}',
                first(f"Target1ModifiedProperty{number}Name"),
                *(
                    pl.col(f"Target1ModifiedProperty{number}{age}Value").fill_null("").str.replace_all('"', "")
                    for age in ("Old", "New")
                ),
            )
            for number in range(1, 6)
        ),
        ignore_nulls=True,
    ),
}

FORMATS = [
    _under_properties(SIGN_INS, ("properties.status.errorCode",)),
    _under_properties(AUDIT, ("properties.activityDisplayName",)),
    SIGN_INS,
    _in_log_analytics(AUDIT, ("InitiatedBy", "OperationName")),
    AUDIT,
    *(
        _in_log_analytics(SIGN_INS, (who, "ResultType"), **{"status.errorCode": "ResultType"})
        for who in ("UserPrincipalName", "ServicePrincipalName")
    ),
    renamed(SIGN_INS, ("Date (UTC)", "Request ID", "Username", "Status"), _PORTAL_SIGN_INS),
    renamed(AUDIT, ("ActorType", "Date (UTC)", "Activity"), _PORTAL_AUDIT),
]
