"""Palo Alto Networks firewalls: URL, file and data logs, GlobalProtect, and changes of configuration."""

from dataclasses import replace

import polars as pl

from feditd.stream.formats.base import Format, act, address, first, label, map_distinct, only, renamed
from feditd.stream.formats.values import country, details

_SIGN_INS = ["portal-auth", "gateway-auth", "gateway-connected"]

_log, _act, _event = pl.col("_log"), pl.col("_act"), pl.col("eventid")
_is_vpn, _is_config = _log == "globalprotect", _log == "config"
_is_file = _log.is_in(["file", "data"])
_failed = (pl.col("status") == "failure") | pl.col("result").is_in(["Failed", "Unauthorized"])
_named = act(_act)

# The fields have the names of PAN-OS's own variables, which a custom JSON format usually keeps.
_LOGS = Format(
    "palo-alto",
    ("time_generated", "type"),
    {
        "time": pl.col("time_generated"),
        "kind": pl.concat_str(_log, _event, separator=" ", ignore_nulls=True),
        "operation": pl.coalesce(_event, "cmd", _log),
        "user": first("srcuser", "admin").replace("pre-logon", None),
        "action": _named["action"],
        "category": pl.when(_is_vpn | _is_config).then(_named["category"]).otherwise(first("category")),
        # One connection passes the portal and then the gateway.
        "id": pl.when(_is_vpn & ~_failed.fill_null(False))
        .then(pl.concat_str("public_ip", pl.col("time_generated").str.head(16), separator="/"))
        .otherwise(pl.concat_str("serial", _log, first("seqno").replace("0", None), separator="/")),
        "host": first("machinename"),
        "address": first(
            address(first("public_ip")), address(first("public_ipv6")), "src", only(_is_config, pl.col("host"))
        ),
        "target": first("misc", "path"),
        "outcome": label(
            (pl.col("action").str.contains("^(?:block|deny|drop|reset)"), "blocked"), (_failed, "failure")
        ),
        "country": country("srcregion"),
        "device": first("hostid"),
        "client": first("user_agent"),
        "detail": details(app="app"),
    },
    steps={
        "_log": map_distinct(
            pl.when(pl.col("type").str.to_uppercase() == "THREAT").then("subtype").otherwise("type"), lambda name: name
        ),
        "_act": label(
            (_log == "url", "web_visit"),
            (_is_file & pl.col("direction").str.contains("(?i)^client|^0$"), "upload"),
            (_is_file, "download"),
            (_is_vpn & _event.is_in(_SIGN_INS), "logon remote"),
            (_is_vpn & (_event == "gateway-logout"), "logoff"),
            (
                _is_config & pl.col("cmd").is_in(["delete"]) & pl.col("path").str.contains("log-settings"),
                "tamper audit",
            ),
            (_is_config, "config_change"),
        ),
    },
)

# For each type of log, the place of each field in a line, counted from 0.
_PLACES = {
    "THREAT": {"src": 7, "srcuser": 12, "app": 14, "action": 30, "misc": 31, "category": 33, "direction": 35}
    | {"seqno": 36, "user_agent": 46},
    "GLOBALPROTECT": {"eventid": 8, "srcuser": 12, "srcregion": 13, "machinename": 14, "public_ip": 15}
    | {"public_ipv6": 16, "hostid": 19, "status": 28},
    "CONFIG": {"host": 7, "cmd": 9, "admin": 10, "result": 12, "path": 13},
}
_FIRST_CELL = 7
_STAMP = "[0-9]{4}[/-][0-9]{2}[/-][0-9]{2}[ T][0-9:.]{8,}[^,]{0,6}"


def _syslog() -> Format:
    def cell(log: str, place: int) -> pl.Expr:
        value = pl.col(f"_{log}").list.get(place - _FIRST_CELL, null_on_oob=True)
        return value.str.strip_suffix(",").str.strip_chars('"')

    cells = {
        f"_{log}": (only(pl.col("type") == log, pl.col("rest")) + ",").str.extract_all(r'(?:"(?:[^"]|"")*"|[^,]*),')
        for log in _PLACES
    }
    sources: dict[str, str | pl.Expr] = {name: name for name in ("serial", "type", "subtype", "time_generated")}
    for name in {name for places in _PLACES.values() for name in places}:
        sources[name] = pl.coalesce(cell(log, places[name]) for log, places in _PLACES.items() if name in places)
    format = renamed(_LOGS, ("type",), sources)
    pattern = (
        rf"^[^,]{{0,200}},{_STAMP},(?P<serial>[^,]*),(?P<type>[A-Z-]+),(?P<subtype>[^,]*),[^,]*,"
        rf"(?P<time_generated>{_STAMP}),(?P<rest>.*)"
    )
    return replace(format, steps=cells | dict(format.steps), pattern=pattern)


_EXPORT: dict[str, str | pl.Expr] = {
    "time_generated": "Generate Time",
    "serial": "Serial #",
    "type": pl.col("Type"),
    "subtype": "Threat/Content Type",
    "src": "Source address",
    "srcuser": "Source User",
    "app": "Application",
    "action": "Action",
    "misc": first("URL/Filename", "URL", "File Name"),
    "category": "Category",
    "direction": "Direction",
    "seqno": "Sequence Number",
}
# Strata Logging Service.
_CLOUD: dict[str, str | pl.Expr] = {
    "time_generated": "TimeGenerated",
    "serial": "DeviceSN",
    "type": "LogType",
    "subtype": first("Subtype", "SubType"),
    "src": "SourceAddress",
    "srcuser": first("SourceUser", "SourceUserName"),
    "app": "Application",
    "action": "Action",
    "misc": first("URL", "FileName"),
    "category": "URLCategory",
    "direction": "DirectionOfAttack",
    "seqno": "SequenceNo",
    "user_agent": "UserAgent",
    "eventid": "EventIDValue",
    "srcregion": "SourceRegion",
    "machinename": "EndpointDeviceName",
    "public_ip": "PublicIPv4",
    "hostid": "HostID",
    "status": "EventStatus",
}

FORMATS = [
    _syslog(),
    _LOGS,
    renamed(_LOGS, ("Threat/Content Type", "Generate Time"), _EXPORT),
    renamed(_LOGS, ("LogType", "TimeGenerated"), _CLOUD),
]
