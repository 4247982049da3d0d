"""Directories as Active Directory, Entra and personnel systems export them."""

import csv
from datetime import date

import pytest

from feditd.config import Site
from feditd.stream.identity.directory import DirectoryEntry, load_directory

TODAY = date(2026, 3, 2)


@pytest.fixture
def load(tmp_path):
    def load_rows(*rows, encoding="utf-8"):
        with (path := tmp_path / "staff.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file).writerows(row.split(",") if isinstance(row, str) else row for row in rows)
        return load_directory(Site(directory=path))

    return load_rows


@pytest.mark.parametrize(
    "cell",
    [
        '["SMTP:{0}@corp.com","smtp:{0}.x@corp.com"]',
        "['{0}@corp.com', '{0}.x@corp.com']",
        "{{SMTP:{0}@corp.com, smtp:{0}.x@corp.com}}",
        "SMTP:{0}@corp.com smtp:{0}.x@corp.com SIP:{0}@corp.com",
        "{0}@corp.com {0}.x@corp.com",
        "{0}@corp.com\n{0}.x@corp.com",
        "{0}@corp.com; N/A; {0}.x@corp.com",
        "X400:C=US;A= ;P=Corp Inc;O=Exchange;S=Ruiz;;SMTP:{0}@corp.com;{0}.x@corp.com",
        "x500:/o=Labs/ou=Group (FYD)/cn=Ruiz, Ana|SMTP:{0}@corp.com|SPO:SPO_1@SPO_2|smtp:{0}.x@corp.com",
    ],
)
def test_lists_of_aliases(load, cell):
    directory = load("sAMAccountName,proxyAddresses", *([user, cell.format(user)] for user in ("ana", "bo")))

    assert directory.aliases == {
        account: user for user in ("ana", "bo") for account in (user, f"{user}@corp.com", f"{user}.x@corp.com")
    }


def test_a_list_in_json_keeps_a_windows_domain(load):
    assert load("user,aliases", ["ana", '["CORP\\\\al"]']).aliases == {"ana": "ana", "corp\\al": "ana"}


@pytest.mark.parametrize(
    "nothing", ["N/A", "#N/A", "-", "NULL", "System.String[]", "Microsoft.ActiveDirectory.ADPropertyValueCollection"]
)
def test_a_word_for_nothing_is_no_account_team_zone_or_date(load, nothing):
    rows = ([user, *[nothing] * 5] for user in ("ana", "bo", nothing))
    directory = load("user,mail,aliases,team,timezone,leaves", *rows, encoding="utf-16")

    assert (directory.aliases, directory.zones) == ({"ana": "ana", "bo": "bo"}, {})
    assert directory.entry("ana", TODAY) == DirectoryEntry()


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("W. Europe Standard Time", "Europe/Berlin"),
        ("tokyo standard time", "Asia/Tokyo"),
        ("Pacific Daylight Time", "America/Los_Angeles"),
        ("(UTC-05:00) Eastern Time (US & Canada)", "America/New_York"),
        ("(UTC+00:00) Dublin, Edinburgh, Lisbon, London", "Europe/London"),
    ],
)
def test_windows_time_zones(load, name, zone):
    assert load("user,time zone", ["ana", name]).zones == {"ana": zone}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("old", "new"), [("ana,a@corp.com", "ana,a@corp.com"), ("ana,", "ana2,ana"), ("ana,a@corp.com", "ana2,a@corp.com")]
)
@pytest.mark.parametrize("leaves", [None, date(2026, 6, 30)])
def test_a_rehires_old_row_sets_nothing(load, old, new, leaves, step):
    rows = [f"{old},Sales,Asia/Tokyo,2024-01-31", f"{new},Legal,Europe/Berlin,{leaves or ''}"]
    directory = load("user,alias,team,timezone,leaves", *rows[::step])
    main, alias = new.split(",")

    assert (directory.aliases[alias], directory.zones[main]) == (main, "Europe/Berlin")
    assert directory.entry(main, TODAY) == DirectoryEntry(team="Legal", leaves=leaves)


def test_a_leaving_date_before_the_last_hiring_has_passed(load):
    directory = load(
        "user,Hire Date,Rehire Date,Termination Date", "ana,01/02/2019,13/05/2025,01/03/2024", "bo,soon,,01/03/2024"
    )

    assert directory.entry("ana", TODAY) == DirectoryEntry(joined=date(2025, 5, 13))
    assert directory.entry("bo", TODAY) == DirectoryEntry(leaves=date(2024, 3, 1))
