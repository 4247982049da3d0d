"""Exponential backoff, for every loop that tries again."""


class Backoff:
    """Gives pauses that grow by `factor` from `first_s` up to `longest_s`. The caller does the waiting."""

    def __init__(self, first_s: float, longest_s: float, factor: float = 2) -> None:
        self._first_s = self._pause_s = min(first_s, longest_s)
        self._longest_s = longest_s
        self._factor = factor

    def next_pause_s(self) -> float:
        pause_s, self._pause_s = self._pause_s, min(self._pause_s * self._factor, self._longest_s)
        return pause_s

    def reset(self) -> None:
        """Call it after a success, so that the next pause is the first again."""
        self._pause_s = self._first_s
