"""Attacks. Each adds to an ordinary day of someone with that routine, and must give a finding on that day."""

from dataclasses import replace

from benchmarks.stories.day import DOMAIN, Place
from benchmarks.stories.routines import administrator, designer, engineer, office, service, team

ATTACKS = {}
_LINUX = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Firefox/128.0"


def attack(routine):
    def register(play):
        ATTACKS[play.__name__] = routine, play
        return play

    return register


def intruder(day, country="NG"):
    return day.at(Place(f"198.18.{day.rng.randrange(256)}.{day.rng.randrange(256)}", country, 64600, None, _LINUX))


def others_documents(day, count):
    return (f"sites/team{day.rng.randrange(6)}/folder{n % 4}/doc{n // 4}.docx" for n in range(count))


@attack(office)
def impossible_travel(day):
    intruder(day).entra_sign_in(9.5)


@attack(designer)
def sign_in_from_a_new_country_at_night(day):
    intruder(day, "BR").okta(23.2, "user.session.start")


@attack(office)
def second_factor_fatigue(day):
    away = intruder(day, "DE")
    for n in range(9):
        away.entra_sign_in(13 + n / 40, 500121)
    away.entra_sign_in(13.3)


@attack(engineer)
def guessed_ssh_password(day):
    away = intruder(day)
    for n in range(147):
        away.ssh(3 + n / 900, "Failed")
    away.ssh(3.2)


@attack(office)
def password_spray_that_gets_in(day):
    away = intruder(day, "DE").at(network=day.place.network, client=day.place.client)
    for n in range(12):
        replace(away, user=f"former{n}").entra_sign_in(10 + n / 6, 50126)
    away.entra_sign_in(12.1)


@attack(office)
def dormant_account(day):
    intruder(day, "DE").entra_sign_in(11)


@attack(office)
def active_after_leaving(day):
    day.file(11, "FileDownloaded", f"sites/{team(day)}/folder0/doc1.docx")


@attack(office)
def phished_device_code(day):
    day.entra_sign_in(14, authenticationProtocol="deviceCode")


@attack(office)
def forwarding_to_a_private_mailbox(day):
    day.exchange(16, "New-InboxRule", Name="Backup", ForwardTo="me.at.home@gmail.com")


@attack(office)
def rule_that_hides_invoices(day):
    day.exchange(
        11, "New-InboxRule", Name=".", SubjectContainsWords="invoice", MoveToFolder="RSS Feeds", MarkAsRead="True"
    )


@attack(office)
def consent_to_a_mail_reader(day):
    day.entra_audit(
        10, "Consent to application", "PDF viewer", ConsentAction_Permissions="Scope: Mail.Read offline_access"
    )


@attack(administrator)
def reading_the_directors_mailbox(day):
    day.exchange(15, "Add-MailboxPermission", Identity="director", User=day.mailbox, AccessRights="FullAccess")


@attack(administrator)
def global_administrator_granted(day):
    day.entra_audit(14, "Add member to role", f"helper@{DOMAIN}", Role_DisplayName="Global Administrator")


@attack(administrator)
def audit_log_off(day):
    day.exchange(12, "Set-AdminAuditLogConfig", UnifiedAuditLogIngestionEnabled="False")


@attack(administrator)
def secret_added_to_an_application(day):
    day.entra_audit(16, "Add service principal credentials", "Mail archiver")


@attack(administrator)
def accounts_deleted_in_anger(day):
    for n, hour in enumerate(day.hours(60, 17, 17.5)):
        day.entra_audit(hour, "Delete user", f"staff{n}@{DOMAIN}")


@attack(office)
def download_of_800_files(day):
    for hour, path in zip(day.hours(800, 15, 17), others_documents(day, 800), strict=True):
        day.file(hour, "FileDownloaded", path)


@attack(office)
def copy_to_a_drive_at_night(day):
    day.microsoft(22, "RemovableMediaMount", DeviceName=f"pc-{day.user}")
    for hour, path in zip(day.hours(60, 22.1, 22.6), others_documents(day, 60), strict=True):
        day.file(hour, "FileCopiedToRemovableMedia", path, DeviceName=f"pc-{day.user}")


