import gc
import weakref

import pytest

from cloudctl.runtime import garbage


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
        pytest.param(True, 0, 59, False, id="an old one stays"),
        pytest.param(True, 0, 60, True, id="for a minute"),
    ],
)
def test_cycles_are_freed_on_a_timer(monkeypatch, is_old, in_hand, turns, freed):
    stopped = iter([False] * turns + [True])
    monkeypatch.setattr(garbage, "sleep_or_stop", lambda stop, seconds: next(stopped))
    gc.disable()  # so that no other thread's allocations set off a collection
    try:
        gc.collect(1)
        _batch = [[] for _ in range(in_hand)]
        cycle = Cycle()
        alive = weakref.ref(cycle)
        if is_old:
            gc.collect()
        del cycle
        garbage.collect_periodically(stop=None)
        assert (alive() is None) == freed
    finally:
        gc.enable()
