import pytest

from feditd.simulator import Plan, simulate
from feditd.simulator.log_writers import as_ecs, as_microsoft_365
from feditd.stream.days.classifier import Classifier
from feditd.stream.identity.resolver import Identities
from tests.logs import scan_scores
from tests.stream.samples import read


@pytest.fixture(scope="module")
def company():
    return simulate(Plan(seed=77, people=24, days=80, insiders=0.5, volume=0.4))


def classified(company, events, *columns):
    classifier = Classifier(company.site, Identities(company.site))
    return classifier.classify(events)[0].select("id", "person", "day", "second", "action", *columns)


def test_ecs_loses_nothing_that_the_detector_uses(company):
    columns = "behaviours", "size", "machine_mark", "address_mark", "subject_mark"
    events = company.events.gather_every(3)

    assert classified(company, read(as_ecs(events)).events, *columns).equals(classified(company, events, *columns))


def test_microsoft_365_keeps_what_it_records(company):
    events = company.events.filter(company.events["action"] != "logon").gather_every(3)
    theirs = classified(company, read(as_microsoft_365(events), company.site).events, "behaviours", "size")
    theirs = theirs.with_columns(theirs["id"].str.replace("/[0-9]+$", ""))  # a failure's id ends in its code
    ours = classified(company, events, "behaviours", "size").join(theirs, "id", "semi", maintain_order="left")

    assert theirs.equals(ours)
    assert {"mail_send", "download", "upload", "share", "drive_connect", "file_copy"} <= {*theirs["action"]}


@pytest.mark.parametrize(("write", "least_share"), [(as_ecs, 0.6), (as_microsoft_365, 0.4)])
def test_the_starter_catches_the_insiders(company, starter, write, least_share):
    scores = scan_scores(read(write(company.events), company.site).events, company.site, starter)
    flagged = {(user.partition("@")[0], day) for (user, day), score in scores.items() if score >= starter.threshold}
    malicious = {(user.lower(), day.isoformat()) for user, day, _ in company.malicious.iter_rows()}
    caught, insiders = {user for user, _ in flagged & malicious}, {user for user, _ in malicious}

    print(f"caught {len(caught)} of {len(insiders)}; {len(flagged - malicious)} false flags in {len(scores)} days")
    assert len(caught) >= least_share * len(insiders)
    assert len(flagged - malicious) < 0.03 * len(scores)
