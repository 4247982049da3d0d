"""The Microsoft 365 audit log, as the Management Activity API and Purview's export give it, and Exchange's trace."""

import polars as pl

from feditd.stream.formats.base import Format, address, first, label, look_up, mail_addresses, whole
from feditd.stream.formats.entra import DENIED_MFA

ACTIONS = {
    "logon": "UserLoggedIn, UserLoginFailed, MailboxLogin, TeamsSessionStarted",
    "file_read": """FileAccessed, FileAccessedExtended, FilePreviewed, PageViewed, FileRead, FilePrinted,
        FileAccessedByUnallowedApp""",
    "file_write": """FileModified, FileModifiedExtended, FileCreated, FileRenamed, FileMoved, FileRestored,
        FileCheckedIn, FileSyncUploadedFull, ArchiveCreated, FileCreatedOnRemovableMedia, FileCreatedOnNetworkShare""",
    "file_copy": """FileCopied, FileCopiedToRemovableMedia, FileCopiedToNetworkShare,
        FileCopiedToRemoteDesktopSession""",
    "file_delete": """FileDeleted, FileRecycled, FileDeletedFirstStageRecycleBin, FileDeletedSecondStageRecycleBin,
        FileVersionsAllDeleted, FolderDeleted, FolderRecycled""",
    "download": "FileDownloaded, FileSyncDownloadedFull, FileDownloadedFromBrowser, SearchExportDownloaded",
    "upload": "FileUploaded, FileUploadedToCloud",
    "share": """SharingSet, SharingInvitationCreated, AnonymousLinkCreated, AnonymousLinkUpdated, CompanyLinkCreated,
        SecureLinkCreated, AddedToSecureLink, SharingLinkCreated, AddedToSharingLink""",
    "drive_connect": "RemovableMediaMount",
    "drive_disconnect": "RemovableMediaUnmount",
    "mail_send": "Send, SendAs, SendOnBehalf",
    "mail_read": "MailItemsAccessed, MessageBind",
    "mailbox_rule": """New-InboxRule, Set-InboxRule, Enable-InboxRule, UpdateInboxRules, New-TransportRule,
        Set-TransportRule""",
    "account_change": """Add user, Update user, Delete user, Restore user, Reset user password, Change user password,
        Change user license, Set force change user password, Disable account, Enable account, Add service principal,
        Add service principal credentials, Disable Strong Authentication, New-Mailbox, Remove-Mailbox, Set-Mailbox""",
    "permission_change": """Add member to role, Remove member from role, Add member to group, Remove member from group,
        Add owner to group, Add app role assignment grant to user, Add delegated permission grant,
        Consent to application, Add-MailboxPermission, Remove-MailboxPermission, Add-RecipientPermission,
        Add-MailboxFolderPermission, Add-RoleGroupMember, AddFolderPermissions, ModifyFolderPermissions, AddedToGroup,
        RemovedFromGroup, SiteCollectionAdminAdded, PermissionLevelModified, SharingInheritanceBroken, SharingRevoked,
        MemberAdded, MemberRemoved, MemberRoleChanged""",
    "privilege_use": "SearchStarted, SearchExported, New-ComplianceSearch, New-MailboxExportRequest, Search-Mailbox",
    "tamper": """Set-AdminAuditLogConfig, Set-MailboxAuditBypassAssociation, Remove-DlpCompliancePolicy,
        Remove-DlpComplianceRule, Remove-UnifiedAuditLogRetentionPolicy, Disable-AntiPhishRule,
        Disable-MalwareFilterRule, Disable-SafeAttachmentRule, Disable-SafeLinksRule,
        Delete conditional access policy""",
}
_CATEGORIES = {
    "to_removable": "FileCopiedToRemovableMedia, FileCreatedOnRemovableMedia",
    "anonymous": "AnonymousLinkCreated, AnonymousLinkUpdated",
    "external": "SharingInvitationCreated",
}
# Datacenter administrator, system, application, service principal, and the two kinds of policy.
NO_PERSON = ["3", "4", "5", "6", "7", "8"]


def _audit() -> Format:
    operation, action = pl.col("_operation"), pl.col("_action")
    steps = {"_operation": pl.col("Operation").str.strip_suffix("."), "_action": look_up(operation, ACTIONS)}
    error, parameters = first("ErrorNumber", "LogonError"), pl.col("Parameters")
    mailbox = operation == "Set-Mailbox"
    guest = (pl.col("TargetUserOrGroupType") == "Guest") | pl.col("TargetUserOrGroupName").str.contains("(?i)#ext#")
    # For a sign-in, the status says only that the request was handled.
    failed = pl.col("ResultStatus").is_in(["Failed", "Failure", "False"]) | (operation == "UserLoginFailed")
    failed |= (operation == "UserLoggedIn") & ~error.is_in(["0", "None"])
    sent = action == "mail_send"
    columns = {
        "time": pl.col("CreationTime"),
        "utc": pl.lit(True),
        "kind": operation,
        "user": first("UserId"),
        "action": label(
            ((action == "logon") & error.is_in(DENIED_MFA), "mfa"),
            (mailbox & parameters.str.contains("Forwarding(?:Smtp)?Address"), "mailbox_rule"),
            (mailbox & parameters.str.contains(r'AuditEnabled", "Value": "False'), "tamper"),
        ).fill_null(action),
        "id": pl.col("Id"),
        "host": first("DeviceName"),
        "address": address(first("ClientIP", "ClientIPAddress", "ActorIpAddress")),
        "target": pl.when(sent)
        .then(mail_addresses(pl.col("Item.Recipients"), pl.col("UserId")))
        .otherwise(first("TargetUrl", "TargetDomain", "ObjectId")),
        "size": pl.coalesce(whole("FileSizeBytes"), whole("FileSize"), whole("Item.SizeInBytes")),
        "attachments": pl.when(sent).then(pl.col("Item.Attachments").str.count_matches(r"\([0-9]+b\)").fill_null(0)),
        "outcome": label((failed, "failure")),
        "category": look_up(operation, _CATEGORIES).fill_null(label(((action == "share") & guest, "external"))),
        "ignored": label((pl.col("UserType").is_in(NO_PERSON), "a service account")),
    }
    return Format("microsoft-365", ("CreationTime",), columns, one_of=("Operation", "RecordType"), steps=steps)


# Exchange's message trace has one record for each recipient.
_TRACE = Format(
    "microsoft-365",
    ("SenderAddress", "RecipientAddress", "Received"),
    {
        "time": pl.col("Received"),
        "utc": pl.lit(True),
        "kind": pl.lit("message trace"),
        "user": first("SenderAddress"),
        "action": pl.lit("mail_send"),
        "id": pl.concat_str("MessageTraceId", "RecipientAddress", separator="/"),
        "address": first("FromIP"),
        "target": pl.col("RecipientAddress"),
        "size": whole("Size"),
    },
)

FORMATS = [_audit(), _TRACE]
