"""Linux's authentication log: sshd, sudo, su, logins and the account tools, from syslog or the journal."""

import re
from dataclasses import replace

import polars as pl

from feditd.stream.formats import commands
from feditd.stream.formats.base import NOBODY, Format, act, first, label, only
from feditd.stream.formats.values import details

_STAMP = r"[A-Z][a-z]{2} +[0-9]{1,2} (?:[0-9]{4} )?[0-9:.]{8,15}|[0-9]{4}-[0-9-]{5}[T ][0-9:.]+(?:Z|[+-][0-9:]+)?"
_ORIGIN = rf"(?:<[0-9]+>(?:1 )?)?(?P<stamp>{_STAMP}) +(?P<machine>[^ ]+) +"
# RFC 3164 as rsyslog writes it to files, with either kind of time. RFC 5424 follows the bar.
_PROGRAM = r"(?P<program>[^ :\[]*)(?:(?:\[(?P<pid>[0-9]+)\])?: *| (?P<process>[^ ]+) [^ ]+ (?:-|(?:\[[^\]]*\])+) +)"
SYSLOG_HEADER = re.sub(r"\?P<\w+>", "?:", _ORIGIN + _PROGRAM)

_ATTEMPT = r"^(?:(?:Accepted|Failed) [^ ]+|error: PAM: Authentication failure) for ([^ ]+) from [^ ]+"
# With keys, the end of the connection is all that sshd logs of a failure.
_GAVE_UP = (
    r"^(?:(?:Connection (?:closed|reset) by|Disconnected from|Disconnecting) authenticating user"
    r"|(?:error: )?maximum authentication attempts exceeded for|Failed keyboard-interactive/pam for"
    r") ([^ ]+) (?:from )?[0-9a-fA-F.:]+ port "
)
_NOT_ALLOWED = r"^User ([^ ]+) from [^ ]+ not allowed because"
_SESSIONS = "sshd|login|gdm-password|lightdm|sddm"
_CONSOLES = "login|gdm-password|lightdm|sddm"
_ACCOUNT_TOOLS = r"^(?:\S*/)?(?:useradd|userdel|usermod|adduser|deluser|passwd|chage|gpasswd)(?: |$)"
_PRIVILEGED_GROUP = (
    r"(?:-\w*G[ ,\w]*?[ ,]|--groups[ =,\w]*?|(?:adduser|gpasswd -a) +[\w.-]+ +)(sudo|wheel|admin|root)(?:[ ,]|$)"
)
_JOURNAL_TIMES = ("__REALTIME_TIMESTAMP", "_SOURCE_REALTIME_TIMESTAMP")
_AGAIN = r"^last message repeated ([0-9]+) times?$"


