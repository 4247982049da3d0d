"""What a site gives to a federation's rounds, and what it does with the models that come back."""

import polars as pl
import pytest
import sqlalchemy as sa

from feditd.config import Site
from feditd.config.learning import LearningSettings
from feditd.detector.training.examples import HELD_OUT
from feditd.detector.training.label_files import Labels
from feditd.detector.training.loop import Recipe
from feditd.detector.training.mixing import Histories
from feditd.detector.training.train import gather
from feditd.federation.site.examples import round_examples
from feditd.federation.site.rounds import Gain, rounds
from feditd.learning.adoption import adoption_of
from feditd.service.roles.federation.tasks import choose_task
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY
from tests.logs import office_weeks


def receive(site, model):
    site.registry.store(model, "round 1")
    row = {"federation": "f", "round": 1, "task": "days", "at": 0, "mode": "none", "outcome": "agreed", "detail": ""}
    with site.runtime.database.write() as connection:
        connection.execute(sa.insert(rounds), row | {"bytes_sent": 0, "bytes_received": 0, "model": model.version})
    return model.version


def adoption(site, version):
    return adoption_of(version, site.registry.entries(), site.site.learning)


def test_a_model_that_came_before_any_history_is_used_once_there_is_enough(site, variant, monkeypatch):
    monkeypatch.setattr("feditd.learning.trainer.RECIPE", Recipe(steps=2))
    site.restart(Site(learning=LearningSettings(shadow_days=0)))
    version = receive(site, variant(layer="global"))
    assert adoption(site, version) == ("pending", "It waits for this site's trainer.")

    for people, lacking in ((0, "needs at least 100 days"), (4, "flag rate needs 200 days")):
        site.send(
            [one for number in range(people) for one in office_weeks(f"first{number}", weeks=7)]
            or office_weeks("ana", weeks=1)
        )
        assert site.work() == ["train"]
        state, reason = adoption(site, version)
        assert (state, lacking in reason) == ("needs history", True)
        assert site.work() == []

    site.send([one for number in range(80) for one in office_weeks(f"staff{number}", weeks=7)])

    assert site.work() == ["train", "promote"]
    assert adoption(site, version).state == "adopted"
    assert site.registry.entry(site.registry.active_version()).base == version
    gain = Gain.model_validate(site.rows(rounds)[0].gain)
    assert gain.days >= 200
    assert gain.of.planted_cases >= gain.received.planted_cases == gain.starter.planted_cases > 0


def test_a_model_that_cannot_be_used_is_refused_with_its_cause_and_not_tried_again(site, starter, variant):
    site.send([one for number in range(4) for one in office_weeks(f"staff{number}", weeks=7)])
    version = receive(site, variant(dict(list(starter.model.weights.items())[1:]), layer="global"))

    assert site.work() == ["train"]
    site.send([one for number in range(8) for one in office_weeks(f"more{number}", weeks=7)])

    assert site.work() == []
    assert adoption(site, version).state == "refused"
    assert "do not fit" in adoption(site, version).reason


def test_a_site_that_trains_only_on_request_is_told_to_ask(site, variant):
    site.restart(Site(learning=LearningSettings(train=False)))
    version = receive(site, variant(layer="global"))

    assert site.work() == []
    assert "feditd model train" in adoption(site, version).reason


@pytest.mark.parametrize("where", ["service", "files"])
def test_a_round_learns_from_copies_and_planted_misuse_of_the_training_people_alone(site, starter, company, where):
    if where == "service":
        site.restart(company.site)
        site.send(company.events)
        site.settle()
        for user, day in company.malicious.select("user", "day").rows():
            site.label(user, day, "malicious")
        found = choose_task("days").part(site.runtime).task.gather(0)
    else:
        with Corpus([company.events], company.site) as corpus:
            people = pl.Series([corpus.identities.person(user) for user in company.malicious["user"]])
            known = company.malicious.select(pl.col("day").cast(pl.Int32), person=people, malicious=True)
            labels = Labels(known, complete=False)
            everyone = gather(corpus, labels)
            found = round_examples(everyone.where(~HELD_OUT), Histories.of(corpus, labels, everyone), starter, 0)

    assert found.malicious.any()
    assert found.copies.malicious.sum() > 5 * found.malicious.sum()
    assert found.copies.days.join(found.days, on=[*KEY], how="anti").is_empty()
    assert len(found.planted_cases) > 20
    assert {*found.copies.days["donor"], *found.planted.days["person"]} <= {*found.days["person"]}
    assert found.days.filter(HELD_OUT).is_empty()
