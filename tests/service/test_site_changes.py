"""A changed site file or directory keeps people's history with them, and brings nobody back who was erased."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.suppressions import exceptions
from feditd.alerts.incidents.incidents import incidents
from feditd.config import Site, load_site
from feditd.service.admin.rejects import rejects
from feditd.stream.identity.people import people, seen_accounts
from feditd.stream.identity.reconcile import reconcile
from feditd.stream.identity.resolver import Identities
from tests.harness import Cluster, signed_in
from tests.logs import event, jsonl, night_leak, office_weeks, parse, scan_scores
from tests.service.web.site import WHY, ConsoleSite

CORP, BOTH = Site(internal_domains=["corp.example"]), Site(internal_domains=["corp.example", "branch.example"])
ALIAS = Site(people={"ana": {"aliases": ["a.silva"]}})
APART = Site(people={"ana": {}, "a.silva": {}})


@pytest.fixture
def console(tmp_path, starter):
    with closing(ConsoleSite(tmp_path / "data", starter)) as console:
        yield console


def by(account, events):
    return [one | {"user": account} for one in events]


def with_directory(folder, *rows, **keys):
    (path := folder / f"staff-{len(list(folder.iterdir()))}.csv").write_text("\n".join(["user,aliases", *rows]))
    return Site(directory=path, **keys)


def by_date(scores):
    return {day: score for (_, day), score in scores.items()}


def erase(console, account):
    console.hire("kim", "privacy_officer").do("POST", "erasures", person=account, reference="4711")
    console.wait()


@pytest.mark.parametrize(
    ("before", "after", "earlier", "later"),
    [
        (CORP, BOTH, ["ana@branch.example"], "ana@branch.example"),
        (CORP, BOTH, ["ana@branch.example"], "CORP\\ana"),
        (CORP, BOTH, ["ana@branch.example", "ana@corp.example"], "ana@branch.example"),
        (BOTH, CORP, ["ana@branch.example"], "ana@branch.example"),
        (BOTH, CORP, ["ana", "ana@branch.example"], "ana@branch.example"),
        (Site(), ALIAS, ["a.silva"], "ana"),
        (ALIAS, Site(), ["a.silva"], "a.silva"),
        (ALIAS, Site(), ["ana", "a.silva"], "a.silva"),
        (ALIAS, Site(people={"a.silva": {"aliases": ["ana"]}}), ["ana"], "ana"),
        (Site(), Site(people={"ana@hq.local": {}, "ana@lab.local": {}}), ["ana@lab.local"], "ana@lab.local"),
    ],
)
def test_history_follows_an_account_through_a_changed_site_file(console, starter, before, after, earlier, later):
    history, theft = list(office_weeks("ana")), list(night_leak("ana"))
    console.restart(before)
    for at, account in enumerate(earlier):
        console.send(by(account, history[at :: len(earlier)]), live=False)
    console.wait(3600)
    console.restart(after)
    console.send(by(later, theft))
    console.wait()

    assert by_date(console.scores()) == pytest.approx(
        by_date(scan_scores(parse(history + theft), Site(), starter)), abs=1e-4
    )
    assert [finding.person for finding in console.findings() if finding.status == "raised"] == [console.person(later)]


def test_a_person_keeps_their_pseudonym_case_and_directory_entry(console, tmp_path):
    number, person = console.leak("ana@branch.example"), console.pseudonym("ana@branch.example")
    (tmp_path / "staff.csv").write_text("user,team\nana,Sales\n")
    for _ in range(2):
        console.restart(BOTH.model_copy(update={"directory": tmp_path / "staff.csv"}))
        console.send(night_leak("ana", "2026-03-03"))
        console.settle()

        assert (console.pseudonym("ana"), console.incident_of("ana")) == (person, number)
        assert console.runtime.identities.listed() == {console.person("ana")}


def test_a_merge_keeps_the_only_case_and_passes_on_exceptions(console):
    console.send(office_weeks("ana", 1))
    console.send([event("adm", "2026-01-05 10:00")])
    number, analyst = console.leak("a.silva"), console.hire("sam")
    analyst.do("POST", "exceptions", person=console.pseudonym("adm"), signs=["upload"], days=3, **WHY)
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    console.restart(Site(people={"ana": {"aliases": ["a.silva", "adm"]}}))
    console.wait()
    console.settle()

    assert [(row.id, row.resolution) for row in console.rows(incidents)] == [(number, "benign")]
    assert [row.person for row in console.rows(exceptions)] == [console.person("ana")]
    assert console.session("sam").read("exceptions")[0]["reason"] == WHY["reason"]


@pytest.mark.parametrize("first", [Site(), ALIAS], ids=["merged later", "one from the start"])
def test_accounts_that_are_listed_apart_become_two_people(console, first):
    console.restart(first)
    console.send([event("a.silva", "2026-03-02 09:00"), event("ana", "2026-03-02 10:00")])
    for site in (ALIAS, APART, APART):
        console.restart(site)
        console.wait()
    console.send([event("a.silva", "2026-03-03 09:00")])

    assert [console.day(account, "2026-03-02") for account in ("ana", "a.silva")] == [{"logon": 1}, {"logon": 1}]
    assert [console.day(account, "2026-03-03") for account in ("ana", "a.silva")] == [{}, {"logon": 1}]
    assert [console.runtime.people.name(console.person(account)) for account in ("ana", "a.silva")] == [
        "ana",
        "a.silva",
    ]


@pytest.mark.parametrize("seen", [True, False])
def test_a_shared_account_that_passes_to_a_colleague_merges_nobody(console, seen):
    console.restart(Site(people={"ana": {"aliases": ["desk"]}}))
    console.send([event(user, "2026-03-02 09:00") for user in ("desk", "ana", *["bo"] * seen)])
    console.restart(Site(people={"bo": {"aliases": ["desk"]}}))
    console.send([event("desk", "2026-03-03 09:00")])

    assert [console.day(account, "2026-03-03") for account in ("ana", "bo")] == [{}, {"logon": 1}]
    console.wait()
    assert [console.day(account, "2026-03-02") for account in ("ana", "bo")] == [{"logon": 1}, {"logon": 1 + seen}]


_ACCOUNTS = ["ana", "ana@corp.example", "ana@branch.example", "a.silva", "bo", "bo@branch.example"]
_SITES = st.builds(
    lambda domains, names, alias: Site(
        internal_domains=domains, people={name: {"aliases": ["a.silva"] * (name == alias)} for name in names}
    ),
    st.lists(st.sampled_from(["corp.example", "branch.example"]), unique=True),
    st.lists(st.sampled_from([name for name in _ACCOUNTS if name != "a.silva"]), unique=True, max_size=3),
    st.sampled_from(_ACCOUNTS),
)


@given(_SITES, _SITES, st.lists(st.sampled_from(_ACCOUNTS), min_size=1, unique=True))
def test_after_any_change_nobody_stored_is_left_without_an_account(before, after, accounts):
    stored, identities = {}, Identities(after)
    for account in accounts:
        stored.setdefault(Identities(before).person(account), []).append(account)
    changes = reconcile(identities, stored, {}, ())
    identities.follow(changes.owners, changes.kept)

    assert stored.keys() - dict(changes.merges).keys() <= set(map(identities.person, accounts))
    assert before != after or not (changes.merges or changes.leaving)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "zones",
    [
        [{"timezone": "Asia/Tokyo"}],
        [{"timezone": "America/Los_Angeles"}, {"timezone": "Pacific/Kiritimati"}],
        [{"people": {"ana": {"timezone": "Pacific/Auckland"}}}, {"timezone": "America/Denver"}],
    ],
)
def test_a_changed_time_zone_counts_no_replayed_event_twice(console, zones, closed):
    events = [
        event("ana", f"2026-03-02T{hour:02}:30:00{zone}", id=f"{hour}{zone}")
        for hour in range(24)
        for zone in ("Z", "")
    ]
    for number, keys in enumerate([{}, *zones, {}]):
        console.restart(Site(**keys))
        console.send(events := [*events, event("ana", "2026-03-02T23:45:00Z", id=f"new {number}")])
        console.wait(9 * 86_400 * closed)

        assert sum(console.day("ana", f"2026-03-0{day}").get("logon", 0) for day in range(1, 5)) == len(events)


def test_an_id_that_recurs_on_the_next_date_still_counts_after_a_change_of_zone(console):
    console.send([event("ana", "2026-03-02T09:00:00Z", id="1")])
    console.restart(Site(timezone="Europe/Berlin"))
    console.send([event("ana", "2026-03-03T09:00:00Z", id="1")])

    assert console.day("ana", "2026-03-03") == {"logon": 1}


@pytest.mark.parametrize("replayed", ["a.silva", "CORP\\A.Silva", "ana", "never.seen", "a.silva@corp.example"])
def test_someone_erased_stays_so_when_their_row_leaves_the_directory(console, tmp_path, replayed):
    console.restart(with_directory(tmp_path, "ana,a.silva;never.seen", "bo,", internal_domains=["corp.example"]))
    console.leak("a.silva@corp.example")
    erase(console, "a.silva")
    console.restart(with_directory(tmp_path, "bo,"))
    console.send([*office_weeks(replayed), *night_leak(replayed), event("bo", "2026-03-02 09:00")])

    assert console.scores().keys() == {("bo", "2026-03-02")}
    assert (console.rows(incidents), sum(row.name is not None for row in console.rows(people))) == ([], 1)


@pytest.mark.parametrize(("erased", "site"), [("a.silva", ALIAS), ("ana@branch.example", BOTH)])
def test_an_erased_account_stays_ignored_when_it_becomes_someone_elses(console, erased, site):
    console.restart(CORP)
    console.leak(erased)
    erase(console, erased)
    console.restart(site)
    console.send([*office_weeks(erased), *night_leak(erased), event("ana", "2026-03-02 09:00")])

    assert (console.scores().keys(), console.day("ana", "2026-03-02")) == ({("ana", "2026-03-02")}, {"logon": 1})
    assert (console.rows(incidents), len(console.rows(seen_accounts))) == ([], 1)


def test_a_cluster_keeps_history_and_erasures_through_a_changed_site_file(tmp_path, kafka, redis, postgres, starter):
    before = 'internal_domains = ["corp.example"]\npeople.bo.aliases = ["b.chen"]'
    cluster = Cluster(tmp_path, kafka, redis, postgres, before)
    ana, theft = (by("ana@branch.example", events) for events in (office_weeks("ana"), night_leak("ana")))
    bo = [*office_weeks("b.chen"), *night_leak("b.chen")]
    late = [event("cy", f"2026-03-02T{hour}:00:00Z", id=str(hour)) for hour in range(10, 24)]
    with cluster.service() as service:
        service.wait_until_ready()
        service.send([*ana[::2], *by("ana", ana[1::2]), *bo, *late], backfill=True)
        service.settle()
        officer = signed_in(service, cluster.database, "kim", "privacy_officer")
        officer.post("/erasures", json={"person": "b.chen", "reference": "4711"}).raise_for_status()
    changed = 'internal_domains = ["corp.example", "branch.example"]\npeople.cy.timezone = "Asia/Tokyo"'
    cluster.site_file.write_text(cluster.site_file.read_text().replace(before, changed))

    with cluster.service() as service:
        service.wait_until_ready()
        service.send([*theft, *bo, *late])
        site = load_site(cluster.site_file)
        scores = service.scores(["ana", "cy"], site, cluster.database)
        raised = service.api.get("/findings", params={"status": "raised"}).json()

    expected = {("ana", day): score for (_, day), score in scan_scores(parse(ana + theft), site, starter).items()}
    assert scores.keys() == {*expected, ("cy", "2026-03-02")}
    assert scores["ana", "2026-03-02"] == pytest.approx(expected["ana", "2026-03-02"], abs=0.01)
    assert [finding["day"] for finding in raised] == ["2026-03-02"]


def test_an_erasure_takes_waiting_messages_and_rejected_lines_with_it(console):
    console.leak("ana")
    shipper = console.visitor(Authorization=f"Bearer {console.runtime.token()}")
    shipper.post("events", content=jsonl([event(user, "no time") for user in ("ana", "bo")]))
    assert console.rows(outbox)
    erase(console, "ana")
    seal = console.runtime.keys.seal("rejects")

    assert console.rows(outbox) == []
    (kept,) = (seal.open(row.lines) for row in console.rows(rejects))
    assert (b"bo" in kept, b"ana" in kept) == (True, False)


def test_a_stored_person_who_comes_to_share_a_name_with_someone_erased_is_still_watched(console):
    console.restart(CORP)
    console.send([*office_weeks("cy@branch.example"), event("cy@corp.example", "2026-01-05 09:00")])
    erase(console, "cy@corp.example")
    console.restart(BOTH)
    console.send([*night_leak("cy@branch.example"), *night_leak("cy@corp.example"), *night_leak("CORP\\cy")])

    assert [finding.seen["upload"] for finding in console.findings()] == [1]
    console.session("kim").do("POST", "erasures", person="cy@branch.example", reference="4712")
    assert not any(row.name for row in console.rows(people))
