"""Microsoft Sentinel's tables, as JSON or as the portal's CSV. Those for Entra and Defender are with their products."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from feditd.stream.formats import cloudtrail, microsoft_365, okta
from feditd.stream.formats.base import Format, address, first, label, only, renamed, whole
from feditd.stream.formats.linux import linux
from feditd.stream.formats.web import request
from feditd.stream.formats.windows import windows
from feditd.stream.formats.windows_exports import event_id, with_event_data

_LOCAL = "TimeGenerated [Local Time]"
_TIME = first("TimeGenerated", "TimeGenerated [UTC]", _LOCAL)
_XML_ESCAPES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}


def _table(format: Format) -> Format:
    return replace(format, columns={**format.columns, "utc": pl.col(_LOCAL).is_null()}, writes_empties=True)


def _inside(column: str, key: str) -> pl.Expr:
    """A text or a number in a column that holds an object, which an export may give as text."""
    member = pl.col(column).str.extract(rf'"{key}": ?(?:"(?:[^"\\]|\\.)*"|[0-9]+)', 0)
    return member.str.strip_prefix(f'"{key}":').str.strip_chars(' "')


def _office_activity() -> Format:
    sources: dict[str, str | pl.Expr] = {name: name for name in microsoft_365.AUDIT.fields if "." not in name}
    sources |= {
        "CreationTime": _TIME,
        "Id": first("OfficeId", "SourceRecordId"),
        "ObjectId": "OfficeObjectId",
        "ClientIPAddress": "Client_IPAddress",
        "Item.Recipients": pl.col("Item").str.extract(r'"Recipients": ?(\[[^\]]*\])'),
        **{f"Item.{key}": _inside("Item", key) for key in ("Attachments", "SizeInBytes")},
        **{f"Item.ParentFolder.{key}": _inside("Item", key) for key in ("MemberUpn", "MemberRights")},
    }
    return renamed(microsoft_365.AUDIT, ("OfficeWorkload", "Operation"), sources)


def _cloudtrail() -> Format:
    sources: dict[str, str | pl.Expr] = {
        "eventTime": _TIME,
        "eventID": "AwsEventId",
        "eventType": "EventTypeName",
        "sourceIPAddress": "SourceIpAddress",
        "userIdentity.sessionContext.sessionIssuer.userName": "SessionIssuerUserName",
        "userIdentity.onBehalfOf.userId": "UserIdentityUserId",
    }
    for name in cloudtrail.TRAIL.fields:
        top, _, key = name.partition(".")
        column = _capital(top)
        if top == "userIdentity":
            sources.setdefault(name, column + _capital(key.rpartition(".")[2]))
        elif top != "requestParameters" or not key:  # the format looks inside those itself
            sources.setdefault(name, _inside(column, key) if key else column)
    return renamed(cloudtrail.TRAIL, ("UserIdentityType", "EventName"), sources)


def _capital(name: str) -> str:
    return name[0].upper() + name[1:]


def _okta() -> Format:
    """A custom table's columns end in a letter for their type."""
    letters = {"published": "t", "uuid": "g", "securityContext.isProxy": "b", "securityContext.asNumber": "d"}
    letters |= {name: "d" for name in okta.SYSTEM_LOG.fields if name.endswith((".lat", ".lon"))}
    sources: Mapping[str, str | pl.Expr] = {
        name: f"{name.replace('.', '_')}_{letters.get(name, 's')}" for name in okta.SYSTEM_LOG.fields
    } | {"published": first("published_t", "published_t [UTC]", _TIME)}
    return renamed(okta.SYSTEM_LOG, ("eventType_s", "actor_alternateId_s"), sources)


def _event_data(name: str) -> pl.Expr:
    """SecurityEvent has a column for most fields. Event has them all in XML, and WindowsEvent in an object."""
    element = pl.col("_xml").str.extract(rf"""["'<]{name}["']?>[^<]*""", 0)
    in_xml = element.str.splitn(">", 2).struct.field("field_1").str.replace_many(_XML_ESCAPES)
    in_object = _inside("_object", name).str.replace_all("\\\\", "\\", literal=True)
    return first(name, in_xml, in_object)


def _windows() -> list[Format]:
    system = {
        "code": event_id("EventID"),
        "provider": first("EventSourceName", "Provider", "Source", "Channel"),
        "time": first(_TIME, "TimeCreated"),
        "computer": pl.col("Computer"),
        "record": first("EventRecordId", "EventRecordID"),
        "keywords": first("Keywords", "EventLevelName"),
        "task": first("Task", "EventCategory"),
    }
    format, data = windows(("EventID", "Computer"), _event_data, system), pl.col("EventData")
    steps = {"_xml": only(data.str.starts_with("<"), data), "_object": only(data.str.starts_with("{"), data)}
    return [with_event_data(("Provider", "EventID"), system), replace(format, steps=steps | dict(format.steps))]


def _common_security_log() -> Format:
    """Whatever a proxy or a firewall sent as CEF. Only web requests are anyone's activity."""
    url = first("RequestURL")
    web = request(pl.col("RequestMethod"), url, whole("SentBytes"), whole("ReceivedBytes"))
    is_blocked = pl.col("DeviceAction").str.contains("(?i)block|deny|denied|drop|reset")
    columns = {
        "time": _TIME,
        "kind": first("Activity", "DeviceVendor"),
        "user": first("SourceUserName", "DestinationUserName"),
        "action": only(url.is_not_null(), web["action"]),
        "address": address(first("SourceIP")),
        "target": url,
        "size": web["size"],
        "client": first("RequestClientApplication"),
        "outcome": label((is_blocked, "blocked")),
    }
    return Format("common-security-log", ("DeviceVendor", "DeviceProduct"), columns)


_SYSLOG = linux(("ProcessName", "SyslogMessage"), _TIME, first("HostName", "Computer"), pl.col("ProcessID"))
FORMATS = [*map(_table, (_office_activity(), _cloudtrail(), _okta(), _SYSLOG, *_windows(), _common_security_log()))]
