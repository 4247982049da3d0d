"""Windows Security and Sysmon events, as Winlogbeat, NXLog, Splunk and EVTX converters write them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from feditd.stream.formats import commands
from feditd.stream.formats.base import NOBODY, Format, act, address, first, label, look_up, map_distinct, matches, only
from feditd.stream.formats.values import details

_ACTS = {
    "logon": "4624, 4625, 4768, 4771, 4776, 4778",
    "logoff": "4634, 4647, 4779",
    "privilege_use": "4648, 4672, 4673, 4674",
    "privilege_use secret": "5376",
    "account_change": "4720, 4722, 4723, 4724, 4725, 4726, 4738, 4767, 4781, 4794",
    "permission_change": """4670, 4704, 4705, 4717, 4718, 4727, 4728, 4729, 4730, 4731, 4732, 4733, 4734, 4735, 4737,
        4754, 4755, 4756, 4757, 4758, 4764, 4765, 4766""",
    "tamper audit": "1102, 4719, eventlog 104",
    "config_change": "4697, 4698, 4699, 4702, 4706, 4707, 4713, 4716, 4739, 5136, 5137, 5141",
    "process_start": "4688, sysmon 1",
    "print": "printservice 307",
    "drive_connect": "6416",
    "file_access": "4663, 5145",
    "file_write": "sysmon 11",
    "file_delete": "sysmon 23, sysmon 26",
}
# Elsewhere the target is the account that something was done to, and the subject is who did it.
_TARGET_ACTS = ["4624", "4625", "4634", "4647", "4768", "4769", "4771", "4776"]
_KERBEROS = ["4768", "4769", "4771"]  # logged on a domain controller, which is not where the person sits
_JOINED_GROUP = ["4728", "4732", "4756"]
_WRITE_DATA, _READ_DATA, _DELETE = 0x6, 0x1, 0x10000
_NO_SUCH_USER = ["0xc0000064", "0x6"]  # and often a password that was typed as the name
_RC4 = "0x17"  # the cipher that is asked for to crack a service's password
_REPLICATION = "(?i)1131f6a[ad]-9c07-11d1-f79f-00c04fc2dcd2"  # the right to copy the directory, with its passwords
AT_THE_MACHINE, OVER_THE_NETWORK, REMOTE, NO_PERSON = ["2", "7", "11", "13"], ["3", "8"], ["10", "12"], ["0", "4", "5"]
# Windows translates the names of its own accounts and groups, but not their SIDs.
SYSTEM_SID = r"^(?:%\{)?S-1-5-(?:7|17|18|19|20|(?:8[0-4]|90|96)-[0-9-]+)\}?$"
PRIVILEGED_SID = r"S-1-5-(?:32-(?:544|548|549|551)|21-[0-9-]+-(?:512|518|519|520|526|527))\}?$"
_PRIVILEGED_GROUP = (
    r"(?i)^(?:administrators|(?:domain|enterprise|schema) admins|dnsadmins|(?:account|backup) operators)$"
)
# Some shippers give the task and the keywords only as translated text.
_REMOVABLE_STORAGE = (
    "(?i)^12812$|removable|wechsel|amovible|extra[ií]ble|rimovibil|remov[ií]vel|verwisselba|flyt+bar|siirrettä|wymienn"
    "|vyměniteln|cserélhető|labilir|съ[её]мн|знімн|リムーバブル|可移动|卸除式|抽取式|이동식"
)
_AUDIT_FAILURE = (
    "(?i)failure|^0x801|^-92188|gescheitert|fehl|échec|error|errore|non riuscit|falha|mislukt|misslyck|mislykk"
    "|niepowodz|selhání|neúspě|sikertelen|başar.s.z|отказ|失敗|失败|실패"
)


def _provider(name: str) -> str:
    known = next((word for word in ("sysmon", "printservice") if word in name), None)
    if known or name.endswith("eventlog"):
        return f"{known or 'eventlog'} "
    return "" if "security" in name else f"{name} "


def _file_action(mask: str) -> str | None:
    try:
        rights = int(mask, 16)
    except ValueError:
        return {"delete": "file_delete"}.get(mask)
    actions = ((_DELETE, "file_delete"), (_WRITE_DATA, "file_write"), (_READ_DATA, "file_read"))
    return next((action for right, action in actions if rights & right), None)


def is_drive(device_class: pl.Expr, device: pl.Expr) -> pl.Expr:
    """Whether a new device is removable storage. One stick appears as several devices, of which one counts."""
    on_usb = device.str.contains(r"(?i)^USB\\")
    is_disk = (device_class == "DiskDrive") & device.str.contains(r"(?i)^(?:USB|SD\\|1394|SBP2)").fill_null(True)
    return is_disk | (device_class == "WPD") & on_usb.fill_null(True) | (device_class == "SCSIAdapter") & on_usb


def windows(signature: tuple[str, ...], find: Callable[[str], pl.Expr], system: Mapping[str, pl.Expr]) -> Format:
    """`find` finds a field of the event's own data. `system` has what every event has."""
    found: dict[str, pl.Expr] = {}

    def data(*names: str) -> pl.Expr:
        found.update({f"_data {name}": find(name) for name in names})
        return pl.coalesce(f"_data {name}" for name in names)

    code, listed, done, logon_type = pl.col("_code"), pl.col("_listed"), pl.col("_act"), data("LogonType")
    of_target, networked, computer = pl.col("_of_target"), pl.col("_networked"), pl.col("_computer")
    status, failed, by_system = pl.col("_status"), pl.col("_failed"), pl.col("_by_system")

    def of_actor(part: str, *others: str) -> pl.Expr:
        return pl.when(of_target).then(data(f"Target{part}")).otherwise(data(f"Subject{part}", *others))

    is_file = (data("ObjectType") == "File") & ~data("ShareName").str.ends_with("IPC$").fill_null(False)
    file_action = only(is_file, map_distinct(data("AccessMask"), _file_action))
    on_removable = matches(only(code == "4663", system["task"]), _REMOVABLE_STORAGE)
    group = only(listed == "permission_change", data("TargetUserName"))
    is_privileged = matches(data("TargetSid"), PRIVILEGED_SID) | matches(group, _PRIVILEGED_GROUP)
    is_remote = logon_type.is_in(REMOTE) | data("SessionName").str.starts_with("RDP")
    service = only((code == "4769") & (data("TicketEncryptionType") == _RC4), data("ServiceName"))
    steps = {
        "_code": (map_distinct(system["provider"], _provider).fill_null("") + system["code"]).replace(
            "eventlog 1102", "1102"
        ),
        "_computer": system["computer"],
        "_status": data("Status").str.to_lowercase(),
        "_purpose": commands.purpose(data("CommandLine")),
        "_networked": logon_type.is_in(OVER_THE_NETWORK).fill_null(False),
        "_listed": look_up(code, _ACTS),
        "_of_target": code.is_in(_TARGET_ACTS),
        "_failed": matches(system["keywords"], _AUDIT_FAILURE).fill_null(False)
        | code.is_in(["4625", "4771"])
        | (code.is_in(["4768", "4776"]) & ~status.str.contains("^(?:0x)?0+$")).fill_null(False),
        "_user": of_actor("UserName", "AccountName", "User", "Param3"),
        "_by_system": matches(of_actor("UserSid"), SYSTEM_SID).fill_null(False),
        "_act": pl.when(listed == "file_access")
        .then(pl.when(on_removable).then(file_action + " to_removable").otherwise(file_action))
        .when(listed == "drive_connect")
        .then(only(is_drive(data("ClassName"), data("DeviceId")), listed))
        .otherwise(
            pl.coalesce(
                only(listed == "process_start", commands.act_for(pl.col("_purpose"))),
                label(
                    ((listed == "logon") & is_remote, "logon remote"),
                    ((listed == "logon") & networked, "logon network"),
                    (code.is_in(_JOINED_GROUP) & is_privileged, "permission_change privileged"),
                    ((code == "4662") & data("Properties").str.contains(_REPLICATION), "privilege_use secret"),
                    (~service.str.contains(r"\$$|^krbtgt"), "privilege_use"),
                ),
                listed,
            )
        ),
    }
    user, is_connection, console = pl.col("_user"), done == "drive_connect", "console:" + computer.str.to_lowercase()
    unknown = status.is_in(_NO_SUCH_USER) | (data("SubStatus").str.to_lowercase() == _NO_SUCH_USER[0])
    objects = ("TargetFilename", "ObjectName", "RelativeTargetName", "TargetUserName", "ServiceName", "TaskName")
    columns = {
        "time": pl.coalesce(data("UtcTime") + "Z", system["time"]),
        "kind": "event " + code,
        "operation": code.str.strip_prefix("eventlog "),
        "user": only(~by_system, user),
        "user_domain": of_actor("DomainName", "AccountDomain"),
        # Windows reports a new device under its own account. It is taken for the act of whoever is logged on there.
        "remember": only((code == "4624") & logon_type.is_in(AT_THE_MACHINE) | (code == "4647"), console),
        "remembered": label((code == "4647", NOBODY)),
        "recall": only(is_connection & (by_system | user.str.ends_with("$")), console),
        **act(done),
        "id": pl.concat_str(computer, code, system["record"], separator="/"),
        "host": pl.when(code == "4776")
        .then(data("Workstation"))
        .when(networked)
        .then(data("WorkstationName"))
        .when(listed == "print")
        .then(data("Param4").str.strip_chars_start("\\"))
        .when(~code.is_in(_KERBEROS))
        .then(computer),
        "address": address(data("IpAddress", "ClientAddress")),
        "target": pl.when(listed == "process_start")
        .then(data("NewProcessName", "Image"))
        .when(networked)
        .then(computer)
        .when(~of_target)
        .then(data(*objects, "ObjectDN", "DeviceId", "Param2"))
        .otherwise(service),
        "size": only(listed == "print", data("Param7")),
        "outcome": label((failed, "failure")),
        "grantee": only(listed == "permission_change", data("MemberName", "MemberSid")),
        "detail": details(
            LogonType=logon_type,
            Status=only(failed, pl.coalesce(data("SubStatus").replace("0x0", None), status)),
            Group=group,
            GroupSid=only(group.is_not_null(), data("TargetSid")),
            Command=pl.col("_purpose"),
            TicketEncryptionType=only(code == "4769", data("TicketEncryptionType")),
            Attribute=data("AttributeLDAPDisplayName"),
            UserAccountControl=data("UserAccountControl"),
        ),
        "ignored": label(
            (logon_type.is_in(NO_PERSON), "a service or a scheduled task"),
            ((listed == "logon") & unknown, "an account that does not exist"),
            (by_system & ~is_connection.fill_null(False), "a service account"),
            (networked & (listed == "logoff"), "the end of a logon over the network"),
        ),
    }
    return Format("windows", signature, columns, steps=found | steps)


