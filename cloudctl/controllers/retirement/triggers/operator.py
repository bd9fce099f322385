"""An operator has labelled the Node."""

import math
from collections.abc import Iterator

from cloudctl.controllers.retirement.asker import asker_of
from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger
from cloudctl.model.node import RETIRE_LABEL, Node

# The label's value for `retire --force`. Kubelets cannot set the label, so they cannot force anything.
FORCE = "force"
OPERATOR = "operator"


def find(signs: Signs) -> Iterator[Trigger]:
    if is_requested(signs.node):
        forced = is_forced(signs.node)
        # Retiring a Node that is not Ready takes no capacity away, and is how an operator ends an outage.
        heeds_breakers = signs.node.is_ready and not forced
        yield Trigger(
            asker_of(signs.node).did("asked with --force" if forced else "asked"),
            OPERATOR,
            can_wait_until=-math.inf if forced else math.inf,
            heeds_cluster_breaker=heeds_breakers,
            heeds_pool_breaker=heeds_breakers,
            by_operator=True,
            is_forced=forced,
        )


def is_requested(node: Node) -> bool:
    return node.labels.get(RETIRE_LABEL, "false").lower() not in ("false", "no", "off", "0")


def is_forced(node: Node) -> bool:
    return node.labels.get(RETIRE_LABEL) == FORCE
