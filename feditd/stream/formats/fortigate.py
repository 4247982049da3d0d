"""FortiGate firewalls: the web and file filters, VPN sign-ins and administration, as `key=value` lines or JSON."""

from dataclasses import replace

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, look_up, only, renamed, whole
from feditd.stream.formats.values import country, details
from feditd.stream.formats.web import request

# By subtype and action.
_ACTS = {
    "logon remote": "vpn tunnel-up, vpn ssl-login-fail, system login",
    "logon": "user authentication",
    "logoff": "vpn tunnel-down, system logout",
    "config_change": "system add, system edit, system delete, system move, system restore",
    "download export": "system backup, system download",
}


def _field(*names: str) -> pl.Expr:
    return first(*(pl.col(name).replace("N/A", None) for name in names))


_subtype, _action, _act, _url = pl.col("subtype"), pl.col("action"), pl.col("_act"), pl.col("_url")
_is_web, _is_file = _subtype == "webfilter", _subtype.is_in(["dlp", "file-filter"])
_request = request(pl.col("httpmethod"), _url, whole("sentbyte"), whole("rcvdbyte"))
_path, _named = _field("cfgpath"), act(_act)
# An IPsec tunnel between two sites has its peer's address as its user.
_user = _field("xauthuser", "user", "unauthuser")

_LOGS = Format(
    "fortigate",
    ("logid", "subtype"),
    {
        "time": pl.coalesce(
            "eventtime", pl.concat_str(pl.col("date") + " " + pl.col("time"), "tz", separator=" ", ignore_nulls=True)
        ),
        "kind": pl.concat_str("type", _subtype, _action, separator=" ", ignore_nulls=True),
        "operation": first("logdesc", _subtype),
        "user": only(_user.ne_missing(pl.col("remip")), _user),
        "action": pl.when(_is_web).then(_request["action"]).otherwise(_named["action"]),
        "category": pl.when(_is_web).then(_field("catdesc")).otherwise(_named["category"]),
        # A client brings up a web tunnel and then its own.
        "id": only(_action == "tunnel-up", pl.concat_str("devid", first("tunnelid").replace("0", None), separator="/")),
        "host": _field("srcname"),
        "address": pl.coalesce(_field("remip", "srcip"), pl.col("ui").str.extract(r"\((.+)\)")),
        "target": pl.coalesce(_url, _field("filename"), _path),
        "size": pl.when(_is_web).then(_request["size"]).otherwise(whole("filesize")),
        "outcome": label(
            (_action.is_in(["blocked", "block", "deny"]), "blocked"),
            ((_action == "ssl-login-fail") | pl.col("status").is_in(["failed", "failure"]), "failure"),
        ),
        "country": country("srccountry"),
        "client": _field("agent"),
        "detail": details(reason=_field("reason"), object=_field("cfgobj")),
        "ignored": label(
            (pl.col("reason").is_in(["name_invalid", "sslvpn_login_unknown_user"]), "an account that does not exist")
        ),
    },
    steps={
        "_url": pl.when(pl.col("url").str.starts_with("/"))
        .then(pl.col("hostname") + pl.col("url"))
        .otherwise(_field("url", "hostname")),
        "_act": label(
            (_is_file & (pl.col("direction") == "outgoing"), "upload"),
            (_is_file, "download"),
            (_path.str.starts_with("log.") & pl.col("cfgattr").str.contains("->disable", literal=True), "tamper audit"),
            (_path.str.starts_with("dlp.") & (_action == "Delete"), "tamper dlp"),
            ((_path == "system.admin") & (_action == "Add"), "permission_change privileged"),
        ).fill_null(look_up(_subtype + " " + _action, _ACTS)),
    },
)


def _lines() -> Format:
    """The pairs are first put on lines of their own, so that no key is found inside a quoted value."""
    pairs = pl.col("pairs").str.extract_all(r'[a-z_]+=(?:"(?:[^"\\]|\\.)*"|[^ ,]*)').list.join("\n")
    sources = {name: pl.col("_pairs").str.extract(rf'(?m)^{name}="?(.*?)"?$') for name in _LOGS.fields}
    format = renamed(_LOGS, ("pairs",), sources)
    pattern = r'^(?P<pairs>[^{]{0,400}\blogid="?[0-9]{10}"?[ ,].*)'
    return replace(format, steps={"_pairs": pairs, **format.steps}, pattern=pattern)


FORMATS = [_lines(), _LOGS]
