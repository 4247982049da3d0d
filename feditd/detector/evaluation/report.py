"""An evaluation as one self-contained HTML file."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import jinja2
import numpy as np

from feditd.detector.evaluation.metrics import RESAMPLES, Evaluation
from feditd.detector.model.model import Model


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    x_top: float
    y_top: float
    points: list[tuple[float, float]]
    chosen: tuple[float, float] | None = None  # where the model's threshold lies


def render_report(evaluation: Evaluation, model: Model) -> str:
    curve = evaluation.curve
    at = curve.filter(curve["threshold"] >= model.card.threshold).tail(1)
    # Limit the axis: catching the last insider may take flagging every day, which would hide the useful range.
    alerts = _round_up(max(4 * sum(at["alerts_a_day"]), float(np.median(curve["alerts_a_day"].to_numpy()))))
    delays = Counter(evaluation.delays)
    insiders = _round_up(evaluation.insiders)

    def chart(title: str, x: str, y: str, labels: tuple[str, str], tops: tuple[float, float]) -> Chart:
        return Chart(title, *labels, *tops, curve.select(x, y).rows(), next(at.select(x, y).iter_rows(), None))

    charts = [
        chart("Precision and recall", "recall", "precision", ("Share of malicious days flagged", "Precision"), (1, 1)),
        chart(
            "Insiders for the work", "alerts_a_day", "caught", ("Alerts a day", "Insiders caught"), (alerts, insiders)
        ),
        Chart(
            "Delay",
            "Days since the first malicious day",
            "Insiders caught",
            _round_up(max(delays, default=0) + 1),
            insiders,
            [(0, 0), *zip(delays, accumulate(delays.values()), strict=True)],
        ),
    ]
    template = jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(e=evaluation, model=model, charts=charts, resamples=RESAMPLES)


def _round_up(value: float) -> float:
    """The next number that falls into four round steps."""
    unit = 10 ** np.floor(np.log10(value / 4))
    return float(4 * unit * next(step for step in (1, 2, 3, 5, 10) if 4 * unit * step >= value))
