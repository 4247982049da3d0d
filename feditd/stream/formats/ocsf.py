"""The Open Cybersecurity Schema Framework, from 1.0 on."""

import polars as pl

from feditd.stream.formats import cloudtrail, github, okta
from feditd.stream.formats.base import Format, act, first, label, listed, mail_addresses, map_distinct, only, whole
from feditd.stream.formats.parameters import member
from feditd.stream.formats.values import coordinates, country, network, risk
from feditd.stream.formats.web import request

# By class and activity, or by class alone. 4010 is the older number of 6006.
_ACTIONS = listed(
    {
        "logon": "3002/1, 3002/3, 3002/6",
        "logoff": "3002/2",
        "account_change": "3001, 3007",
        "account_change mfa_added": "3001/10",
        "account_change mfa_removed": "3001/11",
        "config_change": "3004/1, 3004/3, 3004/4",
        "permission_change": "3001/7, 3001/8, 3005, 3006, 3008, 1001/7",
        "privilege_use": "3003, 1007/5",
        "tamper audit": "1008/1, 1008/2, 1008/7, 1008/10",
        "process_start": "1007/1",
        "file_read": "1001/2, 1001/14, 6006/9, 6006/14, 6001/2, 4006/2",
        "file_write": "1001/1, 1001/3, 1001/5, 1001/10, 6006/3, 6006/5, 6006/7, 6006/8, 6001/1, 6001/3, 4006/3, 4006/5",
        "file_delete": "1001/4, 6006/4, 6001/4",
        "file_copy": "6006/6",
        "drive_connect": "1001/12",
        "drive_disconnect": "1001/13",
        "upload": "6006/1, 6001/6",
        "download": "6006/2, 6006/15, 6001/7",
        "share": "6006/12, 6001/8",
        "mail_send": "4009/0, 4009/1, 4009/4",
        "web": "4002",
        "api": "6003",
    }
)
_LOCKOUT = "3001/9"  # happens to an account, and is nobody's act
_INBOUND, _SYSTEM_USER, _SERVICE_USER, _FAILURE, _DENIED = "1", "3", "4", "2", "2"


def _action_of(kind: str) -> str | None:
    if kind == _LOCKOUT:
        return None
    return _ACTIONS.get(kind.replace("4010/", "6006/"), _ACTIONS.get(kind.partition("/")[0]))


def _act_of_operation(name: str) -> str | None:
    return okta.act_of(name) or github.act_of(name) if "." in name else cloudtrail.act_of(name)


def _account(user: str) -> pl.Expr:
    """The mail address comes first, since `name` may be the person's full name."""
    return first(f"{user}.email_addr", f"{user}.name")


_action, _logon_type = pl.col("_listed"), pl.col("logon_type_id")
_session = pl.col("class_uid").is_in(["3002", "3003"])
_request = request(
    pl.col("http_request.http_method"),
    pl.col("_url"),
    pl.coalesce(whole("http_request.length"), whole("traffic.bytes_out")),
    pl.coalesce(whole("http_response.length"), whole("traffic.bytes_in")),
)
_mail, _web = _action == "mail_send", _action == "web"
_sender = first("email.from", "email.smtp_from")
_recipients = pl.concat_str("email.to", "email.cc", "email.smtp_to", separator=" ", ignore_nulls=True)
_failed = (pl.col("status_id") == _FAILURE) | (pl.col("status") == "Failure")
_blocked = (pl.col("action_id") == _DENIED) | (pl.col("disposition_id") == _DENIED)
_user_type = pl.when(_session).then("user.type_id").otherwise("actor.user.type_id")
_act, _operation = act(pl.col("_act")), pl.col("api.operation")
_networked = (_action == "logon") & _logon_type.is_in(["3", "8"])
_machine = first("device.hostname", "device.name")
# Security Lake gives CloudTrail's assumed roles by their ARN.
_role, _role_session = pl.col("_role"), cloudtrail.session_in(pl.col("actor.user.uid"))
_source = member(pl.col("unmapped"), r"[\w.]*sourceIdentity")
_by_program = cloudtrail.is_program(_role, _role_session) & _source.is_null()
_location = "src_endpoint.location"

FORMATS = [
    Format(
        "ocsf",
        ("class_uid",),
        {
            "time": first("time", "time_dt"),
            "kind": first("type_name", "_kind"),
            # In a session, `user` is who logs on. In any other class it is who something was done to.
            "user": pl.when(_role.is_not_null())
            .then(pl.coalesce(_source, only(_by_program, _role), _role_session))
            .when(_session)
            .then(pl.coalesce(_account("user"), _account("actor.user")))
            .when(_mail)
            .then(pl.coalesce(_account("actor.user"), _sender))
            .otherwise(
                pl.coalesce(_account("actor.user"), first("actor.process.user.name", "src_endpoint.owner.name"))
            ),
            "user_domain": pl.when(_session).then(first("user.domain")).otherwise(first("actor.user.domain")),
            "actor_type": label(((_user_type == _SERVICE_USER) | _by_program, "service")),
            "operation": first(_operation, "metadata.event_code", "type_name"),
            "action": pl.when(_web).then(_request["action"]).otherwise(_act["action"]),
            "id": pl.col("metadata.uid"),
            "host": first(only(~_networked.fill_null(False), _machine), "src_endpoint.hostname"),
            "address": first("src_endpoint.ip"),
            "target": pl.when(_mail)
            .then(mail_addresses(_recipients, _sender))
            .when(_networked)
            .then(first("dst_endpoint.hostname", _machine))
            .otherwise(first("_url", "file.path", "file.name", "process.file.path", "process.name", "api.operation")),
            "size": pl.when(_web)
            .then(_request["size"])
            .otherwise(pl.coalesce(whole("file.size"), whole("email.size"))),
            "attachments": pl.col("email.files").str.count_matches('"name": '),
            "outcome": label((_blocked, "blocked"), (_failed, "failure")),
            "category": pl.when(_web)
            .then(first("http_request.url.categories"))
            .otherwise(
                label(
                    (_networked, "network"),
                    (_logon_type.is_in(["10", "12"]) | (pl.col("is_remote") == "true"), "remote"),
                    ((_action == "logon") & pl.col("cloud.provider").is_not_null(), "remote"),
                ).fill_null(_act["category"])
            ),
            "factor": label(((_action == "logon") & (pl.col("is_mfa") == "true"), "second factor")),
            "country": country(f"{_location}.country"),
            "coordinates": coordinates(f"{_location}.lat", f"{_location}.long"),
            "network": network("src_endpoint.autonomous_system.number", f"{_location}.isp"),
            "device": first("device.uid"),
            "client": first("http_request.user_agent"),
            "risk": risk("risk_level"),
            "label": first("file.confidentiality").replace(["Unknown", "Not Confidential"], None),
            "ignored": label(
                (_logon_type.is_in(["1", "4", "5"]), "a service or a scheduled task"),
                (~_session & (pl.col("actor.user.type_id") == _SYSTEM_USER), "a service account"),
                (_role.str.starts_with("AWSServiceRole"), "a service account"),
                (_mail & (pl.col("direction_id") == _INBOUND), "mail from outside"),
            ),
        },
        steps={
            "_role": cloudtrail.role_in(pl.col("actor.user.uid")),
            "_kind": pl.concat_str("class_uid", pl.col("activity_id").fill_null("0"), separator="/"),
            "_listed": map_distinct("_kind", _action_of),
            "_act": pl.when(_action == "api").then(map_distinct(_operation, _act_of_operation)).otherwise(_action),
            "_url": first("http_request.url.url_string", "http_request.url.hostname"),
        },
    )
]