# Winlogbeat's modules move these to their place in ECS.
_MOVED = {
    "TargetUserName": ["user.target.name", "user.name"],
    "User": ["user.name"],
    "IpAddress": ["source.ip"],
    "NewProcessName": ["process.executable"],
    "TargetFilename": ["file.path"],
    "CommandLine": ["process.command_line"],
    "Image": ["process.executable"],
}
# A few events keep their fields under an element of their own.
_USER_DATA = dict.fromkeys(("SubjectUserName", "SubjectDomainName", "SubjectUserSid"), "LogFileCleared")
_USER_DATA |= dict.fromkeys(("Param2", "Param3", "Param4", "Param7"), "DocumentPrinted")


def _beat_data(name: str) -> pl.Expr:
    moved = [f"winlog.user_data.{name}"] if name in _USER_DATA else _MOVED.get(name, [])
    return first(f"winlog.event_data.{name}", *moved)


def _evtx(above: str) -> Format:
    def data(name: str) -> pl.Expr:
        own = [f"{above}UserData.{_USER_DATA[name]}.{name}"] if name in _USER_DATA else []
        return first(f"{above}EventData.{name}", *own)

    def attribute(element: str, name: str) -> pl.Expr:
        return first(*(f"{above}System.{element}{way}{name}" for way in (".#attributes.", "_attributes.", ".", ".@")))

    system = {
        # With qualifiers, the id is an object.
        "code": pl.col(f"{above}System.EventID").str.extract(r'(?:^|"#text": "?)([0-9]+)'),
        "provider": attribute("Provider", "Name"),
        "time": attribute("TimeCreated", "SystemTime"),
    }
    names = {"computer": "Computer", "record": "EventRecordID", "keywords": "Keywords", "task": "Task"}
    system |= {key: pl.col(f"{above}System.{name}") for key, name in names.items()}
    return windows((f"{above}System.EventID",), data, system)


