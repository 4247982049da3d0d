"""Seeded damage to sound input. `FEDITD_FUZZ=50` runs every fuzz test fifty times as long."""

import copy
import os
import random
import re
import traceback

import pytest

# The limits of numbers, dates, names and encodings.
ODD_TEXTS = (
    *("", " ", "-", "0", "-1", "1e308", "1e999", "nan", "inf", "0x1f", "٣", "²", "2147483648", "9223372036854775807"),
    *("9" * 30, "9" * 5000, "0000-00-00", "0000-01-01", "1969-12-31", "1990-01-01T00:00:00Z", "2199-12-31T23:59:59"),
    *("9999-12-31", "2026-02-30 25:61", "2026-03-29 02:30", "2026-03-02T09:30:60+99:99", "31/12/99", "Feb 29 09:30:00"),
    *("\0", "\x1b[2J", "\x1f", "\x85", "\u2028", "\ufeff", "\ufffd", "İ", "ß", "💥", "é" * 300, "a\rb", "a\nb"),
    *("@", "\\", "a@", "\\a", "~nobody-here/x", "..", "/", "%", "%ff", "%00", "*", "[", "(", "^.*$", "{}", "'", '"'),
    *(",", ";", "http://", "http://[", "https://:99999", "::", "999.1.1.1", "idna", "utf-16", "rot13", "undefined"),
)
ODD_VALUES = (*ODD_TEXTS, None, True, 0, -1, 0.5, 1e308, 2**31, 2**63 - 1, 2**64 - 1, [], {}, [[]], [None], {"": ""})
_ODD_BYTES = (*(text.encode() for text in ODD_TEXTS), b"\xff", b"\xc3", b"\r", b"\n", b"[" * 2000, b"\\ud800")


def damaged_bytes(rng, data):
    """Cut, repeat or overwrite a stretch, or put something odd in place of a word. One to three times."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randint(0, len(data))
        end = start + rng.choice([0, 1, 1, 5, 40, len(data)])
        if rng.random() < 0.6 and (words := list(re.finditer(rng.choice([rb"\w+", rb'[^\s,;"=]+']), data))):
            start, end = rng.choice(words).span()
        put = rng.choice([b"", data[start:end] * 2, rng.randbytes(1), *rng.sample(_ODD_BYTES, 4)])
        data = data[:start] + put + data[end:]
    return data


def damaged_tree(rng, tree):
    """Replace, drop or rename one to three members of nested objects and lists."""
    tree = copy.deepcopy(tree)
    for _ in range(rng.choice([1, 1, 2, 3])):
        if not (places := list(_places(tree))):
            break
        (parent, key), how = rng.choice(places), rng.random()
        if how < 0.1:
            del parent[key]
        elif how < 0.2 and isinstance(parent, dict):
            parent[rng.choice(ODD_TEXTS)] = parent.pop(key)
        elif how < 0.5 and isinstance(parent[key], str):
            parent[key] = damaged_bytes(rng, parent[key].encode()).decode(errors="replace")
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return tree


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(tree[key])


def fuzz(rounds, make, check):
    """Check what `make` draws from each seed. Fails with the shortest input for each place that raised."""
    failures = {}
    for seed in range(rounds * int(os.environ.get("FEDITD_FUZZ", 1))):
        made = make(random.Random(seed))
        try:
            check(made)
        except (KeyboardInterrupt, pytest.fail.Exception):
            raise
        except BaseException as error:  # a panic in Polars is no `Exception`
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "-packages" not in frame.filename]
            place = f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}"
            failures.setdefault(place, []).append(f"{error!s:.300}\n  seed {seed}: {made!r:.1500}")
    assert not failures, "\n".join(f"{place}: {min(found, key=len)}" for place, found in failures.items())
