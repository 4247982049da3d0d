"""The Microsoft 365 audit log, as the Management Activity API and Purview's export give it, and Exchange's trace."""

import re

import polars as pl

from feditd.stream.formats.base import (
    Format,
    act,
    address,
    first,
    label,
    listed,
    mail_addresses,
    map_distinct,
    only,
    renamed,
    whole,
)
from feditd.stream.formats.entra import MICROSOFT_SERVICE, sign_in_columns, sign_in_result
from feditd.stream.formats.entra_directory import directory_act
from feditd.stream.formats.exchange import command_act
from feditd.stream.formats.parameters import Act, interpret, interpreted, named_value
from feditd.stream.formats.values import GUID, details

_ACTS = listed(
    {
        "logon remote": "UserLoggedIn, UserLoginFailed, MailboxLogin",
        "logon": "TeamsSessionStarted",
        "file_read": """FileAccessed, FileAccessedExtended, FilePreviewed, PageViewed, FileRead, ViewReport,
            FileAccessedByUnallowedApp, FileCopiedToClipboard, SensitivityLabeledFileOpened""",
        "file_write": """FileModified, FileModifiedExtended, FileCreated, FileRenamed, FileMoved, FileRestored,
            FileCheckedIn, FileSyncUploadedFull, ArchiveCreated, FileCreatedOnNetworkShare""",
        "file_write to_removable": "FileCreatedOnRemovableMedia",
        "file_copy": "FileCopied, FileCopiedToNetworkShare, FileCopiedToRemoteDesktopSession",
        "file_copy to_removable": "FileCopiedToRemovableMedia, FileTransferredByBluetooth",
        "file_delete": """FileDeleted, FileRecycled, FileDeletedFirstStageRecycleBin, FileDeletedSecondStageRecycleBin,
            FileVersionsAllDeleted, FolderDeleted, FolderRecycled, SiteDeleted""",
        "download": "FileDownloaded, FileSyncDownloadedFull, FileDownloadedFromBrowser",
        "download export": """SearchExportDownloaded, ExportReport, ExportArtifact, ExportTile, DownloadReport,
            ExportDataflow, ExportToExcel, ExportForm""",
        "upload": "FileUploaded, FileUploadedToCloud",
        "print": "FilePrinted",
        "paste": "PastedToBrowser",
        "search": "SearchQueryPerformed, SearchQueryInitiatedExchange, SearchQueryInitiatedSharePoint",
        "label_change": """FileSensitivityLabelApplied, FileSensitivityLabelChanged, SensitivityLabelApplied,
            SensitivityLabelUpdated, SensitivityLabelChanged, SiteSensitivityLabelApplied,
            SiteSensitivityLabelChanged""",
        "label_change lowered": "FileSensitivityLabelRemoved, SensitivityLabelRemoved, SiteSensitivityLabelRemoved",
        "share": """SharingSet, CompanyLinkCreated, SecureLinkCreated, AddedToSecureLink, SharingLinkCreated,
            AddedToSharingLink, ShareReport, ShareDashboard""",
        "share anonymous": "AnonymousLinkCreated, AnonymousLinkUpdated, PublishToWebReport",
        "share external": "SharingInvitationCreated",
        "drive_connect": "RemovableMediaMount",
        "drive_disconnect": "RemovableMediaUnmount",
        "mail_send": "Send, SendAs, SendOnBehalf",
        "mail_read": "MailItemsAccessed, MessageBind",
        "permission_change": """AddFolderPermissions, ModifyFolderPermissions, RemoveFolderPermissions, AddedToGroup,
            RemovedFromGroup, SiteCollectionAdminAdded, SiteCollectionAdminRemoved, PermissionLevelAdded,
            PermissionLevelModified, SharingInheritanceBroken, SharingRevoked, MemberAdded, MemberRemoved,
            MemberRoleChanged, UpdateCalendarDelegation, CaseMemberAdded""",
        "permission_change privileged": "CaseAdminAdded",
        "privilege_use": "SearchStarted, SearchCreated, SearchPreviewed, PreviewItemDownloaded, PurviewSearchAdded",
        "privilege_use export": "SearchExported, ViewedSearchExported, PurviewSearchExportJobSubmitted",
        "config_change": """CreateFlow, EditFlow, AppInstalled, BotAddedToTeam, ConnectorAdded, TeamDeleted, CaseAdded,
            HoldRemoved, ExemptUserAgentSet, SendToConnectionAdded, AllowGroupCreationSet""",
    }
)
_COMMAND = re.compile(r"[a-z]+-\w+|updateinboxrules")
_SETTING = re.compile(
    r"\w*(?:policy|settings?|configuration)(?:changed|updated|modified|created|deleted|enabled|disabled)"
)
_DATACENTRE, _SYSTEM, _APPLICATIONS, _POLICIES, _AGENT = "3", "4", ["5", "6"], ["7", "8"], "11"  # kinds of user
# Sentinel and Graph name them.
_USER_TYPES = {"dcadmin": "3", "system": "4", "application": "5", "serviceprincipal": "6", "custompolicy": "7"}
_USER_TYPES |= {"systempolicy": "8", "agent": "11"}
_BLOCKING_MODES = ["2", "4", "Warn", "Block"]  # of Endpoint DLP; a warning that was overridden is 3
_STAY_SIGNED_IN = "50140"  # asked once every factor has passed; a script that is in need not answer
_LOWERED = ["2", "3", "LabelDowngraded", "LabelRemoved"]


