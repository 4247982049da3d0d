"""`feditd` with the faults that cannot be caused from outside: data that raises, a slow scorer, old frames, and a
kill at an exact point of a rebuild.
"""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from kafka import KafkaProducer

POISON = "a-record-that-raises"
# These are in the data folder. A stage raises on the person whose id is in its file, and the scorer is slow while
# that file exists.
POISON_FILES, SLOW_FILE = {"sequencer": "poison-sequencer", "scorer": "poison-scorer"}, "slow-scorer"
DIE_IN_REBUILD_FILE = "die-in-rebuild"  # deleted by the process that dies
FRAME_AGE_MS = 7 * 86_400_000  # over twice the default of `kafka.retention_hours`
_SLOW_ROUND_S = 10
_REBUILT_AT_ONCE = 5  # people, so that even a small site takes several steps


def _precede(owner, name, hook):
    real = getattr(owner, name)

    def hooked(*arguments):
        hook(*arguments)
        return real(*arguments)

    setattr(owner, name, hooked)


def _raise_on(people, switch):
    with suppress(FileNotFoundError):
        if int(switch.read_text()) in people:
            raise ZeroDivisionError


def _poison_intake():
    from feditd.stream.parsing.parser import Parser

    def poison(_, lines):
        if lines["text"].str.contains(POISON, literal=True).any():
            raise ZeroDivisionError

    _precede(Parser, "read_records", poison)


def _poison_the_sequencer(data):
    from feditd.stream.sequencer import sequencer

    _precede(
        sequencer,
        "fold",
        lambda _, classified, *rest: _raise_on(classified["person"], data / POISON_FILES["sequencer"]),
    )


def _die_in_rebuild(switch):
    """The worst moment is when the database has some people's new days, and hot state still has their old ones."""
    from feditd.stream.sequencer import rebuild

    def die(_, people, __):
        if people and switch.exists():
            switch.unlink()
            signal.raise_signal(signal.SIGKILL)

    rebuild.PEOPLE_AT_ONCE = _REBUILT_AT_ONCE
    _precede(rebuild.Rebuild, "_hot_state", die)


def _poison_and_slow_the_scorer(data):
    from feditd.detector.scoring.scorer import Scorer

    _precede(
        Scorer, "margins", lambda _, deviations: _raise_on(deviations.days["person"], data / POISON_FILES["scorer"])
    )
    _precede(Scorer, "calibrated", lambda *_: (data / SLOW_FILE).exists() and time.sleep(_SLOW_ROUND_S))


def _backdate_frames():
    """Retention goes by a record's timestamp, so every frame is due for deletion as soon as it is written."""
    send = KafkaProducer.send

    def send_backdated(self, topic, *arguments, **options):
        if topic.endswith(".frames"):
            options["timestamp_ms"] = int(time.time() * 1000) - FRAME_AGE_MS
        return send(self, topic, *arguments, **options)

    KafkaProducer.send = send_backdated


if __name__ == "__main__":
    from feditd.cli import main

    data = Path(sys.argv[sys.argv.index("--data") + 1])
    _poison_intake()
    _poison_the_sequencer(data)
    _die_in_rebuild(data / DIE_IN_REBUILD_FILE)
    _backdate_frames()
    if "--role=scorer" in sys.argv:
        _poison_and_slow_the_scorer(data)
    main()