def linux(signature: tuple[str, ...], time: pl.Expr, host: pl.Expr, process: pl.Expr | None = None) -> Format:
    """The signature starts with the fields for the program and its message. `process` is the program's number.

    One logon writes several lines, from the program and from PAM. Exactly one of them counts.
    """
    text, name, of_ssh, command = pl.col("_message"), pl.col("_program"), pl.col("_of_ssh"), pl.col("_command")
    of_pam, message, repeated = pl.col("_of_pam"), pl.col("_trimmed"), pl.col("_repeated")
    users = {
        "_gave_up": of_ssh.str.extract(_GAVE_UP),
        "_ssh": of_ssh.str.extract(_ATTEMPT),
        "_barred": of_ssh.str.extract(_NOT_ALLOWED),
        "_sudo": only((name == "sudo") & text.str.contains(r"^[^ ]+ : (?:.* ; )?COMMAND="), text).str.extract(
            "^[^ ]+", 0
        ),
        "_su": of_pam.str.extract(r"^pam_unix\(su(?:-l)?:session\): session opened for user [^ ]+ by ([^ (]+)"),
        "_not_su": of_pam.str.extract(r"^pam_unix\(su(?:-l)?:auth\): authentication failure;.* ruser=([^ ]+)"),
        "_opened": of_pam.str.extract(rf"^pam_unix\((?:{_CONSOLES}):session\): session opened for user ([^ (]+)"),
        "_refused": of_pam.str.extract(rf"^pam_unix\((?:{_CONSOLES}):auth\): authentication failure;.* user=([^ ]+)"),
        "_closed": of_pam.str.extract(rf"^pam_unix\((?:{_SESSIONS}):session\): session closed for user ([^ ]+)"),
        "_password": of_pam.str.extract(r"^pam_unix\(passwd:chauthtok\): password changed for ([^ ]+)"),
    }
    gave_up, ssh, barred, sudo, su, not_su, opened, refused, closed, password = (
        pl.col(one).is_not_null() for one in users
    )
    by_ssh, changes_account, user = gave_up | ssh | barred, command.str.contains(_ACCOUNT_TOOLS), pl.coalesce(*users)
    # A pattern without a group is searched several times as fast.
    origin = only(by_ssh, of_ssh).str.extract(r" (?:from|authenticating user [^ ]+) [^ ]+(?: port | not |$)", 0)
    origin = origin.str.strip_suffix(" port ").str.strip_suffix(" not ").str.extract("[^ ]+$", 0)
    port = only(by_ssh, of_ssh).str.extract(" port [0-9]+", 0).str.strip_prefix(" port ")
    steps = {
        "_program": pl.col(signature[0]).str.extract(r"[^/]*$", 0),
        "_trimmed": pl.col(signature[1]).str.strip_chars(),
        "_repeated": only(message.str.starts_with("message repeated "), message),
        "_message": repeated.str.extract(r"^message repeated [0-9]+ times: \[ ?(.*?) ?\]$").fill_null(message),
        "_of_ssh": only(name.str.starts_with("sshd"), text),
        "_of_pam": only(text.str.starts_with("pam_unix("), text),
        **users,
        "_command": only(sudo, text).str.splitn("COMMAND=", 2).struct.field("field_1"),
        "_address": origin,
        "_port": port,
        "_purpose": commands.purpose(command),
        "_group": only(changes_account, command).str.extract(_PRIVILEGED_GROUP),
        "_connection": pl.concat_str(
            host,
            pl.coalesce(*([] if process is None else [process]), "_port", pl.lit("")),
            user,
            "_address",
            separator="/",
        ),
        "_act": commands.act_for(pl.col("_purpose")).fill_null(
            label(
                (by_ssh, "logon remote"),
                (opened | refused, "logon"),
                (closed, "logoff"),
                (pl.col("_group").is_not_null(), "permission_change privileged"),
                (password | changes_account, "account_change"),
                (sudo | su | not_su, "privilege_use"),
            )
        ),
    }
    not_allowed = only(sudo, text).str.contains(
        r"^[^ ]+ : [^;=]*(?:NOT|not allowed|incorrect password|password is required)"
    )
    becomes = only(sudo | su, text).str.extract(r"(?:; USER=|opened for user )[^ (]+", 0)
    wrong = ssh & ~text.str.starts_with("Accepted") & ~gave_up
    unknown = of_ssh.str.contains(r"^Invalid user | (?:for|by|from|Disconnecting) (?:invalid|illegal) user ")
    columns = {
        "time": time,
        "host": host,
        "kind": name + " message",
        "operation": name.str.strip_suffix("-session").str.strip_suffix("-auth"),
        "user": user,
        **act(pl.col("_act")),
        # A connection whose wrong passwords have been counted does not fail once more when it ends.
        "remember": only(wrong, pl.col("_connection")),
        "remembered": pl.lit(NOBODY),
        "recall": only(gave_up, pl.col("_connection")),
        "id": only(gave_up, pl.concat_str("_connection", "_port", time.str.replace(r"[.,][0-9]+", ""), separator="/")),
        "repeats": repeated.str.extract("[0-9]+", 0),
        "outcome": label((barred, "blocked"), (wrong | gave_up | not_allowed | refused | not_su, "failure")),
        "address": pl.col("_address"),
        # The program alone, since arguments may hold passwords.
        "target": command.str.extract(r"^[^ ]+", 0),
        "detail": details(
            **{"as": becomes.str.strip_prefix("; USER=").str.strip_prefix("opened for user ")},
            group=pl.col("_group"),
            Command=pl.col("_purpose"),
        ),
        "ignored": label((unknown, "an account that does not exist")),
    }
    return Format("linux-auth", signature, columns, steps=steps, if_nobody="the end of a failed logon that is counted")


def other_programs_messages(format: Format, records: pl.DataFrame) -> pl.DataFrame | None:
    """If `records` are syslog or the journal taken apart, return `line` and `text` of any not from sshd or sudo."""
    if format.name != "linux-auth" or format.pattern or format.homemade:
        return None
    program, message = (f".{name}" for name in format.signature[:2])
    others = records["line", message].filter(~records[program].is_in(["sshd", "sshd-session", "sudo"]))
    return others.select("line", text=pl.col(message).str.strip_chars()) if others.height else None


def _syslog() -> Format:
    """BSD's syslog says only that a machine's last message was repeated. It says so within minutes."""
    again = pl.col("_again")

    def last(field: str) -> pl.Expr:
        own = only(again.is_null(), pl.col(field).fill_null(""))
        hour = pl.col("stamp").str.extract("^[^:]*", 0)
        return own.forward_fill().over("machine", hour).fill_null("system")

    pid = pl.coalesce("pid", pl.col("process").replace("-", None))
    format = linux(("_writer", "_text"), pl.col("stamp"), pl.col("machine"), pid)
    steps = {
        "_again": pl.coalesce("bare", "message").str.extract(_AGAIN),
        "_writer": last("program"),
        "_text": last("message"),
    }
    return replace(
        format,
        signature=("stamp",),
        steps=steps | dict(format.steps),
        columns={**format.columns, "repeats": pl.coalesce(again, format.columns["repeats"])},
        pattern=rf"^{_ORIGIN}(?:(?P<bare>last message repeated [0-9]+ times?)$|{_PROGRAM}(?P<message>.*))",
    )


FORMATS = [
    _syslog(),
    # These may name no host or program.
    Format(
        "linux-auth",
        ("stamp",),
        {"kind": pl.lit("system message")},
        pattern=rf"^(?:<[0-9]+>)?(?P<stamp>{_STAMP}) .*(?:last message repeated [0-9]+ times?|-- MARK --)$",
    ),
    linux(
        ("SYSLOG_IDENTIFIER", "MESSAGE"),
        first(*_JOURNAL_TIMES, "date", "@timestamp"),
        pl.col("_HOSTNAME"),
        pl.col("_PID"),
    ),
    # Vector's journald and syslog sources rename these.
    linux(("SYSLOG_IDENTIFIER", "message"), first(*_JOURNAL_TIMES, "timestamp"), pl.col("host"), pl.col("_PID")),
    linux(("appname", "message", "facility"), pl.col("timestamp"), first("hostname", "host"), pl.col("procid")),
]
