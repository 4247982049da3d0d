"""The Elastic Common Schema, flat or nested, whichever product the event came from."""

import re
from collections.abc import Callable

import polars as pl

from feditd.stream.events import ACTIONS
from feditd.stream.formats import cloudtrail, github, google_workspace, microsoft_365, okta
from feditd.stream.formats.base import MAILBOX, Format, act, first, label, mail_addresses, map_distinct, whole
from feditd.stream.formats.elastic import ORIGIN
from feditd.stream.formats.web import request

# `event.action` keeps the vendor's own name, which is more specific than ECS's categories. A record that
# still has the vendor's own fields is read by `elastic`.
_VENDORS: dict[str, Callable[[str], str | None]] = {
    "o365": microsoft_365.act_without_parameters,
    "aws": cloudtrail.act_of,
    "okta": okta.act_of,
    "github": github.act_of,
    "google_workspace": google_workspace.ACTS.get,
    "gsuite": google_workspace.ACTS.get,
}
# The first row that matches applies: a category, then a pattern for the types and the action, then what it means.
_RULES = [
    (category, re.compile(words), action)
    for category, words, action in (
        ("", r"(?:log|audit).*clear|clear.*(?:log|audit)|tamper", "tamper"),
        ("", r"(?:inbox|mailbox|forwarding).?rule", "mailbox_rule"),
        (
            "",
            r"(?:usb|removable|volume|device).*(?:unmount|disconnect|remov(?:ed|al))|^\S* unmount",
            "drive_disconnect",
        ),
        ("", r"(?:usb|removable|volume|device).*(?:mount|connect|insert)|^\S* mount", "drive_connect"),
        ("authentication", r"mfa|2fa|factor", "mfa"),
        ("authentication|session", r"\bend\b|log(?:ged)?.?(?:off|out)|sign.?out", "logoff"),
        ("authentication|session|process|iam", r"sudo|privileged|elevat|special", "privilege_use"),
        ("authentication", r"", "logon"),
        ("session", r"log(?:ged)?.?(?:on|in)", "logon"),
        ("iam", r"group|role|permission|privilege|policy", "permission_change"),
        ("iam", r"user|creation|deletion|change", "account_change"),
        ("iam", r"admin", "privilege_use"),
        ("process", r"start|exec", "process_start"),
        ("email", r"\baccess\b|read|open", "mail_read"),
        ("email", r"", "mail_send"),
        ("file|web", r"download", "download"),
        ("file|web", r"upload", "upload"),
        ("file", r"shar(?:e|ing)|link.?created", "share"),
        ("file", r"cop(?:y|ied)", "file_copy"),
        ("file", r"deletion", "file_delete"),
        ("file", r"creation|change", "file_write"),
        ("file", r"access", "file_read"),
    )
]
_SEPARATOR = "\0"


def _action_of(described: str) -> str | None:
    dataset, categories, types, word = described.split(_SEPARATOR, 3)
    if vendor := _VENDORS.get(dataset.partition(".")[0]):
        # Elastic renames a few of the vendors' words, and those are all changes of accounts and groups.
        if (action := vendor(word.removesuffix("."))) or "-" not in word or "iam" not in categories:
            return action
    elif word in ACTIONS:
        return word
    words = f"{types.replace(' ', '')} {word}"
    fitting = (action for category, rule, action in _RULES if re.search(category, categories) and rule.search(words))
    return next(fitting, None)


