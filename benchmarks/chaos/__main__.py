"""python -m benchmarks.chaos"""

import argparse
import math
import sys
from functools import partial

from benchmarks.chaos import soak
from benchmarks.chaos.pool import process_pool
from benchmarks.chaos.run import run_seed


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    if not (seeds := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return seeds


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.chaos",
        description="Runs two daemons under faults. See docs/internals/chaos.md.",
    )
    which, length = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    which.add_argument("--seed", type=int, default=1, metavar="N", help="the seed to run (default: 1)")
    which.add_argument("--seeds", type=seed_range, metavar="A-B", help="the seeds to run")
    parser.add_argument(
        "--jobs", type=count, default=1, metavar="N", help="how many seeds run at once (default: 1)"
    )
    length.add_argument(
        "--seconds",
        type=positive_number,
        help="how long the faults last (default: 120, or 360 with the least config)",
    )
    length.add_argument(
        "--soak", type=positive_number, metavar="MINUTES", help="keep one leader, and check for leaks"
    )
    arguments = parser.parse_args()
    seconds = arguments.soak * 60 if arguments.soak else arguments.seconds
    if arguments.soak:
        print(soak.RULE, flush=True)

    seeds, failed = arguments.seeds or [arguments.seed], []
    run = partial(run_seed, seconds=seconds, soaking=bool(arguments.soak))
    with process_pool(arguments.jobs) as pool:
        for result in pool.map(run, seeds) if arguments.jobs > 1 else map(run, seeds):
            print(result, flush=True)
            failed += [result.seed] if result.violations else []
    print(f"{len(seeds) - len(failed)} of {len(seeds)} passed" + (f"; failed: {failed}" if failed else ""))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
