"""The vocabulary: what a person can do that is counted. It is the same for every format and every site.

Stored days and models hold behaviours by number, so the table only grows: a new behaviour goes last, with the next
number and a `since` above that of the last release. A released behaviour keeps its number and its test.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import polars as pl

from feditd.stream.events import EVENT_FIELDS
from feditd.stream.vocabulary.actions import ACTION_TYPES

# The kinds of log that a site may or may not collect. A new one goes last.
SOURCES = ("logon", "remote", "admin", "process", "device", "file", "transfer", "mail", "web")

MASS_MAIL_RECIPIENTS = 10
_EXECUTABLE = "apk|bat|cmd|com|dll|dmg|exe|hta|jar|msi|pkg|ps1|scr|sh|vbs"
_ARCHIVE = "7z|bz2|cab|gz|iso|pst|rar|tar|tgz|xz|zip|zst"


@dataclass(frozen=True)
class WebCategory:
    """A kind of web site. The site file adds domains to it under `domains.NAME`."""

    name: str
    proxy_words: str  # a pattern for the categories of proxies that mean the same
    domains: str = ""  # separated by white space


@dataclass(frozen=True)
class LeadUp:
    """A rise in the behaviour over the last weeks affects a day's score, even if that day does not show it."""

    position: int  # among the model's inputs for lead-up; a new one takes the next
    new_objects: bool = False  # so does a site or a recipient that is new to the person and keeps coming back


@dataclass(frozen=True)
class Behaviour:
    number: int
    name: str
    source: str
    words: str  # completes "This person ..."
    test: pl.Expr
    _: KW_ONLY
    since: int  # the version of the vocabulary that added it
    # Which value of each event is remembered, to tell a first time. A subject is a site, a recipient or a program.
    remembers: Literal["machine", "address", "subject"] | None = None
    technique: str | None = None  # in MITRE ATT&CK
    common: bool = False  # a few more rarely move a score, so they are not scored first
    rare: bool = (
        False  # a site may go weeks without one, so a day without it counts as zero even if its source is quiet
    )
    ends: str | None = None  # the behaviour whose end it reports, and which says more as a reason or a title
    lead_up: LeadUp | None = None
    sites: WebCategory | None = None  # the category that its test asks for


def _did(*actions: str) -> pl.Expr:
    return pl.col("action").is_in(actions)


def _category(*names: str) -> pl.Expr:
    return pl.col("category").is_in(names)


def _visited(kind: str) -> pl.Expr:
    return _did("web_visit", "upload", "download") & (pl.col("site_kind") == kind)


def _mailed(*kinds: str) -> pl.Expr:
    return _did("mail_send") & pl.any_horizontal(pl.col(f"to_{kind}") for kind in kinds)


def _file_of(extensions: str) -> pl.Expr:
    return pl.col("extension").is_in(extensions.split("|"))


_logon = _did("logon") & ~pl.col("failed")
_mailed_out = _mailed("outside", "personal", "competitor")
_attached = pl.col("attachments") > 0
_to_removable = _did("file_write", "file_copy") & _category("to_removable")

