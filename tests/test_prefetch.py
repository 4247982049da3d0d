import gc
import threading
from functools import partial

import pytest

from feditd.prefetch import one_ahead, two_at_once


@pytest.mark.parametrize("overlap", [lambda work, items: one_ahead(map(work, items)), two_at_once])
def test_collecting_an_abandoned_reader_does_not_wait_for_its_thread(overlap):
    """The collector runs in a thread that holds a lock which the reader's thread needs."""
    lock, started, got_lock, workers = threading.Lock(), threading.Event(), [], []

    def work(item):
        if item:
            workers.append(threading.current_thread())
            started.set()
            got_lock.append(lock.acquire(timeout=60))
        return item

    with lock:
        cycle = [overlap(work, range(5))]
        cycle.append(cycle)
        assert next(cycle[0]) == 0
        assert started.wait(60)
        del cycle
        gc.collect()
    workers[0].join(60)

    assert got_lock == [True]
    assert not workers[0].is_alive()


def test_no_work_goes_on_after_a_failure():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(two_at_once(partial(divmod, 1), range(5)))

    assert set(threading.enumerate()) <= before
