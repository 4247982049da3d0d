"""What a site learns from in a round. A service, `train --sites` and the benchmarks all make it here."""

from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.mixing import Histories
from feditd.detector.training.personalise import training_examples
from feditd.detector.training.planted import with_planted
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import KEY

# An unlabelled day may be an attack, so a site that has only those must not outweigh one whose analysts looked.
_DAYS_WORTH_A_LABEL = 100
_DAYS_PLANTED_IN = 12_000  # which gives a few times the cases that a round draws


def count_examples(labels: int, unlabelled_days: int) -> int:
    """Return what decides a site's weight. It is 0 for a site that has too little to learn from."""
    return labels + unlabelled_days // _DAYS_WORTH_A_LABEL


def round_examples(days: Examples, histories: Histories, current: Scorer, seed: int) -> Examples:
    """Return `days` with copies of their insiders and with planted misuse, less the unreviewed ones that the `current`
    model finds suspect. Nothing in the result comes from a person who is not in `days`.
    """
    theirs = histories.days.only(days.days.select("person").unique())
    whole_days = len(days) - int(days.days["partial"].sum())
    planted = with_planted(days, theirs, histories.peers, whole_days, seed, _DAYS_PLANTED_IN).planted
    own = training_examples(current, days)
    copies = histories.overlay(own, seed).copies
    # A copy of a day that was left out would bring it back.
    copies = copies and copies.where(find(copies.days, own.days[KEY.names()].unique(), KEY) >= 0)
    return Examples(own.deviations, copies, training_examples(current, planted) if planted else None)
