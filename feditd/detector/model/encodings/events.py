"""The FedITD paper's encoding: a token for each event in order, naming its activity and its hour. It has no history."""

import numpy as np
import polars as pl

from feditd.detector.model.encodings.encoded import Encoded
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import keep_first
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

MAX_TOKENS = 127
TOKENS = 24 * len(BEHAVIOURS)
MASK = TOKENS


def encode(deviations: Deviations) -> Encoded:
    cells = keep_first(deviations.cells.sort("row", "first", "behaviour"), ["row"], MAX_TOKENS)
    before = (pl.col("count").cum_sum() - pl.col("count")).over("row").cast(pl.Int64)
    repeats = cells.select(pl.min_horizontal("count", MAX_TOKENS - before).clip(0)).to_series().to_numpy()
    rows = np.repeat(cells["row"].cast(pl.Int64).to_numpy(), repeats)
    tokens = np.repeat((cells["behaviour"].cast(pl.Int64) * 24 + cells["hour"]).to_numpy(), repeats)
    return Encoded.of(
        rows, tokens, np.empty((len(rows), 0), np.float32), np.empty((deviations.days.height, 0), np.float32)
    )
