"""Rules on events and across accounts in the services, against what a scan finds."""

import random
from collections import Counter, defaultdict
from contextlib import closing
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from feditd.alerts.feeds.notices import Notice
from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.scores import request_rescore
from feditd.alerts.findings.uses import use_totals, uses
from feditd.config import Site
from feditd.config.alerts import RuleSettings
from feditd.dates import to_date, to_day
from feditd.stream.state.records import decode_day, encode, hot_key
from tests import sign_ins
from tests.harness import Cluster, SteppedSite
from tests.logs import event
from tests.service.test_rebuild import finish
from tests.service.web.site import WHY
from tests.sign_ins import DAY, EVENTS, EXPECTED, SPRAYED, failures, sign_in

SPRAY = [one for user in SPRAYED for one in failures(user, 12, 1, 1, address="203.0.113.9")]


def fired(site):
    raised = (row for row in site.findings() if row.status == "raised" and row.rules)
    return {
        (site.runtime.people.name(row.person), str(to_date(row.day))): {rule["name"] for rule in row.rules}
        for row in raised
    }


def test_any_order_and_batches_give_what_a_scan_finds(site):
    events = random.Random(4).sample(EVENTS, len(EVENTS))
    # The oldest come last, so that they must reach days far beyond a baseline's horizon.
    events.sort(key=lambda one: one["time"] < "2026")
    for start in range(0, len(events), 130):
        site.send(events[start : start + 130])
        site.wait()
        site.settle()
    site.wait(700)
    site.lose_hot_state()
    site.restart()

    assert fired(site) == EXPECTED


def test_a_spray_is_one_incident_about_its_address_and_raises_an_account_that_was_entered_before(site):
    site.send([sign_in("ana", f"{DAY} 11:00", address="203.0.113.9")])
    for one in SPRAY:
        site.send([one])
        site.settle()
    listed = {one["kind"]: one for one in site.hire("sam").listed(view="all")}
    notices = {
        Notice.model_validate_json(row.body).kind: Notice.model_validate_json(row.body) for row in site.rows(outbox)
    }

    assert fired(site) == {("203.0.113.9", DAY): {"password_spray"}, ("ana", DAY): {"entered_by_spray"}}
    assert (listed["address"]["addresses"], listed["person"]["severity"]) == ("203.0.113.9", "critical")
    assert "203.0.113.9" in site.session("sam").get(f"/incidents/{listed['address']['id']}").text
    assert "T1110.003" in notices["address"].techniques


def test_an_address_that_turns_out_to_be_the_office_is_cleared(site):
    site.send(SPRAY)
    assert len(fired(site)) == 1
    site.send([sign_in(user, f"{DAY} 12:05", address="203.0.113.9") for user in SPRAYED])

    assert fired(site) == {}


def test_a_backfilled_spray_notifies_nobody(site):
    site.send([*SPRAY, sign_in("ana", f"{DAY} 13:00", address="203.0.113.9")], live=False)

    assert len(fired(site)) == 2
    assert site.rows(outbox) == []


def test_a_finding_on_a_live_day_is_announced_although_a_backfill_caused_it(site):
    site.send([sign_in("ana", f"{DAY} 13:00", address="203.0.113.9")])
    site.settle()
    site.send(SPRAY, live=False)

    (hers,) = (finding for finding in site.findings() if finding.person == site.person("ana"))
    assert not hers.backfill
    assert hers.id in {message.key for message in site.rows(outbox)}


def test_a_spray_that_only_a_rebuild_shows_notifies_nobody(site):
    site.restart(Site(people={"s0": {"aliases": ["s1", "s2"]}}))
    site.send([sign_in("ana", f"{DAY} 13:00", address="203.0.113.9"), *SPRAY])
    assert fired(site) == {}
    site.restart(Site(people={"s0": {}, "s1": {}, "s2": {}}))
    finish(site)

    assert {name for name, _ in fired(site)} == {"203.0.113.9", "ana"}
    assert site.rows(outbox) == []


