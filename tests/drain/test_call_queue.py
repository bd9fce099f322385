"""Which call goes next, and how many are in flight."""

from collections import Counter

import pytest

from cloudctl.drain.call_queue import SLOW_AFTER, CallQueue, DrainCall


def offer(queue, node, deadline, pods=1, is_urgent=False, is_repeat=False):
    calls = [DrainCall(node, str(number), print, is_repeat) for number in range(pods)]
    queue.offer(node, calls, deadline, is_urgent)


def take_all(queue, seconds):
    """What goes out in that time if no call is ever answered."""
    taken = []
    for tick in range(int(seconds / SLOW_AFTER) + 1):
        taken += iter(lambda tick=tick: queue.take(tick * SLOW_AFTER), None)
    return taken


ORDERS = {
    "the nearer deadline": ({"deadline": 2}, {"deadline": 1}),
    "a first try, before a repeat": ({"deadline": 1, "is_repeat": True}, {"deadline": 2}),
    "an urgent repeat, before the rest": (
        {"deadline": 1},
        {"deadline": 2, "is_urgent": True, "is_repeat": True},
    ),
}


@pytest.mark.parametrize(("loser", "winner"), ORDERS.values(), ids=ORDERS)
def test_what_goes_first(loser, winner):
    queue = CallQueue()
    offer(queue, "loser", **loser)
    offer(queue, "winner", **winner)
    assert [each.node for each in take_all(queue, 0)] == ["winner", "loser"]


def test_a_warning_goes_next_though_4000_pods_wait():
    queue = CallQueue()
    for number in range(40):
        offer(queue, f"scale-in-{number}", 900, pods=100)
    first, *others = take_all(queue, 0)
    offer(queue, "spot", 120, is_urgent=True)
    queue.done(first)
    assert len(others) == 7
    assert queue.take(0).node == "spot"


def test_eight_warnings_with_hanging_calls_need_two_waves():
    queue = CallQueue()
    for number in range(8):
        offer(queue, f"spot-{number}", 120, pods=30, is_urgent=True)
    assert set(Counter(each.node for each in take_all(queue, 4)).values()) == {16}


def test_hanging_calls_are_bounded_and_leave_room_for_a_warning():
    queue = CallQueue()
    for number in range(500):
        offer(queue, f"scale-in-{number}", 900, pods=100)
    assert len(take_all(queue, 60)) == 128
    offer(queue, "spot", 120, is_urgent=True)
    assert queue.take(61).node == "spot"


def test_a_call_in_flight_is_not_offered_again():
    queue = CallQueue()
    offer(queue, "node", 1)
    queue.take(0)
    offer(queue, "node", 1)
    assert queue.take(1) is None
