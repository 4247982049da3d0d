"""Okta's System Log."""

import polars as pl

from feditd.stream.formats.base import Format, first, label, listed, map_distinct

# A name that ends in a dot stands for all the event types under it.
_ACTIONS = listed(
    {
        "logon": "user.session.start, user.authentication.sso",
        "logoff": "user.session.end",
        "mfa": "user.authentication.auth_via_mfa, user.mfa.okta_verify.deny_push, user.mfa.attempt_bypass",
        "privilege_use": "user.session.access_admin_app, user.session.impersonation.initiate, system.api_token.create",
        "account_change": """user.lifecycle., user.mfa.factor., user.account.update_password, user.account.unlock,
            user.account.reset_password, user.account.update_profile, user.account.unlock_by_admin,
            user.account.update_primary_email, user.account.lock""",
        "permission_change": """user.account.privilege., group.privilege., group.user_membership.,
            application.user_membership., iam.role., iam.resourceset.""",
        "tamper": """policy.lifecycle.deactivate, policy.lifecycle.delete, policy.rule.deactivate, policy.rule.delete,
            zone.deactivate, zone.delete, system.log_stream.lifecycle.deactivate, system.log_stream.lifecycle.delete,
            security.threat.configuration.update""",
    }
)


def action_of(event_type: str) -> str | None:
    families = (event_type[: end + 1] for end, letter in enumerate(event_type) if letter == ".")
    return next((_ACTIONS[name] for name in (event_type, *families) if name in _ACTIONS), None)


_failed = pl.col("outcome.result").is_in(["FAILURE", "DENY"]) | pl.col("eventType").str.ends_with("deny_push")

FORMATS = [
    Format(
        "okta",
        ("published", "eventType"),
        {
            "time": pl.col("published"),
            "kind": pl.col("eventType"),
            "user": first("actor.alternateId"),
            "action": map_distinct("eventType", action_of),
            "id": pl.col("uuid"),
            "host": first("device.name"),
            "address": first("client.ipAddress"),
            "target": pl.col("target").str.extract(r'"displayName": "(.*?)"[,}]'),
            "outcome": label((_failed, "failure")),
            "ignored": label((pl.col("actor.type") != "User", "a service account")),
        },
    )
]
