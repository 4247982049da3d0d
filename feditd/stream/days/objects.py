"""Objects: the files, records, repositories, recipients, programs and sites that events touch, as keyed hashes.

An object's *container* is its folder, or its domain.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import polars as pl

from feditd.stream.columnar.distinct import distinct
from feditd.stream.columnar.packing import bytes_of, cut
from feditd.stream.events import ACTIONS
from feditd.stream.identity.hashed_values import DIGEST_BYTES, LARGEST_HASH, BulkHasher
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

HOST = re.compile(r"(?:[^@?#]*@)?(?:www\.)?([^:?#\\\s]*[^:?#\\\s.])")
MAILBOX = r"[\w.+'-]*@[\w.-]+"

TOUCHES = np.array([behaviour.touches is not None for behaviour in BEHAVIOURS])

_PAIR_BYTES = 16  # the hashes of an object and of its container
_REMEMBERED = 1 << 16

Named = list[tuple[str, str]]


def _in_folder(target: str) -> Named:
    path = target.partition("?")[0] if "://" in target else target
    path = path.replace("\\", "/").rstrip("/")
    return [(path, path.rpartition("/")[0] + "/")]


def _program(target: str) -> Named:
    ((path, folder),) = _in_folder(target)
    return [(path.rpartition("/")[2], folder)]


def _site(host: str) -> Named:
    found = HOST.match(host)
    return [(found[1], "." + ".".join(found[1].split(".")[-2:]))] if found else []


def _recipients(target: str) -> Named:
    return [(mailbox, mailbox[mailbox.index("@") :]) for mailbox in re.findall(MAILBOX, target)]


_NAMERS = {"mail_send": _recipients, "process_start": _program, "web_visit": _site}


class ObjectHasher:
    def __init__(self, hasher: BulkHasher) -> None:
        self._hasher = hasher
        namers = [_NAMERS.get(action, _in_folder) for action in ACTIONS]
        self._actions = {
            lru_cache(_REMEMBERED)(partial(self._digests, namer)): pl.Series([one is namer for one in namers])
            for namer in dict.fromkeys(namers)
        }

    def hashes(self, events: pl.DataFrame, hosts: pl.Series, behaviours: pl.Series) -> pl.Series:
        """Return each event's objects, packed. `hosts` are those of the events' web addresses."""
        wanted = behaviours.is_in([shown for shown in behaviours.unique() if TOUCHES[list(shown)].any()])
        targets = hosts.zip_with(events["action"] == "web_visit", events["target"])
        # An event without a target gets the empty one, so that its bytes count.
        targets = targets.fill_null(pl.select(pl.when(events["size"] > 0).then(pl.lit(""))).to_series())
        digests, places = [b""], np.zeros(events.height, np.uint32)
        for digest, actions in self._actions.items():
            rows = (actions.gather(events["action"].to_physical()) & wanted & targets.is_not_null()).arg_true()
            if len(rows):
                texts, among = distinct(targets.gather(rows))
                places[rows.to_numpy()] = among.to_numpy() + len(digests)
                digests += map(digest, texts)
        hashes = self._hasher.hashes(b"".join(digests)) >> 1 & LARGEST_HASH
        ends = np.cumsum([0, *map(len, digests)]) // DIGEST_BYTES * hashes.itemsize
        return pl.Series("objects", [None, *cut(hashes.tobytes(), ends)[1:]], pl.Binary).gather(places)

    def _digests(self, namer: Callable[[str], Named], target: str) -> bytes:
        digest = self._hasher.digest
        return b"".join([digest(name.lower()) + digest(container.lower()) for name, container in namer(target)])


def pack_objects(hashes: np.ndarray, containers: np.ndarray) -> pl.Series:
    """Pack one object for each event."""
    pairs = np.column_stack([hashes, containers]).astype("<i8")
    return pl.Series("objects", pairs.view(np.uint8)).cast(pl.List(pl.UInt8)).cast(pl.Binary)


def unpack_objects(packed: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return how many objects each event has, and all their hashes and containers in order."""
    pairs = bytes_of(packed).view("<i8").reshape(-1, 2)
    return packed.bin.size().fill_null(0).to_numpy().astype(np.int64) // _PAIR_BYTES, pairs[:, 0], pairs[:, 1]
