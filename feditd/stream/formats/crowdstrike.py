"""CrowdStrike Falcon: the sensors' events from Falcon Data Replicator, and the console's from Event Streams."""

import polars as pl

from feditd.stream.formats import commands
from feditd.stream.formats.base import NOBODY, Format, act, first, label, listed, map_distinct, matches, only, whole
from feditd.stream.formats.values import details
from feditd.stream.formats.windows import AT_THE_MACHINE, NO_PERSON, OVER_THE_NETWORK, REMOTE, SYSTEM_SID

_ACTS = listed(
    {
        "logon": "UserLogon, UserLogonFailed2",
        "logoff": "UserLogoff",
        "process_start": "ProcessRollup2",
        "drive_connect": "DcUsbDeviceConnected, DcUsbDeviceBlocked, RemovableMediaVolumeMounted",
        "drive_disconnect": "DcUsbDeviceDisconnected",
        "file_delete": "FileDeleteInfo, ExecutableDeleted",
        "tamper audit": "EventLogCleared",
    }
)
_MASS_STORAGE = ["8", "08"]  # USB's class

_name, _listed, _act, _type = pl.col("event_simpleName"), pl.col("_listed"), pl.col("_act"), pl.col("LogonType")
_user, _sid, _console = pl.col("_user"), first("UserSid"), "console:" + pl.col("aid")
_networked, _by_system = _type.is_in(OVER_THE_NETWORK).fill_null(False), pl.col("_by_system")
_described = pl.concat_str(
    "DevicePropertyDeviceDescription", "DevicePropertyClassName", "DeviceInstanceId", ignore_nulls=True
)
_is_other_device = _name.str.starts_with("DcUsb") & ~(
    pl.col("DeviceUsbClass").is_in(_MASS_STORAGE).fill_null(False)
    | _described.str.contains("(?i)storage|USBSTOR|disk|WPD")
    | (_described == "") & pl.col("DeviceUsbClass").is_null()
)
_on_removable = _act.str.contains("^drive_|removable$")
_at_the_machine = _type.is_in(AT_THE_MACHINE)

_SENSOR = Format(
    "crowdstrike",
    ("event_simpleName",),
    {
        "time": first("ContextTimeStamp", "timestamp", "@timestamp"),
        "kind": _name,
        "operation": _name,
        "user": only(~_by_system, _user),
        "user_domain": first("LogonDomain"),
        # Most events give only a SID, and those about a drive not even that.
        "remember": pl.concat_str(
            only(_user.is_not_null() & _name.is_in(["UserLogon", "UserIdentity"]), "id:" + _sid),
            only(_name.is_in(["UserLogon", "UserLogoff"]) & _at_the_machine, _console),
            separator="\n",
            ignore_nulls=True,
        ),
        "remembered": label((_name == "UserLogoff", NOBODY)),
        "recall": only(
            _act.is_not_null() & (_user.is_null() | _by_system),
            pl.coalesce(only(~_by_system, "id:" + _sid), only(_on_removable, _console)),
        ),
        **act(_act),
        "id": pl.col("id"),
        "host": pl.when(_networked).then(first("ClientComputerName")).otherwise(first("ComputerName")),
        "address": first("RemoteAddressIP4", "RemoteAddressIP6"),
        "target": first(only(_networked, first("ComputerName", "aid")), "TargetFileName", "ImageFileName"),
        "size": whole("Size"),
        "outcome": label((_name.str.ends_with("Blocked"), "blocked"), (_name == "UserLogonFailed2", "failure")),
        "device": pl.col("aid"),
        "detail": details(LogonType=_type, Command=pl.col("_purpose")),
        "ignored": label(
            (_type.is_in(NO_PERSON), "a service or a scheduled task"),
            (_by_system & ~_on_removable, "a service account"),
            (_networked & (_listed == "logoff"), "the end of a logon over the network"),
            (pl.col("SubStatus") == str(0xC0000064), "an account that does not exist"),
        ),
    },
    steps={
        "_listed": map_distinct(_name, lambda name: "file_write" if name.endswith("written") else _ACTS.get(name)),
        "_purpose": commands.purpose(only(_name == "ProcessRollup2", pl.col("CommandLine"))),
        "_user": first("UserPrincipal", "UserName"),
        "_by_system": matches(_sid, SYSTEM_SID).fill_null(False),
        "_act": pl.coalesce(
            commands.act_for(pl.col("_purpose")),
            label(
                ((_listed == "logon") & _networked, "logon network"),
                ((_listed == "logon") & _type.is_in(REMOTE), "logon remote"),
                ((_listed == "file_write") & (pl.col("IsOnRemovableDisk") == "1"), "file_write to_removable"),
            ),
            only(~_is_other_device, _listed),
        ),
    },
)

_CONSOLE_ACTS = listed(
    {
        "logon remote": "userAuthenticate, saml2Assert",
        "mfa": "twoFactorAuthenticate",
        "account_change": "createUser, deleteUser, activateUser, changePassword, confirmResetPassword",
        "account_change credential": "CreateAPIClient, ResetAPIClientSecret",
        "account_change mfa_removed": "resetAuthSecret",
        "permission_change": "grantUserRoles, revokeUserRoles, updateUserRoles",
        "privilege_use": "RemoteResponseSessionStartEvent",
        "privilege_use secret": "reveal_uninstall_token",
        "tamper": "disable_policy, delete_policy, create_exclusion, hide_host_requested",
        "config_change": "create_policy, update_policy, enable_policy, update_exclusion, containment_requested",
    }
)
_operation, _who = first("event.OperationName", "metadata.eventType"), first("event.UserId", "event.UserName")

_CONSOLE = Format(
    "crowdstrike",
    ("metadata.eventCreationTime", "metadata.eventType"),
    {
        "time": pl.col("metadata.eventCreationTime"),
        "kind": _operation,
        "operation": _operation,
        "user": _who,
        "actor_type": label((_who.str.starts_with("api-client-id:"), "service")),
        **act(map_distinct(_operation, _CONSOLE_ACTS.get)),
        "id": pl.concat_str("metadata.eventCreationTime", "metadata.offset", separator="/"),
        "address": first("event.UserIp"),
        "target": first("event.HostnameField", "event.ServiceName"),
        "outcome": label((pl.col("event.Success") == "false", "failure")),
    },
)

FORMATS = [_SENSOR, _CONSOLE]
