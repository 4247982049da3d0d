"""A service that joins a federation late: it has a site's logs, and receives the global model."""

import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

from feditd.alerts.findings.labels import set_label
from feditd.config.learning import LearningSettings
from feditd.dates import DAY_S
from feditd.detector.model.model import Model
from feditd.learning.adoption import adoption_of
from feditd.learning.trainer import Trainer
from feditd.service.roles.federation.tasks import choose_task
from tests.harness import SteppedSite


def receive(weights, events, site, starter, malicious) -> tuple[Model | None, str]:
    """Ingest `events`, label the `malicious` users and days, and let the trainer work on the global model's `weights`.

    Return the model that the service then scores with, or `None` if it is still the starter, and the reason it gives.
    """
    site = site.model_copy(update={"learning": LearningSettings(shadow_days=0)})
    with tempfile.TemporaryDirectory() as folder, closing(SteppedSite(Path(folder), starter, site)) as service:
        runtime = service.runtime
        runtime.registry.adopt(starter.model)
        for _, week in events.sort("time").group_by(pl.col("time").dt.truncate("1w"), maintain_order=True):
            service.now = week["time"].max().timestamp() + DAY_S
            service.send(week, live=False)
        service.settle()
        for user, day in malicious:
            person = service.person(user)
            seal = runtime.people.seals([person])[person]
            with runtime.database.write() as connection:
                set_label(connection, seal, person, day, "malicious", "the answer key", "benchmark", service.now)
        service.settle()
        offered = choose_task("days").part(runtime).offer(weights, 1)
        Trainer(runtime.shards, runtime.registry, site).work()
        state, reason = adoption_of(offered.model, runtime.registry.entries(), site.learning)
        return runtime.registry.load(runtime.registry.active_version()) if state == "adopted" else None, reason