# Splunk keeps the text that Windows renders, in English here, with the time on the line before this one.
RENDERED = "LogName="
_WORDED = {
    "SubjectUserName": r"Subject:.*?Account Name",
    "AccountName": r"Subject:.*?Account Name",
    "TargetUserName": r"(?:New Logon|Logon Failed|Account Information|Target Account|New Account):.*?Account Name",
    "LogonType": "Logon Type",
    "Status": r"(?:\r\s*Status|Result Code|Failure Code|Error Code)",
    "SubStatus": "Sub Status",
    "IpAddress": "(?:Source Network Address|Client Address)",
    "Workstation": "Source Workstation",
    "NewProcessName": "New Process Name",
    "ObjectType": "Object Type",
    "ObjectName": "Object Name",
    "AccessMask": "Access Mask",
    "ShareName": "Share Name",
    "RelativeTargetName": "Relative Target Name",
    "SessionName": "Session Name",
    "ClassName": "Class Name",
    "DeviceId": "Device ID",
    "SubjectUserSid": r"Subject:.*?Security ID",
    "SubjectDomainName": r"Subject:.*?(?:Account Domain|Domain Name)",
    "TargetUserSid": r"New Logon:.*?Security ID",
    "TargetDomainName": r"(?:New Logon|Logon Failed):.*?Account Domain",
    "TargetSid": r"Group:.*?Security ID",
    "MemberName": r"Member:.*?Account Name",
    "MemberSid": r"Member:.*?Security ID",
    "WorkstationName": "Workstation Name",
    "CommandLine": r"(?:Process Command Line|\rCommandLine)",
    "ServiceName": "Service Name",
    "TaskName": "Task Name",
    "TicketEncryptionType": "Ticket Encryption Type",
}


