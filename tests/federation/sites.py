"""Small services whose analysts have labelled a few days."""

import itertools

import polars as pl

from feditd.alerts.findings.labels import set_label
from feditd.alerts.findings.scores import scores
from feditd.detector.training.examples import HELD_OUT
from tests.harness import SteppedSite
from tests.logs import night_leak, office_weeks


def labelled_site(folder, starter, labels, **given):
    """Its one person is not among those whom only the gate may see, and their last day is malicious."""
    site = SteppedSite(folder, starter, **given)
    site.runtime.registry.adopt(starter.model)
    users = (f"user{number}" for number in itertools.count())
    user = next(user for user in users if not pl.DataFrame({"person": [site.person(user)]}).select(HELD_OUT).item())
    site.send([*office_weeks(user, weeks=3), *night_leak(user, "2026-01-26")])
    site.settle()
    person, days = site.person(user), sorted((row.day for row in site.rows(scores)), reverse=True)
    seal = site.runtime.people.seals([person])[person]
    with site.runtime.database.write() as connection:
        for day in days[:labels]:
            set_label(
                connection, seal, person, day, "malicious" if day == days[0] else "benign", "seen", "sam", site.now
            )
    return site
