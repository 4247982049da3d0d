"""Exchange's and Purview's administrative commands, and mailbox rules, as Microsoft 365's audit log reports them."""

import re

from feditd.stream.formats.base import MAILBOX, listed
from feditd.stream.formats.parameters import Act, as_detail, objects

_ACTS = listed(
    {
        "account_change": "New-Mailbox, Remove-Mailbox, Set-Mailbox, Enable-Mailbox, Disable-Mailbox",
        "permission_change": """Remove-MailboxPermission, Remove-RecipientPermission, Remove-MailboxFolderPermission,
            Add-RoleGroupMember, Update-RoleGroupMember, Remove-RoleGroupMember, New-RoleGroup,
            New-ManagementRoleAssignment, Remove-ManagementRoleAssignment, Add-MailboxFolderPermission,
            Set-MailboxFolderPermission, Add-DistributionGroupMember, Remove-DistributionGroupMember""",
        "permission_change delegation": "Add-MailboxPermission, Add-RecipientPermission, Add-ADPermission",
        "permission_change privileged": "Add-eDiscoveryCaseAdmin, Update-eDiscoveryCaseAdmin",
        "privilege_use": "New-ComplianceSearch, Start-ComplianceSearch, New-ComplianceSearchAction, Search-Mailbox",
        "privilege_use export": "New-MailboxExportRequest",
        "tamper": """Set-AdminAuditLogConfig, Set-MailboxAuditBypassAssociation""",
        "tamper audit": "Remove-UnifiedAuditLogRetentionPolicy",
    }
)
_RULES = re.compile(r"(?:new|set|enable)-(?:inbox|transport|sweep)rule|updateinboxrules|(?:new|set)-journalrule")
_READS = re.compile(r"(?:get|test|validate|preview|write|resolve|measure|show|find|search-\w*auditlog)\b")
_PROTECTION = re.compile(r"antiphish|malwarefilter|safeattachment|safelinks|hostedcontentfilter|atp|protectionalert")
_FORWARDS = re.compile(
    r"(?i)forward(?:to|asattachmentto|ing(?:smtp)?address)|redirect(?:message)?to|(?:blind)?copyto|addtorecipients"
    r"|journalemailaddress"
)
_GRANTEES = re.compile(r"(?i)user|trustee|members?|grantsendonbehalfto|securitygroup")
_DELETES = re.compile(r"(?i)(?:soft)?deletemessage")
# Folders that people rarely look into.
_OUT_OF_SIGHT = re.compile(
    r"(?i)(?:^|[\\:/] ?)(?:rss\b.*|conversation history|deleted items|junk.*|notes|archive|\W*)$"
)
_PRIVILEGED_ROLE = re.compile(
    r"(?i)organization ?management|impersonation|ediscovery|discovery management|import export|role management|admin"
    r"|mailbox search"
)
_MAILBOX = re.compile(rf"(?<![\w.+'-]){MAILBOX}")
_NOTHING = ("", "$null", "{}", "[]")
_SWITCH = re.compile(r'(?:^|\s)-(\w+)(?:[ :]+("[^"]*+"|\([^()]*+\)|[^\s-]\S*))?')
_SHORTEST_AUDIT_DAYS = 90  # Exchange's default


def command_act(operation: str, parameters: str) -> Act:
    name, given = operation.lower(), _parameters(parameters)
    values = {key.lower(): value.lower().removeprefix("$") for key, value in given.items()}
    grantees = [value for key, value in given.items() if _GRANTEES.fullmatch(key) and value not in _NOTHING]
    if _RULES.fullmatch(name) or (name == "set-mailbox" and any(map(_FORWARDS.fullmatch, given))):
        act, grantees = _rule(given)
    else:
        act = _weakening(name, values) or _grant(name, values) or _ACTS.get(name) or "config_change"
        grantees = grantees if act.startswith("permission_change") else []
    return Act(None if _READS.match(name) else act, as_detail(given.items()), ";".join(grantees) or None)


def _parameters(text: str) -> dict[str, str]:
    """Exchange lists names and values, Elastic makes an object of those, and Purview gives a command line."""
    if text.lstrip().startswith("["):
        return {one["Name"]: one.get("Value", "") for one in objects(text) if "Name" in one}
    if text.lstrip().startswith("{"):
        return {key: value for one in objects(text) for key, value in one.items()}
    return {key: value.strip("\"'()") or "True" for key, value in _SWITCH.findall(text)}


def _rule(given: dict[str, str]) -> tuple[str, list[str]]:
    """Return what a rule does, and whom it forwards to. Outlook's own rules have all their actions in one text."""
    actions = given.get("RuleActions", "")
    to = [value for key, value in given.items() if _FORWARDS.fullmatch(key) and value not in _NOTHING]
    to += [actions] if re.search("(?i)forward|redirect", actions) else []
    deletes = any(_DELETES.fullmatch(key) and value.lower() == "true" for key, value in given.items())
    folder = given.get("MoveToFolder")
    hides = deletes or (folder and _OUT_OF_SIGHT.search(folder[-100:])) or re.search(r"(?i)\bdelete|\brss\b", actions)
    category = "_and_".join(word for word, does in (("forward", to), ("hide", hides)) if does)
    boxes = (box for value in to for box in _MAILBOX.findall(value) or [value] * (value != actions))
    return f"mailbox_rule {category}".strip(), list(dict.fromkeys(boxes))


def _weakening(name: str, values: dict[str, str]) -> str | None:
    verb, _, noun = name.partition("-")
    days = re.match(r"(\d{1,6})(?:\.|$)|(?=\d+:)", values.get("auditlogagelimit", ""))
    if (
        "false" in map(values.get, ("auditenabled", "unifiedauditlogingestionenabled", "adminauditlogenabled"))
        or "true" in map(values.get, ("auditbypassenabled", "auditdisabled"))
        or (days and int(days[1] or 0) < _SHORTEST_AUDIT_DAYS)
    ):
        return "tamper audit"
    if "true" in map(values.get, ("unifiedauditlogingestionenabled",)) or values.get("auditbypassenabled") == "false":
        return "config_change"
    turned_off = verb == "set" and (
        values.get("disabled") == "true"
        or "false" in map(values.get, ("enabled", "blockaccess"))
        or values.get("mode", "").startswith(("disable", "test"))
    )
    if verb in ("remove", "disable") or turned_off:
        return "tamper dlp" if noun.startswith("dlp") else "tamper" if _PROTECTION.search(noun) else None
    return None


def _grant(name: str, values: dict[str, str]) -> str | None:
    if name == "set-mailbox" and values.get("grantsendonbehalfto", "") not in _NOTHING:
        return "permission_change delegation"
    if name in ("add-mailboxfolderpermission", "set-mailboxfolderpermission"):
        is_calendar = re.search("[ck]alend|agenda", values.get("identity", ""))
        return None if is_calendar or values.get("accessrights") == "none" else "permission_change delegation"
    if name in ("add-rolegroupmember", "update-rolegroupmember", "new-rolegroup", "new-managementroleassignment"):
        role = " ".join(values.get(key, "") for key in ("identity", "role", "roles"))
        return "permission_change privileged" if _PRIVILEGED_ROLE.search(role) else None
    if name == "new-compliancesearchaction" and values.get("export") == "true":
        return "privilege_use export"
    return None
