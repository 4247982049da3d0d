"""Real records of staged attacks on Microsoft 365, each placed in an ordinary person's day."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from feditd.config import Site
from feditd.stream.parsing.files import Logs
from tests.logs import event, parse
from tests.sign_ins import scanned

SITE = Site(internal_domains=["contoso.com", "contoso.onmicrosoft.com"])


def ordinary_weeks(user, last):
    for day in (last - timedelta(n) for n in range(21)):
        yield event(user, f"{day} 08:30", category="remote", address="192.0.2.1")
        yield event(user, f"{day} 11:00", "file_read", address="192.0.2.1", target="plan.docx")


@pytest.fixture(scope="module")
def found(outside_data, starter):
    """The subjects with a finding for each file. Each file gets accounts and addresses of its own."""
    paths, parts = sorted((outside_data / "m365-attacks").iterdir()), []
    for number, path in enumerate(paths):
        events = pl.concat(batch.events for batch in Logs([path], SITE).batches())
        # A year apart, so that no address is known from another file.
        events = events.with_columns(pl.col("time") - number * 366 * 86_400, user=f"{number}-" + pl.col("user"))
        lasts = events.group_by("user").agg(pl.max("time")).iter_rows()
        history = [
            one for user, time in lasts for one in ordinary_weeks(user, datetime.fromtimestamp(time, UTC).date())
        ]
        parts += [events, parse(history, SITE)] if history else []
    findings = scanned(pl.concat(parts), starter, SITE)
    by_file = {path.stem: {} for path in paths}
    for (subject, _), rules in findings.items():
        if "password_spray" not in rules:
            by_file[paths[int(subject.partition("-")[0])].stem][subject] = rules
    return by_file, [subject for (subject, _), rules in findings.items() if "password_spray" in rules]


def test_every_attack_by_a_person_gives_a_finding(found):
    by_file, _ = found

    # The one that is left out was done by Exchange's own account.
    assert [name for name, findings in by_file.items() if not findings] == [
        "t1098.002_Mail_Account_Delegation_full_access_permissions"
    ]


def test_each_spray_gives_one_finding_about_its_address_and_one_for_the_account_that_it_got_into(found):
    by_file, addresses = found
    sprays = [findings for name, findings in by_file.items() if "spray" in name]

    assert len(addresses) == len(sprays) == 3
    assert [["entered_by_spray" in rules for rules in findings.values()] for findings in sprays] == [[True]] * 3
