"""Windows Security and Sysmon events, as Winlogbeat, NXLog, Splunk and EVTX converters write them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from feditd.stream.formats.base import Format, address, first, label, look_up, map_distinct

_ACTIONS = {
    "logon": "4624, 4625, 4768, 4771, 4776, 4778",
    "logoff": "4634, 4647, 4779",
    "privilege_use": "4648, 4672, 4673, 4674",
    "account_change": "4720, 4722, 4723, 4724, 4725, 4726, 4738, 4767, 4781, 4794",
    "permission_change": """4670, 4704, 4705, 4717, 4718, 4727, 4728, 4729, 4730, 4731, 4732, 4733, 4734, 4735, 4737,
        4754, 4755, 4756, 4757, 4758, 4764""",
    "tamper": "1102, 4719, eventlog 104",
    "process_start": "4688, sysmon 1",
    "drive_connect": "6416",
    "file_access": "4663, 5145",
    "file_write": "sysmon 11",
    "file_delete": "sysmon 23, sysmon 26",
}
# Elsewhere the target is the account that something was done to, and the subject is who did it.
_TARGET_ACTS = ["4624", "4625", "4634", "4647", "4768", "4771", "4776"]
_KERBEROS = ["4768", "4771"]  # logged on a domain controller, which is not where the person sits
_REMOVABLE_STORAGE = ["12812", "Removable Storage"]
_WRITE_DATA, _READ_DATA, _DELETE = 0x6, 0x1, 0x10000
_NO_SUCH_USER = ["0xc0000064", "0x6"]  # and often a password that was typed as the name


def _provider(name: str) -> str:
    if "sysmon" in name:
        return "sysmon "
    if name.endswith("eventlog"):
        return "eventlog "
    return "" if "security" in name else f"{name} "


def _file_action(mask: str) -> str | None:
    try:
        rights = int(mask, 16)
    except ValueError:
        return {"delete": "file_delete"}.get(mask)
    actions = ((_DELETE, "file_delete"), (_WRITE_DATA, "file_write"), (_READ_DATA, "file_read"))
    return next((action for right, action in actions if rights & right), None)


def _windows(signature: tuple[str, ...], data: Callable[[str], pl.Expr], system: Mapping[str, pl.Expr]) -> Format:
    """`data` finds a field of the event's own data. `system` has what every event has."""
    code, action, logon_type = pl.col("_code"), pl.col("_action"), pl.col("_type")
    steps = {
        "_code": (map_distinct(system["provider"], _provider).fill_null("") + system["code"]).replace(
            "eventlog 1102", "1102"
        ),
        "_action": look_up(code, _ACTIONS),
        "_type": data("LogonType"),
        "_status": data("Status").str.to_lowercase(),
    }
    of_target = code.is_in(_TARGET_ACTS)
    is_file = (data("ObjectType") == "File") & ~data("ShareName").str.ends_with("IPC$").fill_null(False)
    is_drive = data("ClassName").is_in(["DiskDrive", "WPD"])
    unknown = pl.col("_status").is_in(_NO_SUCH_USER) | (data("SubStatus").str.to_lowercase() == _NO_SUCH_USER[0])
    failed = system["keywords"].str.contains("(?i)failure|^0x801") | code.is_in(["4625", "4771"])
    failed |= code.is_in(["4768", "4776"]) & ~pl.col("_status").str.contains("^(?:0x)?0+$")
    remote = logon_type.is_in(["10", "12"]) | data("SessionName").str.starts_with("RDP")
    columns = {
        "time": pl.coalesce(data("UtcTime") + "Z", system["time"]),
        "kind": "event " + code,
        "user": pl.when(of_target)
        .then(data("TargetUserName"))
        .otherwise(pl.coalesce(data("SubjectUserName"), data("AccountName"), data("User"))),
        "action": pl.when(action == "file_access")
        .then(pl.when(is_file).then(map_distinct(data("AccessMask"), _file_action)))
        .when((action != "drive_connect") | is_drive)
        .then(action),
        "id": pl.concat_str(system["computer"], code, system["record"], separator="/"),
        "host": pl.when(code == "4776").then(data("Workstation")).when(~code.is_in(_KERBEROS)).then(system["computer"]),
        "address": address(pl.coalesce(data("IpAddress"), data("ClientAddress")).replace("LOCAL", None)),
        "target": pl.when(action == "process_start")
        .then(pl.coalesce(data("NewProcessName"), data("Image")))
        .when(~of_target)
        .then(pl.coalesce(map(data, ("TargetFilename", "ObjectName", "RelativeTargetName", "TargetUserName")))),
        "outcome": label((failed, "failure")),
        "category": label((remote, "remote"), (system["task"].is_in(_REMOVABLE_STORAGE), "to_removable")),
        "ignored": label(
            (logon_type.is_in(["0", "4", "5"]), "a service or a scheduled task"),
            ((action == "logon") & unknown, "an account that does not exist"),
        ),
    }
    return Format("windows", signature, columns, steps=steps)


# Winlogbeat's modules move these to their place in ECS.
_MOVED = {
    "TargetUserName": ["user.target.name", "user.name"],
    "User": ["user.name"],
    "IpAddress": ["source.ip"],
    "NewProcessName": ["process.executable"],
    "TargetFilename": ["file.path"],
}


def _beat_data(name: str) -> pl.Expr:
    moved = ["winlog.user_data.SubjectUserName"] if name == "SubjectUserName" else _MOVED.get(name, [])
    return first(f"winlog.event_data.{name}", *moved)


def _evtx(above: str) -> Format:
    def data(name: str) -> pl.Expr:
        cleared = [f"{above}UserData.LogFileCleared.{name}"] if name == "SubjectUserName" else []
        return first(f"{above}EventData.{name}", *cleared)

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
    return _windows((f"{above}System.EventID",), data, system)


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
}


def _rendered_field(name: str) -> pl.Expr:
    """Sysmon labels its fields with their names. A logoff has only a subject, and 4776 only a logon account."""
    labels = [
        _WORDED.get(name, rf"\r{name}"),
        *(["(?:Logon Account|Account Name)"] if name == "TargetUserName" else []),
    ]
    return first(*(pl.col("event").str.extract(rf"{words}:[ \t]*([^\r]*)").str.strip_chars() for words in labels))


def _rendered() -> Format:
    keys = {"code": "EventCode", "provider": "SourceName", "computer": "ComputerName", "record": "RecordNumber"}
    keys |= {"keywords": "Keywords", "task": "TaskCategory"}
    system = {name: pl.col("event").str.extract(rf"\r{key}=([^\r]*)") for name, key in keys.items()}
    format = _windows(("event",), _rendered_field, system | {"time": pl.col("time")})
    return replace(format, pattern=rf"^(?P<time>[0-9][^\r]*)\r+(?P<event>{RENDERED}.*)", date_order="month-first")


FORMATS = [
    _rendered(),
    _windows(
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
    _windows(
        ("EventID", "Hostname"),
        lambda name: (
            pl.when(pl.col("EventID").is_in(["4778", "4779"])).then(name) if name == "AccountName" else first(name)
        ),
        {
            "code": pl.col("EventID"),
            "provider": first("SourceName", "Channel"),
            "time": first("EventTime", "TimeCreated", "@timestamp"),
            "computer": pl.col("Hostname"),
            "record": pl.col("RecordNumber"),
            "keywords": first("EventType", "Keywords"),
            "task": first("Category", "Task"),
        },
    ),
]
