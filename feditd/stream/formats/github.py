"""GitHub's audit log, streamed or exported."""

import polars as pl

from feditd.stream.formats.base import Format, act, by_family, first, is_true, label, map_distinct, only
from feditd.stream.formats.values import country, details

act_of = by_family(
    {
        "logon remote": "user.login, user.failed_login, org.sso_response, business.sso_response",
        "download": "git.clone, repo.download_zip",
        "download export": "migration.download, org.audit_log_export, business.audit_log_export",
        "file_read": "git.fetch",
        "file_write": "git.push",
        "file_delete": "repo.destroy",
        "share": "repo.access",
        "share external": "repo.transfer_outgoing, repo.transfer_start, org.add_outside_collaborator",
        "account_change": "org.add_member, org.remove_member, org.invite_member, org.remove_outside_collaborator",
        "account_change credential": """public_key.create, personal_access_token.create, oauth_access.create,
            personal_access_token.access_granted, oauth_application.generate_client_secret,
            integration.generate_client_secret, org_credential_authorization.grant""",
        "account_change mfa_removed": "two_factor_authentication.disabled, two_factor_authentication.remove_factor",
        "account_change mfa_added": "two_factor_authentication.enabled, two_factor_authentication.add_factor",
        "permission_change": """org.update_member, repo.add_member, repo.update_member, repo.remove_member,
            team.add_member, team.remove_member, team.add_repository, team.update_repository_permission,
            team.promote_maintainer, org.update_default_repository_permission, organization_role.""",
        "permission_change privileged": "business.add_admin, business.invite_admin, org.add_security_manager",
        "permission_change consent": """integration_installation.create, integration_installation.repositories_added,
            org.oauth_app_access_approved, oauth_authorization.create""",
        "tamper": """protected_branch.destroy, repository_ruleset.destroy, org.disable_saml, business.disable_saml,
            ip_allow_list.disable, org.disable_oauth_app_restrictions, repo.advanced_security_disabled""",
        "tamper audit": "audit_log_streaming.destroy",
        "tamper dlp": """secret_scanning.disable, repository_secret_scanning.disable, business_secret_scanning.disable,
            secret_scanning_new_repos.disable, repository_secret_scanning_push_protection.disable,
            org.secret_scanning_push_protection_disable, business_secret_scanning_push_protection.disable""",
        "tamper mfa_removed": "org.disable_two_factor_requirement, business.disable_two_factor_requirement",
        "config_change": """org., business., enterprise., repo., protected_branch., repository_ruleset., hook., team.,
            audit_log_streaming., ip_allow_list., ip_allow_list_entry., integration., integration_installation.,
            oauth_application., environment., private_repository_forking., migration., secret_scanning.,
            secret_scanning_push_protection., repository_secret_scanning., repository_visibility_change.,
            members_can_delete_repos., dependabot_alerts., ssh_certificate_authority., personal_access_token.""",
    }
)

_name, _act, _actor = pl.col("action"), pl.col("_act"), pl.col("actor")
_public = _name.is_in(["repo.access", "repo.create"]) & (pl.col("visibility") == "public")
_owner = _name.is_in(["org.update_member", "org.add_member"]) & (pl.col("permission") == "admin")

FORMATS = [
    Format(
        "github",
        ("_document_id", "action"),
        {
            "time": first("@timestamp", "created_at"),
            "kind": _name,
            "operation": _name,
            "user": first("external_identity_nameid", "actor"),
            "actor_type": label(
                (is_true("actor_is_agent"), "agent"),
                (_actor.str.ends_with("[bot]") | is_true("actor_is_bot"), "service"),
            ),
            **act(_act),
            "id": pl.col("_document_id"),
            "address": first("actor_ip"),
            "target": "https://github.com/" + first("repo", "org"),
            "outcome": label((_name == "user.failed_login", "failure")),
            "country": country("actor_location.country_code"),
            "client": first("user_agent"),
            "grantee": only(_act.str.contains("^(?:permission_change|share)"), first("user")),
            "detail": details(
                visibility="visibility", permission="permission", team="team", name=first("integration", "name")
            ),
        },
        steps={
            "_act": label((_public, "share public"), (_owner, "permission_change privileged")).fill_null(
                map_distinct(_name, act_of)
            )
        },
    )
]
