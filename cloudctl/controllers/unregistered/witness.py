"""Whether an instance has ever had a Node. Only an unbroken watch since before its launch can deny that."""

import math
import threading
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from cloudctl.kube.node_cache import named_instance
from cloudctl.model.instance import Instance
from cloudctl.model.node import PROVIDED_IP_ANNOTATION, Node
from cloudctl.model.possible_nodes import clues_only, possible_nodes
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.snapshot import Snapshot

MAX_DEPARTED = 10_000
# EC2's clock and the API server's can differ by this much.
CLOCK_SKEW = 5.0


class Past(NamedTuple):
    """With neither, nobody knows."""

    never_joined: bool = False
    former_node: str = ""


def _may_lose_its_instance(old: Node, new: Node) -> bool:
    """A Node whose providerID names no instance can be known by an address alone."""
    provided = PROVIDED_IP_ANNOTATION
    is_same = old.addresses == new.addresses and old.annotations.get(provided) == new.annotations.get(
        provided
    )
    return not is_same and not named_instance(old)


class Witness:
    """Its times are on the monotonic clock."""

    def __init__(self, informer: Informer[Node], clock: Clock) -> None:
        self._informer = informer
        self._clock = clock
        self._lock = threading.Lock()
        self._departed: deque[tuple[float, Node]] = deque()
        self._since = math.inf

    def start(self) -> None:
        """Call it once the Nodes are listed."""
        self._informer.subscribe(self._on_change)
        self._since = self._clock.monotonic()

    def _on_change(self, old: Node | None, new: Node | None) -> None:
        if old and (new is None or _may_lose_its_instance(old, new)):
            with self._lock:
                self._departed.append((self._clock.monotonic(), clues_only(old)))
                if len(self._departed) > MAX_DEPARTED:
                    self._since = max(self._since, self._departed.popleft()[0])

    def pasts(self, instances: Collection[Instance], at: Snapshot) -> dict[str, Past]:
        """For instances that no Node could be now."""
        with self._lock:
            departed, since = list(self._departed), max(self._since, self._informer.unbroken_since)
        to_server = at.now - at.monotonic
        possible = possible_nodes(instances, (node for _, node in departed)) if instances else {}
        last_left = {node.name: left + to_server for left, node in departed}

        def past_of(instance: Instance) -> Past:
            launched = instance.first_launched
            for node, sign in possible.get(instance.id, ()):
                # Names and addresses are reused, so a Node that left before the launch was another's.
                if sign == "providerID" or last_left[node.name] >= launched - CLOCK_SKEW:
                    return Past(former_node=node.name)
            return Past(never_joined=launched > since + to_server)

        return {each.id: past_of(each) for each in instances}
