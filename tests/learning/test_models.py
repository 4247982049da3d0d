import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from feditd.alerts.findings.scores import record_scores, scores
from feditd.config import Site
from feditd.config.learning import LearningSettings
from feditd.dates import DAY_S
from feditd.detector.model.model import Model
from feditd.detector.training.loop import Recipe
from feditd.errors import InputError
from feditd.learning.jobs import next_job, record_training
from feditd.learning.model_store import models
from feditd.storage.audit import audit
from tests.harness import KEY, Service
from tests.logs import event, night_leak, office_weeks
from tests.servers import wait_for

on_both = pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)


def promoted(site, model):
    site.registry.submit(model, "test")
    site.work()
    site.registry.promote(model.version, "sam")
    return model.version


def damage(site, version):
    with site.runtime.database.write() as connection:
        weights = bytearray(connection.scalar(sa.select(models.c.weights).filter_by(version=version)))
        weights[-4] ^= 1
        connection.execute(sa.update(models).filter_by(version=version).values(weights=bytes(weights)))


def scored_by(site):
    site.settle()
    return {row.model for row in site.rows(scores)}


def test_candidate_raises_nothing_in_shadow_and_then_takes_over_without_a_restart(site, starter, variant):
    candidate = variant()
    site.send(office_weeks("ana"))
    site.registry.submit(candidate, "test")
    assert site.work() == ["gate"]

    site.send(night_leak("ana", "2026-03-02"))
    assert site.work() == ["shadow"]
    assert {finding.model for finding in site.findings()} == {starter.model.version}

    site.send(night_leak("ana", "2026-03-03"))
    assert site.work() == ["shadow", "promote"]
    shadow = site.registry.entry(candidate.version).shadow
    assert (shadow.dates, shadow.days, shadow.flagged_by_both) == (3, 1, 1)

    site.send(night_leak("bo", "2026-03-04"))
    assert scored_by(site) == {starter.model.version, candidate.version}


def test_site_can_keep_promotion_for_itself(site, variant):
    site.restart(Site(learning=LearningSettings(shadow_days=0, promote="manual")))
    site.registry.submit(variant(), "test")

    assert site.work() == ["gate"]
    assert site.registry.entry(variant().version).promotable


def test_only_the_gate_leads_to_promotion(site, starter, variant):
    blind, noisy = variant(threshold=1 - 1e-12, surprise_limit=1e6), variant(threshold=1e-30)
    site.send([one for number in range(40) for one in office_weeks(f"user{number}")])
    for model in (blind, noisy):
        site.registry.submit(model, "test")
    with pytest.raises(InputError, match="is waiting"):
        site.registry.promote(blind.version, "sam")

    site.work()

    for model, check in ((blind, "simulated insiders caught"), (noisy, "flag rate")):
        checks = site.registry.entry(model.version).verdict["checks"]
        assert check in [one["name"] for one in checks if one["passed"] is False]
        with pytest.raises(InputError, match="is refused"):
            site.registry.promote(model.version, "sam")
    assert site.registry.active_version() == starter.model.version


def test_verdict_against_an_earlier_model_does_not_count(site, variant):
    first, second = variant(trained_on="first"), variant(trained_on="second")
    site.registry.submit(first, "test")
    site.registry.submit(second, "test")
    site.work()
    site.registry.promote(first.version, "sam")

    with pytest.raises(InputError, match="yet to compare"):
        site.registry.promote(second.version, "sam")
    assert site.work() == ["gate"]
    assert site.registry.entry(second.version).promotable


@on_both
def test_rollback_leaves_no_score_of_the_bad_model(site, starter, variant):
    bad = promoted(site, variant())
    site.send([*office_weeks("ana"), *night_leak("ana")])
    assert scored_by(site) == {bad}

    assert site.registry.rollback("sam") == starter.model.version

    assert scored_by(site) == {finding.model for finding in site.findings()} == {starter.model.version}
    assert [row.action for row in site.rows(audit)][-2:] == ["model.promoted", "model.rolled_back"]
    with pytest.raises(InputError, match="no earlier model"):
        site.registry.rollback("sam")


def test_round_that_a_rollback_overtakes_is_done_again(site, starter, variant, monkeypatch):
    promoted(site, variant())
    site.send(office_weeks("ana"))
    erased_or_merged = site.runtime.people.erased_or_merged

    def roll_back_once():
        monkeypatch.undo()
        site.registry.rollback("sam")
        return erased_or_merged()

    monkeypatch.setattr(site.runtime.people, "erased_or_merged", roll_back_once)

    assert scored_by(site) == {starter.model.version}


def test_corrupt_model_never_replaces_a_good_one(site, starter, variant):
    weights = starter.model.weights
    with pytest.raises(InputError, match="not finite"):
        site.registry.submit(variant({name: part * np.nan for name, part in weights.items()}), "test")
    misshapen, rotten = variant(dict(list(weights.items())[1:])), variant()
    for model in (misshapen, rotten):
        site.registry.submit(model, "test")
    site.work()
    damage(site, rotten.version)

    with pytest.raises(InputError, match="checksum"):
        site.registry.promote(rotten.version, "sam")
    assert "do not fit" in site.registry.entry(misshapen.version).note
    assert site.registry.active_version() == starter.model.version


def test_model_damaged_while_active_gives_way_to_the_one_before(site, variant):
    good, bad = (promoted(site, variant(trained_on=name)) for name in ("good", "bad"))
    damage(site, bad)

    site.restart()
    site.send(office_weeks("ana"))

    assert scored_by(site) == {good}
    assert site.registry.rollback("sam") == good


