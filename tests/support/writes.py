"""Counts this process's writes to the API server, so that the rig need not ask whether anything has changed.

The counts say nothing once a test has started a process, or has given up on a write that may yet land.
"""

import re
import subprocess
from collections import defaultdict
from itertools import count

from urllib3 import HTTPConnectionPool

from benchmarks.support.etcd import Etcd
from tests.support import direct_kube
from tests.support.forked import Forked

_RESOURCE = re.compile(r"/(?:api|apis/[^/]+)/v[^/]+/(?:namespaces/[^/]+/(?!status|finalize))?(\w+)")


class Writes:
    def __init__(self, monkeypatch):
        self.are_all_seen = True
        self._latest, self._numbers = defaultdict(int), count(1)
        for owner, name in ((HTTPConnectionPool, "urlopen"), (direct_kube, "exchange")):
            monkeypatch.setattr(owner, name, self._counting(getattr(owner, name)))
        for owner, name in ((subprocess.Popen, "__init__"), (Forked, "__init__"), (Etcd, "delete")):
            monkeypatch.setattr(owner, name, self._losing_count(getattr(owner, name)))

    def latest(self, path):
        """A number that changes with each write to this kind of object."""
        return self._latest[_RESOURCE.search(path)[1]]

    def _counting(self, send):
        def counted(over, method, url, *arguments, **options):
            if method == "GET" or not (resource := _RESOURCE.search(url)):
                return send(over, method, url, *arguments, **options)
            try:
                return send(over, method, url, *arguments, **options)
            except BaseException:
                self.are_all_seen = False
                raise
            finally:
                self._latest[resource[1]] = next(self._numbers)

        return counted

    def _losing_count(self, function):
        def unseen(*arguments, **options):
            self.are_all_seen = False
            return function(*arguments, **options)

        return unseen