def rendered_field(name: str) -> pl.Expr:
    """Sysmon labels its fields with their names. A logoff has only a subject, and 4776 only a logon account."""
    labels = [
        _WORDED.get(name, rf"\r{name}"),
        *(["Group Name", "(?:Logon Account|Account Name)"] if name == "TargetUserName" else []),
        *(["Account Domain"] if name == "TargetDomainName" else []),
    ]
    return first(*(pl.col("event").str.extract(rf"{words}:[ \t]*([^\r]*)").str.strip_chars() for words in labels))


def _rendered() -> Format:
    keys = {"code": "EventCode", "provider": "SourceName", "computer": "ComputerName", "record": "RecordNumber"}
    keys |= {"keywords": "Keywords", "task": "TaskCategory"}
    system = {name: pl.col("event").str.extract(rf"\r{key}=([^\r]*)") for name, key in keys.items()}
    format = windows(("event",), rendered_field, system | {"time": pl.col("time")})
    return replace(format, pattern=rf"^(?P<time>[0-9][^\r]*)\r+(?P<event>{RENDERED}.*)", date_order="month-first")


FORMATS = [
    _rendered(),
    windows(
        ("winlog.event_id",),
        _beat_data,
        {
            "code": pl.col("winlog.event_id"),
            "provider": first("winlog.provider_name", "winlog.channel"),
            "time": pl.col("@timestamp"),
            "computer": first("winlog.computer_name", "host.name"),
            "record": pl.col("winlog.record_id"),
            "keywords": pl.col("winlog.keywords"),
            "task": pl.col("winlog.task"),
        },
    ),
    _evtx("Event."),
    _evtx(""),
    # NXLog. Its own `AccountName` is the account that wrote the event, not the one that acted.
    windows(
        ("EventID", "Hostname"),
        lambda name: (
            only(pl.col("EventID").is_in(["4778", "4779"]), first(name)) if name == "AccountName" else first(name)
        ),
        {
            "code": pl.col("EventID"),
            "provider": first("SourceName", "Channel"),
            "time": first("EventTime", "TimeCreated", "@timestamp"),
            "computer": pl.col("Hostname"),
            "record": pl.col("RecordNumber"),
            "keywords": first("EventType", "Keywords"),
            "task": first("Task", "Category"),
        },
    ),
]
