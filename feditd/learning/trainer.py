"""The trainer: makes candidates from the site's days and labels, and takes each through the gate and shadow."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import GateResult, judge
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import HELD_OUT, Examples
from feditd.detector.training.personalise import RECIPE, Personalised, TooFewDaysError, personalise
from feditd.detector.training.thresholds import peaks
from feditd.errors import InputError
from feditd.federation.site.rounds import record_gain
from feditd.learning.adoption import checks_not_run
from feditd.learning.examples import gather_site
from feditd.learning.gain import measure_gain
from feditd.learning.jobs import Job, TrainingRecord, next_job, record_training
from feditd.learning.model_store import ModelRecord, Shadow, State
from feditd.learning.registry import Registry
from feditd.stream.baselines.site_activity import TeamsOf, no_teams
from feditd.stream.state.shard import Shard, latest_date

log = logging.getLogger(__name__)

ACTOR = "trainer"


class Trainer:
    """Keeps no state between jobs, so an interrupted job is simply done again."""

    def __init__(
        self,
        shards: Sequence[Shard],
        registry: Registry,
        site: Site,
        left_out: Collection[int] = (),
        teams: TeamsOf = no_teams,
    ) -> None:
        """No model, and no figure about one, rests on the days of the people `left_out`."""
        self._left_out = list(left_out)
        self._shards = shards
        self._teams = teams
        self._registry = registry
        self._site = site

    def step(self) -> Job | None:
        """Do the next job, if there is one. Blocks for up to minutes. Raises `UnavailableError`."""
        if job := next_job(self._registry, self._site.learning, self.today()):
            self._do(job)
        return job

    def work(self) -> None:
        """Do every job that is due, skipping any that fails. Then raise the first failure."""
        failed: dict[str, BaseException] = {}
        while job := next_job(self._registry, self._site.learning, self.today(), failed):
            try:
                self._do(job)
            except (Exception, pl.exceptions.PanicException) as error:
                failed[job.name] = error
        if failed:
            raise next(iter(failed.values()))

    def _do(self, job: Job) -> None:
        current = self._current()
        if job.training:
            self._train(job.version, current, job.training)
            return
        entry = self._registry.entry(job.version)
        try:
            candidate = Scorer(self._registry.load(job.version), self._site.model)
        except InputError as error:
            log.warning("model %s is refused: %s", job.version, error)
            self._registry.refuse(job.version, str(error))
            return
        if job.kind == "promote":
            self._promote(job.version)
        elif job.kind == "shadow":
            self._shadow(entry, candidate, current)
        else:
            self._record(
                candidate,
                current,
                judge(candidate, current, self.gather().where(HELD_OUT)),
                Shadow(after=self.today()),
            )

    def today(self) -> int:
        return latest_date(self._shards, self._registry.clock())

    def gather(self) -> Examples:
        site = gather_site(self._shards, self._registry.clock(), teams=self._teams, planting=True)
        return site.where(~pl.col("person").is_in(self._left_out))

    def _current(self) -> Scorer:
        return Scorer(self._registry.load(self._registry.active_version() or ""), self._site.model)

    def _train(self, start: str, current: Scorer, training: TrainingRecord) -> None:
        try:
            outcome, passed = self._make_candidate(start, current)
        except InputError as error:
            outcome, passed = f"no model was made: {error}", False
            if start == training.global_model:
                state: State = "stored" if isinstance(error, TooFewDaysError) else "refused"
                self._registry.note_stored(start, str(error), state)
        log.info("training from model %s: %s", start, outcome)
        with self._registry.database.write() as connection:
            record_training(connection, training, outcome, passed=passed)

    def _make_candidate(self, start: str, current: Scorer) -> tuple[str, bool]:
        """Return the outcome in words, and whether the gate passed it. Raises `InputError` if none can be made."""
        registry, settings, today = self._registry, self._site.model, self.today()
        model, site = registry.load(start), self.gather()
        result = learn(model, current, site, settings)
        if model.card.layer == "global":
            if lacking := checks_not_run(result.verdict.model_dump()):
                raise TooFewDaysError("; ".join(lacking))
            registry.note_stored(start, "")
            received, starter = Scorer(model, settings), Scorer(Model.load(), settings)
            if gain := measure_gain(received, current, starter, site.where(HELD_OUT)):
                with registry.database.write() as connection:
                    record_gain(connection, start, gain)
        if not registry.submit(result.model, f"{ACTOR}, from {start}", base=start):
            return f"made model {result.model.version} again", result.verdict.passed
        self._record(Scorer(result.model, settings), current, result.verdict, Shadow(after=today))
        return f"made model {result.model.version}", result.verdict.passed

    def _shadow(self, entry: ModelRecord, candidate: Scorer, current: Scorer) -> None:
        """Score the whole dates since the candidate passed. After the last of them, the gate decides once more."""
        after, today = entry.shadow.after if entry.shadow else 0, self.today()
        site = self.gather()
        later = site.where(pl.col("day").is_between(after + 1, today - 1))
        by_current, by_candidate = (
            peaks(later, scorer.score(later.deviations))["score"].to_numpy() >= scorer.threshold
            for scorer in (current, candidate)
        )
        shadow = Shadow(
            after=after,
            dates=min(today - 1 - after, self._site.learning.shadow_days),
            days=len(by_current),
            flagged_by_current=int(np.sum(by_current)),
            flagged_by_candidate=int(np.sum(by_candidate)),
            flagged_by_both=int(np.sum(by_current & by_candidate)),
        )
        if shadow.dates < self._site.learning.shadow_days:
            verdict = GateResult.model_validate(entry.verdict)
        else:
            unseen = site.where(HELD_OUT | (pl.col("day") > after))
            verdict = judge(candidate, current, unseen)
        self._record(candidate, current, verdict, shadow)

    def _record(self, candidate: Scorer, current: Scorer, verdict: GateResult, shadow: Shadow) -> None:
        version = candidate.model.version
        self._registry.record_verdict(version, current.model.version, verdict.model_dump(), shadow)
        if failed := [check.name for check in verdict.checks if not check.passed]:
            log.info("the gate refused model %s: %s", version, ", ".join(failed))

    def _promote(self, version: str) -> None:
        try:
            self._registry.promote(version, ACTOR)
        except InputError as error:  # someone promoted or rolled back meanwhile
            log.info("model %s is not promoted: %s", version, error)
        else:
            log.info("model %s is promoted", version)


def learn(start: Model, current: Scorer, site: Examples, settings: ModelSettings) -> Personalised:
    """Personalise `start`, and put the result through the gate against `current`."""
    return personalise(start, current, site, settings, recipe=RECIPE)
