"""Objects: the files, records, repositories, recipients, programs and sites that events touch, as keyed hashes.

An object's *container* is its folder, or its domain.
"""

import itertools
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from feditd.stream.columnar.distinct import nulls, where
from feditd.stream.columnar.memo import Memo
from feditd.stream.columnar.packing import bytes_of, cut
from feditd.stream.events import ACTIONS
from feditd.stream.identity.hashed_values import LARGEST_HASH, BulkHasher
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

HOST = re.compile(r"(?:[^@?#]*@)?(?:www\.)?([^:?#\\\s]*[^:?#\\\s.])")
MAILBOX = r"[\w.+'-]*@[\w.-]+"

TOUCHES = np.array([behaviour.touches is not None for behaviour in BEHAVIOURS])

_PAIR_BYTES = 16  # the hashes of an object and of its container

Named = list[tuple[str, str]]


def _in_folder(target: str) -> Named:
    path = target.partition("?")[0] if "://" in target else target
    path = path.replace("\\", "/").rstrip("/")
    return [(path, path.rpartition("/")[0] + "/")]


def _program(target: str) -> Named:
    ((path, folder),) = _in_folder(target)
    return [(path.rpartition("/")[2], folder)]


def _site(origin: str) -> Named:
    found = HOST.match(origin.rpartition("/")[2])
    return [(found[1], "." + ".".join(found[1].split(".")[-2:]))] if found else []


def _recipients(target: str) -> Named:
    return [(mailbox, mailbox[mailbox.index("@") :]) for mailbox in re.findall(MAILBOX, target)]


_NAMERS = {"mail_send": _recipients, "process_start": _program, "web_visit": _site}


class ObjectHasher:
    def __init__(self, hasher: BulkHasher) -> None:
        self._hasher = hasher
        namers = [_NAMERS.get(action, _in_folder) for action in ACTIONS]
        self._actions = {
            Memo(partial(self._pack, namer)): np.array([one is namer for one in namers])
            for namer in dict.fromkeys(namers)
        }

    def hashes(self, events: pl.DataFrame, origins: pl.Series, behaviours: pl.Series) -> pl.Series:
        """Return each event's objects, packed. `origins` are the events' web addresses without their paths."""
        wanted = behaviours.is_in([shown for shown in behaviours.unique() if TOUCHES[list(shown)].any()])
        targets = origins.zip_with(events["action"] == "web_visit", events["target"])
        # An event without a target gets the empty one, so that its bytes count.
        targets = targets.fill_null(pl.select(pl.when(events["size"] > 0).then(pl.lit(""))).to_series())
        actions, packed = events["action"].to_physical().to_numpy(), nulls(pl.Binary, events.height)
        for memo, its_actions in self._actions.items():
            if (theirs := pl.Series(its_actions[actions]) & wanted).any():
                packed = memo.column(where(targets, theirs)).zip_with(theirs, packed)
        return packed

    def _pack(self, namer: Callable[[str], Named], targets: list[str]) -> pl.DataFrame:
        named = [*map(namer, targets)]
        names = itertools.chain.from_iterable(itertools.chain.from_iterable(named))
        hashes = self._hasher.hashes(map(str.lower, names)) >> 1 & LARGEST_HASH
        ends = np.cumsum([0, *map(len, named)]) * _PAIR_BYTES
        return pl.Series("objects", cut(hashes.tobytes(), ends), pl.Binary).to_frame()


def pack_objects(hashes: np.ndarray, containers: np.ndarray) -> pl.Series:
    """Pack one object for each event."""
    pairs = np.column_stack([hashes, containers]).astype("<i8")
    return pl.Series("objects", pairs.view(np.uint8)).cast(pl.List(pl.UInt8)).cast(pl.Binary)


def unpack_objects(packed: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return how many objects each event has, and all their hashes and containers in order."""
    pairs = bytes_of(packed).view("<i8").reshape(-1, 2)
    return packed.bin.size().fill_null(0).to_numpy().astype(np.int64) // _PAIR_BYTES, pairs[:, 0], pairs[:, 1]
