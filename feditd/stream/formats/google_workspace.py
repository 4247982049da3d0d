"""Google Workspace's Reports API: login, Drive, admin, tokens, Takeout, groups and user accounts."""

import re

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, listed, only
from feditd.stream.formats.parameters import Act, as_detail, interpret, interpreted, named_value, objects
from feditd.stream.formats.values import country, network

# One record may list several events, such as an edit beside a share. The one listed first here counts.
ACTS = listed(
    {
        "tamper": "toggle_service_enabled, delete_alert, delete_rule, change_two_step_verification_enrollment",
        "tamper mfa_removed": "turn_off_2_step_verification",
        "mailbox_rule forward": "email_forwarding_out_of_domain, create_email_monitor",
        "permission_change privileged": "grant_admin_privilege, grant_delegated_admin_privileges, assign_role",
        "permission_change consent": "authorize_api_client_access, authorize, add_to_trusted_oauth2_apps",
        "permission_change": """unassign_role, revoke_admin_privilege, add_privilege, create_role, add_group_member,
            remove_group_member, change_acl_editors, shared_drive_membership_change, shared_drive_settings_change""",
        "account_change mfa_removed": """2sv_disable, unenroll_user_from_strong_auth, revoke_security_key,
            titanium_unenroll""",
        "account_change mfa_added": "2sv_enroll, passkey_enrolled, security_key_registered_for_user",
        "account_change": """create_user, delete_user, suspend_user, unsuspend_user, undelete_user, rename_user,
            change_password, password_edit, recovery_email_edit, recovery_phone_edit, recovery_secret_qa_edit""",
        "privilege_use export": "request_mailbox_dump, customer_takeout_created",
        "privilege_use": "create_data_transfer_request, transfer_document_ownership, email_log_search",
        "download export": """started_user_takeout, scheduled_user_takeout, downloaded_user_takeout,
            download_userlist_csv""",
        "download": "download, sync_item_content",
        "upload": "upload",
        "print": "print",
        "file_copy": "copy, source_copy",
        "file_write": "create",
        "share": "change_user_access, change_document_visibility, change_document_access_scope",
        "label_change lowered": "label_removed",
        "label_change": "label_added, label_field_changed",
        "file_delete": "delete, trash",
        "file_read": "view, preview",
        "search": "search",
        "logon remote": "login_success, login_failure",
        "logoff": "logout",
        "mfa": "login_verification, login_challenge",
    }
) | dict.fromkeys(("edit", "rename", "move", "untrash", "add_to_folder", "remove_from_folder"), "file_write")
_RANK = {name: rank for rank, name in enumerate(ACTS)}
_EVENT_NAME = "|".join(map(re.escape, ACTS))
# Calendar, Chat and the others use the same short names for things that are no files.
_APPLICATIONS = ["drive", "login", "admin", "user_accounts", "saml", "token", "takeout"]
_PLAIN = ["download", "upload", "print", "file_copy", "file_write", "file_delete", "file_read", "search", "logoff"]
_VALUES = ("value", "multiValue", "boolValue", "intValue")
_SHARES = ("permission_change", "share", "share external", "share anonymous")  # the widest last
_FOR_ANYONE = ("people_with_link", "public_on_the_web")
_SIGN_IN_SCOPE = re.compile(r"openid|email|profile|[^ ]{0,40}/(?:userinfo\.\w+|plus\.me|OAuthLogin)")
_SECOND_FACTOR = r"\b(?:google_\w+|idv_\w+|security_key\w*|backup_code|passkey|offline_otp|device_prompt)"
_SYNC_CLIENTS = ["947318989803", "691301496089"]  # Drive for desktop, and Backup and Sync before it
_NOT_TELLING = re.compile("doc_|primary_event|billable|owner|originating|actor_is|is_encrypted|scope_data")


def _events(text: str) -> list[tuple[str, dict[str, str]]]:
    """Return each event's name and parameters."""
    events: list[tuple[str, dict[str, str]]] = []
    for one in objects(text):
        value = next((one[key] for key in _VALUES if key in one), None)
        if value is not None and events:
            events[-1][1].setdefault(one.get("name", ""), value)
        elif "name" in one and not any(key.endswith("Value") for key in one):
            events.append((one["name"].lower(), {}))
    return events


def _share(name: str, given: dict[str, str], actor: str) -> str:
    new, whom = given.get("new_value"), given.get("target_user", "")
    if new in ("none", "private"):
        return "permission_change"
    if name != "change_user_access" and (
        new in _FOR_ANYONE or given.get("target_domain") == "all" or given.get("visibility") in _FOR_ANYONE
    ):
        return "share anonymous"
    is_stranger = given.get("visibility") == "shared_externally" and whom.partition("@")[2] not in actor
    return "share external" if given.get("visibility_change") == "external" or is_stranger else "share"


