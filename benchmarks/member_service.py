"""A service that joins a federation late: it has a site's logs, and receives the global model."""

import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

from feditd.alerts.findings.labels import set_label
from feditd.config.learning import LearningSettings
from feditd.dates import DAY_S
from feditd.detector.training.examples import HELD_OUT
from feditd.learning.adoption import adoption_of
from feditd.learning.trainer import Trainer
from feditd.service.roles.federation.tasks import choose_task
from tests.harness import SteppedSite


def receive(weights, events, site, starter, malicious):
    """Ingest `events`, label the `malicious` users and days, and let the trainer work on the global model's `weights`.

    Return its adoption.
    """
    site = site.model_copy(update={"learning": LearningSettings(shadow_days=0)})
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(_new_service(Path(folder), starter, site, events["user"].unique())) as service,
    ):
        runtime = service.runtime
        runtime.registry.adopt(starter.model)
        service.now = events["time"].max() + DAY_S
        for batch in events.sort("time").iter_slices(50_000):
            service.send(batch, live=False)
        service.settle()
        for user, day in malicious:
            person = service.person(user)
            seal = runtime.people.seals([person])[person]
            with runtime.database.write() as connection:
                set_label(connection, seal, person, day, "malicious", "the answer key", "benchmark", service.now)
        service.settle()
        offered = choose_task("days").part(runtime).offer(weights, 1)
        Trainer(runtime.shards, runtime.registry, site).work()
        return adoption_of(offered.model, runtime.registry.entries(), site.learning)


def _new_service(folder, starter, site, users):
    """The site's key decides who is held out. Among so few it may be nobody, so draw keys until it is a quarter."""
    while True:
        service = SteppedSite(Path(tempfile.mkdtemp(dir=folder)), starter, site)
        people = pl.DataFrame({"person": [service.person(user) for user in users]})
        if people.filter(HELD_OUT).height == len(users) // 4:
            return service
        service.close()
