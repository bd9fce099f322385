"""Processes for seeds that run side by side.

A spawned process does not import a package's `__main__`, so what it calls cannot live there.
"""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor


def process_pool(jobs: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    """A pool's workers would otherwise go on with their seeds after a kill."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
