"""The things that simulated people do, and how each looks in a log."""

from dataclasses import dataclass

from feditd.stream.vocabulary.behaviours import WEB_CATEGORIES

DOMAIN = "corp.example"
COMPETITORS = tuple(f"rival-{letter}.example" for letter in "abcde")


@dataclass(frozen=True, eq=False)
class Activity:
    action: str
    source: str
    targets: tuple[str, ...] = ()
    category: str | None = None
    kilobytes: int = 0
    attachments: int | None = None
    failed: bool = False
    blocked: bool | None = None
    label: str | None = None
    risk: str | None = None
    grantee: str | None = None
    shared: str | None = None  # which of the company's shared objects take the place of `targets`


def sites_of(kind: str) -> tuple[str, ...]:
    return tuple(f"https://{domain}/" for domain in WEB_CATEGORIES[kind].domains.split())


def _files(*extensions: str) -> tuple[str, ...]:
    return tuple(f"projects/{number:02}/report.{extension}" for number in range(8) for extension in extensions)


_DOCUMENTS = _files("docx", "xlsx", "pdf", "pptx")
_COLLEAGUES = tuple(f"team{number}@{DOMAIN}" for number in range(12))
_PARTNERS = tuple(f"contact{number}@partner-{number % 12}.example" for number in range(200))
_PRIVATE = tuple(
    f"home{n}@{domain}" for n in range(50) for domain in ("gmail.com", "outlook.com", "yahoo.com", "proton.me")
)
_RIVALS = tuple(f"contact{number}@{domain}" for number in range(40) for domain in COMPETITORS)

LOGON = Activity("logon", "logon")
LOGOFF = Activity("logoff", "logon")
FAILED_LOGON = Activity("logon", "logon", failed=True)
REMOTE_LOGON = Activity("logon", "remote", category="remote")
MFA = Activity("mfa", "remote")
DENIED_MFA = Activity("mfa", "remote", failed=True)
PRIVILEGE = Activity("privilege_use", "admin")
ACCOUNT_CHANGE = Activity("account_change", "admin")
PERMISSION_CHANGE = Activity("permission_change", "admin")
TAMPER = Activity("tamper", "admin", ("security log", "endpoint agent"))
PROGRAM = Activity("process_start", "process", shared="programs")
ODD_PROGRAM = Activity("process_start", "process", tuple(f"tool{number}.exe" for number in range(60)))
DRIVE = Activity("drive_connect", "device")
DRIVE_OUT = Activity("drive_disconnect", "device")
READ = Activity("file_read", "file", _DOCUMENTS, shared="documents")
WRITE = Activity("file_write", "file", _DOCUMENTS, shared="documents")
DELETE = Activity("file_delete", "file", _DOCUMENTS, shared="documents")
ARCHIVE = Activity("file_write", "file", _files("zip", "7z"))
EXECUTABLE = Activity("file_write", "file", _files("exe", "ps1"))
COPY = Activity("file_copy", "file", _DOCUMENTS, "to_removable", shared="documents")
COPY_ARCHIVE = Activity("file_copy", "file", _files("zip"), "to_removable")
COPY_EXECUTABLE = Activity("file_copy", "file", _files("exe"), "to_removable")
DOWNLOAD = Activity("download", "transfer", kilobytes=900, shared="documents")
UPLOAD = Activity("upload", "transfer", tuple(f"https://partner-{n}.example/" for n in range(12)), kilobytes=900)
CLOUD_UPLOAD = Activity("upload", "transfer", sites_of("cloud_storage"), kilobytes=2000)
LEAK_UPLOAD = Activity("upload", "transfer", sites_of("leak"), kilobytes=2000)
SHARE = Activity("share", "transfer", _DOCUMENTS, shared="documents")
EXTERNAL_SHARE = Activity("share", "transfer", _DOCUMENTS, "external", shared="documents")
ANONYMOUS_SHARE = Activity("share", "transfer", _DOCUMENTS, "anonymous", shared="documents")
MAIL = Activity("mail_send", "mail", _COLLEAGUES, kilobytes=30, attachments=0, shared="colleagues")
MAIL_FILES = Activity("mail_send", "mail", _COLLEAGUES, kilobytes=400, attachments=1, shared="colleagues")
MAIL_OUT = Activity("mail_send", "mail", _PARTNERS, kilobytes=30, attachments=0)
MAIL_FILES_OUT = Activity("mail_send", "mail", _PARTNERS, kilobytes=400, attachments=1)
MAIL_HOME = Activity("mail_send", "mail", _PRIVATE, kilobytes=30, attachments=0)
MAIL_FILES_HOME = Activity("mail_send", "mail", _PRIVATE, kilobytes=400, attachments=2)
MAIL_RIVAL = Activity("mail_send", "mail", _RIVALS, kilobytes=30, attachments=0)
MAIL_WITH_RIVAL = Activity("mail_send", "mail", tuple(f"{rival};{_COLLEAGUES[0]}" for rival in _RIVALS), None, 30, 0)
MAIL_FILES_RIVAL = Activity("mail_send", "mail", _RIVALS, kilobytes=200, attachments=1)
MASS_MAIL = Activity("mail_send", "mail", (";".join(_COLLEAGUES),), kilobytes=30, attachments=0)
READ_MAIL = Activity("mail_read", "mail")
MAILBOX_RULE = Activity("mailbox_rule", "mail")
BROWSE = Activity("web_visit", "web", shared="sites")
JOB_SITE = Activity("web_visit", "web", sites_of("job_search"))
RIVAL_SITE = Activity("web_visit", "web", tuple(f"https://{domain}/" for domain in COMPETITORS))
LEAK_SITE = Activity("web_visit", "web", sites_of("leak"))
CLOUD_SITE = Activity("web_visit", "web", sites_of("cloud_storage"))
WEBMAIL = Activity("web_visit", "web", sites_of("webmail"))
HACKING_SITE = Activity("web_visit", "web", sites_of("hacking"))
