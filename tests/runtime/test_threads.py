import subprocess
import sys
import threading
import time

import pytest

from cloudctl.runtime.threads import (
    PARALLEL_WRITES,
    STUCK_AFTER,
    Supervisor,
    heartbeat,
    in_parallel,
    one_ahead,
)
from tests.support.clock import FakeClock


def test_results_keep_their_order():
    assert list(in_parallel(lambda each: -each, range(50))) == [-each for each in range(50)]


def test_a_failure_waits_for_the_work_that_has_begun():
    all_begun, ended = threading.Barrier(PARALLEL_WRITES), []

    def work(each):
        all_begun.wait(30)
        if each == 0:
            raise ValueError("the first")
        time.sleep(0.05)
        ended.append(each)

    with pytest.raises(ValueError, match="the first"):
        list(in_parallel(work, range(PARALLEL_WRITES)))
    assert sorted(ended) == list(range(1, PARALLEL_WRITES))


def test_slow_calls_made_side_by_side_count_as_progress():
    clock, problems = FakeClock(), []
    supervisor = Supervisor(clock, on_death=None)

    def work(is_slow):
        if is_slow:
            clock.advance(STUCK_AFTER + 1)
            heartbeat()
            problems.append(supervisor.problems())

    supervisor.spawn("worker", lambda: list(in_parallel(work, [True, False]))).join()
    assert problems == [[]]


def test_calls_that_hang_do_not_keep_the_process_from_exiting():
    program = """
import threading
from cloudctl.runtime.threads import in_parallel

begun = threading.Barrier(3)
hang = lambda _: (begun.wait(), threading.Event().wait())
threading.Thread(target=lambda: list(in_parallel(hang, [1, 2])), daemon=True).start()
begun.wait()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=20).returncode == 0


def test_one_ahead_fetches_the_next_item_meanwhile_and_passes_an_error_on():
    fetched = threading.Event()

    def items():
        yield 1
        fetched.set()
        yield 2
        raise ValueError("no more")

    ahead = one_ahead(items())
    assert (next(ahead), fetched.wait(20), next(ahead)) == (1, True, 2)
    with pytest.raises(ValueError, match="no more"):
        next(ahead)
    assert list(one_ahead(iter([None, 0]))) == [None, 0]
