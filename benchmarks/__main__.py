"""Measures cloudctl against its targets. Exits 1 if one is missed or a row fails."""

import argparse
import compileall
import math
import os
import signal
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path

import cloudctl
from benchmarks.bench import Bench
from benchmarks.isolation import enter_loopback_namespace
from benchmarks.report import FULL_RUNS, Report, RowResult
from benchmarks.rows import ROWS
from cloudctl.model.errors import CloudctlError


def program(text: str) -> Path:
    path = Path(text).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return path


def row_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in ROWS]:
        raise argparse.ArgumentTypeError(f"no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", type=row_names, metavar="ROW,...", help=f"of {', '.join(ROWS)}")
    add("--runs", type=int, default=FULL_RUNS, help="of each row (default: %(default)s)")
    add("--scale", type=float, default=1.0, help="multiplies every size, to try the benchmark out")
    add("--nth", type=program, metavar="PATH", help="the AWS Node Termination Handler")
    add("--peer", type=program, metavar="PATH", help="kube-controller-manager 1.25, with AWS built in")
    add("--upstream", type=program, metavar="PATH", help="aws-cloud-controller-manager")
    add("--released", type=program, metavar="PATH", help="the cloudctl command of an earlier release")
    add("--json", type=Path, default=Path("build/bench.json"), metavar="FILE", help="default: %(default)s")
    options = parser.parse_args()
    if options.runs < 1 or not 0 < options.scale < math.inf:
        parser.error("--runs and --scale must be above zero")
    possible = [name for name, row in ROWS.items() if options.upstream or not row.needs_upstream]
    if impossible := [name for name in options.only or () if name not in possible]:
        parser.error(f"{impossible[0]} needs --upstream")
    options.rows = [name for name in possible if name in (options.only or possible)]
    return options


def run_row(name: str, runs: int, bench: Bench, report: Report) -> None:
    row = ROWS[name]
    result = report.rows[name] = RowResult(row.title, row.note)
    for number in range(1, runs + 1):
        start = time.monotonic()
        try:
            figures = row.run(bench)
        except Exception as error:
            traceback.print_exc()
            result.error = str(error) or repr(error)
            report.save()
            bench.close()  # its stage may be in any state
            return
        result.runs.append(figures)
        report.save()
        headline = f"{figures[0].name}: {figures[0].value:.3g}"
        print(f"{name} {number}/{runs} took {time.monotonic() - start:.0f} s; {headline}", file=sys.stderr)


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers and their files go
    report = Report(options.json, options.scale)
    try:
        if options.peer or options.upstream or options.nth:
            enter_loopback_namespace()
        report.save()
    except (CloudctlError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    # An install has bytecode. A checkout may have none, and would be compiled again at every start.
    compileall.compile_dir(Path(cloudctl.__file__).parent, quiet=1)
    try:
        programs = options.peer, options.upstream, options.nth, options.released
        with closing(Bench(options.scale, *programs)) as bench:
            for name in options.rows:
                run_row(name, options.runs, bench, report)
    except KeyboardInterrupt:
        return 130
    finally:
        print(f"{report.table()}\n\nJSON: {options.json}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
