"""Which behaviours drove a score, found by hiding them from the model."""

import numpy as np
import polars as pl

from feditd.detector.scoring.reasons import Reason, is_unusual, lead_up, seen_today
from feditd.detector.scoring.scorer import Scorer
from feditd.stream.baselines.features import Deviations
from feditd.stream.columnar.grouping import Numbers
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER, SINCE, WITH_LEAD_UP

MOST_REASONS = 5
_LEAST_WEIGHT = 0.08
_LEAST_RISE = 0.15


def explain(scorer: Scorer, deviations: Deviations) -> list[list[Reason]]:
    """Return each day's reasons, the strongest first. An ordinary behaviour is one only for want of any other.

    Hiding one of two behaviours of the same event may not change the score. So a behaviour's effect is what the score
    loses without it, plus what it scores alone beyond the day's median behaviour.
    """
    if deviations.days.is_empty():
        return []
    deviations = scorer.encoder.with_known_hours(deviations)  # so that hiding a behaviour does not change the context
    seen = deviations.behaviours
    # The network does not see a behaviour that is newer than the model, so its day alone says nothing about it.
    is_known = pl.Series(scorer.encoder.vocabulary >= SINCE).gather(seen["behaviour"])
    rows = seen["row"].cast(pl.Int64).to_numpy()
    rises = deviations.days.select(pl.max_horizontal(f"^{one.name}_rise_.*$").alias(one.name) for one in WITH_LEAD_UP)
    risen, lead = np.nonzero(rises.to_numpy() > _LEAST_RISE)
    variants = [deviations, *_occlude(deviations), _hide_lead_up(deviations.take(risen), lead)]
    ends = np.cumsum([variant.days.height for variant in variants])
    whole, without, alone, flat = np.split(scorer.margins(Deviations.concat(variants)), ends[:-1])
    effects = seen.with_columns(
        lost=whole[rows] - without, alone=pl.when(is_known).then(pl.Series(alone))
    ).with_columns(
        effect=pl.col("lost") + (pl.col("alone") - pl.col("alone").median().over("row")).clip(0).fill_null(0)
    )
    # Taking a drive out, or logging off, is a reason only on a day without the behaviour that it ends.
    for end, start in ((one.number, NUMBER[one.ends]) for one in BEHAVIOURS if one.ends):
        twice = (pl.col("behaviour") == end) & (pl.col("behaviour") == start).any().over("row")
        effects = effects.filter(~twice)
    found: list[list[Reason]] = [[] for _ in whole]
    ordinary: list[list[Reason]] = [[] for _ in whole]
    for behaviour in effects.iter_rows(named=True):
        (found if is_unusual(behaviour) else ordinary)[behaviour["row"]].append(
            seen_today(behaviour, behaviour["effect"])
        )
    for row, number, lost in zip(risen, lead, whole[risen] - flat, strict=True):
        found[row].append(lead_up(WITH_LEAD_UP[number].name, lost))
    return [
        _strongest(reasons) if reasons else _strongest(others)[:1]
        for reasons, others in zip(found, ordinary, strict=True)
    ]


def _occlude(deviations: Deviations) -> list[Deviations]:
    """Repeat each day once for each of its behaviours: first without that one, then with that one alone."""
    seen = deviations.behaviours
    copies = deviations.take(seen["row"].cast(pl.Int64).to_numpy())

    def keep(part: pl.DataFrame, alone: bool) -> pl.DataFrame:
        return part.filter((part["behaviour"] == seen["behaviour"].gather(part["row"])) == alone)

    return [Deviations(copies.days, keep(copies.behaviours, only), keep(copies.cells, only)) for only in (False, True)]


def _hide_lead_up(deviations: Deviations, lead: Numbers) -> Deviations:
    """Hide from each day the lead-up of one behaviour, given by its place in `WITH_LEAD_UP`."""
    days = deviations.days
    hidden = {
        column: days[column].to_numpy() * (lead != number)
        for number, behaviour in enumerate(WITH_LEAD_UP)
        for column in days.columns
        if column.startswith((f"{behaviour.name}_rise_", f"{behaviour.name}_new_"))
    }
    return Deviations(days.with_columns(pl.DataFrame(hidden)), deviations.behaviours, deviations.cells)


def _strongest(reasons: list[Reason]) -> list[Reason]:
    reasons = sorted(reasons, key=lambda reason: -reason.weight)
    total = sum(reason.weight for reason in reasons if reason.weight > 0)
    shares = [reason.weight / total if total else 1.0 for reason in reasons[: MOST_REASONS if total else 1]]
    return [
        reason.model_copy(update={"weight": round(share, 3)})
        for at, (reason, share) in enumerate(zip(reasons, shares, strict=False))
        if at == 0 or share >= _LEAST_WEIGHT
    ]
