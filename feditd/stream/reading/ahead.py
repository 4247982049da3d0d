"""Each step of a scan or a rebuild keeps about one core busy, so steps overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def two_at_once(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but in two threads, and so with twice the memory."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(2) as threads:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > 1:
                yield running.popleft().result()
        yield from (future.result() for future in running)
