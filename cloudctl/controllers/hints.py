"""Lets one controller tell another that EC2 has news of an instance. A hint proves nothing."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from cloudctl.model.node import Node

Topic = Literal["state_change", "health"]


class Hints:
    def __init__(self) -> None:
        self._handlers: defaultdict[Topic, list[Callable[[Node], None]]] = defaultdict(list)

    def subscribe(self, topic: Topic, handler: Callable[[Node], None]) -> None:
        """Call it before the controllers start. The handler must not block."""
        self._handlers[topic].append(handler)

    def publish(self, topic: Topic, node: Node) -> None:
        for handler in self._handlers.get(topic, ()):
            handler(node)
