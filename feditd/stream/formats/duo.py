"""Cisco Duo's authentication log, in both versions, and its administrator log."""

import polars as pl

from feditd.stream.formats.base import Format, act, address, first, label, listed, map_distinct, only
from feditd.stream.formats.parameters import member
from feditd.stream.formats.values import country, details

# Duo let someone in, or refused them, without asking for a second factor.
_UNASKED = (
    "(?i)remembered|trusted.(?:network|location)|bypass.user|unenrolled|by.policy|restricted|anonymous|disabled"
    "|locked.out|out.of.date|permitted.group|not.trusted|screen.?lock|disk.encryption"
)
_result, _reason, _factor = pl.col("_result"), pl.col("reason"), first("factor").replace(["not_available", "n/a"], None)
_unasked, _passed = _reason.str.contains(_UNASKED), _result == "success"

_AUTHENTICATION = Format(
    "duo",
    ("factor", "result"),
    {
        "time": first("timestamp", "isotimestamp"),
        "kind": first("event_type", "eventtype").fill_null("authentication"),
        "operation": first("event_type", "eventtype"),
        "user": first("email", "user.name", "username"),
        **act(pl.col("_act")),
        "id": pl.col("txid"),
        "host": first("access_device.hostname"),
        "address": address(first("access_device.ip", "ip")),
        "target": first("application.name", "integration"),
        "outcome": label((~_passed & _unasked, "blocked"), (~_passed, "failure")),
        "factor": only(pl.col("_act") != "logon remote", _factor),
        "country": country(first("access_device.location.country", "location.country")),
        "device": first("access_device.epkey"),
        "client": first("access_device.browser"),
        "risk": label((_result == "fraud", "high"), (_reason == "user_marked_fraud", "high")),
        "detail": details(reason=_reason),
    },
    one_of=("txid", "isotimestamp", "access_device.ip", "integration"),
    steps={
        "_result": pl.col("result").str.to_lowercase(),
        "_act": label(
            (pl.col("event_type") == "enrollment", "account_change mfa_added"), (_unasked, "logon remote")
        ).fill_null("mfa"),
    },
)

_ADMINISTRATION = listed(
    {
        "logon remote": "admin_login, admin_login_error",
        "mfa": "admin_2fa_error",
        "account_change": "user_create, user_update, user_delete, user_pending_delete, user_restore, admin_update",
        "account_change mfa_added": "phone_create, phone_associate, webauthncredential_create, hardtoken_create",
        "account_change mfa_removed": """phone_delete, phone_disassociate, webauthncredential_delete, hardtoken_delete,
            bypass_create""",
        "permission_change privileged": "admin_create",
        "privilege_use secret": "integration_skey_view",
        "tamper": "policy_delete, integration_delete",
    }
)
_action, _described = pl.col("action"), pl.col("description")

_ADMINISTRATOR = Format(
    "duo",
    ("isotimestamp", "action", "username"),
    {
        "time": pl.col("isotimestamp"),
        "kind": _action,
        "operation": _action,
        "user": first("username"),
        "actor_type": label((pl.col("username").str.starts_with("API ("), "service")),
        **act(pl.col("_act")),
        "address": member(_described, "ip_address"),
        "target": first("object"),
        "outcome": label((_action.str.ends_with("_error"), "failure")),
        "ignored": label((pl.col("username").str.contains("(?i)^system$|sync:"), "a service account")),
    },
    steps={
        "_act": label((member(_described, "status") == "Bypass", "account_change mfa_removed")).fill_null(
            map_distinct(_action, lambda name: _ADMINISTRATION.get(name, "config_change"))
        )
    },
)

FORMATS = [_AUTHENTICATION, _ADMINISTRATOR]
