"""Follows the pods of the Nodes that drain.

A watch can select only one Node, and hundreds may drain at once. So each Node's pods are listed once, and a
single watch of all pods, which runs only during drains, brings the changes. Other Nodes' pods are not kept.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from cloudctl.kube.list_watch import KubeListWatch
from cloudctl.kube.pod_records import WirePod
from cloudctl.kube.pods import PODS, PodApi
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, Expired
from cloudctl.model.pod import Pod
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import closed_gate
from cloudctl.runtime.informer import SHORTEST_HEALTHY_WATCH, RecordPage, WatchEvent, in_order
from cloudctl.runtime.threads import heartbeat, sleep_or_stop

log = structlog.get_logger()

# A Spot warning lasts two minutes, so a dead connection must be found well within that.
SILENCE_LIMIT = 25.0
BACKOFF = Backoff(first=0.5, limit=5.0)
# With more Nodes than this, their lists come from the API server's cache, to spare etcd.
FEW_NODES = 10


@dataclass
class _Followed:
    # The watch has passed the changes up to here, so a list must be at least as new.
    since: str
    listed_at: str | None = None
    is_stale: bool = True
    # By UID, each with the position of its last change. None is a pod that has gone.
    pods: dict[str, tuple[Pod | None, str]] = field(default_factory=dict)


class PodWatch:
    def __init__(self, transport: Transport, clock: Clock, on_change: Callable[[str], None]) -> None:
        """`on_change` is given a Node's name."""
        self._api = PodApi(transport, closed_gate)
        self._list_watch = KubeListWatch(transport, PODS, WirePod, SILENCE_LIMIT)
        self._clock = clock
        self._on_change = on_change
        self._lock = threading.Lock()
        self._nodes: dict[str, _Followed] = {}
        self._position = ""  # the first list gives one
        self._began_at = self._last_change = ""
        self._has_position = threading.Event()
        self.problem = ""

    def follow(self, node: str) -> None:
        with self._lock:
            self._nodes.setdefault(node, _Followed(self._last_change))

    def forget(self, node: str) -> None:
        with self._lock:
            self._nodes.pop(node, None)

    def needs_list(self, node: str) -> bool:
        with self._lock:
            return node in self._nodes and self._nodes[node].is_stale

    def pods(self, node: str) -> tuple[Pod, ...] | None:
        """None until they are listed."""
        with self._lock:
            followed = self._nodes.get(node)
            if followed is None or followed.listed_at is None:
                return None
            return tuple(pod for pod, _ in followed.pods.values() if pod)

    def list(self, node: str, exact: bool = False) -> None:
        is_cached = not exact and len(self._nodes) > FEW_NODES
        if not self._store(node, self._api.list_on_node(node, cached=is_cached)):
            self._store(node, self._api.list_on_node(node))

    def list_again(self) -> None:
        """For when the watch may have missed something. What is known stands until then."""
        with self._lock:
            self._lose_position()
            for followed in self._nodes.values():
                followed.since, followed.is_stale = "", True
            names = [*self._nodes]
        for name in names:
            self._on_change(name)

    def run(self, stop: threading.Event) -> None:
        failures = 0
        while not stop.is_set():
            heartbeat()
            if not self._has_position.wait(30.0) or stop.is_set():
                continue
            began = self._clock.monotonic()
            try:
                self._watch()
                has_failed = self._clock.monotonic() < began + SHORTEST_HEALTHY_WATCH
            except ApiError as error:
                has_failed = True
                if not (isinstance(error, Expired) or stop.is_set()):
                    if not self.problem:
                        log.warning("cannot watch pods; will try again", error=str(error))
                    self.problem = f"drains are slow, since pods cannot be watched: {error}"
            failures = failures + 1 if has_failed else 0
            if has_failed and not sleep_or_stop(stop, BACKOFF.jittered(failures - 1)):
                self.list_again()
            with self._lock:
                if not self._nodes:
                    self._lose_position()
                    self.problem = ""

    def stop(self) -> None:
        self._has_position.set()
        self._list_watch.interrupt()

    def _watch(self) -> None:
        for event in self._list_watch.watch(self._position):
            heartbeat()
            self.problem = ""
            if node := self._note(event):
                self._on_change(node)

    def _note(self, event: WatchEvent[Pod]) -> str | None:
        kind, pod, position = event
        with self._lock:
            self._position = position
            if pod is None:
                return None
            self._last_change = position
            followed = self._nodes.get(pod.node)
            if followed is None or in_order(position) <= in_order(followed.listed_at or ""):
                return None
            followed.pods[pod.uid] = pod if kind == "put" else None, position
            return pod.node

    def _store(self, node: str, listed: RecordPage[Pod]) -> bool:
        """False if the list is too old for the watch to go on from."""
        reached = in_order(listed.position)
        with self._lock:
            if (followed := self._nodes.get(node)) is None:
                return True
            if any(reached < in_order(each) for each in (followed.since, self._began_at)):
                return False
            if not self._position:
                self._position = self._began_at = listed.position
                self._has_position.set()
            newer = {uid: each for uid, each in followed.pods.items() if in_order(each[1]) > reached}
            followed.pods = {pod.uid: (pod, listed.position) for pod in listed.records} | newer
            followed.listed_at, followed.is_stale = listed.position, False
            return True

    def _lose_position(self) -> None:
        self._position = self._began_at = self._last_change = ""
        self._has_position.clear()
