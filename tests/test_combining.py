import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from feditd.combining import Combiner
from tests.servers import wait_for


def called_while_busy(items, **options):
    """Return each item's future and the calls of the work, whose first call lasts until all the items wait."""
    calls, go_on = [], threading.Event()

    def work(numbers):
        calls.append(sorted(numbers))
        go_on.wait()
        return [12 // number for number in numbers]

    combiner = Combiner(work, **options)
    with ThreadPoolExecutor(len(items) + 1) as threads:
        threads.submit(combiner, 1)
        wait_for(lambda: calls)
        futures = [threads.submit(combiner, item) for item in items]
        wait_for(lambda: len(combiner._waiting) == len(items))
        go_on.set()
    return futures, calls


def test_items_that_come_meanwhile_share_one_call_and_get_their_own_results():
    futures, calls = called_while_busy([2, 3, 4])

    assert [future.result() for future in futures] == [6, 4, 3]
    assert calls == [[1], [2, 3, 4]]


@pytest.mark.parametrize(("repeatable", "failed"), [(False, [True, True]), (True, [True, False])])
def test_a_bad_item_fails_the_others_only_if_the_work_may_not_be_repeated(repeatable, failed):
    futures, _ = called_while_busy([0, 2], repeatable=repeatable)

    assert [isinstance(future.exception(), ZeroDivisionError) for future in futures] == failed
