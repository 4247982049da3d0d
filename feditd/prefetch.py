"""Overlapping the steps of a scan or a rebuild in threads, since each step uses only about one core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be `None`. Another thread makes the next while the caller works on this one."""
    source = iter(items)

    def make() -> Item | None:
        return next(source, None)

    with _threads(1) as thread:
        following = thread.submit(make)
        while (item := following.result()) is not None:
            following = thread.submit(make)
            yield item


def two_at_once(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but in two threads, and so with twice the memory."""
    running: deque[Future[Result]] = deque()
    with _threads(2) as threads:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > 1:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that is waited for at the end, unless the generator that uses it was abandoned.

    The garbage collector closes a generator in any thread, even one that holds a lock, so waiting could deadlock.
    The threads of a pool that nobody refers to end by themselves.
    """
    pool, abandoned = ThreadPoolExecutor(count), False
    try:
        yield pool
    except GeneratorExit:
        abandoned = True
        raise
    finally:
        if not abandoned:
            pool.shutdown()