def test_uses_follow_merges_erasure_and_retention(site):
    site.send([*SPRAY, sign_in("s0", "2026-01-22 09:00"), sign_in("s1", "2026-01-22 09:00")])
    assert len(fired(site)) == 1
    site.restart(Site(people={"s0": {"aliases": ["s1", "s2"]}}))
    site.wait()
    site.wait()
    assert fired(site) == {}
    assert [row.accounts_failed for row in site.rows(use_totals)] == [3]

    with site.runtime.database.write() as connection:
        site.runtime.people.erase(connection, erased := site.person("s3"))
    site.wait()
    site.wait()
    site.settle()
    assert erased not in {row.person for row in site.rows(uses)}

    site.wait(700)
    site.sweep(site.site.privacy.history_days + 1)
    assert (site.rows(uses), site.rows(use_totals)) == ([], [])


def test_a_new_rule_holds_for_new_events_and_after_a_rebuild_for_old_ones(site):
    rule = RuleSettings(event="target LIKE '%payroll%'", when="ARRAY_CONTAINS(watchlists, 'privileged')")
    site.send([event(user, "2026-01-22 09:00", "file_read", target="payroll.xlsx") for user in ("ana", "bo")])
    site.settle()
    site.restart(Site(rules={"payroll": rule}))
    analyst = site.hire("sam")
    analyst.do("POST", "watchlists", watchlist="privileged", person=site.pseudonym("ana"), days=30)
    site.send([event(user, f"{DAY} 09:00", "file_read", target="payroll.xlsx") for user in ("ana", "bo")])
    assert fired(site) == {("ana", DAY): {"payroll"}}

    finish(site)
    assert set(fired(site)) == {("ana", "2026-01-22"), ("ana", DAY)}


def test_a_service_has_a_finding_and_a_page_of_its_own(site):
    site.send([event("helper", f"{DAY} 09:00", "tamper", category="audit", actor_type="agent")])
    site.settle()
    analyst = site.hire("sam")
    (incident,) = analyst.listed(view="all")

    assert (incident["kind"], incident["subject"][0]) == ("service", "S")
    assert analyst.get(f"/people/{incident['subject']}").is_success
    assert analyst.get(f"/incidents/{incident['id']}").is_success


@pytest.mark.parametrize("events", [EVENTS, EVENTS[::-1]])
def test_a_scan_finds_the_attacks_and_not_their_twins(events, starter):
    assert sign_ins.scanned(events, starter) == EXPECTED


def test_an_earlier_day_that_arrives_late_makes_an_address_the_companys_own(site):
    site.send([one | {"device": None} for one in EVENTS if one["user"] == "vpn"])
    assert "impossible_travel" in fired(site)["vpn", DAY]
    site.send([sign_in(user, "2026-01-02 10:00", **sign_ins.VPN) for user in ("s0", "s1")])

    assert fired(site) == {}


def test_the_next_sign_in_at_an_office_is_not_added_up_again(site):
    site.send([sign_in(f"u{n}", f"2026-01-{day} 09:00", device=None) for n in range(12) for day in (22, 23)])
    site.settle()
    site.send([sign_in("ana", f"{DAY} 10:00", device=None)])
    site.settle()

    assert (len(site.rows(uses)), [row.accounts_passed for row in site.rows(use_totals)]) == (25, [12, 12])


def test_a_cluster_with_several_shards_finds_what_a_scan_does(tmp_path, kafka, redis, postgres):
    cluster = Cluster(tmp_path, kafka, redis, postgres)
    events = random.Random(5).sample(EVENTS, len(EVENTS))
    with cluster.service() as service:
        service.wait_until_ready()
        for start in range(0, len(events), 100):
            service.send(events[start : start + 100])
        service.settle()
        found = service.api.get("/findings", params={"limit": 1000}).raise_for_status().json()
    raised = [(one["day"], {rule["name"] for rule in one["rules"]}) for one in found if one["status"] == "raised"]

    assert Counter((day, frozenset(rules)) for day, rules in raised if rules) == Counter(
        (day, frozenset(rules)) for (_, day), rules in EXPECTED.items()
    )


