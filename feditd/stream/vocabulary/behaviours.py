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
SOURCES = ("logon", "remote", "admin", "process", "device", "file", "transfer", "mail", "web", "print")

MASS_MAIL_RECIPIENTS = 10
_EXECUTABLE = "apk|bat|cmd|com|dll|dmg|exe|hta|jar|msi|pkg|ps1|scr|sh|vbs"
_ARCHIVE = "7z|bz2|cab|gz|iso|pst|rar|tar|tgz|xz|zip|zst"
# The names of programs that give someone elsewhere control of a machine, or a tunnel to it.
REMOTE_ACCESS_TOOL = (
    r"(?i)^(?:anydesk|teamviewer|rustdesk|screenconnect|connectwisecontrol|splashtop|srserver|strwinclt|logmein"
    r"|ateraagent|ammyy|aa_v3|ultraviewer|supremo|remoting_(?:me2me_)?host|remote_assistance_host|dwagent|meshagent"
    r"|rutserv|rfusclient|client32|quickassist|getscreen|parsecd|(?:win|tight|ultra|x11)vnc|tvnserver|vncserver|ngrok"
    r"|cloudflared|chisel|frpc|zohoassist|za_connect|remotepc|tmate)(?:[^a-z]|desk|setup|portable|qs|$)"
)
# Microsoft's logs give a label's id, and these are the ids of its default labels below "Confidential".
_OPEN_LABEL = (
    r"(?i)^(?:public|general|personal|non-?business|internal|unclassified|unrestricted|none)\b"
    r"|^defa4170-0d19-0005-000[0-4]-"
)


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
    touches: str | None = None  # its targets are objects, for which this is the plural
    technique: str | None = None  # in MITRE ATT&CK
    common: bool = False  # a few more rarely move a score, so they are not scored first
    rare: bool = (
        False  # a site may go weeks without one, so a day without it counts as zero even if its source is quiet
    )
    automatic: bool = False  # it may happen again and again without the person, so it makes no surprise or shift
    ends: str | None = None  # the behaviour whose end it reports, and which says more as a reason or a title
    lead_up: LeadUp | None = None
    sites: WebCategory | None = None  # the category that its test asks for


def _did(*actions: str) -> pl.Expr:
    return pl.col("action").is_in(actions)


def _carried_out(*actions: str) -> pl.Expr:
    return _did(*actions) & ~_blocked


def _category(*names: str) -> pl.Expr:
    return pl.col("category").is_in(names)


def _visited(kind: str) -> pl.Expr:
    return _did("web_visit", "upload", "download", "paste") & (pl.col("site_kind") == kind)


def _to(*kinds: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(f"to_{kind}") for kind in kinds)


def _mailed(*kinds: str) -> pl.Expr:
    return _carried_out("mail_send") & _to(*kinds)


def _file_of(extensions: str) -> pl.Expr:
    return pl.col("extension").is_in(extensions.split("|"))


_logon = _did("logon") & ~pl.col("failed")
_blocked = pl.col("blocked").is_not_null()
_networked = _category("network").fill_null(False)
_to_outsider = _to("outside", "personal", "competitor")
_mailed_out = _carried_out("mail_send") & _to_outsider
_forwarding = _did("mailbox_rule") & _category("forward", "forward_and_hide")
_attached = pl.col("attachments") > 0
_to_removable = _carried_out("file_write", "file_copy") & _category("to_removable")

# What a `category` may say, other than a proxy's.
OWN_CATEGORY = (
    "remote|network|to_removable|from_removable|external|anonymous|public|forward|hide|forward_and_hide|delegation"
    "|consent|privileged|credential|secret|export|mfa_added|mfa_removed|audit|dlp|lowered"
)

