"""Feature selection by the importances of Extra Trees."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from feditd.flows.model.examples import FlowExamples
from feditd.flows.model.features import Values, logarithms

_MOST_FLOWS = 100_000


def importances(examples: FlowExamples, seed: int) -> Values:
    """One for each feature. They add up to 1, or to 0 where all flows have one verdict."""
    sample = examples.where(examples.assign_folds(-(-len(examples) // _MOST_FLOWS), seed) == 0)
    trees = ExtraTreesClassifier(random_state=seed).fit(logarithms(sample.values()), sample.hostile)
    return np.asarray(trees.feature_importances_, np.float32)


def most_important(features: Sequence[str], importances: Values, count: int) -> tuple[str, ...]:
    return tuple(features[place] for place in sorted(np.argsort(-importances, kind="stable")[:count]))
