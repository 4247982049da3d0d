"""Doing the work of several threads in one call, where each call has a large fixed cost."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Combiner(Generic[Item, Result]):
    """`work` runs in one caller's thread at a time, on all the items that have come since its last call began.

    If it raises, so do all those callers. If it is `repeatable`, it is first tried on each item alone.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]], *, repeatable: bool = False) -> None:
        self._work = work
        self._repeatable = repeatable
        self._changed = threading.Condition()
        self._waiting: list[tuple[Item, Future[Result]]] = []
        self._busy = False

    def __call__(self, item: Item) -> Result:
        result = Future[Result]()
        with self._changed:
            self._waiting.append((item, result))
            self._changed.wait_for(lambda: result.done() or not self._busy)
            if result.done():
                return result.result()
            taken, self._waiting, self._busy = self._waiting, [], True
        try:
            self._run(taken)
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return result.result()

    def _run(self, taken: list[tuple[Item, Future[Result]]]) -> None:
        try:
            results = self._work([item for item, _ in taken])
        except BaseException as error:  # a panic in Polars is no `Exception`
            for one in taken:
                if self._repeatable and len(taken) > 1:
                    self._run([one])
                else:
                    one[1].set_exception(error)
        else:
            for (_, future), result in zip(taken, results, strict=True):
                future.set_result(result)
