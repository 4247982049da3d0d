"""What each kind of account does on an ordinary day, and from where."""

import zlib

from benchmarks.stories.day import DOMAIN, Place

OFFICE, VPN = Place("192.0.2.1"), Place("192.0.2.77", "US", 64501)
PHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Safari/604.1"


def habit(day, name, choices):
    """One of `choices`, which is always the same for this account."""
    return zlib.crc32(f"{day.user} {name}".encode()) % choices


def team(day):
    return f"team{habit(day, 'team', 6)}"


def usual_place(day):
    """The office, or a home whose address changes every few weeks. Half of the homes have IPv6."""
    laptop = {
        "device": f"laptop-{day.user}",
        "client": OFFICE.client.replace("131", str(day.date.toordinal() // 28 % 900)),
    }
    if day.rng.random() > (0, 0.3, 0.7)[habit(day, "home", 3)]:
        return day.at(OFFICE, **laptop)
    lease, own = (day.date.toordinal() + habit(day, "lease", 20)) // 20 % 250, habit(day, "address", 1 << 16)
    address = (
        f"2001:db8:{own:x}:{lease:x}::{day.rng.getrandbits(16):x}" if own % 2 else f"10.{own >> 8}.{own % 256}.{lease}"
    )
    return day.at(Place(address, network=64510 + own % 4), **laptop)


def _sign_in(day, passed, failed):
    start = day.rng.gauss(8.5, 0.3)
    for typo in range(day.rng.choices((0, 1, 3), (92, 6, 2))[0]):
        failed(day, start - 0.01 * (typo + 1))
    passed(day, start)
    if habit(day, "vpn", 4) == 0 and day.rng.random() < 0.5:
        passed(day.at(VPN, device=day.place.device, client=day.place.client), start + 0.2)
    if habit(day, "phone", 2) and day.rng.random() < 0.6:
        mobile = Place(
            f"100.{64 + day.rng.randrange(64)}.{day.rng.randrange(256)}.{day.rng.randrange(256)}",
            "DE",
            64520,
            None,
            PHONE,
        )
        passed(day.at(mobile), day.rng.uniform(7.5, 19))


def _some(day, usual):
    return day.hours(round(usual * (0.6 + habit(day, "pace", 9) / 10) * day.rng.lognormvariate(0, 0.35)))


def _document(day):
    return f"sites/{team(day)}/folder{day.rng.randrange(4)}/doc{int(day.rng.expovariate(1 / 12))}.docx"


def _browse(day):
    for hour in _some(day, 6):
        day.web(hour, f"https://news{int(day.rng.expovariate(1 / 4))}.example/")
    for hour in _some(day, 1.5) if habit(day, "ai", 3) == 0 else ():
        day.web(hour, "https://chatgpt.com/backend-api/files", sent=day.rng.randrange(120_000, 400_000))


def office(day):
    _sign_in(day, lambda day, hour: day.entra_sign_in(hour), lambda day, hour: day.entra_sign_in(hour, 50126))
    day.windows(day.rng.gauss(8.4, 0.3), 4624, LogonType=2)
    for operation, usual in (("FileAccessed", 9), ("FileModified", 3), ("FileDownloaded", 1.5), ("FilePrinted", 0.45)):
        for hour in _some(day, usual):
            day.file(hour, operation, _document(day))
    for hour in _some(day, 5):
        to = (
            f"team{day.rng.randrange(6)}@{DOMAIN}"
            if day.rng.random() < 0.8
            else f"buyer{day.rng.randrange(5)}@partner.example"
        )
        day.mail(hour, to, day.rng.choice((0, 0, 0, 200_000)))
    for hour in _some(day, 2):
        day.windows(
            hour, 4688, NewProcessName="C:\\Programs\\" + day.rng.choice(("excel.exe", "outlook.exe", "teams.exe"))
        )
    _browse(day)


def administrator(day):
    office(day)
    colleague = f"staff{day.rng.randrange(99)}@{DOMAIN}"
    for activity in (
        "Add member to group",
        "Reset password (by admin)",
        "Update user",
        "Add user",
        "Change user license",
    ):
        for hour in _some(day, 1):
            day.entra_audit(hour, activity, colleague)
    for hour in _some(day, 0.6):
        day.exchange(hour, "Add-MailboxPermission", Identity="support", User=colleague, AccessRights="FullAccess")
    for hour in _some(day, 0.5):
        day.entra_audit(hour, "Admin deleted security info", colleague)
    for hour in _some(day, 2):
        day.windows(hour, 4624, f"pc-{day.rng.randrange(200)}", LogonType=2)


def _okta(day):
    def passed(day, hour):
        day.okta(hour, "user.session.start")
        day.okta(hour, "user.authentication.auth_via_mfa", factor="OKTA_VERIFY_PUSH")

    _sign_in(day, passed, lambda day, hour: day.okta(hour, "user.session.start", "FAILURE"))


def designer(day):
    _okta(day)
    for name, usual in (("view", 9), ("edit", 4), ("download", 1.5)):
        for hour in _some(day, usual):
            day.google(hour, "drive", name, doc_title=_document(day))
    _browse(day)


def engineer(day):
    _okta(day)
    for action, usual in (("git.fetch", 5), ("git.push", 2), ("git.clone", 0.5)):
        for hour in _some(day, usual):
            day.github(hour, action, repo=f"corp/{team(day)}-{day.rng.randrange(5)}")
    for hour in _some(day, 5):
        day.aws(hour, "GetObject", bucketName=team(day), key=f"build/{day.rng.randrange(30)}")
    for hour in _some(day, 1):
        day.aws(hour, "GetSecretValue", secretId=f"{team(day)}/{day.rng.randrange(2)}")
        day.aws(hour, "UpdateFunctionCode", functionName=team(day))
    for hour in _some(day, 1):
        day.ssh(hour)
        day.sudo(hour + 0.01, "/usr/bin/systemctl restart app")


def service(day):
    for hour in range(0, 24, 2):
        day.at(Place("192.0.2.200")).aws(hour, "GetObject", bucketName="reports", key=f"daily/{hour}")
