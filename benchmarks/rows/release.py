"""A row for this checkout and for an earlier release, one after the other on the same stage."""

from collections.abc import Callable, Sequence
from itertools import cycle

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Target

SLACK = Target("<=", 1.1)


def beside_release(
    row: Callable[[Bench], list[Figure]], *judged: str, ratio: Target = SLACK, shown: Sequence[str] = ()
) -> Callable[[Bench], list[Figure]]:
    """With `--released`, each of the `judged` figures is held to this `ratio` to the release's."""
    # Whoever goes second finds the servers warm, so they take turns.
    orders = cycle([(False, True), (True, False)])

    def run(bench: Bench) -> list[Figure]:
        if not bench.released:
            return row(bench)
        results = {}
        for is_release in next(orders):
            with bench.running(bench.released if is_release else None):
                results[is_release] = row(bench)
        ours, theirs = ({each.name: each.value for each in results[key]} for key in (False, True))
        return [
            *results[False],
            *(Figure(f"the release: {name}", theirs[name]) for name in (*judged, *shown)),
            *(Figure(f"over the release: {name}", ours[name] / theirs[name], ratio) for name in judged),
            *(Figure(f"over the release: {name}", ours[name] / theirs[name]) for name in shown),
        ]

    return run
