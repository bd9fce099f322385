"""What the stored waits ask for. These outlast whatever set them off."""

from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.waits import Waits
from cloudctl.model.node import Node

FAILED_REPLACEMENT = "failed_replacement"


def find_in(waits: Waits, node: Node, instance_id: str) -> Iterator[Trigger]:
    for wait in waits.waits:
        if wait.discard == instance_id:
            yield Trigger(
                f"it failed to replace {wait.node}, and its group would now launch something else",
                FAILED_REPLACEMENT,
                heeds_cluster_breaker=False,
                heeds_pool_breaker=False,
                is_replaced=False,
            )
        # Undoing a surge would grow the group, so only an operator's own request can be taken back.
        is_standing = wait.standby_at is not None and not (wait.is_dropped or wait.is_exiting)
        if wait.uid == node.uid and is_standing and wait.cause != "operator":
            yield Trigger("its replacement has been launched", wait.cause, heeds_pool_breaker=False)
