"""The one scaling that every site uses.

It depends on no data, so sites agree on it without sharing a row or a statistic, a site that joins late changes
nothing, and no site's outliers can distort it for the others.
"""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]

SCALING_VERSION = 1
# Waves over the logarithm let the network tell 1,448 bytes from 1,200 as easily as a million from ten.
_FREQUENCIES = (1, 4)
INPUTS_PER_FEATURE = 1 + 2 * len(_FREQUENCIES)
_LARGEST = 1e12


def logarithms(values: Values) -> Values:
    """Signed, because CICFlowMeter writes -1 for "none". What is missing or infinite becomes 0."""
    finite = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    signed: Values = np.copysign(np.log1p(np.abs(finite).clip(max=_LARGEST)), finite)
    return signed


def scale(values: Values) -> Values:
    """Give the network's inputs for rows of features. A missing or infinite value gives inputs of zero."""
    size = logarithms(values)
    waves = [wave(frequency * size) for frequency in _FREQUENCIES for wave in (np.sin, np.cos)]
    inputs: Values = np.stack([size / 4 - 1, *waves], axis=1) * np.isfinite(values)[:, None, :]
    return inputs.reshape(len(values), values.shape[1] * INPUTS_PER_FEATURE)