_action, _url, _word = pl.col("_action"), pl.col("_url"), pl.col("event.action")
_described = pl.concat_str(
    (
        part.fill_null("")
        for part in (first("event.dataset", "event.module"), pl.col("event.category"), pl.col("event.type"), _word)
    ),
    separator=_SEPARATOR,
)
_request = request(
    pl.col("http.request.method"),
    _url,
    pl.coalesce(whole("http.request.bytes"), whole("http.request.body.bytes"), whole("source.bytes")),
    pl.coalesce(whole("http.response.bytes"), whole("http.response.body.bytes"), whole("destination.bytes")),
)
_sudo, _ssh = pl.col("system.auth.sudo.command"), _word == "ssh_login"
_mail, _web = _action == "mail_send", _action.is_null() & _url.is_not_null() & ~pl.col("_from_vendor")
_sender = pl.col("email.from.address").str.extract(MAILBOX, 0)
_recipients = pl.concat_str(
    "email.to.address", "email.cc.address", "email.bcc.address", separator=" ", ignore_nulls=True
)
_failed = pl.any_horizontal(
    pl.col("event.outcome") == "failure",
    _word == "login_failure",
    pl.col("system.auth.sudo.error").is_not_null(),
)
_blocked = pl.col("event.type").str.contains("denied", literal=True) | (_word == "TCP_DENIED")
_removable = _word.str.contains("(?i)removable|usb")
_remote = _ssh | _word.str.contains("(?i)remote|vpn") | pl.col("network.protocol").is_in(["ssh", "rdp"])
_guest = (pl.col("o365.audit.TargetUserOrGroupType") == "Guest") | _word.str.contains("(?i)external|invitation")
_guest |= pl.col("google_workspace.drive.visibility_change") == "external"

FORMATS = [
    Format(
        "ecs",
        ("@timestamp",),
        {
            "time": pl.col("@timestamp"),
            "utc": pl.lit(True),
            "kind": first("event.action", "event.dataset", "event.category").fill_null("event"),
            # The mail address comes first, since Elastic cuts the domain off `user.name`.
            "user": first(
                "o365.audit.UserId",
                *("user.email", "source.user.email", "okta.actor.alternate_id"),
                *("user.name", "source.user.name", "client.user.name"),
                pl.when(_mail).then(_sender),
            ),
            "action": pl.when(_sudo.is_not_null())
            .then(pl.lit("privilege_use"))
            .when(_web)
            .then(_request["action"])
            .otherwise(_action),
            "id": pl.col("event.id"),
            # For a cloud service, `host` is the tenant or the shipper's machine.
            "host": pl.when(~pl.col("_from_vendor")).then(first("host.name", "host.hostname")),
            "address": first("source.ip", "client.ip").str.extract(r'([^\["\s,]+)'),
            "target": pl.when(_mail)
            .then(mail_addresses(_recipients, _sender))
            .when(_action == "process_start")
            .then(first("process.executable", "process.name"))
            .otherwise(first(_url, "file.path", "file.name", "user.target.name", _sudo.str.extract(r"^(\S+)"))),
            "size": pl.when(_web)
            .then(_request["size"])
            .otherwise(pl.coalesce(whole("file.size"), whole("source.bytes"))),
            "attachments": pl.when(_mail).then(pl.col("email.attachments").str.count_matches('"file[".]').fill_null(0)),
            "outcome": label((_blocked, "blocked"), (_failed, "failure")),
            "category": label(
                ((_action == "logon") & _remote, "remote"),
                (_action.is_in(["file_write", "file_copy"]) & _removable, "to_removable"),
                ((_action == "share") & _word.str.contains("(?i)anonymous|public"), "anonymous"),
                ((_action == "share") & _guest, "external"),
            )
            .fill_null(act(pl.col("_act"))["category"])
            .fill_null(pl.when(_url.is_not_null()).then(first("url.category", "rule.category"))),
            "user_domain": first("user.domain"),
            "device": first("device.id"),
            "operation": _word,
            **ORIGIN,
            "ignored": label(
                (pl.col("event.kind").is_in(["alert", "signal", "metric", "state"]), "an alert or a measurement"),
                (pl.col("o365.audit.UserType").is_in(["3", "4", "7", "8"]), "a service account"),
                (pl.col("system.auth.ssh.event") == "Invalid", "an account that does not exist"),
                (_mail & (pl.col("email.direction") == "inbound"), "mail from outside"),
            ),
        },
        one_of=("event.action", "event.category", "event.kind", "event.type", "user.name"),
        steps={
            "_act": map_distinct(_described, _action_of),
            "_url": pl.when(pl.col("url.original").str.starts_with("/"))
            .then(first("url.full", pl.col("url.domain") + pl.col("url.original")))
            .otherwise(first("url.full", "url.original", "url.domain")),
            "_from_vendor": first("event.dataset", "event.module")
            .str.contains(rf"^(?:azure|{'|'.join(_VENDORS)})\b")
            .fill_null(False),
            "_action": act(pl.col("_act"))["action"],
        },
    )
]
