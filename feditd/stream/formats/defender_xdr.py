"""Microsoft Defender XDR's advanced hunting tables, exported or from the streaming API."""

import polars as pl

from feditd.stream.formats import commands, microsoft_365
from feditd.stream.formats.base import Format, act, first, label, listed, map_distinct, matches, only, renamed, whole
from feditd.stream.formats.parameters import member
from feditd.stream.formats.values import country, details
from feditd.stream.formats.windows import PRIVILEGED_SID, SYSTEM_SID, is_drive

_ACTS = listed(
    {
        "logon": "LogonSuccess, LogonFailed",
        "process_start": "ProcessCreated",
        "file_write": "FileCreated, FileModified, FileRenamed",
        "file_write to_removable": "RemovableStorageFileEvent",
        "file_read": "SensitiveFileRead",
        "drive_connect": "UsbDriveMounted, UsbDriveMount, PnpDeviceBlocked",
        "drive_disconnect": "UsbDriveUnmounted, UsbDriveUnmount",
        "print": "PrintJobBlocked",
        "web_visit": "ConnectionSuccess, BrowserLaunchedToOpenUrl",
        "account_change": "UserAccountCreated, UserAccountDeleted, UserAccountModified",
        "permission_change": "UserAccountAddedToLocalGroup, UserAccountRemovedFromLocalGroup",
        "config_change": "ScheduledTaskCreated, ServiceInstalled",
        "tamper": "TamperingAttempt",
        "tamper audit": "SecurityLogCleared",
    }
)
# In other records, the account is the one that something was done to.
_BY_ACCOUNT = ["logon", "process_start"]
_AT_THE_MACHINE = ["Interactive", "Unlock", "CachedInteractive"]

_type, _listed, _act = pl.col("ActionType"), pl.col("_listed"), pl.col("_act")
_more, _logon_type, _own = pl.col("AdditionalFields"), pl.col("LogonType"), pl.col("_own")
_by_system, _user = pl.col("_by_system"), pl.col("_user")
_networked = _logon_type.is_in(["Network", "NetworkCleartext"]).fill_null(False)
_of_device = only(_type.str.contains("^(?:Usb|Pnp|Removable)"), _more)
_is_drive = _act.str.starts_with("drive_")
_console = "console:" + pl.col("DeviceName").str.to_lowercase()
_verdict = member(_of_device, "RemovableStoragePolicyVerdict")
_from_cloud = first("RawEventData")
_is_mail = pl.col("RecipientEmailAddress").is_not_null() & pl.col("EmailDirection").is_not_null()


def _of_actor(*parts: str) -> pl.Expr:
    others = (above + part for above in ("RequestAccount", "InitiatingProcessAccount") for part in parts)
    return pl.when(_own).then(first(*(f"Account{part}" for part in parts))).otherwise(first(*others))


