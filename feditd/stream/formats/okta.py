"""Okta's System Log."""

import polars as pl

from feditd.stream.formats.base import Format, act, by_family, first, label, map_distinct, only
from feditd.stream.formats.parameters import member
from feditd.stream.formats.values import coordinates, country, details, network, risk

act_of = by_family(
    {
        "logon remote": """user.session.start, user.authentication.sso, user.authentication.auth_via_radius,
            user.authentication.auth_via_richclient""",
        "logoff": "user.session.end",
        "mfa": "user.authentication.auth_via_mfa, user.mfa.okta_verify.deny_push, user.mfa.attempt_bypass",
        "privilege_use": "user.session.access_admin_app, user.session.impersonation., user.session.clear",
        "privilege_use credential": "system.api_token.create",
        "privilege_use secret": "application.user_membership.show_password, app.oauth2.client.read_client_secret",
        "download export": "analytics.reports.export.download",
        "account_change": """user.lifecycle., user.mfa.factor., user.account.update_password, user.account.unlock,
            user.account.reset_password, user.account.update_profile, user.account.unlock_by_admin,
            user.account.update_primary_email, user.account.update_secondary_email, user.account.update_phone,
            user.account.expire_password, user.account.report_suspicious_activity_by_enduser, device.user.add""",
        "account_change mfa_added": "user.mfa.factor.activate",
        "account_change mfa_removed": "user.mfa.factor.deactivate, user.mfa.factor.reset_all, user.mfa.factor.suspend",
        "account_change credential": "app.oauth2.credentials.lifecycle.create",
        "permission_change": """user.account.privilege., group.privilege., group.user_membership.,
            application.user_membership., group.application_assignment., iam.""",
        "permission_change privileged": "user.account.privilege.grant, group.privilege.grant",
        "permission_change consent": """app.oauth2.admin.consent.grant, app.oauth2.as.consent.grant,
            app.oauth2.consent.grant, app.oauth2.client.privilege.grant""",
        "tamper": """policy.lifecycle.deactivate, policy.lifecycle.delete, policy.rule.deactivate, policy.rule.delete,
            zone.deactivate, zone.delete, security.threat.configuration.update""",
        "tamper audit": "system.log_stream.lifecycle.deactivate, system.log_stream.lifecycle.delete",
        "tamper mfa_removed": "system.mfa.factor.deactivate, security.authenticator.lifecycle.deactivate",
        "config_change": """policy.lifecycle., policy.rule., policy.mapping., zone., network_zone.,
            application.lifecycle., application.policy., application.configuration., system.api_token.,
            system.idp.lifecycle., system.idp.key., system.log_stream., system.mfa., system.org.lifecycle.,
            system.feature., system.brand., system.email.template., system.agent.ad.create, system.agent.ad.deactivate,
            security.authenticator., security.behavior.settings., security.trusted_origin., security.zone.,
            security.attack_protection., security.session_protection., security.device., group.lifecycle.,
            event_hook.created, event_hook.activated, event_hook.updated, inline_hook.created, inline_hook.activated,
            inline_hook.updated, oauth2.as., oauth2.claim., oauth2.scope., app.oauth2.client.lifecycle.,
            app.oauth2.credentials., device.lifecycle., workflows.user.flow.""",
    }
)

_type, _result, _act = pl.col("eventType"), pl.col("outcome.result"), pl.col("_act")
_targets, _is_user = pl.col("target"), pl.col("actor.type").fill_null("User") == "User"
_factor = first("debugContext.debugData.factor")
# Okta's Identity Engine logs the password as one more factor.
_by_password = (_type == "user.authentication.auth_via_mfa") & (
    (_factor == "PASSWORD_AS_FACTOR")
    | (pl.col("authenticationContext.credentialType") == "PASSWORD")
    | only(_factor.is_null(), _targets).str.contains(r'"(?:displayName|display_name|methodTypeUsed)": "Password"')
)
_refused = (_type == "policy.evaluate_sign_on") & (_result == "DENY")
_granted = only(_act.str.starts_with("permission_change"), _targets)
_verdicts = first("debugContext.debugData.risk", "debugContext.debugData.logOnlySecurityData")
_place = "client.geographicalContext"

SYSTEM_LOG = Format(
    "okta",
    ("published", "eventType"),
    {
        "time": pl.col("published"),
        "kind": _type,
        "operation": _type,
        "user": pl.when(_is_user)
        .then(first("actor.alternateId"))
        .otherwise(first("actor.displayName", "actor.alternateId")),
        "actor_type": label((~_is_user, "service")),
        **act(_act),
        "id": pl.col("uuid"),
        "host": first("device.name"),
        "address": first("client.ipAddress"),
        "target": member(_targets, "display_?[nN]ame"),
        "outcome": label(
            (_result == "DENY", "blocked"), ((_result == "FAILURE") | _type.str.ends_with("deny_push"), "failure")
        ),
        "factor": only(_act == "mfa", _factor),
        "country": country(f"{_place}.country"),
        "coordinates": coordinates(f"{_place}.geolocation.lat", f"{_place}.geolocation.lon"),
        "network": network("securityContext.asNumber", "securityContext.asOrg"),
        "device": first("device.id", "debugContext.debugData.dtHash"),
        "client": first("client.userAgent.rawUserAgent"),
        "risk": risk(_verdicts.str.extract(r'level\\?"?[=:] ?\\?"?(\w+)')),
        "grantee": _granted.str.extract(r'"alternate_?[iI]d": "([^"]*@[^"]*)"'),
        "detail": details(
            reason="outcome.reason",
            factor=_factor,
            privilegeGranted="debugContext.debugData.privilegeGranted",
            threatSuspected=pl.col("debugContext.debugData.threatSuspected").str.extract("^true$", 0),
            isProxy=pl.col("securityContext.isProxy").str.extract("^true$", 0),
        ),
        "ignored": label(
            (pl.col("actor.type").str.contains("(?i)^System|agent$|^IP address"), "a service account"),
            (pl.col("actor.id") == "unknown", "an account that does not exist"),
            (
                _act.is_in(["mfa", "logon remote"]) & _result.is_in(["CHALLENGE", "SKIPPED", "UNKNOWN", "ABANDONED"]),
                "a prompt during a sign-in",
            ),
        ),
    },
    steps={"_act": label((_by_password | _refused, "logon remote")).fill_null(map_distinct(_type, act_of))},
)

FORMATS = [SYSTEM_LOG]
