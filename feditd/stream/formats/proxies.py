"""Web proxies: Squid's native access log, and Zscaler's web feed as JSON or CSV."""

import polars as pl

from feditd.stream.formats.base import Format, first, label, whole
from feditd.stream.formats.linux import SYSLOG_HEADER
from feditd.stream.formats.values import country
from feditd.stream.formats.web import request

_SQUID = Format(
    "squid",
    ("time",),
    {
        "time": pl.col("time"),
        "user": first("user").str.replace_all("(?i)%5c", "\\").str.replace_all("%40", "@").str.replace_all("%20", " "),
        "kind": pl.col("method"),
        "address": pl.col("client"),
        "target": pl.col("url"),
        "outcome": label((pl.col("result").str.contains("DENIED"), "blocked")),
        # The native log has no request size, so uploads cannot be seen.
        **request(pl.col("method"), pl.col("url"), pl.lit(None, pl.String), pl.col("bytes")),
    },
    pattern=rf"^(?:{SYSLOG_HEADER})?(?P<time>[0-9]{{9,10}}\.[0-9]{{3}}) +-?[0-9]+ +(?P<client>\S+) +(?P<result>[A-Z_]+)"
    r"/[0-9]+ +(?P<bytes>[0-9]+) +(?P<method>\S+) +(?P<url>\S+) +(?P<user>\S+) +\S+/",
)


def _zscaler(above: str, category: str, pattern: str | None = None) -> Format:
    """A feed's template names its fields: after Zscaler's variables, or as its template for Splunk does."""

    def field(*names: str) -> pl.Expr:
        value = first(*(above + name for name in names))
        return pl.when(~value.is_in(["None", "NA", "N/A"])).then(value)

    user, zone = pl.col("_user"), field("tz")
    steps = {
        "_user": field("login", "elogin", "user").str.replace("%40", "@", literal=True),
        "_url": field("url", "eurl", "hostname", "host", "ehost"),
        "_sent": field("reqsize", "requestsize"),
        "_received": field("respsize", "responsesize"),
    }
    columns = {
        "time": field("epochtime", "datetime", "time"),
        "utc": zone.is_null() | zone.is_in(["GMT", "UTC"]),
        # For traffic that was not authenticated, Zscaler gives the location's name as the user's.
        "user": pl.when(user.ne_missing(field("location", "elocation"))).then(user),
        "kind": pl.lit("web request"),
        "id": field("recordid", "event_id"),
        "host": field("devicehostname"),
        "address": field("cip", "ClientIP"),
        "target": pl.col("_url"),
        "category": field("urlcat", "urlcategory"),
        "outcome": label((field("action").str.contains("(?i)block"), "blocked")),
        "client": field("useragent", "ua", "eua"),
        "country": country(field("srcip_country")),
        **request(field("reqmethod", "requestmethod"), pl.col("_url"), whole("_sent"), whole("_received")),
    }
    # Firewalls and mail gateways also log an action and a URL's category, but have other names for the user.
    users = tuple(above + name for name in ("login", "elogin", "user"))
    return Format("zscaler", (above + category, above + "action"), columns, one_of=users, steps=steps, pattern=pattern)


_CELL = '"[^"]*",'
# The default CSV feed has no header.
_ZSCALER_CSV = (
    r'^"(?P<time>[A-Z][a-z]{2} [A-Z][a-z]{2} [^"]*)","(?P<login>[^"]*)",' + _CELL + r'"(?P<eurl>[^"]*)",'
    rf'"(?P<action>[^"]*)",(?:{_CELL}){{2}}"(?P<reqsize>[0-9]+)","(?P<respsize>[0-9]+)",(?:{_CELL}){{4}}'
    rf'"(?P<urlcat>[^"]*)",(?:{_CELL}){{5}}"(?P<location>[^"]*)",{_CELL}"(?P<cip>[^"]*)",{_CELL}"(?P<reqmethod>[^"]*)"'
)

FORMATS = [
    _SQUID,
    *(_zscaler(above, category) for above in ("event.", "") for category in ("urlcat", "urlcategory")),
    _zscaler("", "urlcat", _ZSCALER_CSV),
]
