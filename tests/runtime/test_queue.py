import random
import threading
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cloudctl.model.errors import Throttled
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.queue import Priority, WorkQueue
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.worker import After, Done, Drop, Postpone, Retry, Worker
from tests.support.clock import FakeClock


class Bench:
    def __init__(self, clock=None):
        self.clock, self.metrics = clock or FakeClock(), Metrics()
        self.queue = WorkQueue("q", self.clock, self.metrics)

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(name, labels or {"name": "q"})

    def worker(self, reconcile, size=10):
        return Worker(self.queue, reconcile, self.metrics, size)

    @property
    def latency(self):
        return self.metric("workqueue_queue_duration_seconds_sum")


@pytest.fixture
def bench():
    return Bench()


def test_a_key_waits_once(bench):
    bench.queue.add(["a", "b", "a"])
    assert (bench.metric("workqueue_depth"), bench.metric("workqueue_adds_total")) == (2, 2)
    assert bench.queue.take(10) == ["a", "b"]


def test_a_key_added_while_held_gets_one_more_turn_after_it_is_done(bench):
    bench.queue.add(["a"])
    held = bench.queue.take(10)
    bench.queue.add(["a", "a"])
    assert bench.queue.take(10) == []
    bench.queue.done(held)
    assert [bench.queue.take(10), bench.queue.take(10)] == [["a"], []]


def test_live_keys_go_first_and_never_share_a_batch_with_bulk(bench):
    bench.queue.add(["a", "b", "c"], Priority.BULK)
    bench.queue.add(["d", "b"])
    assert bench.queue.take(10) == ["d", "b"]
    assert bench.queue.take(10, only=Priority.LIVE) == []
    assert [bench.queue.take(1), bench.queue.take(1)] == [["a"], ["c"]]


def test_a_steady_trickle_of_live_keys_does_not_starve_bulk(bench):
    bench.queue.add("abc", Priority.BULK)
    taken = []
    for number in range(6):
        bench.queue.add([str(number)])
        taken += bench.queue.take(1)
    assert "".join(taken) == "0a1b2c"


