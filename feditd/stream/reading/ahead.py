"""Reading, parsing and classifying each keep about one core busy, so they overlap."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be `None`. Another thread makes the next while the caller works on this one."""
    source = iter(items)

    def make() -> Item | None:
        return next(source, None)

    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(make)
        while (item := following.result()) is not None:
            following = thread.submit(make)
            yield item
