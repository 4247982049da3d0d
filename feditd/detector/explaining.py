"""Which behaviours drove a score, found by hiding them from the model."""

import numpy as np
import polars as pl

from feditd.detector.reasons import Reason, lead_up, seen_today
from feditd.detector.scorer import Scorer
from feditd.stream.behaviours import NUMBER
from feditd.stream.deviations import LEAD_UP, Deviations

MOST_REASONS = 5
_LEAST_WEIGHT = 0.08
_LEAST_RISE = 0.15
_ECHOES = {"drive_removed": "removable_drive", "logoff": "logon"}


def explain(scorer: Scorer, deviations: Deviations) -> list[list[Reason]]:
    """Return each day's reasons, the weightiest first; always at least one.

    Two signs of the same act cover for each other when only one is hidden. So a behaviour's effect is what the score
    loses without it, plus what it scores alone beyond the day's median behaviour.
    """
    if deviations.days.is_empty():
        return []
    whole = scorer.logits(deviations)
    seen = deviations.behaviours
    rows = seen["row"].cast(pl.Int64).to_numpy()
    without, alone = (scorer.logits(_occlude(deviations, alone=alone)) for alone in (False, True))
    effects = seen.with_columns(lost=whole[rows] - without, alone=alone).with_columns(
        effect=pl.col("lost") + (pl.col("alone") - pl.col("alone").median().over("row")).clip(0)
    )
    # Taking a drive out, or logging off, is news only on a day without the other half.
    for echo, cause in _ECHOES.items():
        twice = (pl.col("behaviour") == NUMBER[echo]) & (pl.col("behaviour") == NUMBER[cause]).any().over("row")
        effects = effects.filter(~twice)
    found: list[list[Reason]] = [[] for _ in whole]
    for behaviour in effects.iter_rows(named=True):
        found[behaviour["row"]].append(seen_today(behaviour, behaviour["effect"]))
    for name in LEAD_UP:
        columns, rise = pl.col(f"^{name}_(rise|new)_.*$"), pl.max_horizontal(pl.col(f"^{name}_rise_.*$"))
        risen = np.flatnonzero(deviations.days.select(rise > _LEAST_RISE).to_series().to_numpy())
        if len(risen):
            days = deviations.take(risen)
            flat = Deviations(days.days.with_columns(columns * 0), days.behaviours, days.cells)
            for row, lost in zip(risen, whole[risen] - scorer.logits(flat), strict=True):
                found[row].append(lead_up(name, lost))
    return [_weightiest(reasons) for reasons in found]


def _occlude(deviations: Deviations, *, alone: bool) -> Deviations:
    """Repeat each day once for each of its behaviours: without that one, or with that one alone."""
    seen = deviations.behaviours
    copies = deviations.take(seen["row"].cast(pl.Int64).to_numpy())
    behaviours, cells = (
        part.filter((part["behaviour"] == seen["behaviour"].gather(part["row"])) == alone)
        for part in (copies.behaviours, copies.cells)
    )
    return Deviations(copies.days, behaviours, cells)


def _weightiest(reasons: list[Reason]) -> list[Reason]:
    reasons = sorted(reasons, key=lambda reason: -reason.weight)
    total = sum(reason.weight for reason in reasons if reason.weight > 0)
    shares = [reason.weight / total if total else 1.0 for reason in reasons[: MOST_REASONS if total else 1]]
    return [
        reason.model_copy(update={"weight": round(share, 3)})
        for at, (reason, share) in enumerate(zip(reasons, shares, strict=False))
        if at == 0 or share >= _LEAST_WEIGHT
    ]
