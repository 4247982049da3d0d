"""Linux's authentication log: sshd, sudo, su, logins and the account tools, from syslog or the journal."""

import re

import polars as pl

from feditd.stream.formats.base import Format, first, label

_STAMP = r"[A-Z][a-z]{2} +[0-9]{1,2} (?:[0-9]{4} )?[0-9:.]{8,15}|[0-9]{4}-[0-9-]{5}[T ][0-9:.]+(?:Z|[+-][0-9:]+)?"
# RFC 3164 as rsyslog writes it to files, with either kind of time. RFC 5424 follows the bar.
_HEADER = (
    rf"(?:<[0-9]+>(?:1 )?)?(?P<stamp>{_STAMP}) +(?P<machine>[^ ]+) +(?P<program>[^ :\[]*)"
    r"(?:(?:\[[0-9]+\])?: *| [^ ]+ [^ ]+ (?:-|(?:\[[^\]]*\])+) +)"
)
SYSLOG_HEADER = re.sub(r"\?P<\w+>", "?:", _HEADER)

_SSH = r"^(?:Accepted|Failed) [^ ]+ for ([^ ]+) from [^ ]+ port "
_SESSIONS = "sshd|login|gdm-password|lightdm|sddm"
_CONSOLES = "login|gdm-password|lightdm|sddm"
_TAMPERING = (
    r"COMMAND=(?:\S*/)?(?:auditctl -(?:D|e ?0)|setenforce 0|systemctl (?:stop|disable|mask) (?:auditd|rsyslog)"
    r"|service (?:auditd|rsyslog) stop|(?:rm|shred|truncate) .*/var/log/|journalctl .*--vacuum)"
)
_ACCOUNT_TOOLS = r"COMMAND=(?:\S*/)?(?:useradd|userdel|usermod|adduser|deluser|passwd|chage)(?: |$)"


def authentication(program: pl.Expr, message: pl.Expr) -> tuple[dict[str, pl.Expr], dict[str, pl.Expr]]:
    """Return the steps and the columns that a program's message gives.

    One logon writes several lines, from the program and from PAM. Exactly one of them counts.
    """
    text, name = pl.col("_message"), pl.col("_program")
    steps = {
        "_program": program.str.extract(r"([^/]*)$"),
        "_message": message.str.strip_chars().str.replace(r"^message repeated [0-9]+ times: \[ ?(.*)\]$", "${1}"),
        "_ssh": pl.when(name.str.starts_with("sshd")).then(text.str.extract(_SSH)),
        "_sudo": pl.when(name == "sudo").then(text.str.extract(r"^([^ ]+) : (?:.* ; )?COMMAND=")),
        "_su": text.str.extract(r"^pam_unix\(su(?:-l)?:session\): session opened for user [^ ]+ by ([^ (]+)"),
        "_opened": text.str.extract(rf"^pam_unix\((?:{_CONSOLES}):session\): session opened for user ([^ (]+)"),
        "_refused": text.str.extract(rf"^pam_unix\((?:{_CONSOLES}):auth\): authentication failure;.* user=([^ ]+)"),
        "_closed": text.str.extract(rf"^pam_unix\((?:{_SESSIONS}):session\): session closed for user ([^ ]+)"),
        "_password": text.str.extract(r"^pam_unix\(passwd:chauthtok\): password changed for ([^ ]+)"),
    }
    ssh, sudo, su, opened, refused, closed, password = (pl.col(step).is_not_null() for step in list(steps)[2:])
    not_allowed = text.str.contains(r"^[^ ]+ : [^;=]*(?:NOT|not allowed|incorrect password|password is required)")
    unknown = name.str.starts_with("sshd") & text.str.contains(r"^(?:Invalid user|Failed [^ ]+ for invalid user) ")
    return steps, {
        "kind": name + " message",
        "user": pl.coalesce(list(steps)[2:]),
        "action": label(
            (ssh | opened | refused, "logon"),
            (closed, "logoff"),
            (sudo & text.str.contains(_TAMPERING), "tamper"),
            (password | (sudo & text.str.contains(_ACCOUNT_TOOLS)), "account_change"),
            (sudo | su, "privilege_use"),
        ),
        "outcome": label(((ssh & text.str.starts_with("Failed")) | (sudo & not_allowed) | refused, "failure")),
        "category": label((ssh, "remote")),
        "address": pl.when(ssh).then(text.str.extract(r" from ([^ ]+) port ")),
        # The program alone, since arguments may hold passwords.
        "target": pl.when(sudo).then(text.str.extract(r"COMMAND=([^ ]+)")),
        "ignored": label((unknown, "an account that does not exist")),
    }


def _linux(signature: tuple[str, ...], time: pl.Expr, host: pl.Expr, pattern: str | None = None) -> Format:
    steps, columns = authentication(pl.col(signature[0]), pl.col(signature[1]))
    return Format("linux-auth", signature, columns | {"time": time, "host": host}, steps=steps, pattern=pattern)


FORMATS = [
    _linux(("program", "message"), pl.col("stamp"), pl.col("machine"), rf"^(?:{_HEADER})(?P<message>.*)"),
    # Such as "last message repeated 2 times", which may name no host or program.
    Format(
        "linux-auth",
        ("stamp",),
        {"kind": pl.lit("system message")},
        pattern=rf"^(?:<[0-9]+>)?(?P<stamp>{_STAMP}) .*(?:last message repeated [0-9]+ times?|-- MARK --)$",
    ),
    _linux(("SYSLOG_IDENTIFIER", "MESSAGE"), first("__REALTIME_TIMESTAMP", "date"), pl.col("_HOSTNAME")),
    # Vector's journald and syslog sources rename these.
    _linux(("SYSLOG_IDENTIFIER", "message"), first("__REALTIME_TIMESTAMP", "timestamp"), pl.col("host")),
    _linux(("appname", "message", "facility"), pl.col("timestamp"), first("hostname", "host")),
]