def test_an_exception_covers_an_address_whose_name_goes_with_its_incident(site):
    site.send(SPRAY)
    (finding,) = site.findings()
    analyst = site.hire("sam")
    (incident,) = analyst.listed(view="all")
    analyst.do("POST", "exceptions", person=incident["subject"], signs=["failures"], days=30, **WHY)
    analyst.do("POST", f"incidents/{incident['id']}/close", resolution="confirmed", **WHY)
    site.now += 1
    site.send([one | {"time": "2026-01-24 12:00"} for one in SPRAY])

    assert sorted(row.status for row in site.findings()) == ["excepted", "raised"]
    for _ in range(2):
        site.sweep(site.site.privacy.incident_days + 1)
    assert site.runtime.people.name(finding.person) is None


def test_a_second_grave_act_after_a_verdict_reopens_the_incident(site):
    def grant(time):
        site.send([event("ana", f"{DAY} {time}", "permission_change", category="privileged")])
        site.settle()

    grant("09:00")
    analyst = site.hire("sam")
    (incident,) = analyst.listed(view="all")
    analyst.do("POST", f"incidents/{incident['id']}/close", resolution="confirmed", **WHY)
    grant("15:00")

    assert analyst.listed(view="all")[0]["status"] == "open"


def test_a_takeover_that_the_first_release_found_outlasts_a_new_score(site):
    usual = [sign_in("ana", f"2026-01-{day:02} 09:00") for day in range(5, 20)]
    site.send(
        [*usual, sign_in("ana", f"{DAY} 09:00", address="203.0.113.9"), event("ana", f"{DAY} 09:05", "mailbox_rule")]
    )
    assert fired(site) == {("ana", DAY): {"mailbox_takeover"}}
    key, shard = (site.person("ana"), to_day(date.fromisoformat(DAY))), site.runtime.shards[0]
    as_then = replace(decode_day(shard.fetch([key])[0]), matches=b"", field_values=b"", vocabulary=1)
    shard.state.commit(0, shard.progress().revision >> 32, {"days": {hot_key(key): encode(as_then)}})
    with site.runtime.database.write() as connection:
        request_rescore(connection, key[0], key[1], key[1])

    assert fired(site) == {("ana", DAY): {"mailbox_takeover"}}


def random_events(rng):
    """Few people, places and dates, so that they often meet. The dates lie on both sides of a long gap."""
    dates = [date(2025, 3, 1) + timedelta(n) for n in (*range(8), *range(200, 204))]
    for _ in range(330):
        user, far = f"u{rng.randrange(6)}", int(rng.random() ** 5 * 9)
        time = f"{rng.choice(dates)} {rng.randrange(24):02}:{rng.randrange(60):02}"
        place = {"address": f"192.0.2.{far}", "country": ("DE", "US", "JP")[far % 3], "network": f"AS{far}"}
        place |= {
            "device": rng.choice([None, f"laptop-{user}", f"kiosk-{far}"]),
            "client": rng.choice([None, "A", "B"]),
        }
        match rng.randrange(12):
            case 0:
                yield event(user, time, "permission_change", category=rng.choice(["delegation", "privileged"]), **place)
            case 1:
                place["address"] = f"192.0.2.{rng.randrange(4, 30)}"
                yield from (sign_in(f"u{n}", time, outcome="failure", **place) for n in rng.sample(range(8), 4))
            case _:
                yield sign_in(user, time, **place)


@pytest.mark.parametrize("seed", range(2))
def test_random_events_give_the_same_findings_in_any_order_and_batches(seed, starter, tmp_path):
    rng = random.Random(seed)
    events = list(random_events(rng))
    batches = defaultdict(lambda: rng.randrange(6))  # for each date and half of the people
    expected = sign_ins.scanned(events, starter)
    with closing(SteppedSite(tmp_path, starter)) as site:
        for batch in range(6):
            site.send([one for one in events if batches[one["time"][:10], one["user"] < "u3"] == batch])
            site.wait()
            site.settle()

        assert len(set().union(*expected.values())) >= 4
        assert fired(site) == expected
