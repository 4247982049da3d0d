"""Commands that show their purpose in their arguments. An event keeps that purpose, and never the arguments."""

import polars as pl

from feditd.stream.formats.base import label, map_distinct

_LOG_SERVICES = "auditd|rsyslog|syslog-ng|systemd-journald"
_AGENTS = "falcon-sensor|mdatp|wazuh-agent|osqueryd|apparmor|firewalld|windefend|sense|csfalconservice"
# For each purpose, the act and a pattern for the command line.
_PURPOSES = {
    "log cleared": (
        "tamper audit",
        r'wevtutil(?:\.exe)?"? +(?:cl|clear-log) |(?:clear|remove)-eventlog|journalctl .*--vacuum'
        r"|(?:^|[/ ])(?:rm|shred|truncate) .*/var/log/",
    ),
    "auditing off": (
        "tamper audit",
        r'auditctl (?:(?-i:-D)|-e ?0)|auditpol(?:\.exe)?"? .*(?:/clear|/remove|:disable)|sysmon(?:64)?(?:\.exe)?"? +-u'
        rf"|systemctl (?:--now )?(?:stop|disable|mask) (?:--now )?(?:{_LOG_SERVICES})|service (?:{_LOG_SERVICES}) stop",
    ),
    "protection off": (
        "tamper",
        rf"setenforce 0|ufw disable|(?:systemctl|sc|net)(?:\.exe)? (?:stop|disable|mask|delete) (?:{_AGENTS})\b"
        r"|set-mppreference .*-disable\w+[ :]+\$?(?:true|1)|add-mppreference .*-exclusion|advfirewall set .*state off",
    ),
    "backups deleted": (
        "tamper",
        r'vssadmin(?:\.exe)?"? +delete +shadows|shadowcopy +delete|wbadmin(?:\.exe)?"? +delete|recoveryenabled +no',
    ),
    "credentials read": (
        "privilege_use secret",
        r"sekurlsa::|lsadump::|comsvcs(?:\.dll)?,? *(?:minidump|#24)|procdump.* lsass|ntdsutil.* .?ifm"
        r'|reg(?:\.exe)?"? +save +hklm\\(?:sam|security)\b|(?:^|[/ ])(?:cat|cp|less|more|head|tail) /etc/shadow',
    ),
}


def purpose(command: pl.Expr) -> pl.Expr:
    return command.map_batches(_purposes, pl.String, is_elementwise=True)


def _purposes(commands: pl.Series) -> pl.Series:
    """Commands repeat and few have any, so the distinct ones are all searched only once."""
    some = commands.drop_nulls().unique()
    some = some.filter(some.str.contains("(?i)" + "|".join(pattern for _, pattern in _PURPOSES.values())))
    if some.is_empty():
        return commands.clear(len(commands))
    cases = ((pl.lit(some.str.contains(f"(?i){pattern}")), name) for name, (_, pattern) in _PURPOSES.items())
    return commands.replace_strict(some, pl.select(label(*cases)).to_series(), default=None)


def act_for(purpose: pl.Expr) -> pl.Expr:
    return map_distinct(purpose, lambda name: _PURPOSES[name][0])