def _refined(name: str, text: str, actor: str) -> Act:
    events, done = _events(text), ACTS.get(name.lower(), "config_change")
    given = next((parameters for one, parameters in events if one == name.lower()), {})
    whom = [given.get(key, "") for key in ("email_forwarding_destination_address", "EMAIL_MONITOR_DEST_EMAIL")]
    if done == "share":
        shares = [(_share(*one, actor), one[1]) for one in events if ACTS.get(one[0]) == "share"]
        done = max((kind for kind, _ in shares), key=_SHARES.index, default=done)
        whom = [one.get("target_user", "") for kind, one in shares if kind != "permission_change"]
    elif done.startswith("permission_change"):
        whom = [given.get("USER_EMAIL", ""), given.get("target_user", "")]
    elif done == "mfa" and given.get("login_challenge_method") == "password":
        done = "logon remote"
    match name.lower():
        case "assign_role" if "admin" not in given.get("ROLE_NAME", "admin").lower():
            done = "permission_change"
        case "authorize" if all(map(_SIGN_IN_SCOPE.fullmatch, given.get("scope", "?").split(", "))):
            return Act(None)
        case "enforce_strong_authentication" | "allow_strong_authentication" if given.get("NEW_VALUE") == "false":
            done = "tamper mfa_removed"
    target = next(filter(None, map(given.get, ("doc_title", "USER_EMAIL", "app_name", "API_CLIENT_NAME"))), None)
    detail = as_detail((key, value) for key, value in given.items() if not _NOT_TELLING.match(key))
    return Act(done, detail, ";".join(dict.fromkeys(filter(None, whom))) or None, target)


_text, _application = pl.col("events"), pl.col("id.applicationName")
_name, _listed, _act, _detail = pl.col("_name"), pl.col("_listed"), pl.col("_act"), interpreted("detail")
_ranks = (
    _text.str.extract_all(rf'"name": "(?i-u:{_EVENT_NAME})"')
    .list.eval(pl.element().str.slice(len('"name": "')).str.strip_suffix('"').str.to_lowercase().replace_strict(_RANK))
    .list.min()
)
_downloaded = only(_listed == "download", _text)
_by_sync_client = named_value(_downloaded, "originating_app_id").is_in(_SYNC_CLIENTS) | (_name == "sync_item_content")
_of_sign_in = only(_act.is_in(["logon remote", "mfa"]), _detail)
_by_program = pl.col("actor.callerType").is_in(["KEY", "APPLICATION"])

REPORTS = Format(
    "google-workspace",
    ("id.applicationName", "id.time"),
    {
        "time": pl.col("id.time"),
        "kind": _name,
        "operation": pl.when(_application.is_in(["admin", "takeout"])).then(_name.str.to_uppercase()).otherwise(_name),
        "user": first(only(_by_program, first("actor.applicationInfo.applicationName", "actor.key")), "actor.email"),
        "actor_type": label((_by_program, "service")),
        **act(_act),
        "id": pl.concat_str("id.time", "id.uniqueQualifier", _name, separator="/"),
        "address": first("ipAddress"),
        "target": interpreted("target").fill_null(named_value(only(_listed.is_in(_PLAIN), _text), "doc_title")),
        "outcome": label(
            (
                (_name == "login_failure") | _of_sign_in.str.contains("(?i)challenge_status=[^;]*(?:fail|incorrect)"),
                "failure",
            )
        ),
        "factor": _of_sign_in.str.extract("login_challenge_method=([^;]*)").str.extract(_SECOND_FACTOR, 0),
        "country": country("networkInfo.regionCode"),
        "network": network(pl.col("networkInfo.ipAsn").str.extract("[0-9]+", 0)),
        "risk": label((_of_sign_in.str.contains("is_suspicious=true"), "medium")),
        "label": pl.col("resourceDetails").str.extract(r'"(?:selectionValue|badge)[^}]*?"displayName": "([^"]*)"'),
        "grantee": interpreted("grantee"),
        "detail": _detail,
    },
    steps={
        "_name": _ranks.replace_strict(dict(enumerate(ACTS)), default=None, return_dtype=pl.String).fill_null(
            _text.str.extract(r'"name": "([^"]*)"')
        ),
        "_listed": only(_application.is_in(_APPLICATIONS), _name)
        .replace_strict(ACTS, default=None, return_dtype=pl.String)
        .fill_null(label((_application == "admin", "config_change"))),
        "_interpreted": interpret(~_listed.is_in(_PLAIN), _refined, _name, _text, "actor.email"),
        "_act": pl.when(_by_sync_client & (named_value(_downloaded, "owner") == pl.col("actor.email")))
        .then(pl.lit("sync"))
        .when(_listed.is_in(_PLAIN))
        .then(_listed)
        .otherwise(interpreted("name")),
    },
)

FORMATS = [REPORTS]
