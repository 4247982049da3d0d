import json
from contextlib import closing
from datetime import timedelta

import pytest
from joserfc.jwk import RSAKey
from pydantic import ValidationError

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.service.admin.rejects import read_rejected
from feditd.service.monitoring.pulls import read_pulls
from feditd.service.roles.pull import role
from feditd.service.roles.pull.progress import pulled_items
from feditd.service.roles.pull.sources import api_sources
from tests.service.pull.vendors import CLIENT, TENANT, Microsoft, Okta

MINUTE_S = 61
RECORDS = {Microsoft: "/audit/", Okta: "/logs"}


@pytest.fixture
def connect(pulling, tmp_path):
    vendors = []

    def connect_to(kind, database=None, **keys):
        vendors.append(vendor := kind())
        (tmp_path / "secret").write_text(vendor.secret)
        secret = {"file": tmp_path / "secret"}
        if kind is Okta:
            source = {"kind": "okta", "token": secret}
        else:
            source = {"kind": "microsoft-365", "tenant": TENANT, "client_id": CLIENT, "client_secret": secret}
            source |= {"login_url": vendor.url, "content": ["Audit.AzureActiveDirectory"]}
        site = pulling(database, pull={"main": source | {"url": vendor.url} | keys})
        vendor.clock = lambda: site.now
        return site, vendor

    yield connect_to
    for vendor in vendors:
        vendor.close()


@pytest.fixture(params=[Microsoft, Okta])
def either(request, connect):
    return connect(request.param)


def state(site):
    (pull,) = site.pulls()
    return pull["state"], pull["fault"]


def test_history_and_every_page_count_once_across_restarts(either):
    site, vendor = either
    for number, days in enumerate((6, 3, 3, 3, 3, 3, 0)):
        vendor.publish(f"id-{number}", ago_s=days * DAY_S + 30)
    assert state(site) == ("not running", None)
    assert site.pull() == 7

    site.restart()
    site.now += MINUTE_S
    vendor.publish("new")
    assert site.pull() == 8
    assert (site.pulls()[0]["events"], state(site)) == (8, ("pulling", None))

    asked = len(vendor.asked)
    assert (site.pull(1), len(vendor.asked)) == (8, asked)


def test_only_events_since_the_day_before_the_first_pull_may_notify(either, monkeypatch):
    site, vendor = either
    vendor.publish("old", ago_s=2 * DAY_S)
    vendor.publish("new")
    lives = []
    monkeypatch.setattr(role, "receive", lambda *_, live, temporary: lives.extend(live))
    site.pull()

    assert lives == [False, True]