def test_site_whose_only_model_is_damaged_starts_again_from_the_one_it_is_given(site, starter):
    damage(site, starter.model.version)

    site.registry.adopt(starter.model)

    assert site.registry.load(site.registry.active_version()).version == starter.model.version


def test_command_does_not_set_up_a_database_that_no_service_has_used(postgres, cli, tmp_path):
    status, _, said = cli("model", "list", "--database", postgres.new_database(), "--data", tmp_path)

    assert (status, "no service has used" in said, (tmp_path / "key").exists()) == (2, True, False)


def test_model_given_at_a_later_start_is_offered_to_the_gate_once(site, starter, variant):
    assert site.registry.adopt(variant())
    site.work()
    site.registry.promote(variant().version, "sam")

    assert not site.registry.adopt(starter.model)
    assert not site.registry.adopt(variant(layer="starter", trained_on="a later release"))
    assert site.registry.active_version() == variant().version


def test_labels_start_a_training_and_their_undoing_another(site, starter, company, monkeypatch):
    monkeypatch.setattr("feditd.learning.trainer.RECIPE", Recipe(steps=4, learning_rate=1e-4))
    site.restart(company.site.model_copy(update={"learning": LearningSettings(new_labels=2)}))
    site.send(company.events)
    first, second = company.malicious.select("user", "day").head(2).rows()
    site.settle()
    site.label(*first, "malicious")
    assert site.work() == []

    site.label(*second, "malicious")
    assert site.work() == ["train"]
    made = site.registry.entries()[0]
    assert made.base == made.rival == starter.model.version

    site.now += 1
    site.undo(*first)
    site.undo(*second)
    assert next_job(site.registry, site.site.learning, 0) is None
    site.now += DAY_S
    assert next_job(site.registry, site.site.learning, 0).kind == "train"


def test_enough_history_starts_a_training_unasked_from_the_newest_starter(site, starter, variant):
    def due(today):
        job = next_job(site.registry, site.site.learning, today)
        return job and job.kind == "train" and job

    def store(days):
        rows = pl.DataFrame({"person": range(40)}).join(pl.DataFrame({"day": days}), how="cross")
        with site.runtime.database.write() as connection:
            record_scores(
                connection,
                rows.with_columns(score=0.0, flagged=False, learning=False, model=pl.lit("m"), snapshot=pl.lit("")),
            )

    store(range(20_000, 20_050))
    assert not due(20_050)

    store(range(20_050, 20_060))
    site.registry.store(newer := variant(layer="starter", trained_on="a later release"), "start-up")
    assert due(20_060).version == newer.version

    with site.runtime.database.write() as connection:
        record_training(connection, due(20_060).training, "done", passed=True)
    site.now += DAY_S
    assert not due(20_070)
    assert due(20_090)

    site.registry.store(agreed := variant(layer="global"), "round 1")
    with site.runtime.database.write() as connection:
        record_training(connection, due(20_090).training, "refused", passed=False)
    site.registry.note_stored(agreed.version, "unusable", "refused")
    assert due(20_090).version == newer.version, "a global model that fails does not put the site's own training off"

    with site.runtime.database.write() as connection:
        record_training(connection, due(20_090).training, "refused", passed=False)
    site.now += DAY_S
    assert not due(20_091)


def test_new_global_model_is_the_start_of_one_training(site, variant):
    agreed = variant(layer="global")
    site.registry.store(agreed, "round 1")

    assert next_job(site.registry, site.site.learning, 0).version == agreed.version


def test_commands_take_a_model_in_and_out_and_back(site, starter, variant, cli, tmp_path):
    def model(*arguments):
        return cli("model", *arguments, "--data", site.stores.data)

    version = variant().version
    variant().save(tmp_path / "in")
    assert model("import", tmp_path / "in")[1] == f"Model {version} is waiting.\n"
    assert model("promote", version)[0] == 2
    model("train")
    assert site.work() == ["gate", "train"]

    assert model("promote", version)[0] == model("export", version, "--out", tmp_path / "out")[0] == 0
    assert Model.load(tmp_path / "out").version == version
    assert model("export", version, "--out", tmp_path / "in")[0] == 2
    assert f"{version}  active" in model("list")[1]
    assert "no model was made" in model("list")[1]
    assert "passed   simulated insiders caught" in model("show", version)[1]
    assert model("rollback")[1] == f"Model {starter.model.version} is active again.\n"
    assert model("show", "nothing")[::2] == (2, "error: there is no model 'nothing'\n")
    assert "Too early" in model("drift")[1]


def test_running_service_gates_a_model_in_the_background_and_swaps_it_in(tmp_path, variant, cli, monkeypatch):
    monkeypatch.setenv("FEDITD_KEY", KEY)
    (tmp_path / "site.toml").write_text("learning.shadow_days = 0\nlearning.train = false\n")
    variant().save(tmp_path / "new")
    with Service(tmp_path, "--site", tmp_path / "site.toml") as service:
        service.wait_until_ready()
        service.send([one for number in range(80) for one in office_weeks(f"staff{number}", weeks=7)])
        service.settle()
        cli("model", "import", tmp_path / "new", "--data", tmp_path / "data")

        def swapped():
            assert service.readiness()["ready"]
            return f"scoring with model {variant().version}" in service.log.read_text()

        wait_for(swapped, 400, service.log.read_text)
        service.send([event("ana", "2026-02-23 09:00")])
        service.settle()

        assert [row["model"] for row in service.api.get("/scores?since=2026-02-23").json()] == [variant().version]
