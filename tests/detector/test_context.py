"""Days in context: what was touched, whom a person is like, and what the whole site did."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from feditd.alerts.findings.rules import Rules
from feditd.alerts.findings.scan import scan
from feditd.config import Site
from feditd.simulator.workplace import simulate_workplace
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers, count_site
from feditd.stream.baselines.site_activity import SiteActivity, no_teams
from feditd.stream.baselines.site_history import SiteHistory
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import Days
from feditd.stream.identity.resolver import Identities
from tests.logs import event, parse

FIRST, LAST = date(2025, 9, 1), date(2026, 3, 9)
WEEKDAYS = [day for n in range((LAST - FIRST).days + 1) if (day := FIRST + timedelta(n)).weekday() < 5]


def clerks(users, days=WEEKDAYS):
    """Each reads a few of the cases of the last days."""
    rng = random.Random(0)
    for day in days:
        newest = WEEKDAYS.index(day) * 10
        for user in users:
            yield event(user, f"{day} 08:{rng.randrange(60):02}", host=f"pc-{user}")
            for _ in range(rng.randint(4, 12)):
                case = max(newest - int(rng.expovariate(1 / 15)), 0)
                yield event(user, f"{day} {rng.randint(9, 16):02}:30", "file_read", target=f"cases/{case}")


def many(user, count, hour, action="download", day=LAST, **fields):
    return [
        event(user, f"{day} {hour:02}:{n % 60:02}", action, **({"target": f"vault/{n}.pdf"} | fields))
        for n in range(count)
    ]


STAFF = [f"staff{n}" for n in range(14)]


def findings(events, scorer, site=None):
    with Corpus([parse(events)], site or Site()) as corpus:
        return scan(corpus, scorer, Rules({}), None, None, lambda done, total: None).findings


def flagged(events, scorer):
    return {(one["user"], one["day"]): one for one in findings(events, scorer) if one["flagged"]}


def test_a_few_dormant_cases_are_found_and_named(starter):
    snooping = [event("staff1", f"{LAST} 11:{n:02}", "file_read", target=f"cases/{n * 17}") for n in range(1, 15)]
    found = flagged([*clerks(STAFF), *snooping], starter)

    assert found.keys() == {("staff1", str(LAST))}
    (reason,) = found["staff1", str(LAST)]["reasons"]
    assert "that nobody had touched for four months" in reason["text"]


def test_slow_misuse_adds_up_over_days(starter):
    def score(days):
        drip = [
            event("staff1", f"{day} 11:0{n}", "file_read", target=f"cases/{at * 40 + n * 11}")
            for at, day in enumerate(days[::-1])
            for n in range(2)
        ]
        with Corpus([parse([*clerks(STAFF), *drip])], Site()) as corpus:
            scores = scan(corpus, starter, Rules({}), None, 0, lambda done, total: None).scores
        return scores.filter(user="staff1", day=LAST)["score"].item()

    assert score(WEEKDAYS[-7:]) > score(WEEKDAYS[-1:])


def test_newcomers_and_people_back_from_leave_are_judged_from_their_first_event(starter):
    events = [*clerks(STAFF), *clerks(["away", "honest"], [*WEEKDAYS[:20], LAST]), *clerks(["keen"], [LAST])]
    events += [
        *many("away", 150, 23, "file_copy", category="to_removable"),
        *many("new", 5000, 3),
        *many("bold", 800, 11),
    ]
    found = flagged(events, starter)

    assert {user for user, _ in found} == {"away", "new", "bold"}
    assert "nobody else in the site did this lately" in found["new", str(LAST)]["reasons"][0]["text"]


def test_a_change_that_many_make_is_one_notice_and_hides_no_thief(starter):
    box = {"target": "https://upload.box.com/f", "size": 2_000_000}
    events = [
        one
        for day in WEEKDAYS[-8:]
        for n, user in enumerate(STAFF)
        for one in many(user, 6 + n % 5, 14, "upload", day, **box)
    ]
    events += [one for day in WEEKDAYS for one in many("staff3", 1, 10, day=day)]
    found = findings([*clerks(STAFF), *events, *many("staff2", 700, 15, "upload", WEEKDAYS[-7], **box)], starter)

    assert [(one.get("user"), one["day"]) for one in found] == [
        ("staff2", str(WEEKDAYS[-7])),
        (None, str(WEEKDAYS[-8])),
    ]
    assert found[1]["kind"] == "site"


def test_a_few_thieves_make_no_shift(starter):
    usual = [one for day in WEEKDAYS[-40:] for user in STAFF[:8] for one in many(user, 2, 10, day=day)]
    thefts = [one for user in STAFF[:3] for one in many(user, 3000, 12)]

    assert {one.get("user") for one in findings([*clerks(STAFF, WEEKDAYS[-40:]), *usual, *thefts], starter)} == {
        *STAFF[:3]
    }


def test_a_team_from_the_directory_is_whom_a_newcomer_is_compared_with(tmp_path):
    legal = [f"lawyer{n}" for n in range(5)]
    rows = [
        f"{user},{team}"
        for team, users in (("claims", [*STAFF, "clerk"]), ("legal", [*legal, "trainee"]))
        for user in users
    ]
    (tmp_path / "staff.csv").write_text("\n".join(["user,team", *rows]))
    work = [one for day in WEEKDAYS[-45:] for user in legal for one in many(user, 40, 10, day=day)]
    events = [*clerks(STAFF, WEEKDAYS[-45:]), *work, *many("clerk", 40, 10), *many("trainee", 40, 10)]
    with Corpus([parse(events)], Site(directory=tmp_path / "staff.csv")) as corpus:
        (found,) = (corpus.compare(share) for share in corpus)
        seen = found.behaviours.join(found.days.with_row_index("row")["row", "person"], on="row")
        clerk, trainee = (
            seen.filter(person=corpus.identities.person(user)).row(0, named=True) for user in ("clerk", "trainee")
        )

    assert (clerk["outside_team"], clerk["group_share"]) == (40, 0)
    assert (trainee["outside_team"], trainee["group_share"]) == (0, 1)


def features(events, site, secret=b"", seed=None, since=None):
    """Every day's numbers by account, from events that come shuffled and in batches if there is a `seed`."""
    classifier = Classifier(site, Identities(site, secret))
    batches = [events] if seed is None else events.sample(fraction=1, shuffle=True, seed=seed).iter_slices(3000)
    days, names = Days(), {}
    for batch in batches:
        classified, accounts = classifier.classify(batch)
        days, names = Days.fold(classified, days), names | dict(accounts["person", "user"].iter_rows())
    peers = Peers(count_site(days), SiteHistory(SiteActivity.of(days, no_teams)))
    today = days.only(days.keys().filter(pl.col("day") >= (since or 0)))
    if since:  # as the service reads them: closed days first, and then open ones
        today = Days.concat(
            [today.only(today.keys()[["day"]].filter(day=day)) for day in (since, since + 1, since + 40)]
        )
    past = days.only(days.keys().filter(pl.col("day") >= (since or 0) - 126))
    found = compare(today, Baselines.of(past), peers)
    keys = found.days.select("day", user=pl.col("person").replace_strict(names))
    return keys[found.behaviours["row"]].hstack(found.behaviours.drop("row")).sort("user", "day", "behaviour")


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_context_depends_on_no_later_event_order_batch_or_key(seed):
    company = simulate_workplace(seed)
    events = company.events.head(20_000)
    whole, middle = features(events, company.site), int(events["time"].quantile(0.8)) // 86_400

    assert whole["idle_7"].sum() > 0
    assert_frame_equal(features(events, company.site, b"another key", seed), whole, abs_tol=1e-5)
    earlier = features(events.filter(pl.col("time") < (middle + 1) * 86_400), company.site, since=middle)
    assert_frame_equal(earlier, whole.filter(day=middle), abs_tol=1e-5)
    apart = features(events, company.site, since=(first := whole["day"].min() + 20))
    assert_frame_equal(apart, whole.filter(pl.col("day").is_in([first, first + 1, first + 40])), abs_tol=1e-5)
