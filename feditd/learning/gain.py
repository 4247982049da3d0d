"""What a global model gains on the days of a site's held-out people, which no round has trained on."""

import numpy as np

from feditd.detector.evaluation.gate import FEWEST_CASES, FEWEST_DAYS, cases_caught
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.thresholds import exceeded_by, peaks
from feditd.federation.site.rounds import GAIN_FLAG_RATE, Caught, Gain


def measure_gain(received: Scorer, active: Scorer, starter: Scorer, held: Examples) -> Gain | None:
    """Compare the models at one flag rate, since a global model has no threshold of its own.

    Return `None` if there are too few days to tell.
    """
    planted, whole = held.planted_cases, held.days.filter(partial=False)
    cases = len(cases_caught(planted, np.zeros(len(planted), bool)))
    if whole.filter(malicious=False).height < FEWEST_DAYS or cases < FEWEST_CASES:
        return None

    def caught(scorer: Scorer) -> Caught:
        days = peaks(held, scorer.margins(held.deviations))
        limit = exceeded_by(days, GAIN_FLAG_RATE)
        return Caught(
            planted_cases=int(cases_caught(planted, scorer.margins(planted.deviations) > limit).sum()),
            malicious_days=int((days.filter("malicious")["score"] > limit).sum()),
        )

    return Gain(
        days=whole.height,
        of=Caught(planted_cases=cases, malicious_days=int(whole["malicious"].sum())),
        received=caught(received),
        active=caught(active),
        starter=caught(starter),
    )