# fmt: off
BEHAVIOURS = (
    Behaviour(0, "logon", "logon", "logged on", _logon & ~_networked,
              since=1, remembers="machine", technique="T1078"),
    Behaviour(1, "logoff", "logon", "logged off", _did("logoff"),
              since=1, remembers="machine", common=True, ends="logon"),
    Behaviour(2, "failed_logon", "logon", "failed to log on", _did("logon") & pl.col("failed"),
              since=1, remembers="machine", technique="T1110", automatic=True),
    Behaviour(3, "remote_logon", "remote", "logged on remotely", _logon & _category("remote"),
              since=1, remembers="address", technique="T1133"),
    Behaviour(4, "mfa", "remote", "passed a second factor",
              (_did("mfa") | _did("logon") & pl.col("factor").is_not_null()) & ~pl.col("failed"),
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
              since=1, remembers="subject", common=True, touches="programs"),
    Behaviour(11, "removable_drive", "device", "used a removable drive", _did("drive_connect"),
              since=1, remembers="machine", technique="T1052.001", lead_up=LeadUp(3)),
    Behaviour(12, "drive_removed", "device", "took out a removable drive", _did("drive_disconnect"),
              since=1, common=True, ends="removable_drive"),
    Behaviour(13, "file_read", "file", "read files", _did("file_read"),
              since=1, remembers="machine", technique="T1005", common=True, touches="files or records"),
    Behaviour(14, "file_write", "file", "wrote files",
              _carried_out("file_write", "file_copy") & ~_to_removable.fill_null(False),
              since=1, common=True, touches="files"),
    Behaviour(15, "file_delete", "file", "deleted files", _did("file_delete"), since=1, technique="T1485",
              touches="files"),
    Behaviour(16, "copy_to_removable", "file", "copied files to removable media", _to_removable,
              since=1, technique="T1052.001", touches="files"),
    Behaviour(17, "executable", "file", "handled an executable file", _file_of(_EXECUTABLE),
              since=1, technique="T1105"),
    Behaviour(18, "archive", "file", "handled an archive", _file_of(_ARCHIVE), since=1, technique="T1560"),
    Behaviour(19, "download", "transfer", "downloaded files", _carried_out("download"),
              since=1, technique="T1213", lead_up=LeadUp(7), touches="files"),
    Behaviour(20, "upload", "transfer", "uploaded files", _carried_out("upload"),
              since=1, remembers="subject", technique="T1567", touches="files"),
    Behaviour(21, "share", "transfer", "shared files", _carried_out("share"), since=1, touches="files"),
    Behaviour(22, "external_share", "transfer", "shared files outside",
              _carried_out("share") & (_category("external") | _to_outsider),
              since=1, technique="T1537"),
    Behaviour(23, "anonymous_share", "transfer", "made a link for anyone",
              _carried_out("share") & _category("anonymous", "public"),
              since=1, technique="T1537"),
    Behaviour(24, "mail_internal", "mail", "sent mail inside", _carried_out("mail_send") & ~_mailed_out,
              since=1, remembers="machine", common=True, touches="recipients"),
    Behaviour(25, "mail_outside", "mail", "sent mail outside", _mailed_out, since=1, common=True, touches="recipients"),
    Behaviour(26, "mail_personal", "mail", "mailed a private mailbox", _mailed("personal"),
              since=1, remembers="subject", technique="T1048"),
    Behaviour(27, "mail_competitor", "mail", "mailed a competitor", _mailed("competitor"), since=1, technique="T1048"),
    Behaviour(28, "mail_competitor_alone", "mail", "mailed a competitor with nobody in copy",
              _mailed("competitor") & (pl.col("recipients") == 1),
              since=1, remembers="subject", technique="T1048", lead_up=LeadUp(2, new_objects=True)),
    Behaviour(29, "mail_attachment", "mail", "mailed attachments", _carried_out("mail_send") & _attached,
              since=1, common=True),
    Behaviour(30, "mail_attachment_out", "mail", "mailed attachments outside", _mailed_out & _attached,
              since=1, remembers="subject", technique="T1048", lead_up=LeadUp(6)),
    Behaviour(31, "mail_mass", "mail", "mailed many people at once",
              _carried_out("mail_send") & (pl.col("recipients") >= MASS_MAIL_RECIPIENTS),
              since=1, technique="T1534"),
    Behaviour(32, "mail_read", "mail", "read mail", _did("mail_read"), since=1, common=True),
    Behaviour(33, "mailbox_rule", "mail", "set a mailbox rule", _did("mailbox_rule"),
              since=1, technique="T1114.003", rare=True),
    Behaviour(34, "web_visit", "web", "browsed the web", _did("web_visit"), since=1, common=True, touches="sites"),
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
    Behaviour(41, "network_logon", "logon", "reached a machine over the network", _logon & _networked,
              since=2, remembers="subject", technique="T1021", common=True),
    Behaviour(42, "risky_logon", "remote", "signed in with a risk that the provider rated medium or high",
              _did("logon", "mfa") & ~pl.col("failed") & pl.col("risk").is_in(["medium", "high"]),
              since=2, remembers="address", technique="T1078.004"),
    Behaviour(43, "blocked_transfer", "transfer", "was blocked from moving data",
              _did("download", "upload", "share", "file_write", "file_copy", "mail_send", "print", "paste") & _blocked,
              since=2, remembers="subject", technique="T1567"),
    Behaviour(44, "sync", "transfer", "synced their own files", _did("sync"), since=2, automatic=True, common=True),
    Behaviour(45, "search", "file", "searched files or mail", _did("search"), since=2, common=True),
    Behaviour(46, "print", "print", "printed", _carried_out("print"), since=2, technique="T1052", touches="files"),
    Behaviour(47, "paste", "web", "pasted into a web page", _carried_out("paste"), since=2, common=True),
    Behaviour(48, "web_ai", "web", "used generative AI", _visited("ai"),
              since=2, remembers="subject", common=True,
              sites=WebCategory("ai", r"gen(?:erative)?_?ai|artificial_intel|(?:^|[\W_])ai(?:$|[\W_])|chatbot", """
                aistudio.google.com bard.google.com character.ai chat.mistral.ai chat.qwen.ai chatgpt.com claude.ai
                copilot.microsoft.com deepseek.com gemini.google.com grok.com kimi.com meta.ai notebooklm.google.com
                oaiusercontent.com openai.com openrouter.ai perplexity.ai phind.com poe.com you.com
              """)),
    Behaviour(49, "ai_upload", "web", "pasted or uploaded to generative AI",
              _carried_out("paste", "upload") & _visited("ai"), since=2, remembers="subject", technique="T1567"),
    Behaviour(50, "web_remote_access", "web", "visited a remote-access tool's site", _visited("remote_access"),
              since=2, remembers="subject", technique="T1219",
              sites=WebCategory("remote_access", "remote_(?:access|control|desktop)", """
                ammyy.com anydesk.com dwservice.net getscreen.me gotomypc.com logmein.com ngrok-free.app ngrok.com
                ngrok.io parsec.app remotedesktop.google.com remotepc.com remoteutilities.com rustdesk.com
                screenconnect.com splashtop.com supremocontrol.com teamviewer.com trycloudflare.com ultraviewer.net
              """)),
    Behaviour(51, "remote_access_tool", "process", "started a remote-access tool", pl.col("remote_access_tool"),
              since=2, remembers="subject", technique="T1219"),
    Behaviour(52, "sensitive_read", "file", "read or took files with a sensitive label",
              _carried_out("file_read", "file_copy", "download", "upload", "print")
              & ~pl.col("label").str.contains(_OPEN_LABEL), since=2, technique="T1213"),
    Behaviour(53, "label_change", "file", "changed a sensitivity label", _did("label_change"), since=2, common=True),
    Behaviour(54, "label_removed", "file", "removed or lowered a sensitivity label",
              _did("label_change") & _category("lowered"), since=2, technique="T1562"),
    Behaviour(55, "forwarding_rule", "mail", "set mail to be forwarded", _forwarding,
              since=2, remembers="subject", technique="T1114.003"),
    Behaviour(56, "forwarding_outside", "mail", "set mail to be forwarded outside", _forwarding & _to_outsider,
              since=2, remembers="subject", technique="T1114.003"),
    Behaviour(57, "hiding_rule", "mail", "set a rule that hides or deletes mail",
              _did("mailbox_rule") & _category("hide", "forward_and_hide"), since=2, technique="T1564.008"),
    Behaviour(58, "mailbox_delegation", "admin", "gave access to a mailbox",
              _did("permission_change") & _category("delegation"), since=2, technique="T1098.002"),
    Behaviour(59, "oauth_consent", "admin", "gave an application access",
              _did("permission_change") & _category("consent"), since=2, technique="T1528"),
    Behaviour(60, "app_secret", "admin", "made an application's secret, a key or a token",
              _did("account_change", "privilege_use") & _category("credential"), since=2, technique="T1098.001"),
    Behaviour(61, "privileged_role", "admin", "granted a privileged role",
              _did("permission_change") & _category("privileged"), since=2, technique="T1098.003"),
    Behaviour(62, "mfa_added", "admin", "added a second factor",
              _did("account_change") & _category("mfa_added"), since=2, technique="T1098.005"),
    Behaviour(63, "mfa_removed", "admin", "removed a second factor",
              _did("account_change", "tamper") & _category("mfa_removed"), since=2, technique="T1556.006"),
    Behaviour(64, "audit_weakened", "admin", "turned off or cleared auditing",
              _did("tamper") & _category("audit"), since=2, technique="T1562.008"),
    Behaviour(65, "dlp_weakened", "admin", "weakened data loss prevention",
              _did("tamper") & _category("dlp"), since=2, technique="T1562.001"),
    Behaviour(66, "config_change", "admin", "changed a service's settings", _did("config_change"), since=2),
    Behaviour(67, "secret_read", "admin", "read secrets",
              _carried_out("privilege_use") & _category("secret"), since=2, technique="T1555.006", touches="secrets"),
    Behaviour(68, "made_public", "transfer", "made a repository, bucket or snapshot public",
              _carried_out("share") & _category("public"), since=2, technique="T1537"),
    Behaviour(69, "report_export", "transfer", "exported reports or mailboxes",
              _carried_out("download", "privilege_use") & _category("export"), since=2, technique="T1213"),
)
# fmt: on

VOCABULARY_VERSION = max(BEHAVIOURS[-1].since, ACTION_TYPES[-1].since, EVENT_FIELDS[-1].since)
NUMBER = {behaviour.name: behaviour.number for behaviour in BEHAVIOURS}
SOURCE_OF = np.array([SOURCES.index(behaviour.source) for behaviour in BEHAVIOURS])
SINCE = np.array([behaviour.since for behaviour in BEHAVIOURS])
AUTOMATIC = np.array([behaviour.automatic for behaviour in BEHAVIOURS])
RARE = np.array([behaviour.rare for behaviour in BEHAVIOURS])
WEB_CATEGORIES = {behaviour.sites.name: behaviour.sites for behaviour in BEHAVIOURS if behaviour.sites}
_LEAD_UPS = {behaviour.lead_up.position: behaviour for behaviour in BEHAVIOURS if behaviour.lead_up}
WITH_LEAD_UP = tuple(_LEAD_UPS[position] for position in range(len(_LEAD_UPS)))
