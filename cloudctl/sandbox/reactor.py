"""The one thread that steps the groups, the kubelets and their pods."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.kubelets import Kubelets
from cloudctl.sandbox.node_taints import taint_writes
from cloudctl.sandbox.objects import Write
from cloudctl.sandbox.pod_runner import PodRunner

_NODES = "/api/v1/nodes"
_PODS = "/api/v1/pods"
_JOIN_SECONDS = 15


class Reactor:
    """A lost race or an absent API server is left to the next pass. Other errors also go to `on_error`."""

    def __init__(
        self,
        cluster: ClusterAdmin,
        kubelets: Kubelets,
        on_error: Callable[[Exception], object],
        period: float = 0.1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        # Each is called on every pass, to do what has come due.
        self.timers: list[Callable[[], object]] = []
        # Each is shown all pods whenever anything has changed, before any of them is started.
        self.observers: list[Callable[[Sequence[Object]], object]] = []
        self._cluster, self._kubelets, self._pods = cluster, kubelets, PodRunner(cluster, clock)
        self._on_error, self._period = on_error, period
        self._at_rest: object = None
        self._turn = threading.RLock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelets", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(_JOIN_SECONDS)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside, no stand-in acts unless `step` is called."""
        with self._turn:
            yield

    def step(self) -> bool:
        """One pass. Returns whether it found anything to write."""
        with self._turn:
            for timer in self.timers:
                timer()
            self._kubelets.ec2.autoscaling.step()
            # Whole lists cost far more than their versions, and most passes find nothing new.
            seen = (self._kubelets.follow_instances(), self._version(_NODES), self._version(_PODS))
            if seen == self._at_rest and not self._pods.waiting:
                return False
            # Pods are read first, so that a pod on a Node that has just joined is not taken for an orphan.
            pods = self._cluster.request("GET", _PODS)["items"]
            nodes = {each["metadata"]["name"]: each for each in self._cluster.nodes()}
            for observe in self.observers:
                observe(pods)
            own = self._kubelets.own(nodes)
            # Taints and pods follow readiness, so a Node whose readiness changes has its turn next time.
            changes = dict(self._kubelets.writes(nodes))
            own = {name: node for name, node in own.items() if name not in changes}
            writes = [
                *changes.values(),
                *taint_writes(self._cluster, own.values()),
                *self._pods.writes(pods, nodes.keys() | changes.keys(), own, self._kubelets.barren()),
            ]
            self._at_rest = None if writes else seen
            self._attempt(writes)
            return bool(writes)

    def _version(self, collection: str) -> str:
        return str(self._cluster.request("GET", f"{collection}?limit=1")["metadata"]["resourceVersion"])

    def _run(self) -> None:
        while not self._stopping.wait(self._period):
            self._attempt([self.step])

    def _attempt(self, writes: Iterable[Write]) -> None:
        for write in writes:
            if self._stopping.is_set():
                return
            try:
                write()
            except Exception as error:
                if not _passes_by_itself(error):
                    self._on_error(error)


def _passes_by_itself(error: Exception) -> bool:
    return isinstance(error, ClusterError) and (error.status in (0, 404, 409, 429) or error.status >= 500)
