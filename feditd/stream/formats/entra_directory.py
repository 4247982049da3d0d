"""Operations on Microsoft Entra's directory, which both its own audit log and that of Microsoft 365 report."""

import re

from feditd.stream.formats.base import listed
from feditd.stream.formats.parameters import Act, as_detail, objects

_ACTS = listed(
    {
        "account_change": """Add user, Update user, Delete user, Hard Delete user, Restore user, Reset user password,
            Change user password, Change user license, Set force change user password, Disable account, Enable account,
            Add service principal, Reset password (by admin), Reset password (self-service),
            Change password (self-service), Invite external user, Enable Strong Authentication,
            Delete application password for user, User changed default security info""",
        "account_change credential": """Add service principal credentials, Create application password for user""",
        "account_change mfa_added": """User registered security info, Admin registered security info,
            User updated security info, Admin updated security info""",
        "account_change mfa_removed": """Disable Strong Authentication, User deleted security info,
            Admin deleted security info""",
        "permission_change": """Add member to group, Remove member from group, Add owner to group,
            Remove owner from group, Add app role assignment grant to user, Add app role assignment to group,
            Remove app role assignment from user, Add owner to application, Add owner to service principal,
            Remove delegated permission grant, Remove OAuth2PermissionGrant, Add role definition,
            Update role definition, Remove app role assignment from service principal, Add partner to company""",
        "permission_change consent": """Consent to application, Add delegated permission grant,
            Add OAuth2PermissionGrant, Add app role assignment to service principal""",
        "privilege_use secret": "Read BitLocker key, Recover device local administrator password",
        "download export": """Download users - finished (bulk), Download groups - finished (bulk),
            Download group members - finished (bulk), Download role assignments - finished (bulk)""",
        "tamper": "Delete conditional access policy",
    }
)
# Reads, the steps that lead up to an act, and what the directory does by itself after one.
_NO_CHANGE = re.compile(
    r"^(?:get|list|view|read|validate|verify|evaluate|issue|federate|check|export$|import$|synchroniz|process )|_get"
    r"|stsrefreshtokenvalidfrom|flow activity progress|^user (?:started|cancel+ed|reviewed|registered all)"
    r"|^update device$|passwordprofile|\(bulk\)| requested\b|approval|alert"
)
_ROLE_GRANT = re.compile(r"add (?:eligible |scoped )?member to role|add role assignment")
_ROLE_WITHDRAWAL = re.compile(r"remove (?:eligible |scoped )?member from role|remove role assignment")
_PRIVILEGED_ROLE = re.compile(r"(?i)admin|privileged|global|partner tier|synchronization|directory writers")
_SECOND_FACTORS = re.compile(r"StrongAuthentication(?:Requirement|Method)")
_NOT_TELLING = re.compile(r"Included.Updated.Properties|TargetId|ActorId|SPN$|AssignedPlan|AssignedLicense")
_EMPTY = ("", "[]")


def directory_act(operation: str, modified: str, more: str) -> Act:
    """`modified` is JSON that holds the changed properties, and `more` the record's additional details."""
    name, changes = " ".join(operation.lower().split()), _changes(modified)
    said = [
        (key, f"(was {old})" if old and not new else new)
        for key, (old, new) in changes.items()
        if not _NOT_TELLING.match(key)
    ]
    if plans := _newly_disabled_plans(changes, more):
        said.insert(0, ("DisabledPlans", f"[{','.join(plans)}]"))
    if "certificates and secrets management" in name:
        old, new = changes.get("KeyDescription", ("", "?"))
        added = new == "?" or set(_key_ids(new)) - set(_key_ids(old))
        act: str | None = "account_change credential" if added else "account_change"
    elif _ROLE_GRANT.match(name) and " requested" not in name:
        role = changes.get("Role.DisplayName", ("", ""))[1] or _role_among_targets(modified)
        said += [("Role.DisplayName", role)] if role else []
        is_privileged = "pim activation" not in name and _PRIVILEGED_ROLE.search(role)
        act = "permission_change privileged" if is_privileged else "permission_change"
    elif _ROLE_WITHDRAWAL.match(name):
        act = "permission_change"
    elif any("ADVANCED_AUDITING" in plan for plan in plans):
        act = "tamper audit"
    elif name == "update user":
        act = _change_of_factors(changes) or "account_change"
    else:
        act = _ACTS.get(name) or (None if _NO_CHANGE.search(name) else "config_change")
    return Act(act, as_detail(said))


def _changes(modified: str) -> dict[str, tuple[str, str]]:
    """Return each property's old and new value. Elastic makes the names keys, with underscores for their dots."""
    changes, above = {}, ""
    for found in objects(modified):
        values = {key.lower().replace("_", ""): value for key, value in found.items()}
        if "newvalue" in values or "oldvalue" in values:
            name = values.get("name") or values.get("displayname") or above.replace("_", ".")
            changes[name] = values.get("oldvalue", ""), values.get("newvalue", "")
        above = next(reversed(found))
    return changes


def _role_among_targets(targets: str) -> str:
    return next((one.get("displayName", "") for one in objects(targets) if one.get("type") == "Role"), "")


def _key_ids(description: str) -> list[str]:
    return re.findall(r"KeyIdentifier=([\w-]+)", description)


def _change_of_factors(changes: dict[str, tuple[str, str]]) -> str | None:
    factors = [
        (old not in _EMPTY, new not in _EMPTY) for key, (old, new) in changes.items() if _SECOND_FACTORS.match(key)
    ]
    if (True, False) in factors:
        return "account_change mfa_removed"
    return "account_change mfa_added" if (False, True) in factors else None


def _newly_disabled_plans(changes: dict[str, tuple[str, str]], more: str) -> list[str]:
    """A change of licences that is too long for the properties is in the details, escaped several times over."""
    old, new = changes.get("AssignedLicense", ("", ""))
    if not new and "AssignedLicense" in more:
        old, _, new = more.partition("AssignedLicense")[2].partition("AssignedPlan")[0].partition("NewValue")
    before, after = (
        dict.fromkeys(re.findall(r"\w+", " ".join(re.findall(r"DisabledPlans=\[([\w, ]*)", text))))
        for text in (old, new)
    )
    # A licence that is assigned with some plans off takes nothing away.
    return [plan for plan in after if plan not in before] if "SkuName" in old else []
