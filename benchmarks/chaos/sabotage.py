"""`feditd` with the two faults that cannot be caused from outside: a record that raises, and a slow scorer."""

import sys
import time
from pathlib import Path

POISON = "a-record-that-raises"
SLOW_FILE = "slow-scorer"  # in the data folder; the scorer is slow while it exists
_SLOW_ROUND_S = 10


def _poison_the_parser():
    from feditd.stream.reading.parser import Parser

    read = Parser.read_records

    def read_or_raise(self, lines):
        if lines["text"].str.contains(POISON, literal=True).any():
            raise ZeroDivisionError
        return read(self, lines)

    Parser.read_records = read_or_raise


def _slow_the_scorer(switch):
    from feditd.detector.scorer import Scorer

    score = Scorer.score

    def score_slowly(self, deviations):
        if switch.exists():
            time.sleep(_SLOW_ROUND_S)
        return score(self, deviations)

    Scorer.score = score_slowly


if __name__ == "__main__":
    from feditd.cli import main

    _poison_the_parser()
    if "--role=scorer" in sys.argv:
        _slow_the_scorer(Path(sys.argv[sys.argv.index("--data") + 1], SLOW_FILE))
    main()
