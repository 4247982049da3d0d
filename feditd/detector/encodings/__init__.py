"""Ways to turn a day into a sequence of vectors. Each is a module with `encode` and `Embedding`."""

from collections.abc import Callable
from typing import NamedTuple

from feditd.detector.encodings import behaviours, events
from feditd.detector.encodings.encoded import Encoded
from feditd.stream.deviations import Deviations


class Encoding(NamedTuple):
    encode: Callable[[Deviations], Encoded]
    embedding: type[behaviours.Embedding | events.Embedding]


ENCODINGS = {
    "behaviours": Encoding(behaviours.encode, behaviours.Embedding),
    "events": Encoding(events.encode, events.Embedding),
}
