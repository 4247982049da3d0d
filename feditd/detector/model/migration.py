"""How a model of an older vocabulary scores today's days, and how training continues from it.

It scores with a network of its own size, from which newer behaviours are hidden, so its scores do not change. A newer
vocabulary only appends behaviours and inputs.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from feditd.detector.model.encodings import ENCODINGS
from feditd.detector.model.encodings.behaviours import BINS, VALUES, VALUES_OF_VOCABULARY_1, count_context
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.model import Weights
from feditd.stream.baselines.features import Deviations
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, VOCABULARY_VERSION


@cache
def count_inputs(vocabulary: int) -> tuple[int, int, int]:
    """Return how many behaviours, context inputs and values for each behaviour a model of that vocabulary takes."""
    behaviours = sum(behaviour.since <= vocabulary for behaviour in BEHAVIOURS)
    return behaviours, count_context(vocabulary), len(VALUES) if vocabulary > 1 else VALUES_OF_VOCABULARY_1


@dataclass(frozen=True)
class Encoder:
    """An encoding, limited to what one version of the vocabulary has."""

    name: str
    vocabulary: int

    def encode(self, deviations: Deviations) -> Encoded:
        encode = ENCODINGS[self.name].encode
        if self.vocabulary == VOCABULARY_VERSION:
            return encode(deviations)
        behaviours, context, values = count_inputs(self.vocabulary)
        days, known = self.with_known_hours(deviations), pl.col("behaviour") < behaviours
        encoded = encode(Deviations(days.days, days.behaviours.filter(known), days.cells.filter(known)))
        return replace(encoded, context=encoded.context[:, :context], values=encoded.values[:, :values])

    def with_known_hours(self, deviations: Deviations) -> Deviations:
        """Make each day's `hour_share` the lowest of its known behaviours'. On the result, this changes nothing."""
        if "known_hours" in deviations.days:
            return deviations
        known = pl.col("behaviour") < count_inputs(self.vocabulary)[0]
        mixed = deviations.behaviours.filter((~known).any().over("row"), known)
        shares = mixed.group_by("row").agg(pl.col("hour_share").min())
        hour_share = deviations.days["hour_share"].clone().scatter(shares["row"], shares["hour_share"])
        return replace(deviations, days=deviations.days.with_columns(hour_share, known_hours=True))


def extend_weights(weights: Weights, vocabulary: int, target: int) -> Weights:
    """Return the weights of a model of `vocabulary` in the shapes of the `target` vocabulary, to train from.

    A new behaviour starts as the mean of the others, and neither its numbers nor its context inputs have any weight.
    """
    if vocabulary == target:
        return weights
    (known, known_context, known_values), (behaviours, context, values) = count_inputs(vocabulary), count_inputs(target)
    extended = dict(weights)
    for name, part in weights.items():
        match name:
            case "embedding.behaviour.weight" | "embedding.behaviour":
                # The events encoding has one more row, for its mask, which stays last.
                extended[name] = np.insert(part, [known] * (behaviours - known), part[:known].mean(axis=0), axis=0)
            case "embedding.gain.weight":
                extended[name] = np.pad(part, ((0, behaviours - known), (0, 0)))
            case "embedding.values.weight":
                extended[name] = np.pad(part, ((0, 0), (0, (values - known_values) * BINS)))
            case "embedding.context.weight":
                extended[name] = np.pad(part, ((0, 0), (0, context - known_context)))
    return extended
