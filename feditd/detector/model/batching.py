"""Running a network in PyTorch, on whichever device it is on."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from feditd.detector.model.encodings.encoded import Encoded, Padded

Forward = Callable[[Padded], torch.Tensor]

_CPU_TOKENS_AT_ONCE = 2048  # so that a batch stays in the processor's cache
_GPU_DAYS_AT_ONCE = 1024
_GPU_LENGTH_STEP = 4


def in_sorted_batches(forward: Forward, encoded: Encoded) -> NDArray[np.float64]:
    """For a CPU: days of similar length together, in 32-bit numbers, so that a score does not depend on its batch."""
    logits = np.empty(len(encoded))
    for rows in encoded.alike(_CPU_TOKENS_AT_ONCE):
        logits[rows] = forward(encoded.pad(rows)).numpy()
    return logits


def in_fixed_shapes(forward: Forward, encoded: Encoded, device: torch.device) -> NDArray[np.float64]:
    """For a GPU: 16-bit numbers, pinned buffers, and no waiting for a result until the last batch is queued.

    Rounding in 16 bits depends on the shape of a batch. So a day's own length decides the shape that it runs in.
    """
    lengths = -(-encoded.lengths // _GPU_LENGTH_STEP) * _GPU_LENGTH_STEP
    queued = []
    with torch.autocast(device.type, torch.float16):
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for rows in np.split(alike, range(_GPU_DAYS_AT_ONCE, len(alike), _GPU_DAYS_AT_ONCE)):
                days = encoded.pad(np.resize(rows, _GPU_DAYS_AT_ONCE), int(length))
                queued.append((rows, forward(days.to(device))))
    logits = np.empty(len(encoded))
    for rows, result in queued:
        logits[rows] = result[: len(rows)].cpu().numpy()
    return logits