def _act_of(operation: str) -> str | None:
    """Return the act, or `command` or `directory` if the record's parameters decide."""
    if known := _ACTS.get(operation):
        return known
    if _COMMAND.fullmatch(operation):
        return "command"
    return "directory" if " " in operation else "config_change" if _SETTING.fullmatch(operation) else None


def act_without_parameters(operation: str) -> str | None:
    kind = _act_of(operation)
    return _administration(kind, operation, "", "", "").name if kind in ("command", "directory") else kind


def _administration(kind: str, operation: str, parameters: str, modified: str, extended: str) -> Act:
    return command_act(operation, parameters) if kind == "command" else directory_act(operation, modified, extended)


def _audit() -> Format:
    operation, listed_act, done, user = pl.col("_operation"), pl.col("_listed"), pl.col("_act"), pl.col("UserId")
    user_type, result, sign_in = pl.col("_user_type"), sign_in_columns(pl.col("_result")), pl.col("_sign_in")
    in_directory = (listed_act == "directory") & (pl.col("RecordType").fill_null("8").str.contains("^8$|Directory$"))
    is_administration = (listed_act == "command") | in_directory
    of_sign_in, downloader = pl.col("_properties"), pl.col("_downloader")
    # OneDrive keeps someone's files under their address, with underscores for its punctuation.
    own_drive = "/personal/" + downloader.str.to_lowercase().str.replace_all(r"[.@]", "_") + "/"
    is_own = only(downloader.is_not_null(), pl.col("ObjectId")).str.to_lowercase().str.contains(own_drive, literal=True)
    by_sync_client = (operation == "FileSyncDownloadedFull") | (
        (operation == "FileDownloaded") & pl.col("UserAgent").str.starts_with("Microsoft SkyDriveSync")
    )
    number = pl.col("ErrorNumber").replace("0", None)
    is_in = (operation == "UserLoggedIn") & (number == _STAY_SIGNED_IN)
    error = only(~is_in.fill_null(False), first(number, pl.col("LogonError").replace("None", None)))
    is_lowered = pl.col("SensitivityLabelEventData.LabelEventType").is_in(_LOWERED)
    whom = pl.col("_whom")
    is_guest = (pl.col("TargetUserOrGroupType") == "Guest") | whom.str.contains("(?i)#ext#|^urn:spo:guest")
    steps = {
        "_operation": pl.col("Operation").str.strip_chars().str.strip_suffix("."),
        "_listed": map_distinct(operation, _act_of),
        "_user_type": map_distinct("UserType", lambda kind: _USER_TYPES.get(kind, kind)),
        "_sign_in": operation.is_in(["UserLoggedIn", "UserLoginFailed"]),
        "_downloader": only(by_sync_client, user),
        "_whom": first("TargetUserOrGroupName"),
        "_principal": only(user.str.starts_with("ServicePrincipal_"), pl.col("Actor")).str.extract(
            r'"ID": ?"([^"]+)", ?"Type": ?1\b'
        ),
        "_properties": only(sign_in, pl.col("ExtendedProperties")),
        # For a sign-in, the status says only that the request was handled.
        "_code": only(sign_in, error),
        "_interpreted": interpret(
            is_administration,
            _administration,
            listed_act,
            operation,
            pl.coalesce("Parameters", "OperationProperties"),
            "ModifiedProperties",
            "ExtendedProperties",
        ),
        "_result": sign_in_result(pl.col("_code")),
        "_request": named_value(of_sign_in, "RequestType"),
        "_act": pl.when(listed_act.is_in(["command", "directory"]))
        .then(interpreted("name"))
        .otherwise(
            pl.coalesce(
                result["act"],
                label(
                    (is_own, "sync"),
                    ((listed_act == "share") & is_guest, "share external"),
                    ((listed_act == "label_change") & is_lowered, "label_change lowered"),
                ),
                listed_act,
            )
        ),
    }
    sent, principal, is_address = done == "mail_send", pl.col("_principal"), user.str.contains("@", literal=True)
    by_application = user_type.is_in(_APPLICATIONS)
    application = first("AppAccessContext.ClientAppName", "ApplicationDisplayName", "ClientAppId", "AppId")
    by_microsoft = user_type.is_in([_DATACENTRE, _SYSTEM]) & (~is_address | user.str.ends_with("outlook.com"))
    columns = {
        "time": pl.col("CreationTime"),
        "utc": pl.lit(True),
        "kind": operation,
        "operation": operation,
        # An application that works in someone's mailbox is logged under their name.
        "user": first(principal, only(by_application & is_address, application), user),
        "recall": only(sign_in, "id:" + user.str.extract(GUID, 0)),
        "remember": only(sign_in & is_address, "id:" + pl.col("UserKey")),
        "actor_type": label((user_type == _AGENT, "agent"), (by_application | principal.is_not_null(), "service")),
        **act(done),
        "id": pl.when(pl.col("_code").is_null()).then("Id").otherwise(pl.concat_str("Id", "_code", separator="/")),
        "host": first("DeviceName"),
        "address": address(first("ClientIP", "ClientIPAddress", "ActorIpAddress")),
        "target": pl.when(sent)
        .then(mail_addresses(pl.col("Item.Recipients"), user))
        .otherwise(first("TargetUrl", "TargetDomain", only(sign_in, pl.col("ApplicationId")), "ObjectId")),
        "size": pl.coalesce(whole("FileSizeBytes"), whole("FileSize"), whole("Item.SizeInBytes")),
        "attachments": pl.when(sent).then(pl.col("Item.Attachments").str.count_matches(r"\([0-9]+b\)").fill_null(0)),
        "outcome": result["outcome"].fill_null(
            label(
                (pl.col("EnforcementMode").is_in(_BLOCKING_MODES), "blocked"),
                (pl.col("ResultStatus").is_in(["Failed", "Failure", "False"]), "failure"),
                (operation == "UserLoginFailed", "failure"),
            )
        ),
        "factor": label((pl.col("_request").is_in(["SAS:EndAuth", "SAS:ProcessAuth"]), "second factor")),
        "device": first(named_value(only(sign_in, pl.col("DeviceProperties")), "Id"), "MachineId", "MDATPDeviceId"),
        "client": first("UserAgent", named_value(of_sign_in, "UserAgent"), "ClientInfoString"),
        "label": first(
            "SensitivityLabelEventData.SensitivityLabelId",
            "SensitivityLabelEventData.OldSensitivityLabelId",
            "SensitivityLabelId",
        ),
        "grantee": pl.coalesce(
            interpreted("grantee"),
            only(in_directory & done.str.starts_with("permission_change"), first("ObjectId")),
            whom,
            first("Item.ParentFolder.MemberUpn"),
        ),
        "detail": interpreted("detail").fill_null(
            details(Error=pl.col("_code"), RequestType=pl.col("_request"), Rights="Item.ParentFolder.MemberRights")
        ),
        "ignored": label(
            (by_microsoft & principal.is_null() | user_type.is_in(_POLICIES), "a service account"),
            (principal.str.contains(MICROSOFT_SERVICE), "a service account"),
        ).fill_null(result["ignored"]),
    }
    return Format("microsoft-365", ("CreationTime",), columns, one_of=("Operation", "RecordType"), steps=steps)


AUDIT = _audit()
# Exchange's message trace has one record for each recipient.
TRACE = Format(
    "microsoft-365",
    ("SenderAddress", "RecipientAddress", "Received"),
    {
        "time": pl.col("Received"),
        "utc": pl.lit(True),
        "kind": pl.lit("message trace"),
        "operation": pl.lit("MessageTrace"),
        "user": first("SenderAddress"),
        "action": pl.lit("mail_send"),
        "mail": first("MessageTraceId", "MessageId"),
        "address": first("FromIP"),
        "target": pl.col("RecipientAddress"),
        "size": whole("Size"),
    },
)
_GRAPH_TRACE = {name: name[0].lower() + name[1:] for name in TRACE.fields}
_GRAPH_TRACE |= {"Received": "receivedDateTime", "MessageTraceId": "id"}

FORMATS = [AUDIT, TRACE, renamed(TRACE, ("senderAddress", "recipientAddress", "receivedDateTime"), _GRAPH_TRACE)]