def test_a_crash_before_progress_is_stored_counts_nothing_twice(either, monkeypatch):
    site, vendor = either
    vendor.publish("a", "b")
    receive = role.receive
    with monkeypatch.context() as patch:
        patch.setattr(role, "receive", lambda *given, **more: receive(*given, **more) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.pull()

    assert site.pull(MINUTE_S) == 2
    assert site.pulls()[0]["events"] == 2


@pytest.mark.parametrize("header", ["Retry-After", "X-Rate-Limit-Reset"])
def test_throttling_is_waited_out(either, header):
    site, vendor = either
    vendor.publish("a")
    wait = 200 if header == "Retry-After" else int(site.now) + 200
    vendor.troubles = [(RECORDS[type(vendor)], 429, {}, [(header, wait)])]

    assert (site.pull(), site.pull(190), state(site)) == (0, 0, ("failing", "127.0.0.1 asks for a pause"))
    assert (site.pull(20), state(site)) == (1, ("pulling", None))


@pytest.mark.parametrize(
    "trouble", [(503, "Down", []), (200, "<html>Sign in</html>", []), (302, "", [("Location", "/")])]
)
def test_a_failure_or_a_proxys_page_loses_nothing(either, trouble):
    site, vendor = either
    vendor.publish("a")
    vendor.troubles = [(RECORDS[type(vendor)], *trouble)]

    assert (site.pull(), state(site)[0]) == (0, "failing")
    assert (site.pull(MINUTE_S), state(site)) == (1, ("pulling", None))


def test_an_expired_secret_shows_on_health_and_its_file_can_be_replaced(either, tmp_path):
    site, vendor = either
    site.pull()
    vendor.secret = "a-new-secret"
    site.now += 2 * 3600
    vendor.publish("a")

    assert site.pull() == 0
    page = site.hire("olga").get("/health").text
    assert ("expired; make a new one" in page, "a-secret" in page) == (True, False)
    (tmp_path / "secret").write_text(vendor.secret)
    assert site.pull(MINUTE_S) == 1


def test_links_are_followed_only_at_the_configured_host(either):
    site, vendor = either
    with closing(Okta()) as other:
        vendor.link_host = other.url
        for id in "abcde":
            vendor.publish(id)

        assert (site.pull(), other.asked) == (5, [])


def test_a_time_that_the_vendor_no_longer_keeps_is_reported(either):
    site, vendor = either
    site.pull()
    site.now += (7 if isinstance(vendor, Microsoft) else 90) * DAY_S + 2 * DAY_S
    assert state(site) == ("not running", None)
    vendor.publish("a")

    assert site.pull() == 1
    start, end = read_pulls(site.runtime)[0].missed
    assert abs(end - start - timedelta(2)) < timedelta(hours=1)
    assert "Deleted before it was pulled" in site.hire("olga").get("/health").text


def test_microsofts_late_and_repeated_content(connect):
    site, microsoft = connect(Microsoft)
    microsoft.publish("a", ago_s=600)
    assert site.pull() == 1

    microsoft.publish("a", "b", ago_s=500)
    microsoft.publish("c", ago_s=3 * DAY_S)
    assert (site.pull(MINUTE_S), site.pull(3600)) == (2, 3)
    assert sum("/audit/" in path for path in microsoft.asked) == 3

    site.pull(11 * DAY_S)
    assert site.rows(pulled_items) == []


def test_microsofts_token_is_kept_until_it_expires_or_is_refused(connect):
    site, microsoft = connect(Microsoft)

    def logins(after_s):
        site.pull(after_s)
        assert state(site) == ("pulling", None)
        return sum(path.endswith("/token") for path in microsoft.asked)

    assert [logins(0), logins(MINUTE_S), logins(3600)] == [1, 1, 2]
    microsoft.tokens.clear()
    assert logins(MINUTE_S) == 3


def test_a_blob_that_fails_or_is_gone_holds_up_no_other(connect):
    site, microsoft = connect(Microsoft, content=["Audit.AzureActiveDirectory", "Audit.General"])
    failing, gone, _ = (microsoft.publish(id) for id in "abc")
    microsoft.troubles = [(failing, 500, {"error": {"code": "AF50000"}}, []), (gone, 400, {"code": "AF20051"}, [])]

    assert site.pull() == 1
    assert [pull["fault"] for pull in site.pulls()] == ["127.0.0.1 answered 500 AF50000", None]
    assert [line["text"] for line in read_rejected(site.runtime)] == [gone]
    assert (site.pull(MINUTE_S), microsoft.subscribed) == (2, {"Audit.AzureActiveDirectory", "Audit.General"})


def test_oktas_late_events_and_a_cursor_that_it_refuses(connect, postgres):
    site, okta = connect(Okta, postgres.new_database(), backfill_days=30)
    okta.publish("too old", ago_s=40 * DAY_S)
    okta.publish("a")
    assert site.pull() == 1

    okta.publish("late", ago_s=DAY_S, stored_ago_s=0)
    assert site.pull(MINUTE_S) == 2
    okta.publish("b")
    okta.troubles = [("/logs", 400, {"errorCode": "E0000001"}, [])]
    assert (site.pull(MINUTE_S), state(site)) == (3, ("pulling", None))


def test_okta_with_a_service_applications_key(connect, tmp_path):
    key = RSAKey.generate_key(2048, auto_kid=True)
    (path := tmp_path / "key.json").write_text(json.dumps(key.as_dict(private=True)))
    site, okta = connect(Okta, token=None, client_id=CLIENT, key_file=path)
    okta.public_key = key
    okta.publish("a")
    assert site.pull() == 1

    path.write_text(json.dumps(key.as_dict(private=False)))
    with pytest.raises(InputError, match="holds no private RSA key"):
        site.restart()


def test_one_process_pulls_a_source_and_another_takes_over(connect, monkeypatch):
    site, okta = connect(Okta)
    site.pull()
    monkeypatch.setattr(site.runtime, "broker", True)  # so that its leases are those of another process
    site.puller = role.Puller(site.runtime, site.sink, api_sources(site.site))
    monkeypatch.undo()
    okta.publish("a")

    assert (site.pull(MINUTE_S), site.pull(300)) == (0, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "http://corp.okta.example", "token": {"env": "A"}}, "must start with https"),
        ({"url": "https://corp.okta.example"}, "give either token"),
        ({"url": "https://corp.okta.example", "token": "in the clear"}, "say where the secret is"),
    ],
)
def test_settings_that_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Site(pull={"main": {"kind": "okta"} | keys})
