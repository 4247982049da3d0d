"""Google Workspace's Reports API: login, Drive, admin and user accounts."""

import re

import polars as pl

from feditd.stream.formats.base import Format, first, label, listed

# One record may list several events, such as an edit beside a share. The one listed first here counts.
ACTIONS = listed(
    {
        "tamper": """toggle_service_enabled, delete_alert, delete_rule, change_two_step_verification_enrollment,
            turn_off_2_step_verification""",
        "mailbox_rule": "email_forwarding_out_of_domain, create_email_monitor",
        "permission_change": """assign_role, unassign_role, grant_admin_privilege, revoke_admin_privilege,
            grant_delegated_admin_privileges, add_privilege, add_group_member, remove_group_member,
            authorize_api_client_access, change_acl_editors, shared_drive_membership_change,
            shared_drive_settings_change""",
        "account_change": """create_user, delete_user, suspend_user, unsuspend_user, undelete_user, rename_user,
            change_password, password_edit, recovery_email_edit, recovery_phone_edit, 2sv_disable, 2sv_enroll""",
        "privilege_use": "request_mailbox_dump, create_data_transfer_request, transfer_document_ownership",
        "download": "download",
        "upload": "upload",
        "file_copy": "copy, source_copy",
        "file_write": "create",
        "share": "change_user_access, change_document_visibility, change_document_access_scope",
        "file_delete": "delete, trash",
        "file_read": "view, preview, print",
        "logon": "login_success, login_failure",
        "logoff": "logout",
        "mfa": "login_verification, login_challenge",
    }
) | dict.fromkeys(("edit", "rename", "move", "untrash", "add_to_folder", "remove_from_folder"), "file_write")
_RANK = {name: rank for rank, name in enumerate(ACTIONS)}
_EVENT_NAME = "|".join(map(re.escape, ACTIONS))


def _parameter(name: str) -> pl.Expr:
    return pl.col("events").str.extract(rf'"name": "{name}", "(?:value": |multiValue": \[)"(.*?)"[,}}\]]')


_names = (
    pl.col("events")
    .str.extract_all(rf'"name": "(?i-u:{_EVENT_NAME})"')
    .list.eval(pl.element().str.slice(len('"name": "')).str.strip_suffix('"').str.to_lowercase().replace_strict(_RANK))
)
_name, _action = pl.col("_name"), pl.col("_action")
_shared = _action == "share"
_opened_to = pl.when(_name == "change_document_visibility").then(_parameter("new_value"))
_challenge_failed = _parameter("login_challenge_status").str.contains("(?i)fail|incorrect")

FORMATS = [
    Format(
        "google-workspace",
        ("id.applicationName", "id.time"),
        {
            "time": pl.col("id.time"),
            "kind": pl.coalesce(_name, pl.col("events").str.extract(r'"name": "([^"]*)"')),
            "user": first("actor.email"),
            # Calendar, Chat and the others use the same short names for things that are no files.
            "action": pl.when(
                pl.col("id.applicationName").is_in(["drive", "login", "admin", "user_accounts", "saml"])
            ).then(_action),
            "id": pl.concat_str("id.time", "id.uniqueQualifier", _name, separator="/"),
            "address": first("ipAddress"),
            "target": pl.coalesce(_parameter("doc_title"), _parameter("USER_EMAIL")),
            "outcome": label(((_name == "login_failure") | ((_action == "mfa") & _challenge_failed), "failure")),
            "category": label(
                (_opened_to.is_in(["people_with_link", "public_on_the_web"]), "anonymous"),
                (_shared & (_parameter("visibility_change") == "external"), "external"),
            ),
            "ignored": label((pl.col("actor.callerType").is_in(["KEY", "APPLICATION"]), "a service account")),
        },
        steps={
            "_name": _names.list.min().replace_strict(dict(enumerate(ACTIONS)), default=None, return_dtype=pl.String),
            "_action": _name.replace_strict(ACTIONS, default=None, return_dtype=pl.String),
        },
    )
]
