import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from feditd.config import Site
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.days import MAX_HASHED_VALUES, Days
from feditd.stream.events import ACTIONS
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.records import pack_days, unpack_days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS
from tests.logs import event, parse

SITE = Site(internal_domains=["corp.example"], competitor_domains=["rival.example"])


def classify(events):
    return Classifier(SITE, Identities(SITE)).classify(parse(events, SITE))[0]


def shown_by(action, **fields):
    cells = Days.fold(classify([event("ana", "2026-03-02 09:00", action, **fields)])).cells
    return {BEHAVIOURS[number].name for number in cells["behaviour"]}


@pytest.fixture(scope="module")
def classified():
    rng = np.random.default_rng(1)
    return classify(
        event(
            f"u{rng.integers(2)}",
            f"2026-03-0{rng.integers(2, 4)} {rng.integers(24):02}:{rng.integers(60):02}",
            str(rng.choice(["logon", "logon", "upload", "mail_send"])),
            host=f"pc{rng.integers(80)}",
            target=str(rng.choice(["https://dropbox.com/a.zip", "x@rival.example", "y@gmail.com"])),
            size=int(rng.integers(1 << 40)),
        )
        for _ in range(900)
    )


@pytest.mark.parametrize("action", ACTIONS)
def test_every_event_shows_some_behaviour(action):
    assert shown_by(action)
    assert shown_by(action, outcome="failure")


@pytest.mark.parametrize(
    ("action", "fields", "behaviours"),
    [
        ("logon", {"outcome": "failure", "category": "remote"}, "failed_logon"),
        ("logon", {"category": "remote"}, "logon remote_logon"),
        ("file_copy", {"target": "a.ZIP", "category": "to_removable"}, "copy_to_removable archive"),
        ("file_write", {"target": "C:\\setup.exe"}, "file_write executable"),
        ("upload", {"target": "https://www.dropbox.com"}, "upload web_cloud_storage"),
        ("web_visit", {"target": "https://uk.indeed.com/jobs"}, "web_visit web_job_search"),
        ("web_visit", {"target": "https://indeed.com.evil.example/"}, "web_visit"),
        ("share", {"category": "anonymous"}, "share anonymous_share"),
        ("mail_send", {"target": "bo@corp.example"}, "mail_internal"),
        ("mail_send", {"target": "bo@corp.example;x@rival.example"}, "mail_outside mail_competitor"),
        ("mail_send", {"target": "x@rival.example"}, "mail_outside mail_competitor mail_competitor_alone"),
        (
            "mail_send",
            {"target": "me@gmail.com", "attachments": 2},
            "mail_outside mail_personal mail_attachment mail_attachment_out",
        ),
        ("logon", {"category": "network", "target": "dc-2"}, "network_logon"),
        ("logon", {"category": "remote", "risk": "High"}, "logon remote_logon risky_logon"),
        ("logon", {"outcome": "blocked", "risk": "high"}, "failed_logon"),
        ("upload", {"target": "https://example.org/", "outcome": "blocked"}, "blocked_transfer"),
        ("file_copy", {"category": "to_removable", "outcome": "blocked"}, "blocked_transfer"),
        ("mail_send", {"target": "me@gmail.com", "outcome": "blocked"}, "blocked_transfer"),
        ("paste", {"target": "https://chatgpt.com/c", "category": "Business"}, "paste web_ai ai_upload"),
        ("upload", {"target": "https://new.example/", "category": "Generative AI"}, "upload web_ai ai_upload"),
        ("web_visit", {"target": "https://anydesk.com/"}, "web_visit web_remote_access"),
        ("process_start", {"target": "C:\\Temp\\AnyDesk.exe"}, "process_start remote_access_tool"),
        ("process_start", {"target": "/usr/bin/chiseler"}, "process_start"),
        ("file_read", {"label": "Highly Confidential"}, "file_read sensitive_read"),
        ("file_read", {"label": "General"}, "file_read"),
        ("label_change", {"category": "lowered"}, "label_change label_removed"),
        ("mailbox_rule", {"category": "forward", "grantee": "bo@corp.example"}, "mailbox_rule forwarding_rule"),
        (
            "mailbox_rule",
            {"category": "forward_and_hide", "grantee": "bo@corp.example;me@gmail.com"},
            "mailbox_rule forwarding_rule forwarding_outside hiding_rule",
        ),
        ("share", {"grantee": "x@rival.example"}, "share external_share"),
        ("share", {"category": "public"}, "share anonymous_share made_public"),
        ("permission_change", {"category": "delegation"}, "permission_change mailbox_delegation"),
        ("permission_change", {"category": "consent"}, "permission_change oauth_consent"),
        ("permission_change", {"category": "privileged"}, "permission_change privileged_role"),
        ("account_change", {"category": "credential"}, "account_change app_secret"),
        ("account_change", {"category": "mfa_added"}, "account_change mfa_added"),
        ("account_change", {"category": "mfa_removed"}, "account_change mfa_removed"),
        ("tamper", {"category": "audit"}, "tampering audit_weakened"),
        ("tamper", {"category": "dlp"}, "tampering dlp_weakened"),
        ("privilege_use", {"category": "secret"}, "privilege_use secret_read"),
        ("download", {"category": "export"}, "download report_export"),
    ],
)
def test_behaviours_of_an_event(action, fields, behaviours):
    assert shown_by(action, **fields) == set(behaviours.split())


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), size=st.integers(60, 900))
def test_days_depend_on_neither_order_nor_batches(classified, seed, size):
    days = Days()
    for batch in classified.sample(fraction=1, shuffle=True, seed=seed).iter_slices(size):
        days = Days.fold(batch, days)

    assert_frame_equal(days.cells, Days.fold(classified).cells)
    assert_frame_equal(days.hashed_values, Days.fold(classified).hashed_values)


def test_a_day_is_bounded_however_many_events_it_has():
    classified = classify(event("ana", f"2026-03-02 09:{n % 60:02}", host=f"pc{n}") for n in range(5000))
    days = Days.fold(classified)

    assert days.cells["count"].to_list() == [5000]
    assert days.hashed_values.height == MAX_HASHED_VALUES


def test_days_come_back_whole_from_bytes(classified):
    days = Days.fold(classified)
    restored = unpack_days(days.keys(), pack_days(days.keys(), days))

    assert_frame_equal(restored.cells, days.cells)
    assert_frame_equal(restored.hashed_values, days.hashed_values)


def test_a_day_cut_at_an_hour_counts_what_had_happened_by_then(classified):
    days = Days.fold(classified)
    cut = days.before(days.keys().with_columns(cut=13))

    assert_frame_equal(
        cut.cells, Days.fold(classified.filter(pl.col("second") < 13 * 3600)).cells, check_row_order=False
    )