# fmt: off
BEHAVIOURS = (
    Behaviour(0, "logon", "logon", "logged on", _logon, since=1, remembers="machine", technique="T1078"),
    Behaviour(1, "logoff", "logon", "logged off", _did("logoff"),
              since=1, remembers="machine", common=True, ends="logon"),
    Behaviour(2, "failed_logon", "logon", "failed to log on", _did("logon") & pl.col("failed"),
              since=1, remembers="machine", technique="T1110"),
    Behaviour(3, "remote_logon", "remote", "logged on remotely", _logon & _category("remote"),
              since=1, remembers="address", technique="T1133"),
    Behaviour(4, "mfa", "remote", "passed a second factor", _did("mfa") & ~pl.col("failed"),
              since=1, remembers="address", common=True),
    Behaviour(5, "denied_mfa", "remote", "failed a second factor", _did("mfa") & pl.col("failed"),
              since=1, remembers="address", technique="T1621"),
    Behaviour(6, "privilege_use", "admin", "used privileges", _did("privilege_use"),
              since=1, remembers="machine", technique="T1548"),
    Behaviour(7, "account_change", "admin", "changed an account", _did("account_change"),
              since=1, technique="T1098", rare=True),
    Behaviour(8, "permission_change", "admin", "changed permissions", _did("permission_change"),
              since=1, technique="T1098", rare=True),
    Behaviour(9, "tampering", "admin", "changed a security tool or cleared a log", _did("tamper"),
              since=1, technique="T1562", rare=True),
    Behaviour(10, "process_start", "process", "started a program", _did("process_start"),
              since=1, remembers="subject", common=True),
    Behaviour(11, "removable_drive", "device", "used a removable drive", _did("drive_connect"),
              since=1, remembers="machine", technique="T1052.001", lead_up=LeadUp(3)),
    Behaviour(12, "drive_removed", "device", "took out a removable drive", _did("drive_disconnect"),
              since=1, common=True, ends="removable_drive"),
    Behaviour(13, "file_read", "file", "read files", _did("file_read"),
              since=1, remembers="machine", technique="T1005", common=True),
    Behaviour(14, "file_write", "file", "wrote files",
              _did("file_write", "file_copy") & ~_to_removable.fill_null(False),
              since=1, common=True),
    Behaviour(15, "file_delete", "file", "deleted files", _did("file_delete"), since=1, technique="T1485"),
    Behaviour(16, "copy_to_removable", "file", "copied files to removable media", _to_removable,
              since=1, technique="T1052.001"),
    Behaviour(17, "executable", "file", "handled an executable file", _file_of(_EXECUTABLE),
              since=1, technique="T1105"),
    Behaviour(18, "archive", "file", "handled an archive", _file_of(_ARCHIVE), since=1, technique="T1560"),
    Behaviour(19, "download", "transfer", "downloaded files", _did("download"),
              since=1, technique="T1213", lead_up=LeadUp(7)),
    Behaviour(20, "upload", "transfer", "uploaded files", _did("upload"),
              since=1, remembers="subject", technique="T1567"),
    Behaviour(21, "share", "transfer", "shared files", _did("share"), since=1),
    Behaviour(22, "external_share", "transfer", "shared files outside", _did("share") & _category("external"),
              since=1, technique="T1537"),
    Behaviour(23, "anonymous_share", "transfer", "made a link for anyone", _did("share") & _category("anonymous"),
              since=1, technique="T1537"),
    Behaviour(24, "mail_internal", "mail", "sent mail inside", _did("mail_send") & ~_mailed_out,
              since=1, remembers="machine", common=True),
    Behaviour(25, "mail_outside", "mail", "sent mail outside", _mailed_out, since=1, common=True),
    Behaviour(26, "mail_personal", "mail", "mailed a private mailbox", _mailed("personal"),
              since=1, remembers="subject", technique="T1048"),
    Behaviour(27, "mail_competitor", "mail", "mailed a competitor", _mailed("competitor"), since=1, technique="T1048"),
    Behaviour(28, "mail_competitor_alone", "mail", "mailed a competitor with nobody in copy",
              _mailed("competitor") & (pl.col("recipients") == 1),
              since=1, remembers="subject", technique="T1048", lead_up=LeadUp(2, new_objects=True)),
    Behaviour(29, "mail_attachment", "mail", "mailed attachments", _did("mail_send") & _attached, since=1, common=True),
    Behaviour(30, "mail_attachment_out", "mail", "mailed attachments outside", _mailed_out & _attached,
              since=1, remembers="subject", technique="T1048", lead_up=LeadUp(6)),
    Behaviour(31, "mail_mass", "mail", "mailed many people at once",
              _did("mail_send") & (pl.col("recipients") >= MASS_MAIL_RECIPIENTS),
              since=1, technique="T1534"),
    Behaviour(32, "mail_read", "mail", "read mail", _did("mail_read"), since=1, common=True),
    Behaviour(33, "mailbox_rule", "mail", "set a mailbox rule", _did("mailbox_rule"),
              since=1, technique="T1114.003", rare=True),
    Behaviour(34, "web_visit", "web", "browsed the web", _did("web_visit"), since=1, common=True),
    Behaviour(35, "web_job_search", "web", "visited job sites", _visited("job_search"),
              since=1, remembers="subject", lead_up=LeadUp(0, new_objects=True),
              sites=WebCategory("job_search", "job|career|employment", """
                adzuna.com angel.co bayt.com careerbuilder.com careerjet.com clearancejobs.com dice.com
                efinancialcareers.com flexjobs.com glassdoor.com greenhouse.io hired.com indeed.com job-hunt.org
                jobs.com jobhuntersbible.com jobstreet.com jooble.org lever.co linkedin.com monster.com
                myworkdayjobs.com naukri.com reed.co.uk seek.com.au simplyhired.com snagajob.com stepstone.de
                theladders.com totaljobs.com usajobs.gov wellfound.com xing.com ziprecruiter.com
              """)),
    Behaviour(36, "web_competitor", "web", "visited a competitor's site", _visited("competitor"),
              since=1, remembers="subject", lead_up=LeadUp(1, new_objects=True),
              sites=WebCategory("competitor", "competitor")),
    Behaviour(37, "web_leak", "web", "visited a leak or paste site", _visited("leak"),
              since=1, remembers="subject", technique="T1567.003",
              sites=WebCategory("leak", "leak|paste", """
                cryptome.org ddosecrets.com ghostbin.com globaleaks.org hastebin.com justpaste.it paste.ee
                pastebin.com privatebin.net securedrop.org wikileaks.org
              """)),
    Behaviour(38, "web_cloud_storage", "web", "used cloud storage", _visited("cloud_storage"),
              since=1, remembers="subject", technique="T1567.002", lead_up=LeadUp(4),
              sites=WebCategory("cloud_storage",
                                "(?:cloud|online|network|file|personal)_storage|file_?host|file_?shar|online_backup",
                                """
                4shared.com box.com catbox.moe drive.google.com drive.proton.me dropbox.com file.io filemail.com
                gofile.io icloud.com mediafire.com mega.io mega.nz onedrive.live.com pcloud.com sendspace.com sync.com
                transfer.sh tresorit.com wetransfer.com
              """)),
    Behaviour(39, "web_webmail", "web", "used webmail", _visited("webmail"),
              since=1, remembers="subject", common=True,
              sites=WebCategory("webmail", r"web_?mail|web_based_e?mail|^\W*email\W*$", """
                126.com 163.com fastmail.com gmail.com gmx.com gmx.de gmx.net hotmail.com mail.aol.com mail.com
                mail.google.com mail.proton.me mail.ru mail.yahoo.com outlook.live.com proton.me protonmail.com
                tuta.com tutanota.com
              """)),
    Behaviour(40, "web_hacking", "web", "visited a site for hacking tools", _visited("hacking"),
              since=1, remembers="subject", technique="T1588.002", lead_up=LeadUp(5),
              sites=WebCategory("hacking", "hacking|keylog", """
                0day.today actualkeylogger.com ardamax.com crackstation.net exploit-db.com hackforums.net hashcat.net
                kali.org keylogger.org metasploit.com nulled.to openwall.com packetstormsecurity.com refog.com
                softactivity.com spyrix.com spytech-web.com
              """)),
)
# fmt: on

VOCABULARY_VERSION = max(BEHAVIOURS[-1].since, ACTION_TYPES[-1].since, EVENT_FIELDS[-1].since)
NUMBER = {behaviour.name: behaviour.number for behaviour in BEHAVIOURS}
SOURCE_OF = np.array([SOURCES.index(behaviour.source) for behaviour in BEHAVIOURS])
SINCE = np.array([behaviour.since for behaviour in BEHAVIOURS])
RARE = np.array([behaviour.rare for behaviour in BEHAVIOURS])
WEB_CATEGORIES = {behaviour.sites.name: behaviour.sites for behaviour in BEHAVIOURS if behaviour.sites}
_LEAD_UPS = {behaviour.lead_up.position: behaviour for behaviour in BEHAVIOURS if behaviour.lead_up}
WITH_LEAD_UP = tuple(_LEAD_UPS[position] for position in range(len(_LEAD_UPS)))
