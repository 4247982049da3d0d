"""Netskope's application, page, endpoint and audit events, as its REST API and log streaming give them."""

import polars as pl

from feditd.stream.formats.base import Format, act, first, label, look_up, only, whole
from feditd.stream.formats.values import coordinates, country, details

_ACTS = {
    "logon remote": "Login Successful, Login Failed, SSO Login Successful, SSO Login Failed",
    "logoff": "Logout, Logout Successful",
    "upload": "Upload, Attach",
    "download": "Download, Download All, Export",
    "paste": "Paste",
    "share": "Share, Invite",
    "mail_send": "Send",
    "print": "Print",
    "file_write": "Create, Edit, Rename, Move",
    "file_copy": "Copy",
    "file_delete": "Delete, Delete All",
    "drive_connect": "Insert, Device Insert",
    "web_visit": "Browse, View, View All, Preview, Post, FormPost, Prompt, Search, Login Attempt",
}


def _field(*names: str) -> pl.Expr:
    return first(*names).replace(["null", "unknown", "n/a"], None)


_activity, _listed, _act = pl.col("_activity"), pl.col("_listed"), pl.col("_act")
_type, _category, _url = (
    _field("type", "record_type"),
    _field("appcategory", "category"),
    _field("url", "page", "domain"),
)
_is_web = _act.is_in(["upload", "download", "paste", "web_visit"])
_is_page = _activity.is_null() & _type.is_in(["connection", "page"])
_to_removable = _listed.is_in(["file_write", "file_copy"]) & (
    (pl.col("device_type") == "usb") | pl.col("activity_type").str.contains("(?i)usb|removable") | (_type == "endpoint")
)
_whom = _field("to_user", "shared_with")
_named = act(_act)

FORMATS = [
    Format(
        "netskope",
        ("timestamp",),
        {
            "time": pl.col("timestamp"),
            "kind": pl.coalesce(_activity, _type, pl.lit("event")),
            "operation": _activity,
            # Without a sign-in, the user is given as an address.
            "user": only(pl.col("user").ne_missing(pl.col("userip")), _field("user", "ur_normalized")),
            "action": _named["action"],
            "category": pl.when(_is_web).then(_category).otherwise(_named["category"]),
            # An alert repeats its event under another id.
            "id": pl.coalesce(
                pl.concat_str(pl.col("transaction_id").replace("0", None), "timestamp", "object", separator="/"), "_id"
            ),
            "host": _field("hostname", "computer_name"),
            "address": _field("srcip", "userip"),
            "target": pl.when(_act == "mail_send")
            .then(_whom)
            .when(_is_web)
            .then(pl.coalesce(_url, _field("object")))
            .otherwise(_field("destination_file_path", "object", "app")),
            "size": pl.coalesce(whole("file_size"), whole("numbytes")),
            "outcome": label(
                (pl.col("action").str.contains("(?i)block"), "blocked"), (_activity.str.ends_with("Failed"), "failure")
            ),
            "country": country("src_country"),
            "coordinates": coordinates("src_latitude", "src_longitude"),
            "client": _field("useragent", "browser"),
            "label": _field("sensitivity_label"),
            "grantee": only(_listed == "share", _whom),
            "detail": details(app=_field("app"), instance=_field("instance_id"), account=_field("from_user")),
        },
        one_of=("access_method", "traffic_type", "ccl", "ur_normalized", "appcategory", "audit_log_event"),
        steps={
            "_activity": _field("activity", "audit_log_event"),
            "_listed": look_up(_activity, _ACTS),
            "_act": label(
                (_is_page, "web_visit"),
                (_to_removable, "file_copy to_removable"),
                (_activity.is_in(["Post", "Prompt"]) & _category.str.contains(r"\bAI\b"), "paste"),
                ((_listed == "share") & pl.col("exposure").str.contains("(?i)public|anyone"), "share anonymous"),
                ((_listed == "share") & (pl.col("exposure") == "external"), "share external"),
                (_listed.is_null() & pl.col("audit_log_event").is_not_null(), "config_change"),
            ).fill_null(_listed),
        },
    )
]
