"""The service judges days in the same context as a scan does."""

import json
from contextlib import closing

import numpy as np
import pytest

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.scores import scores
from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.dates import DAY_S, to_date, to_day
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from tests.detector.test_context import STAFF, WEEKDAYS, clerks, many
from tests.harness import SteppedSite
from tests.logs import parse, scan_scores
from tests.servers import wait_for


def test_late_events_reach_other_peoples_scores_and_the_calibration(tmp_path, starter):
    events = parse(clerks(STAFF, WEEKDAYS[-45:]))
    # A threshold that a tenth of the days reach makes this a noisy site.
    threshold = float(np.quantile(list(scan_scores(events, Site(), starter).values()), 0.9))
    card = starter.model.card.model_copy(update={"threshold": threshold})
    scorer = Scorer(Model(card, starter.model.weights), ModelSettings())
    late = events["user"].is_in(STAFF[:5])
    with closing(SteppedSite(tmp_path, scorer)) as site:
        for part in (events.filter(~late), events.filter(late)):
            site.send(part)
            site.settle()
        names = {site.person(user): user for user in events["user"].unique()}
        rows = site.rows(scores)

    assert any("-" in row.snapshot for row in rows)
    stored = {(names[row.person], to_date(row.day).isoformat()): row.score for row in rows}
    assert stored == pytest.approx(scan_scores(events, Site(), scorer), abs=1e-4)


def test_a_shift_is_one_finding_about_the_whole_site(tmp_path, starter):
    box = {"target": "https://upload.box.com/f", "size": 2_000_000}
    with closing(SteppedSite(tmp_path, starter)) as site:
        site.now = (to_day(WEEKDAYS[-1]) + 0.7) * DAY_S  # so that the shift is news
        site.send(clerks(STAFF, WEEKDAYS[-30:]))
        site.send(one for day in WEEKDAYS[-30:] for one in many("staff3", 1, 10, day=day))
        site.settle()
        for user in STAFF:
            site.send(many(user, 8, 14, "upload", **box))
            site.settle()
        raised = [(row.kind, row.reasons[0]["count"]) for row in site.findings() if row.status == "raised"]
        told = {json.loads(row.body)["kind"] for row in site.rows(outbox)}

    assert raised == [("site", len(STAFF))]
    assert "site" in told


def test_a_closed_date_is_read_before_it_is_needed_and_again_if_it_changed_meanwhile(tmp_path, starter):
    *earlier, last = WEEKDAYS[-20:-4]
    late = list(many("staff0", 30, 10, day=last))
    today = list(clerks(STAFF, WEEKDAYS[-1:]))
    with closing(SteppedSite(tmp_path, starter)) as site:
        site.send(history := list(clerks(STAFF, [*earlier, last])))
        site.wait(30 * DAY_S)
        site.settle()
        reader = site.scorer_worker._history
        wait_for(lambda: not site.scorer_worker._check_snapshots() and to_day(last) in reader._loaded.checksums)
        site.send(late)
        site.settle()
        site.send(today)

        assert site.scores() == pytest.approx(scan_scores(parse(history + late + today), Site(), starter), abs=1e-4)
