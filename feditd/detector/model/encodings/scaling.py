"""Fixed rules that bring a number to between 0 and 1.

They work in NumPy, since Polars takes milliseconds to plan so many expressions, however few the days.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]
Columns = Mapping[str, Values]
# Turns some columns of `Deviations` into named inputs of the network.
Inputs = Callable[[Columns], dict[str, Values]]


def log_share(value: Values, top: float) -> Values:
    return np.log1p(value) / math.log1p(top)


def signed(value: Values, scale: float) -> Values:
    return 0.5 + 0.5 * value / (np.abs(value) + scale)
