"""No job of a role stops its others."""

from contextlib import closing
from threading import Event
from unittest import mock

import pytest

from feditd.alerts.findings.scores import scores
from feditd.dates import DAY_S
from feditd.detector.model.model import Model
from feditd.errors import InputError
from feditd.learning.jobs import last_training, request_training
from feditd.learning.trainer import Trainer
from feditd.service.roles import trainer
from feditd.service.roles.federation import role
from feditd.service.roles.scorer import worker
from feditd.service.supervisor import Heartbeat
from feditd.stream.sequencer.erase_and_merge import ErasuresAndMerges
from tests.harness import SteppedSite
from tests.logs import office_weeks


@pytest.fixture
def site(tmp_path, starter):
    with closing(SteppedSite(tmp_path, starter)) as site:
        site.send([*office_weeks("ana", 1), *office_weeks("bo", 1)])
        yield site


def broken(owner, name):
    return mock.patch.object(owner, name, side_effect=RuntimeError)


def erase(site, account):
    with site.runtime.database.write() as connection:
        site.runtime.people.erase(connection, site.person(account))


def test_the_scorer_forgets_the_erased_while_rounds_and_snapshot_checks_fail(site):
    site.settle()
    erase(site, "ana")
    site.now += 100

    with broken(site.scorer_worker._scheduler, "take"), broken(worker, "digest_of"), pytest.raises(RuntimeError):
        site.scorer_worker.step()
    assert {row.person for row in site.rows(scores)} == {site.person("bo")}


def test_the_scorer_goes_on_with_its_model_whatever_loading_another_raises(site):
    registry = site.runtime.registry
    with (
        mock.patch.object(registry, "active_version", return_value="new"),
        mock.patch.object(registry, "entries", return_value=[mock.Mock(version="new", rival=None)]),
        broken(registry, "load"),
    ):
        site.scorer_worker._active.refresh()

    assert (site.scorer_worker._active.scorer, site.scorer_worker._active.version) == (site.scorer, "new")


def test_the_sequencer_closes_days_while_a_departure_fails(site):
    erase(site, "ana")

    with broken(ErasuresAndMerges, "apply"), pytest.raises(RuntimeError):
        site.wait(30 * DAY_S)
    assert site.runtime.state.count(0, "days") == 0


def test_the_trainer_looks_for_work_while_drift_cannot_be_measured(site):
    with (
        broken(trainer, "measure_drift"),
        mock.patch.object(trainer, "next_job", return_value=None) as next_job,
        pytest.raises(RuntimeError),
    ):
        trainer._TrainerLoop(site.runtime).step(Heartbeat("trainer", Event()))
    next_job.assert_called_once()


def test_the_trainer_trains_while_a_candidate_fails_in_the_gate(site):
    registry, starter = site.runtime.registry, Model.load()
    registry.adopt(starter)
    registry.submit(Model(starter.card.model_copy(update={"threshold": 0.4}), starter.weights), "test")
    with site.runtime.database.write() as connection:
        request_training(connection, "test", site.now)

    with (
        mock.patch("feditd.learning.trainer.judge", side_effect=RuntimeError),
        mock.patch("feditd.learning.trainer.learn", side_effect=InputError("too few labels")),
        pytest.raises(RuntimeError),
    ):
        Trainer(site.runtime.shards, registry, site.site).work()
    with site.runtime.database.read() as connection:
        assert "too few labels" in last_training(connection).outcome


def test_a_site_stays_in_its_federation_while_adoptions_cannot_be_followed(site):
    member = role.FederationConnection(site.runtime, "days")
    member._membership = mock.Mock(**{"invitation.return_value.relay": None})

    with broken(member, "follow_adoptions"), mock.patch("feditd.federation.flower.supernode.SuperNode") as node:
        member.serve(Event())
        _, beat = node.return_value.serve.call_args.args
        assert beat()
    assert "RuntimeError" in member._membership.report.call_args.args[0]