def test_backoff_doubles_to_its_limit_and_success_resets_it(bench):
    tries, outcome = [], Retry()
    worker = bench.worker(lambda keys: tries.append(bench.clock.monotonic()) or {"a": outcome})
    bench.queue.add(["a"])
    while len(tries) < 13:
        if not worker.step():
            bench.clock.advance(0.5)
    gaps = [later - earlier for earlier, later in zip(tries, tries[1:], strict=False)]  # noqa: RUF007
    assert gaps == [0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert bench.metric("workqueue_retries_total") == 13

    for outcome in (After(1), Retry()):  # noqa: B007
        bench.queue.add(["a"])
        worker.step()
    bench.clock.advance(0.5)
    assert bench.queue.take(1) == ["a"]


def test_outcomes_become_queue_actions(bench, logs):
    outcomes = {"done": Done(), "drop": Drop("why"), "later": After(9), "soon": Retry(Throttled("slow"), 0.1)}
    bench.queue.add(outcomes)
    bench.worker(lambda keys: outcomes).step()
    bench.clock.advance(0.1)
    assert bench.queue.take(10) == ["soon"]
    bench.clock.advance(1000)
    assert bench.queue.take(10) == ["later"]
    assert bench.metric("cloudctl_work_items_dropped_total", controller="q", reason="why") == 1
    assert [(entry["log_level"], entry["error"]) for entry in logs] == [("warning", "slow")]


def test_a_bug_in_a_reconciler_loses_no_key(bench, logs):
    bench.queue.add(["a", "b"])
    bench.worker(lambda keys: 1 / 0).step()
    bench.clock.advance(1)
    assert sorted(bench.queue.take(10)) == ["a", "b"]
    assert logs[0]["exc_info"]


@pytest.mark.parametrize("culprits", [{"7"}, {"0", "1", "2", "3", "500"}], ids=["one", "five"])
def test_keys_that_make_reconcile_raise_do_not_fail_the_others(bench, logs, culprits):
    keys, served = set(map(str, range(1000))), set()

    def reconcile(batch):
        if culprits.intersection(batch):
            raise ZeroDivisionError
        served.update(batch)
        return dict.fromkeys(batch, Done())

    bench.queue.add(sorted(keys))
    for _ in range(1 if len(culprits) == 1 else 20):
        bench.worker(reconcile, size=1000).step()
        bench.clock.advance(300)
    assert (served, set(bench.queue.take(1000))) == (keys - culprits, culprits)


def test_a_bug_that_every_key_meets_costs_a_bounded_number_of_tries(bench, logs):
    tries = []
    bench.queue.add(map(str, range(1000)))
    bench.worker(lambda keys: tries.append(keys) or 1 / 0, size=1000).step()
    assert (len(tries), len(logs)) == (40, 1)


@pytest.mark.parametrize("outcome", [Retry(), After(0.5), Postpone()], ids=["retry", "after", "postpone"])
def test_a_requeue_keeps_its_priority_even_if_an_audit_adds_the_key_meanwhile(bench, outcome):
    bench.queue.add(["a", "b"], Priority.NEW)
    bench.worker(lambda keys: dict.fromkeys(keys, outcome)).step()
    bench.queue.add(["b"], Priority.BULK)
    bench.clock.advance(0.5)
    assert sorted(bench.queue.take(10, only=Priority.NEW)) == ["a", "b"]


def test_a_postponed_key_keeps_its_backoff(bench):
    for outcome in (Retry(), Retry(), Postpone(), Retry()):
        bench.queue.add(["a"])
        bench.worker(lambda keys, outcome=outcome: {"a": outcome}).step()
    bench.clock.advance(1.9)
    assert bench.queue.take(1) == []


def test_three_busy_priorities_take_turns(bench):
    for priority, keys in zip(Priority, ("NM", "lk", "12"), strict=True):
        bench.queue.add(keys, priority)
    assert "".join(bench.queue.take(1)[0] for _ in range(6)) == "Nl1Mk2"


def test_a_key_that_keeps_changing_is_paced_and_no_other_is(bench):
    turns = []
    worker = bench.worker(lambda keys: turns.append(bench.clock.monotonic()) or dict.fromkeys(keys, Done()))
    for _ in range(28):
        for _ in range(3):  # changes that share a turn count once
            bench.queue.add_changed("a")
        worker.step()
        bench.clock.advance(0.25)
    assert turns == [0, 0.25, 0.5, 0.75, 1, 2, 4, 6]
    bench.queue.add_changed("b")
    assert bench.queue.take(10) == ["b"]
    bench.clock.advance(1)
    assert bench.queue.take(10) == ["a"]


def test_dequeue_latency_rises_under_a_backlog(bench):
    bench.queue.add("abcd")
    worker = bench.worker(lambda keys: bench.clock.advance(10) or dict.fromkeys(keys, Done()), size=1)
    totals = []
    while worker.step():
        totals.append(bench.latency)
    assert totals == [0, 10, 10 + 20, 10 + 20 + 30]


def test_dequeue_latency_stays_flat_under_a_deliberate_delay(bench):
    bench.queue.add_after("a", 60)
    assert bench.metric("workqueue_depth") == 0
    bench.clock.advance(60)
    bench.worker(lambda keys: {"a": Retry()}).step()
    bench.clock.advance(0.5)
    assert bench.queue.take(1) == ["a"]
    assert (bench.latency, bench.metric("workqueue_queue_duration_seconds_count")) == (0, 2)


def test_a_delayed_key_that_is_overdue_counts_from_when_it_was_due(bench):
    bench.queue.add(["stuck"])
    bench.queue.take(1)
    bench.queue.add_after("a", 60)
    bench.clock.advance(100)
    assert bench.metric("workqueue_depth") == 1
    assert bench.metric("workqueue_longest_running_processor_seconds") == 100
    bench.queue.take(1)
    assert bench.latency == 40


def test_lingering_gathers_a_batch_and_is_not_latency():
    bench = Bench(Clock())
    bench.queue.add(["a"])
    threading.Timer(2, bench.queue.add, [["b"]]).start()
    assert bench.queue.take(2, linger=60) == ["a", "b"]
    assert bench.latency < 1


def test_shutdown_finishes_the_work_in_hand_and_hands_out_no_more():
    bench, entered, proceed, finished = Bench(Clock()), threading.Event(), threading.Event(), []

    def reconcile(keys):
        entered.set()
        proceed.wait()
        finished.extend(keys)
        return dict.fromkeys(keys, Retry())

    bench.queue.add("ab")
    thread = threading.Thread(target=bench.worker(reconcile, size=1).run)
    thread.start()
    entered.wait()
    bench.queue.close()
    proceed.set()
    thread.join()
    assert (finished, bench.metric("workqueue_depth")) == (["a"], 0)


def test_threads_never_share_a_key_and_the_last_add_is_always_served():
    bench, lock, in_hand, shared = Bench(Clock()), threading.Lock(), set(), []
    added, served = Counter(), Counter()

    def reconcile(keys):
        with lock:
            shared.extend(in_hand.intersection(keys))
            in_hand.update(keys)
            for key in keys:
                served[key] = added[key]
        bench.clock.sleep(0.001)
        with lock:
            in_hand.difference_update(keys)
        return dict.fromkeys(keys, Done())

    threads = [threading.Thread(target=bench.worker(reconcile, size=3).run) for _ in range(4)]
    for thread in threads:
        thread.start()
    chance = random.Random(1)
    for turn in range(5000):
        key = str(chance.randrange(12))
        with lock:
            added[key] += 1
        bench.queue.add([key], chance.choice(list(Priority)))
        if turn % 20 == 0:
            bench.clock.sleep(0.001)
    while bench.queue.depth():
        bench.clock.sleep(0.01)
    bench.queue.close()
    for thread in threads:
        thread.join()
    assert (shared, served) == ([], added)


KEYS, PRIORITIES = st.sampled_from("abcde"), st.sampled_from(list(Priority))


class NoKeyIsLostOrHeldTwice(RuleBasedStateMachine):
    """`owed` maps each key that must get another turn to the time from which it may."""

    def __init__(self):
        super().__init__()
        self.bench = Bench()
        self.queue, self.held, self.owed = self.bench.queue, set(), {}

    def owe(self, key, delay):
        due = self.bench.clock.monotonic() + delay
        self.owed[key] = min(due, self.owed.get(key, due))

    def due(self):
        return {key for key, due in self.owed.items() if due <= self.bench.clock.monotonic()}

    @rule(key=KEYS, priority=PRIORITIES)
    def add(self, key, priority):
        self.queue.add([key], priority)
        self.owe(key, 0)

    @rule(key=KEYS, delay=st.integers(0, 9), priority=PRIORITIES)
    def add_after(self, key, delay, priority):
        self.queue.add_after(key, delay, priority)
        self.owe(key, delay)

    @rule(seconds=st.integers(1, 5))
    def wait(self, seconds):
        self.bench.clock.advance(seconds)

    @rule(limit=st.integers(1, 4))
    def take(self, limit):
        available, keys = self.due() - self.held, self.queue.take(limit)
        assert len(set(keys)) == len(keys) <= limit
        assert set(keys) <= available
        assert keys or not available
        self.held.update(keys)
        for key in keys:
            del self.owed[key]

    @precondition(lambda self: self.held)
    @rule(data=st.data(), failed=st.booleans())
    def finish(self, data, failed):
        key = data.draw(st.sampled_from(sorted(self.held)))
        if failed:
            self.queue.back_off(key, at_most=0.5)
            self.owe(key, 0.5)
        self.queue.done([key])
        self.held.remove(key)

    @invariant()
    def depth_is_what_is_due(self):
        assert self.queue.depth() == len(self.due())

    def teardown(self):
        self.queue.done(self.held)
        self.bench.clock.advance(100)
        assert sorted(key for _ in Priority for key in self.queue.take(9)) == sorted(self.owed)


TestNoKeyIsLostOrHeldTwice = NoKeyIsLostOrHeldTwice.TestCase
TestNoKeyIsLostOrHeldTwice.settings = settings(
    derandomize=True, deadline=None, max_examples=150, database=None
)


def test_the_rate_limiter_allows_its_burst_and_then_its_rate():
    clock = FakeClock()
    limiter, times = RateLimiter(5, 3, clock), []
    for _ in range(6):
        limiter.wait(lambda: None)
        times.append(clock.monotonic())
    assert times == pytest.approx([0, 0, 0, 0.2, 0.4, 0.6])


@pytest.mark.parametrize(
    ("priority", "sizes"), [(Priority.BULK, [10, 10, 7, 6, 0]), (Priority.LIVE, [2, 2, 2, 2, 2])]
)
def test_only_bulk_work_comes_in_large_batches_and_the_last_two_are_alike(priority, sizes):
    queue = WorkQueue("q", FakeClock(), Metrics())
    queue.add(map(str, range(33)), priority)
    assert [len(queue.take(2, bulk_limit=10)) for _ in sizes] == sizes


def test_bulk_batches_stay_small_after_a_postponement_though_other_work_comes_between(bench):
    sizes = []

    def reconcile(keys):
        sizes.append(len(keys))
        return dict.fromkeys(keys, Done() if keys == ["live"] else Postpone())

    worker = Worker(bench.queue, reconcile, bench.metrics, 2, bulk_batch_size=5)
    bench.queue.add("abcdefghijklmnop", Priority.BULK)
    worker.step()
    bench.queue.add(["live"])
    worker.step()
    worker.step()
    assert sizes == [5, 1, 2]


@pytest.mark.parametrize(
    ("taken", "held", "delay"),
    [
        pytest.param(0, 1, 4, id="on the tick"),
        pytest.param(3, 1, 1, id="between two ticks"),
        pytest.param(4, 2, 0, id="across a tick"),
        pytest.param(4, 7, 4, id="for longer than a period"),
    ],
)
def test_a_batch_that_runs_across_a_tick_does_not_lose_it(taken, held, delay):
    clock = FakeClock()
    queue = WorkQueue("q", clock, Metrics())
    clock.advance(taken)
    queue.add(["a"])
    queue.take(1)
    clock.advance(held)
    assert queue.until_tick_after_taking("a", 5) == delay
