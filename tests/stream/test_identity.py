import json
from datetime import date

import pytest

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.identity.directory import DirectoryEntry
from feditd.stream.identity.resolver import Identities
from tests.logs import event, jsonl
from tests.stream.samples import read

CORP = Site(internal_domains=["corp.com"])
STAFF = """Staff list
User Name;E-mail;Aliases;Department;Manager;Time Zone;Leaving Date
ana;Ana.Lopes@corp.com;"adm-ana; ana@gmail.com";Sales;bo;asia/tokyo;31.03.2026

bo;;;;;;9999-12-31
"""


def with_directory(folder, text=STAFF, **keys):
    (folder / "staff.csv").write_text(text)
    return Identities(Site(directory=folder / "staff.csv", internal_domains=["corp.com"], **keys))


@pytest.mark.parametrize("site", [Site(), CORP])
@pytest.mark.parametrize("account", ["CORP\\ana", "ana@corp.com", " Ana", "ANA@CORP.LOCAL", "ana@corp.onmicrosoft.com"])
def test_spellings_of_one_person(site, account):
    assert Identities(site).person(account) == Identities(site).person("ana")


@pytest.mark.parametrize("account", ["ana@gmail.com", "ana@partner.example", "ana_x.com#EXT#@corp.onmicrosoft.com"])
def test_an_outsider_of_the_same_name_is_someone_else(account):
    assert Identities(CORP).person(account) != Identities(CORP).person("ana")


def test_accents_and_invisible_marks_make_no_other_person():
    assert Identities(CORP).name("\u200bJose\u0301\u00a0") == "jos\u00e9"


def test_machines_and_their_systems_are_ignored_unless_the_site_lists_them():
    accounts = ["CORP\\PC-7$", "pc-7$@CORP.LOCAL", "NT AUTHORITY\\SYSTEM", "DWM-3", "CORP\\robot-1", "daemon", "sven"]
    site = Site(service_accounts=["Robot-*"], people={"daemon": {}})
    batch = read(jsonl(event(account, "2026-03-02 09:30") for account in accounts), site)

    assert batch.events["user"].to_list() == ["CORP\\robot-1", "daemon", "sven"]
    assert batch.ignored["reason"].to_list() == ["a machine account"] * 2 + ["a service account"] * 2


def test_the_directory_adds_aliases_zone_team_manager_and_leaving_date(tmp_path):
    identities = with_directory(tmp_path, people={"ana.lopes@corp.com": {"aliases": ["al"]}})
    accounts = ["ana.lopes@corp.com", "CORP\\ana.lopes", "CORP\\adm-ana", "ana@gmail.com", "al"]
    ana = identities.person("ana")

    assert identities.resolve(accounts).drop("user").unique().rows() == [(ana, "Asia/Tokyo")]
    assert identities.entry(ana, date(2026, 1, 1)) == DirectoryEntry(None, "Sales", "bo", date(2026, 3, 31))
    assert identities.listed() == {ana, identities.person("bo")}


def test_people_who_are_listed_apart_stay_apart(tmp_path):
    identities = with_directory(tmp_path, "email\nana@corp.com\nana@lab.corp.com\n")

    assert identities.person("ana@corp.com") != identities.person("ana@lab.corp.com")


def test_a_monthly_directory_never_tells_the_future(tmp_path):
    for month, rows in {"01": ["Sales", "Sales"], "02": ["Legal", "Sales"], "03": ["Legal"]}.items():
        lines = [f"Name,{user},{user}.x@corp.com,{team}" for user, team in zip(("A1", "B2"), rows, strict=False)]
        (tmp_path / f"2010-{month}.csv").write_text("\n".join(["employee_name,user_id,email,team", *lines]))
    identities = Identities(Site(directory=tmp_path))

    def entry(account, month, day):
        return identities.entry(identities.person(account), date(2010, month, day))

    assert entry("A1", 1, 31) is None
    assert (entry("A1", 2, 28).team, entry("a1.x@corp.com", 3, 1).team) == ("Sales", "Legal")
    assert (entry("B2", 3, 31).leaves, entry("B2", 4, 1).leaves) == (None, date(2010, 2, 28))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("team\nSales\n", "line 1: has no header"),
        ("user,email\nana,a@corp.com\nbo,A@corp.com\n", "line 3: 'a@corp.com' also belongs to 'ana'"),
        ("user,timezone\nana,Mars\n", "line 2: 'Mars' is not a time zone"),
        ("user,leaves\nana,01/02/2026\n", "line 2: '01/02/2026' could be month first or day first; set date_order"),
        ("user,team\n,Sales\n", "line 2: has no account"),
    ],
)
def test_a_faulty_directory_names_the_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        with_directory(tmp_path, text)


def test_cert_ldap_folder(outside_data):
    identities = Identities(Site(directory=outside_data / "cert-r4.2" / "LDAP"))
    entry = identities.entry(identities.person("Calvin.Edan.Love@dtaa.com"), date(2010, 2, 1))

    assert identities.name("Calvin.Edan.Love@dtaa.com") == "cel0561"
    assert (entry.team, entry.leaves) == ("3 - Software", None)


def test_check_says_what_each_source_holds_and_what_is_missing(cli, tmp_path):
    with_directory(tmp_path)
    (site := tmp_path / ".site.toml").write_text('directory = "staff.csv"\ninternal_domains = ["corp.com"]')
    logons = [event(user, "2026-03-02T09:30:00Z", id="1") for user in ("CORP\\ana", "adm-ana", "cy", "PC-7$")]
    squid = b"1772443800.123 84 198.51.100.7 TCP_MISS/200 20 GET http://x.example/ bo DIRECT/203.0.113.9 -\n"
    (tmp_path / "mixed.log").write_bytes(jsonl(logons) + squid + b"{broken\n{broken again\n")
    arguments = "check", tmp_path, "--site", site, "--rejects", tmp_path / ".rejects"
    found = json.loads(cli(*arguments, "--json")[1])
    status, text, _ = cli(*arguments)

    assert [found[key] for key in ("events", "ignored", "duplicates", "rejected", "users")] == [3, 1, 1, 2, 3]
    assert (found["first"], found["last"]) == ("2026-03-02T09:30:00", "2026-03-02T18:30:00")
    assert found["sources"] == {
        "feditd": {"events": 3, "users": 2, "actions": {"logon": 3}, "ignored": {"a machine account": 1}, "future": 0},
        "squid": {"events": 1, "users": 1, "actions": {"web_visit": 1}, "ignored": {}, "future": 0},
    }
    assert found["unmatched"] == {"count": 1, "accounts": ["cy"]}
    assert "removable_drive" in found["cannot_show"]["device"]
    assert "failed_logon" in found["not_seen"]
    assert status == 0
    assert "2  rejected, such as line 6: is not JSON" in text
    assert json.loads((tmp_path / ".rejects").read_text().splitlines()[0])["text"] == "{broken"


def test_check_of_logs_that_hold_no_persons_activity(cli, tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(jsonl([event("PC-7$", "2026-03-02 09:30")]))
    status, text, _ = cli("check", path)

    assert (status, "0 events of 0 people" in text) == (0, True)
