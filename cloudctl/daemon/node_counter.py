"""Counts the Nodes that are ours and those that are skipped, and says what is amiss with them as a whole."""

import math
from collections import Counter
from collections.abc import Mapping

from prometheus_client import Gauge

from cloudctl.controllers.registry import asking_in_vain, enabled_controllers, unanswered_requests
from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.model.provider_id import Skip
from cloudctl.model.scope import same_metadata
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.snapshot import Snapshot

# A count walks every Node, so a large cluster waits a second for each this many before the next.
NODES_PER_SECOND = 5000

_FIXES = {
    "ignored": f"Remove it: kubectl annotate node NODE {IGNORE_ANNOTATION}-",
    "not_selected": "Correct nodeSelector",
    "other_region": "Set aws.region to the Nodes' region",
    "no_provider_id": "Start the kubelets with --cloud-provider=external, and switch initialization on",
}
_OTHER_FIX = (
    "A providerID cannot change. If the machines are EC2 instances, switch off the cloud controller that "
    "set it, switch initialization on, and have the Nodes register again"
)


class NodeCounter:
    def __init__(self, informer: Informer[Node], gauge: Gauge) -> None:
        self._informer = informer
        self._gauge = gauge
        self._has_changed = True
        self._counted_under: object = None  # the config
        self._next_at = -math.inf
        self._demanding: list[Node] = []
        self._problems: list[Problem] = []
        informer.subscribe(self._on_change)

    def problems(self, at: Snapshot) -> list[Problem]:
        """Counts again if something has changed."""
        is_outdated = self._has_changed or self._counted_under is not at.config
        if is_outdated and at.monotonic >= self._next_at and self._informer.synced.is_set():
            self._has_changed, self._counted_under = False, at.config
            nodes = self._informer.cache.all()
            self._next_at = at.monotonic + len(nodes) // NODES_PER_SECOND
            skipped = at.scope.left_out(nodes)
            ours = [node for node in nodes if node.name not in skipped]
            self._export(len(ours), len(skipped))
            self._demanding = asking_in_vain(at.config, at.scope, ours)
            needs_nodes = any(spec.explains == "node" for spec in enabled_controllers(at.config))
            self._problems = [_none_is_ours(skipped)] if skipped and not ours and needs_nodes else []
        # Time alone can show that another installation has left a Node.
        return [*unanswered_requests(at.config, at.scope, self._demanding, at.now), *self._problems]

    def stop(self) -> None:
        self._export(0, 0)

    def _export(self, ours: int, skipped: int) -> None:
        self._gauge.labels("ours").set(ours)
        self._gauge.labels("skipped").set(skipped)

    def _on_change(self, old: Node | None, new: Node | None) -> None:
        if not same_metadata(old, new) or (old and old.retiring) != (new and new.retiring):
            self._has_changed = True


def _none_is_ours(skipped: Mapping[str, Skip]) -> Problem:
    code, number = Counter(skip.code for skip in skipped.values()).most_common(1)[0]
    name = min(name for name, skip in skipped.items() if skip.code == code)
    return Problem(
        ProblemKind.NO_NODES,
        f"no Node is ours, so none is looked after. {number:,} of {len(skipped):,} are skipped like {name}: "
        f"{skipped[name].reason}. {_FIXES.get(code, _OTHER_FIX)}",
    )
