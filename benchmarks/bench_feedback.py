"""Does learning from five labels a week beat the frozen starter? Each day is scored before any label of it exists."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.replayed_site import History, ReplayedSite, scored_by
from feditd.alerts.findings.labels import current_labels
from feditd.config import Site, load_site
from feditd.config.learning import LearningSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.label_files import read_labels
from feditd.simulator import Plan, simulate
from feditd.simulator import activities as do
from feditd.simulator.lookalikes import LOOKALIKES
from feditd.storage.database import Database
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY
from feditd.stream.parsing.files import Logs

JUDGED_DATES = 182
QUIET_DATES = 14  # a flag after so many dates without one opens an incident


def service_a_machine(person, first):
    """Machines without a network get their updates from a drive, after the shift."""
    days = person.some(person.workdays(first, 4), 0.3)
    visits = person.visit(days, off_hours=True, hosts=person.other_machines(len(days), 2))
    person.do(do.DRIVE, visits, 1.5)
    person.do(do.COPY, visits, 3)


def send_drawings_to_a_supplier(person, first):
    work = person.at_work(person.some(person.workdays(first, 4), 0.3))
    person.do(do.ARCHIVE, work, 2)
    person.do(do.CLOUD_UPLOAD, work, 4, among=1, weight=4)


def manufacturer(people, seed):
    """A kind of company that no starter has seen: half of it works nights, and it has two routines of its own."""
    plan = Plan(seed=seed, people=people, days=308, insiders=0.09, night_shifts=0.5, volume=0.4)
    with mock.patch.dict(LOOKALIKES, {service_a_machine: 0.6, send_drawings_to_a_supplier: 0.6}):
        company = simulate(plan)
    with Corpus(company.events.iter_slices(500_000), company.site) as corpus:
        people = pl.Series([corpus.identities.person(user) for user in company.malicious["user"]], dtype=pl.Int64)
        return History(corpus, company.malicious.select(person=people, day=pl.col("day").cast(pl.Int32)))


def cert(folder):
    site = load_site(folder / "site.toml")
    with Corpus((batch.events for batch in Logs([folder / "varied"], site).batches()), site) as corpus:
        return History(corpus, read_labels(folder / "answers", site).days)


def replay(history, weeks_between_trainings, seed):
    site = Site(learning=LearningSettings(pause_hours=weeks_between_trainings * 7 * 24))
    starter = Scorer(Model.load(), site.model)
    first, last = history.keys["day"].min(), history.keys["day"].max()
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/site.db")
        database.migrate()
        learner = ReplayedSite(history, database, site, starter, seed)
        learning = pl.concat(learner.live_week(monday) for monday in range(first, last + 1, 7))
        with database.read() as connection:
            labels = Counter(current_labels(connection)["verdict"])
        candidates = learner.registry.entries()[:-1]
        database.close()
    for entry in reversed(candidates):
        checks = (entry.verdict or {"checks": []})["checks"]
        said = "; ".join(
            f"{c['name']} {c['current']:.4f} -> {c['candidate']:.4f}" for c in checks if c["passed"] is not None
        )
        print(f"{entry.created_at:%Y-%m-%d} {entry.state}: {entry.trained_on}; {said}", file=sys.stderr)
    judged = pl.col("day") > last - JUDGED_DATES
    frozen, learning = scored_by(starter, history.rows(judged), history.key), learning.filter(judged)
    return compare_systems(frozen, learning) | {
        "malicious_share_of_all_days": round(history.keys.join(history.key, on=[*KEY]).height / history.keys.height, 4),
        "labels": dict(labels),
        "candidates": len(candidates),
        "promoted": sum(entry.state in ("active", "retired") for entry in candidates),
    }


def compare_systems(frozen, learning):
    """Move the learning system's threshold until it catches as many days as the starter, or flags as many falsely."""
    before, after = as_run(frozen), as_run(learning)
    ranked = learning.sort("margin", descending=True)["malicious"].to_numpy()
    caught, false = (np.r_[0, np.cumsum(kind)] for kind in (ranked, ~ranked))
    false_flags = int(false[caught >= before["caught"]].min())
    missed = int(ranked.sum() - caught[false <= before["false_flags"]].max())
    return {
        "people": frozen["person"].n_unique(),
        "days": frozen.height,
        "malicious_days": int(ranked.sum()),
        "frozen": before,
        "learning": after,
        "false_flags_at_equal_recall": false_flags,
        "missed_at_equal_false_flags": missed,
        "halved": 0 < before["false_flags"] >= 2 * false_flags or 0 < before["missed"] >= 2 * missed,
    }


def as_run(days):
    flagged = days.filter("flagged").sort(*KEY)
    incidents = flagged.filter((pl.col("day").diff().over("person") > QUIET_DATES).fill_null(True)).height
    dates_on_staff = days.group_by("person").agg(pl.col("day").max() - pl.col("day").min() + 1)["day"].sum()
    caught = int(flagged["malicious"].sum())
    return {
        "caught": caught,
        "missed": int(days["malicious"].sum()) - caught,
        "false_flags": flagged.height - caught,
        "incidents_a_day_per_1000_people": round(1000 * incidents / dates_on_staff, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cert", "simulated"])
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--weeks", type=int, default=12, help="between trainings")
    parser.add_argument("--seed", type=int, default=7100)
    given = parser.parse_args()
    folder = Path(os.environ.get("FEDITD_DATA", Path(__file__).parents[2] / "shared" / "data")) / "cert-r4.2"
    results = {}
    if given.only != "simulated":
        results["cert"] = replay(cert(folder), given.weeks, given.seed) if folder.is_dir() else "skipped: no data"
    if given.only != "cert":
        results["simulated"] = replay(manufacturer(given.people, given.seed), given.weeks, given.seed)
    print(json.dumps(results | {"cpu_seconds": round(time.process_time())}))


if __name__ == "__main__":
    main()
