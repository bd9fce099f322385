"""Who holds the `maxConcurrent` slots, and what else a leader remembers of each retirement.

Counting slots from the Node cache would be wrong: it lags behind our own writes, and it shows records that
kubelets may have forged. So the leader counts them in memory.
"""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cloudctl.controllers.retirement.operation import Operation, saved_operation
from cloudctl.controllers.retirement.stall import Stall
from cloudctl.drain import cordon
from cloudctl.drain.plan import DrainMemory
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node
from cloudctl.model.scope import Scope


@dataclass(frozen=True)
class Progress:
    node: Node
    holds_slot: bool = False
    operation: Operation | None = None  # kept so that it can be reported if the Node is deleted
    failures: int = 0
    retry_at: float = 0.0
    seen_terminated: bool = False
    drain: DrainMemory = field(default_factory=DrainMemory)
    # The pods that have been evicted and are stopping, by UID.
    stopping: frozenset[str] = frozenset()
    stall: Stall = field(default_factory=Stall)
    waits_for_slot: bool = False
    state_reason: str = ""
    stage: tuple[str, str] | None = None


def needs_slot(node: Node) -> bool:
    """Whether the Node still needs its slot: it has an operation in progress, or our cordon.

    A failed Node keeps its cordon. If it gave up its slot, one lasting fault would cordon every Node in turn.
    """
    return RETIREMENT_ANNOTATION in node.annotations or (
        node.unschedulable and cordon.is_held_by(node, cordon.RETIREMENT)
    )


class Slots:
    """By Node name. The worker changes it, and the thread that publishes the status reads it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._progress: dict[str, Progress] = {}

    def inherit(self, nodes: Iterable[Node], scope: Scope, name: str) -> None:
        """Takes over what an earlier leader of the installation `name` left.

        A Node that has left the scope is still out of service. But one outside the selector may be another
        installation's, so there the record must name ours.
        """
        for node in filter(needs_slot, nodes):
            if instance_id := named_instance(node):
                saved = saved_operation(node, instance_id)
                operation = saved if isinstance(saved, Operation) else None
                if scope.selector.matches(node.labels) or (operation and operation.by == name):
                    self.put(node.name, Progress(node, True, operation if scope.covers(node) else None))

    def all(self) -> Mapping[str, Progress]:
        with self._lock:
            return dict(self._progress)

    def put(self, name: str, progress: Progress | None) -> None:
        with self._lock:
            if progress:
                self._progress[name] = progress
            else:
                self._progress.pop(name, None)
