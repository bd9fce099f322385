"""Turns the program's output into lines that can be compared as sets."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import forked

RELEASED = Path(__file__).with_name("released")


def leaves(value, path=""):
    """Each scalar or empty container, with its path. A list's items share one path, so that it may grow."""
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from leaves(each, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for each in value:
            yield from leaves(each, f"{path}[]")
    else:
        yield path, value


def values(document, prefix):
    return {f"{path} = {json.dumps(value)}" for path, value in leaves(document, prefix)}


def cloudctl(*arguments, **environment):
    return forked.run(arguments, os.environ | environment)


def run_all(lines, **names):
    """Each command line's result. `{name}` in a line stands for one of `names`."""
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda line: cloudctl(*(word.format(**names) for word in line.split())), lines)
        return dict(zip(lines, results, strict=True))
