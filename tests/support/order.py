"""The order in which the workers take the test files.

Tests of real processes mostly wait. If they came together, or last, the cores would stand idle.
"""

from itertools import groupby

WAITING_FIXTURES = {"daemon", "spawn", "reacting", "pod", "dripping", "world"}
# The files that wait begin within this share of the run.
SPREAD_OVER = 0.6


def spread_the_waits(items):
    files = [list(tests) for _, tests in groupby(items, key=lambda item: item.path)]
    waiting = [each for each in files if any(WAITING_FIXTURES.intersection(t.fixturenames) for t in each)]
    # Those with no cluster are the quickest, so they even out the end.
    busy = sorted(
        (each for each in files if each not in waiting),
        key=lambda each: -sum("cluster" in test.fixturenames for test in each),
    )
    on_cluster = sum(any("cluster" in test.fixturenames for test in each) for each in busy)
    places = [(SPREAD_OVER * on_cluster * number / len(waiting), each) for number, each in enumerate(waiting)]
    return [
        test for _, each in sorted([*places, *enumerate(busy)], key=lambda pair: pair[0]) for test in each
    ]
