from dataclasses import replace

import pytest

from cloudctl.model.errors import Conflict, Unavailable
from cloudctl.runtime.election import Elector, LeaseTiming
from tests.support.clock import FakeClock

TIMING = LeaseTiming(lease_duration=15, renew_deadline=10, retry_period=2)


class Store:
    def __init__(self):
        self.lease, self.writes, self.during_write = None, 0, lambda: None

    def read(self):
        return self.lease

    def write(self, lease):
        self.during_write()
        if lease.version != (self.lease.version if self.lease else ""):
            raise Conflict("changed")
        self.writes += 1
        self.lease = replace(lease, version=str(self.writes))
        return self.lease


@pytest.fixture
def pair(logs):
    clock, store = FakeClock(), Store()
    first, second = (Elector(store, name, TIMING, clock) for name in ("first", "second"))
    first.step()
    second.step()
    assert (first.is_leader(), second.is_leader()) == (True, False)
    return clock, store, first, second


def test_a_leader_that_renews_stays_even_if_its_clock_is_far_behind(pair):
    clock, store, first, second = pair
    for _ in range(30):
        clock.advance(first.step())
        store.lease = replace(store.lease, renewed=0.0)
        second.step()
    assert (first.is_leader(), second.is_leader(), store.lease.transitions) == (True, False, 0)


def test_the_leader_stops_before_its_successor_may_start(pair):
    clock, store, first, second = pair
    seen = []
    for seconds in (9.9, 0.1, 4.9, 0.11):
        clock.advance(seconds)
        second.step()
        seen.append((first.is_leader(), second.is_leader()))
    assert seen == [(True, False), (False, False), (False, False), (False, True)]
    assert store.lease.transitions == 1


def test_a_renewal_that_lands_after_the_deadline_does_not_revive_the_term(pair):
    clock, store, first, _ = pair
    clock.advance(8)
    store.during_write = lambda: clock.advance(3)
    first.step()
    store.during_write = lambda: None
    first.step()
    assert not first.is_leader()
    first.stand_by()
    first.step()
    assert first.is_leader()


def test_one_failed_renewal_is_survived_and_reported(pair):
    clock, store, first, _ = pair

    def away():
        raise Unavailable("away")

    store.during_write = away
    clock.advance(first.step())
    assert (first.is_leader(), first.problem) == (True, "away")
    store.during_write = lambda: None
    first.step()
    clock.advance(9)
    assert (first.is_leader(), first.problem) == (True, "")


def test_a_leader_that_finds_another_holder_stops_at_once(pair):
    _, store, first, _ = pair
    store.write(replace(store.lease, holder="usurper"))
    first.step()
    assert (first.is_leader(), store.lease.holder) == (False, "usurper")


def test_deleting_the_lease_does_not_make_two_leaders(pair):
    _, store, first, second = pair
    store.lease = None
    second.step()
    first.step()
    assert (first.is_leader(), second.is_leader(), store.lease.holder) == (True, False, "first")


def test_a_release_hands_over_at_once_and_a_standby_releases_nothing(pair):
    clock, store, first, second = pair
    Elector(store, "third", TIMING, clock).release()
    assert store.lease.holder == "first"
    first.release()
    first.step()
    second.step()
    assert (first.is_leader(), second.is_leader()) == (False, True)


@pytest.mark.parametrize("has_rival", [True, False])
def test_a_leader_that_gives_way_leads_again_only_if_nobody_else_does(pair, has_rival):
    clock, _, first, second = pair
    first.give_way()
    assert not first.is_leader()
    first.stand_by()
    led = []
    for _ in range(12):
        for each in (first, second) if has_rival else (first,):
            each.step()
        led.append(first.is_leader())
        clock.advance(2)
    assert (led, second.is_leader()) == ([False] * 10 + [not has_rival] * 2, has_rival)


def test_giving_way_after_the_lease_was_lost_does_not_keep_a_process_from_standing(pair):
    clock, _, first, _ = pair
    clock.advance(20)
    first.stand_by()
    first.give_way()
    clock.advance(20)
    first.step()
    assert first.is_leader()
