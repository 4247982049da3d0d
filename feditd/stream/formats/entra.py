"""Microsoft Entra sign-ins, from diagnostic settings, the Graph API, Log Analytics or the portal's download."""

import polars as pl

from feditd.stream.formats.base import Format, address, first, label

DENIED_MFA = ["500121", "AuthenticationFailedDuringStrongAuthenticationRequest"]
_NO_SUCH_USER = "50034"


def _sign_ins(signature: tuple[str, ...], code: pl.Expr, background: pl.Expr, **columns: pl.Expr) -> Format:
    shared = {
        "utc": pl.lit(True),
        "kind": pl.lit("sign-in"),
        "action": label((code.is_in(DENIED_MFA), "mfa")).fill_null("logon"),
        "outcome": label((code != "0", "failure")),
        "ignored": label(
            (background, "a sign-in that an application made by itself"),
            (code == _NO_SUCH_USER, "an account that does not exist"),
        ),
    }
    return Format("entra", signature, shared | columns)


def _in_background(*fields: str) -> pl.Expr:
    return first(*fields).str.contains("(?i)NonInteractive|ServicePrincipal|ManagedIdentity")


def _graph(above: str, signature: tuple[str, ...]) -> Format:
    return _sign_ins(
        signature,
        pl.col(above + "status.errorCode"),
        _in_background("category", above + "signInEventTypes"),
        time=first(above + "createdDateTime", "time"),
        user=first(above + "userPrincipalName"),
        id=pl.col(above + "id"),
        host=first(above + "deviceDetail.displayName"),
        address=address(first(above + "ipAddress", "callerIpAddress")),
        target=first(above + "appDisplayName"),
    )


FORMATS = [
    _graph("properties.", ("properties.status.errorCode",)),
    _graph("", ("createdDateTime", "status.errorCode")),
    _sign_ins(
        ("UserPrincipalName", "ResultType"),
        pl.col("ResultType"),
        _in_background("Category"),
        time=first("CreatedDateTime", "TimeGenerated", "TimeGenerated [UTC]"),
        user=first("UserPrincipalName"),
        id=pl.col("Id"),
        address=address(first("IPAddress")),
        target=first("AppDisplayName"),
    ),
    _sign_ins(
        ("Date (UTC)", "Request ID", "Username", "Status"),
        pl.when(pl.col("Status") == "Success").then(pl.lit("0")).otherwise(first("Sign-in error code", "Status")),
        pl.lit(False),
        time=pl.col("Date (UTC)"),
        user=first("Username"),
        id=pl.col("Request ID"),
        address=address(first("IP address")),
        target=first("Application"),
    ),
]
