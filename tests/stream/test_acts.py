from datetime import datetime, timedelta

import polars as pl
import pytest

from feditd.config import Site
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.corpus import Corpus
from feditd.stream.identity.resolver import Identities
from feditd.stream.vocabulary.behaviours import BEHAVIOURS
from tests.logs import event, parse

SITE = Site(
    timezone="Europe/Berlin",
    internal_domains=["corp.com"],
    competitor_domains=["rival.com"],
    domains={"job_search": ["talent.example"]},
    people={"kai": {"timezone": "Asia/Kolkata"}},
)
NOON = "2026-03-02 12:00"


def classify(events, secret=b""):
    return Classifier(SITE, Identities(SITE, secret)).classify(parse(events, SITE))[0]


def behaviours(action, **fields):
    return {BEHAVIOURS[number].name for number in classify([event("ana", NOON, action, **fields)])["behaviours"].item()}


@pytest.mark.parametrize(
    ("user", "time", "wall"),
    [
        ("ana", "2026-03-01T23:30:00Z", "2026-03-02 00:30"),
        ("ana", "2026-03-29T00:59:00Z", "2026-03-29 01:59"),
        ("ana", "2026-03-29T01:00:00Z", "2026-03-29 03:00"),
        ("ana", "2026-10-25T01:30:00Z", "2026-10-25 02:30"),
        ("ana", "2026-03-29 02:30", "2026-03-29 02:30"),
        ("kai", "2026-03-02T20:00:00Z", "2026-03-03 01:30"),
        ("kai", "2026-03-02 12:00", "2026-03-02 16:30"),
        ("kai", "2026-03-29 02:30", "2026-03-29 07:00"),
        ("kai", "2026-10-25 02:30", "2026-10-25 06:00"),
    ],
)
def test_days_are_on_the_persons_wall_clock_through_clock_changes(user, time, wall):
    day, second = classify([event(user, time)]).select("day", "second").row(0)

    assert datetime(1970, 1, 1) + timedelta(day, second) == datetime.fromisoformat(wall)


@pytest.mark.parametrize(
    ("target", "category", "expected"),
    [
        ("https://user@WWW.Indeed.com:443/jobs?q=a/b", None, "web_job_search"),
        ("uk.indeed.com:443", None, "web_job_search"),
        ("https://indeed.com.evil.example/indeed.com", None, None),
        ("https://new.example/", "Job/Employment Search", "web_job_search"),
        ("https://new.example/", "online-storage-and-backup", "web_cloud_storage"),
        ("https://linkedin.com/feed", "Social Networking", None),
        ("https://linkedin.com/feed", "Miscellaneous or Unknown", "web_job_search"),
        ("https://talent.example/", "Business", "web_job_search"),
        ("https://rival.com/", "Business", "web_competitor"),
        ("https://best-keylogger.example/", None, "web_hacking"),
        ("https://antispyware.example/", None, None),
        ("https://pastebin.com/", "Computers", "web_leak"),
        ("https://jobs.corp.com/", "Job Search", None),
    ],
)
def test_the_proxys_category_counts_unless_the_site_knows_better(target, category, expected):
    assert behaviours("web_visit", target=target, category=category) == {"web_visit", expected} - {None}


def test_mail_is_told_by_its_recipients():
    assert behaviours("mail_send") == behaviours("mail_send", target="bo@corp.com") == {"mail_internal"}
    assert behaviours("mail_send", target="Bo <bo@corp.com>, me@GMail.com") == {"mail_outside", "mail_personal"}
    assert "mail_mass" in behaviours("mail_send", target=";".join(f"p{number}@corp.com" for number in range(10)))


@pytest.mark.parametrize("secret", [b"", b"one", b"two"])
def test_a_mail_remembers_its_riskiest_mailbox_whatever_the_secret(secret):
    targets = ["a@x.example;z@gmail.com;b@corp.com;Y@gmail.com", "b@corp.com", "a@gmail.com;z@rival.com"]
    classified = classify([event("ana", NOON, "mail_send", target=target) for target in targets], secret)
    hashed = Identities(SITE, secret).hash_value

    assert classified["subject_mark"].to_list() == [hashed("y@gmail.com"), None, hashed("z@rival.com")]


def test_a_web_address_is_no_executable():
    assert "executable" not in behaviours("upload", target="https://files.com")
    assert "executable" in behaviours("download", target="https://files.com/Setup.EXE?v=1.2")


def test_acts_do_not_depend_on_their_batch(company):
    events = company.events.gather_every(5)

    def classified(parts):
        classifier = Classifier(company.site, Identities(company.site))
        return pl.concat(classifier.classify(part)[0] for part in parts)

    assert classified([events]).equals(classified([*events[:20].iter_slices(1), *events[20:].iter_slices(997)]))


def test_an_id_counts_once_for_a_person_day_and_action():
    once = event("ana", NOON, id="1")
    others = [once | {"user": "bo"}, once | {"action": "logoff"}, once | {"time": "2026-03-03 12:00"}]
    events = parse([once, *others, *[event("ana", NOON)] * 2])

    with Corpus([events, parse([once | {"user": "CORP\\Ana"}])], SITE) as corpus:
        assert (corpus.duplicates, corpus.actions.total(), sorted(corpus.accounts.values())) == (1, 6, ["ana", "bo"])
