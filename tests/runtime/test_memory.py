import gc
import weakref
from itertools import count
from types import SimpleNamespace

import pytest

from cloudctl.runtime import memory


class Cycle:
    def __init__(self):
        self.me = self


@pytest.mark.parametrize(
    ("is_old", "in_hand", "turns", "freed"),
    [
        pytest.param(False, 0, 0, False, id="not yet"),
        pytest.param(False, 0, 1, True, id="a new one, after a second"),
        pytest.param(False, 20_000, 9, False, id="not while a large batch is in hand"),
        pytest.param(False, 20_000, 10, True, id="but then after ten seconds"),
        pytest.param(True, 0, 9, False, id="an old one stays"),
        pytest.param(True, 0, 10, True, id="until a full collection"),
    ],
)
def test_cycles_are_freed_on_a_timer(monkeypatch, is_old, in_hand, turns, freed):
    stopped = iter([False] * turns + [True])
    monkeypatch.setattr(memory, "sleep_or_stop", lambda stop, seconds: next(stopped))
    gc.disable()  # so that no other thread's allocations set off a collection
    try:
        gc.collect(1)
        _batch = [[] for _ in range(in_hand)]
        cycle = Cycle()
        alive = weakref.ref(cycle)
        if is_old:
            gc.collect()
        del cycle
        memory.collect_periodically(stop=None)
        assert (alive() is None) == freed
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("cost", "full_at"),
    [
        pytest.param(0.001, list(range(10, 131, 10)), id="a small cluster"),
        pytest.param(0.08, [10, 50, 90, 130], id="a large one"),
        pytest.param(0.5, [10, 70, 130], id="at least once a minute"),
    ],
)
def test_full_collections_come_as_often_as_they_are_cheap(monkeypatch, cost, full_at):
    turns, full = [], []
    monkeypatch.setattr(memory, "sleep_or_stop", lambda *_: turns.append(1) or len(turns) > 130)
    monkeypatch.setattr(memory, "time", SimpleNamespace(thread_time=count(step=cost).__next__))
    monkeypatch.setattr(
        memory.gc, "collect", lambda generation=2: generation == 2 and full.append(len(turns))
    )
    memory.collect_periodically(stop=None)
    assert full == full_at
