"""Innocent days that resemble an attack. None may give a finding."""

from dataclasses import replace
from datetime import timedelta

from benchmarks.stories.day import DOMAIN, Place
from benchmarks.stories.routines import PHONE, VPN, administrator, designer, engineer, office, service, team

TWINS = {}


def twin(routine):
    def register(play):
        TWINS[play.__name__] = routine, play
        return play

    return register


@twin(office)
def first_use_of_the_company_vpn(day):
    day.at(VPN).entra_sign_in(9.2)


@twin(designer)
def business_trip_with_their_laptop(day):
    day.at(address="198.51.100.8", country="JP", network=64700).okta(10, "user.session.start")


@twin(office)
def phone_with_an_old_password(day):
    phone = day.at(Place("100.64.9.9", "DE", 64520, None, PHONE))
    replace(phone, date=day.date - timedelta(14)).at(address="100.64.8.8").entra_sign_in(12)
    for n in range(60):
        phone.entra_sign_in(n / 4, 50126)
    phone.entra_sign_in(15.1)


@twin(designer)
def forgotten_password(day):
    for n in range(7):
        day.okta(8 + n / 100, "user.session.start", "FAILURE")
    day.okta(8.1, "user.account.reset_password")


@twin(office)
def own_files_synced_to_a_new_laptop(day):
    new = day.at(device="new-laptop")
    new.entra_sign_in(9.1)
    for n, hour in enumerate(day.hours(900, 9.2, 10)):
        new.file(hour, "FileSyncDownloadedFull", f"personal/{day.user}_corp_example/Documents/file{n}.docx")


@twin(office)
def new_phone(day):
    day.entra_audit(10, "User registered security info", day.mailbox)
    day.entra_audit(10.1, "User deleted security info", day.mailbox)


@twin(office)
def forwarding_to_a_colleague_for_a_holiday(day):
    day.exchange(16, "New-InboxRule", Name="Holiday", ForwardTo=f"{team(day)}@{DOMAIN}")


@twin(office)
def rule_that_files_newsletters(day):
    day.exchange(11, "New-InboxRule", Name="Newsletters", From="news@partner.example", MoveToFolder="Reading")


@twin(office)
def consent_to_sign_in_only(day):
    day.entra_audit(10, "Consent to application", "Whiteboard", ConsentAction_Permissions="Scope: openid User.Read")


@twin(office)
def back_from_parental_leave(day):
    day.entra_audit(9, "Change user password", day.mailbox)


@twin(administrator)
def new_starters_set_up(day):
    for n, hour in enumerate(day.hours(6, 9, 12)):
        day.entra_audit(hour, "Add user", starter := f"starter{n}@{DOMAIN}")
        day.entra_audit(hour + 0.02, "Add member to group", starter)
        day.exchange(hour + 0.04, "Add-MailboxPermission", Identity="support", User=starter, AccessRights="FullAccess")


@twin(administrator)
def eligible_role_activated(day):
    activity = "Add member to role completed (PIM activation)"
    day.entra_audit(10, activity, day.mailbox, Role_DisplayName="Exchange Administrator")


@twin(engineer)
def own_access_key_rotated(day):
    day.aws(10, "CreateAccessKey", userName=day.user)
    day.aws(10.3, "DeleteAccessKey", userName=day.user)


@twin(engineer)
def own_teams_repositories_cloned(day):
    for n in range(5):
        day.github(9.5 + n / 50, "git.clone", repo=f"corp/{team(day)}-{n}")


@twin(service)
def job_run_twice(day):
    service(day)
