"""Keeps one copy of a value that most Nodes or instances share."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

# `sys.intern` would leak strings on Python 3.12.
shared: Callable[[Any], Any] = lru_cache(maxsize=4096)(lambda value: value)
