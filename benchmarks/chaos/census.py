"""Counts a daemon's objects by type. It runs inside the daemon, whenever the run has taken the last count."""

import gc
import json
import os
import signal
import sys
import time
from collections import Counter, deque
from functools import _lru_cache_wrapper
from pathlib import Path

BLOCKS = "(allocated blocks)"
# A container can grow while the objects stay the same, as a list of one object does.
ITEMS = "(items in containers)"
_LONGEST_COUNT = 60


def _empty_bounded_stores() -> None:
    """Those cannot leak, and some take over an hour to fill. Resident memory still includes them."""
    for each in gc.get_objects():
        if type(each) is _lru_cache_wrapper and each.cache_info().maxsize is not None:
            each.cache_clear()
        elif type(each) is deque and each.maxlen is not None:
            each.clear()


def count_objects() -> dict[str, int]:
    """The collector does not track strings, numbers or plain tuples, so references are followed to them."""
    gc.unfreeze()  # the collector lists no frozen object, and a cache may hang from one
    _empty_bounded_stores()
    gc.collect()
    blocks, unvisited = sys.getallocatedblocks(), gc.get_objects()
    seen, types, items = set(map(id, unvisited)), Counter[type](), 0
    while unvisited:
        each = unvisited.pop()
        types[kind := type(each)] += 1
        referents = gc.get_referents(each)
        if issubclass(kind, (dict, list, set, deque)):
            if issubclass(kind, dict):
                referents += dict.keys(each)  # it skips keys that are strings
            items += len(referents)
        for referent in referents:
            if id(referent) not in seen:
                seen.add(id(referent))
                unvisited.append(referent)
    counts = Counter({BLOCKS: blocks, ITEMS: items})
    for kind, count in types.items():
        counts[f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")] += count
    return counts


def serve(path: Path) -> None:
    """Counting takes memory and collects garbage, which would change what is measured. So a fork does it."""
    draft = path.with_suffix(".new")
    while True:
        if not path.exists():
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                try:
                    signal.alarm(_LONGEST_COUNT)  # a finalizer may want a lock that another thread held
                    draft.write_text(json.dumps(count_objects()))
                    draft.replace(path)
                finally:
                    os._exit(0)
        time.sleep(1)
