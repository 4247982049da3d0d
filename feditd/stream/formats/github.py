"""GitHub's audit log, streamed or exported."""

import polars as pl

from feditd.stream.formats.base import Format, first, label, look_up

ACTIONS = {
    "logon": "user.login, user.failed_login, org.sso_response, business.sso_response",
    "download": "git.clone, repo.download_zip, migration.download",
    "file_read": "git.fetch",
    "file_write": "git.push",
    "file_delete": "repo.destroy",
    "share": "repo.access, repo.transfer_outgoing, org.add_outside_collaborator",
    "account_change": "org.add_member, org.remove_member, org.invite_member, public_key.create",
    "permission_change": "org.update_member, repo.add_member, repo.update_member, team.add_member, team.add_repository",
    "tamper": """protected_branch.destroy, secret_scanning.disable, repository_secret_scanning.disable,
        audit_log_streaming.destroy, org.disable_two_factor_requirement, org.disable_saml""",
}

_action, _name = look_up("action", ACTIONS), pl.col("action")

FORMATS = [
    Format(
        "github",
        ("_document_id", "action"),
        {
            "time": first("@timestamp", "created_at"),
            "kind": _name,
            "user": first("external_identity_nameid", "actor"),
            "action": _action,
            "id": pl.col("_document_id"),
            "address": first("actor_ip"),
            "target": "https://github.com/" + pl.col("repo"),
            "outcome": label((_name == "user.failed_login", "failure")),
            "category": label(
                ((_name == "repo.access") & (pl.col("visibility") == "public"), "anonymous"),
                (_name.is_in(["repo.transfer_outgoing", "org.add_outside_collaborator"]), "external"),
            ),
            "ignored": label((pl.col("actor").str.ends_with("[bot]"), "a service account")),
        },
    )
]
