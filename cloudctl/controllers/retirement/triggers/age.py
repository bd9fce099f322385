"""`maxAge`"""

import math
from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import AGE, Signs, Trigger
from cloudctl.model.durations import format_duration
from cloudctl.model.node import Node
from cloudctl.runtime.snapshot import Snapshot

# Every Node comes due some day. Only those that do within this long get a place in the work queue.
NOTICE = 3600.0


def is_near(node: Node, at: Snapshot) -> bool:
    max_age = at.config.retirement.max_age
    return max_age is not None and node.created + max_age <= at.now + NOTICE


def find(signs: Signs) -> Iterator[Trigger]:
    node, at = signs.node, signs.at
    max_age = at.config.retirement.max_age
    if max_age and (is_near(node, at) or at.only_about == node.name) and signs.may_roll:
        due = node.created + max_age
        why = f"it {'is past' if due <= at.now else 'will reach'} maxAge ({format_duration(max_age)})"
        yield Trigger(why, AGE, due, is_scheduled=True, can_wait_until=math.inf, is_roll=True)
