"""The soak tells a leak from a warm-up, and names what leaks."""

import subprocess
import sys

import pytest

from benchmarks.chaos import census, soak
from tests.support.forked import ROOT

FLAT = {soak.MEMORY: 90, soak.THREADS: 20, soak.FILES: 10, census.BLOCKS: 400_000, "str": 100_000}


def findings(measure, added_at, term_at=lambda at: 0, seconds=3600):
    samples = [
        soak.Sample(at, "a", "leader", term_at(at), FLAT | {measure: FLAT.get(measure, 0) + added_at(at)})
        for at in range(0, seconds, 15)
    ]
    return [each.detail for each in soak.judge_growth(samples)]


@pytest.mark.parametrize(
    ("measure", "in_an_hour"),
    [
        (soak.MEMORY, 5),
        (soak.THREADS, 6),
        (soak.FILES, 20),
        (census.BLOCKS, 12_000),
        ("str", 3000),
        ("Node", 150),
    ],
)
def test_only_steady_growth_after_the_warm_up_counts(measure, in_an_hour):
    assert findings(measure, lambda at: min(at, 800) * in_an_hour) == []
    assert findings(measure, lambda at: (at > 2500) * in_an_hour) == []
    (finding,) = findings(measure, lambda at: at / 3600 * in_an_hour)
    assert finding.startswith(f"a as leader: {measure} ")


def test_a_soak_with_no_long_term_proves_nothing():
    too_few = ["a has too few samples in the last term to compare"]
    assert findings("str", lambda at: 0, seconds=100) == too_few
    assert findings("str", lambda at: 0, term_at=lambda at: at // 1000) == too_few
    assert [each.detail for each in soak.judge_growth([])] == ["no leader was sampled"]


HOLDERS = {
    "what the collector does not track": ('leak = {f"key {n}": Leaked() for n in range(300)}', 300),
    "a cache with no bound": ("leak = lru_cache(None)(lambda n: Leaked()); [*map(leak, range(300))]", 300),
    "a cache with a bound": ("kept = lru_cache(1000)(lambda n: Leaked()); [*map(kept, range(300))]", 0),
    "a deque with no bound": ("leak = deque(Leaked() for _ in range(300))", 300),
    "a deque with a bound": ("kept = deque((Leaked() for _ in range(300)), 1000)", 0),
}


@pytest.mark.parametrize(("holder", "count"), HOLDERS.values(), ids=HOLDERS)
def test_what_the_census_counts(holder, count):
    # In a process of its own, since a census of this one would walk all that the other tests have left.
    program = f"""
from collections import deque
from functools import lru_cache
from benchmarks.chaos import census
class Leaked:
    __slots__ = ()
{holder}
print(census.count_objects()["__main__.Leaked"])
"""
    assert int(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) == count