_TABLES = Format(
    "defender-xdr",
    ("Timestamp",),
    {
        "time": pl.col("Timestamp"),
        "utc": pl.lit(True),
        "kind": pl.coalesce(_type, label((_is_mail, "mail")), pl.lit("inventory or alert")),
        "operation": _type,
        "user": pl.coalesce(
            only(_is_mail, first("SenderFromAddress")),
            member(_from_cloud, "UserId"),
            only(_is_drive, _of_device).str.extract(r'"UserName\\*": ?\\*"([^"\\]+)'),
            only(~_by_system, _user),
        ),
        "user_domain": only(~_by_system, _of_actor("Domain")),
        "remember": only((_type == "LogonSuccess") & _logon_type.is_in(_AT_THE_MACHINE), _console),
        "recall": only(
            _is_drive & (_by_system | _user.is_null()) & ~_more.str.contains("UserName").fill_null(False), _console
        ),
        **act(_act),
        # A report's number is unique only together with its device and time.
        "id": pl.concat_str("ReportId", pl.col("DeviceId").fill_null(""), "Timestamp", separator="/"),
        "mail": only(_is_mail, pl.col("NetworkMessageId")),
        "host": pl.when(_networked).then(first("RemoteDeviceName")).otherwise(first("DeviceName")),
        "address": first(only(_listed == "logon", first("RemoteIP")), "IPAddress", "SenderIPv4"),
        "target": first(
            only(_is_mail, pl.col("RecipientEmailAddress")),
            only(_networked, pl.col("DeviceName")),
            "RemoteUrl",
            # The folder's path ends in the file's name in some tables, and not in others.
            pl.when(pl.col("FolderPath").str.ends_with(pl.col("FileName")))
            .then("FolderPath")
            .otherwise(pl.concat_str(first("FolderPath"), first("FileName"), separator="\\", ignore_nulls=True)),
            "ObjectName",
        ),
        "size": only(_listed.ne_missing("process_start"), whole("FileSize")),
        "attachments": whole("AttachmentCount"),
        "outcome": label(
            (
                _type.str.ends_with("Blocked") | (_verdict == "Deny") | (pl.col("DeliveryAction") == "Blocked"),
                "blocked",
            ),
            (_type == "LogonFailed", "failure"),
        ),
        "country": country(first("CountryCode", "Location")),
        "network": first("ISP", "Isp"),
        "device": first("DeviceId"),
        "client": first("UserAgent"),
        "label": first("SensitivityLabel"),
        "detail": details(LogonType=_logon_type, Command=pl.col("_purpose")),
        "ignored": label(
            (_logon_type.is_in(["Service", "Batch", "System"]), "a service or a scheduled task"),
            (_by_system & ~_is_drive, "a service account"),
            (_is_mail & (pl.col("EmailDirection") == "Inbound"), "mail from outside"),
        ),
    },
    one_of=("ActionType", "ReportId", "AlertId", "NetworkMessageId"),
    steps={
        "_listed": map_distinct(_type, lambda name: _ACTS.get(name) or microsoft_365.act_without_parameters(name)),
        "_purpose": commands.purpose(only(_type == "ProcessCreated", pl.col("ProcessCommandLine"))),
        "_own": _listed.is_in(_BY_ACCOUNT),
        "_user": _of_actor("Upn", "Name"),
        "_by_system": matches(_of_actor("Sid"), SYSTEM_SID).fill_null(False),
        "_act": pl.coalesce(
            commands.act_for(pl.col("_purpose")),
            label(
                (_is_mail, "mail_send"),
                ((_listed == "logon") & _networked, "logon network"),
                ((_listed == "logon") & _logon_type.str.contains("(?i)remote|:"), "logon remote"),
                ((_type == "FileCreated") & first("FileOriginUrl").is_not_null(), "download"),
                (
                    (_type == "PnpDeviceConnected")
                    & is_drive(member(_of_device, "ClassName"), member(_of_device, "DeviceId")),
                    "drive_connect",
                ),
                (
                    (_verdict == "Deny") & (member(_of_device, "RemovableStorageAccess") == "Write"),
                    "file_write to_removable",
                ),
                (
                    (_type == "UserAccountAddedToLocalGroup") & matches(member(_more, "GroupSid"), PRIVILEGED_SID),
                    "permission_change privileged",
                ),
            ),
            only((_listed != "web_visit") | first("RemoteUrl").is_not_null(), _listed),
        ),
    },
)


def _cloud_apps(above: str) -> Format:
    """This table holds Microsoft 365's own record."""
    sources = {name: f"{above}RawEventData.{name}" for name in microsoft_365.AUDIT.fields}
    return renamed(microsoft_365.AUDIT, (sources["CreationTime"], sources["Operation"]), sources, "defender-xdr")


FORMATS = [
    _cloud_apps("properties."),
    _cloud_apps(""),
    renamed(_TABLES, ("properties.Timestamp",), {name: f"properties.{name}" for name in _TABLES.fields}),
    _TABLES,
    # Sentinel's copies of the tables.
    renamed(
        _TABLES, ("ReportId", "TimeGenerated"), {name: name for name in _TABLES.fields} | {"Timestamp": "TimeGenerated"}
    ),
]
