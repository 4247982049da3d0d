"""A simulated company's events, written as the products of a real one would log them."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import polars as pl

from feditd.simulator.activities import DOMAIN

Record = dict[str, Any]

# Category, type and action.
_ECS = {
    "logon": ("authentication", "start", "logged-in"),
    "logon remote": ("authentication", "start", "vpn-logged-in"),
    "logoff": ("authentication", "end", "logged-out"),
    "mfa": ("authentication", "info", "mfa-challenge"),
    "privilege_use": ("iam", "admin", "privileged-operation"),
    "account_change": ("iam", "user", "modified-user-account"),
    "permission_change": ("iam", "group", "added-member-to-group"),
    "tamper": ("configuration", "change", "audit-log-cleared"),
    "process_start": ("process", "start", "exec"),
    "drive_connect": ("host", "change", "usb-connected"),
    "drive_disconnect": ("host", "change", "usb-disconnected"),
    "file_read": ("file", "access", "open"),
    "file_write": ("file", "change", "modification"),
    "file_delete": ("file", "deletion", "deletion"),
    "file_copy": ("file", "creation", "copied"),
    "file_copy to_removable": ("file", "creation", "copied-to-removable-media"),
    "download": ("web", "access", "file-downloaded"),
    "upload": ("web", "access", "file-uploaded"),
    "share": ("file", "change", "shared"),
    "share external": ("file", "change", "shared-externally"),
    "share anonymous": ("file", "change", "anonymous-link-created"),
    "mail_send": ("email", "info", "sent"),
    "mail_read": ("email", "access", "opened"),
    "mailbox_rule": ("configuration", "change", "inbox-rule-created"),
    "web_visit": ("web", "access", "allowed"),
}
# Workload, record type and operation. The audit log has no logoffs, programs or web visits.
_MICROSOFT_365 = {
    "logon": ("AzureActiveDirectory", 15, "UserLoggedIn"),
    "logon failed": ("AzureActiveDirectory", 15, "UserLoginFailed"),
    "mfa failed": ("AzureActiveDirectory", 15, "UserLoginFailed"),
    "privilege_use": ("SecurityComplianceCenter", 24, "SearchStarted"),
    "account_change": ("AzureActiveDirectory", 8, "Update user."),
    "permission_change": ("AzureActiveDirectory", 8, "Add member to group."),
    "tamper": ("Exchange", 1, "Set-AdminAuditLogConfig"),
    "drive_connect": ("Endpoint", 63, "RemovableMediaMount"),
    "drive_disconnect": ("Endpoint", 63, "RemovableMediaUnmount"),
    "file_read": ("SharePoint", 6, "FileAccessed"),
    "file_write": ("SharePoint", 6, "FileModified"),
    "file_delete": ("SharePoint", 6, "FileRecycled"),
    "file_copy": ("SharePoint", 6, "FileCopied"),
    "file_copy to_removable": ("Endpoint", 63, "FileCopiedToRemovableMedia"),
    "download": ("SharePoint", 6, "FileDownloaded"),
    "upload": ("Endpoint", 63, "FileUploadedToCloud"),
    "share": ("SharePoint", 14, "SharingSet"),
    "share anonymous": ("SharePoint", 14, "AnonymousLinkCreated"),
    "mail_send": ("Exchange", 2, "Send"),
    "mail_read": ("Exchange", 50, "MailItemsAccessed"),
    "mailbox_rule": ("Exchange", 1, "New-InboxRule"),
}


def as_ecs(events: pl.DataFrame) -> bytes:
    """Return JSON Lines in the Elastic Common Schema."""
    return _write(events, _ecs)


def as_microsoft_365(events: pl.DataFrame) -> bytes:
    """Return the Microsoft 365 audit log as JSON Lines, without the events that it would not record."""
    return _write(events, _microsoft_365)


def _write(events: pl.DataFrame, spell: Callable[[Record], Record | None]) -> bytes:
    records = filter(None, map(spell, events.iter_rows(named=True)))
    return b"".join(msgspec.json.encode(_filled(record)) + b"\n" for record in records)


def _filled(record: Record) -> Record:
    members = ((key, _filled(value) if isinstance(value, dict) else value) for key, value in record.items())
    return {key: value for key, value in members if value not in (None, {}, [])}


def _stamp(event: Record) -> str:
    return f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%dT%H:%M:%S}"


def _ecs(event: Record) -> Record:
    category, kind, action = _ECS.get(f"{event['action']} {event['category']}", _ECS[event["action"]])
    target, size = event["target"], event["size"]
    details: dict[str, Record] = {
        "process": {"process": {"name": target}},
        "file": {"file": {"path": target, "size": size}},
        "web": {"url": {"full": target}, "file": {"size": size}},
        "email": {
            "email": {
                "to": {"address": target and target.split(";")},
                "attachments": [{"file": {"name": f"{number}.docx"}} for number in range(event["attachments"] or 0)],
            },
            "file": {"size": size},
        },
    }
    outcome = "failure" if event["failed"] else "success"
    return {
        "@timestamp": _stamp(event) + ".000Z",
        "ecs": {"version": "8.11.0"},
        "event": {"kind": "event", "id": event["id"], "category": [category], "type": [kind], "action": action}
        | {"outcome": outcome},
        "user": {"name": event["user"], "domain": "CORP"},
        "host": {"name": event["host"]},
        "source": {"ip": event["address"]},
        **details.get(category, {}),
    }


def _microsoft_365(event: Record) -> Record | None:
    action, target = event["action"], event["target"]
    detail = "failed" if event["failed"] else event["category"]
    if not (found := _MICROSOFT_365.get(f"{action} {detail}", _MICROSOFT_365.get(action))):
        return None
    workload, record_type, operation = found
    record = {
        "CreationTime": _stamp(event),
        "Id": event["id"],
        "Operation": operation,
        "RecordType": record_type,
        "Workload": workload,
        "UserType": 0,
        "UserId": f"{event['user']}@{DOMAIN}",
        "ClientIP": event["address"],
        "DeviceName": event["host"] if workload == "Endpoint" else None,
        "ErrorNumber": ("500121" if action == "mfa" else "50126") if event["failed"] else None,
        "TargetUserOrGroupType": "Guest" if detail == "external" else None,
    }
    if action != "mail_send":
        return record | {"TargetUrl" if action == "upload" else "ObjectId": target, "FileSizeBytes": event["size"]}
    attached = [f"{number}.docx ({event['size'] or 0}b)" for number in range(event["attachments"] or 0)]
    recipients = [{"Address": address} for address in target.split(";")]
    item = {"Recipients": recipients, "Attachments": "; ".join(attached) or None, "SizeInBytes": event["size"]}
    return record | {"Item": item}