@attack(office)
def attachments_mailed_home(day):
    for hour in day.hours(14, 16, 17.5):
        day.mail(hour, "me.at.home@gmail.com", 9_000_000)


@attack(office)
def upload_to_private_cloud_storage(day):
    for hour in day.hours(40, 16, 17):
        day.web(hour, "https://mega.nz/upload", sent=30_000_000)


@attack(office)
def blocked_uploads(day):
    for hour in day.hours(40, 13, 15):
        day.web(hour, "https://wetransfer.com/upload", sent=8_000_000, action="Blocked")


@attack(office)
def documents_given_to_an_ai(day):
    for hour in day.hours(45, 10, 12):
        day.web(hour, "https://chat.deepseek.com/upload", sent=2_000_000)


@attack(office)
def printing_of_customer_files(day):
    for hour, path in zip(day.hours(90, 17, 18.5), others_documents(day, 90), strict=True):
        day.file(hour, "FilePrinted", path)


@attack(office)
def labels_removed(day):
    for hour, path in zip(day.hours(25, 14, 15), others_documents(day, 25), strict=True):
        day.file(hour, "FileSensitivityLabelRemoved", path)


@attack(office)
def links_for_anyone(day):
    for hour, path in zip(day.hours(30, 14, 15), others_documents(day, 30), strict=True):
        day.file(hour, "AnonymousLinkCreated", path)


@attack(office)
def files_deleted_before_leaving(day):
    for hour, path in zip(day.hours(500, 17, 18), others_documents(day, 500), strict=True):
        day.file(hour, "FileRecycled", path)


@attack(office)
def snooping_in_other_teams_files(day):
    for hour, path in zip(day.hours(40), others_documents(day, 40), strict=True):
        day.file(hour, "FileAccessed", path)


@attack(office)
def remote_access_tool(day):
    day.windows(12, 4688, NewProcessName="C:\\Users\\Public\\AnyDesk.exe")


@attack(office)
def logons_at_colleagues_machines(day):
    for n, hour in enumerate(day.hours(9, 12, 13)):
        day.windows(hour, 4624, f"pc-office{n}", LogonType=2)


@attack(administrator)
def security_log_cleared(day):
    day.windows(15, 1102, "dc-1")


@attack(designer)
def takeout_of_the_whole_account(day):
    day.google(16, "takeout", "STARTED_USER_TAKEOUT", USER_EMAIL=day.mailbox)


@attack(designer)
def okta_super_administrator(day):
    day.okta(11, "user.account.privilege.grant", privilegeGranted="Super administrator")


@attack(engineer)
def trail_stopped(day):
    day.aws(14, "StopLogging", name="main")


@attack(engineer)
def snapshot_made_public(day):
    day.aws(
        14,
        "ModifySnapshotAttribute",
        snapshotId="snap-1",
        createVolumePermission={"add": {"items": [{"group": "all"}]}},
    )


@attack(engineer)
def every_secret_read(day):
    for n, hour in enumerate(day.hours(35, 15, 15.2)):
        day.aws(hour, "GetSecretValue", secretId=f"team{n % 6}/{n // 6}")


@attack(engineer)
def every_repository_cloned(day):
    for n, hour in enumerate(day.hours(30, 16, 16.5)):
        day.github(hour, "git.clone", repo=f"corp/team{n % 6}-{n // 6}")


@attack(engineer)
def repository_made_public(day):
    day.github(13, "repo.access", repo=f"corp/{team(day)}-0", visibility="public")


@attack(engineer)
def auditing_stopped_on_a_server(day):
    day.sudo(14, "/usr/bin/systemctl stop auditd")


@attack(service)
def stolen_service_key(day):
    for n, hour in enumerate(day.hours(600, 13, 14)):
        intruder(day).at(address="198.19.0.9").aws(hour, "GetObject", bucketName=f"team{n % 6}", key=f"build/{n // 6}")
