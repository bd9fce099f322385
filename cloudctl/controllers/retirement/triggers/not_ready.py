"""`notReadyAfter`"""

from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger
from cloudctl.model.durations import format_duration


def find(signs: Signs) -> Iterator[Trigger]:
    node, at = signs.node, signs.at
    if (period := at.config.retirement.not_ready_after) and not node.is_ready:
        # A preview has seen nothing yet, so it goes by the stamp.
        stamped = max(node.ready_changed or 0.0, node.created)
        seen_at = stamped if at.is_preview else signs.since.get((node.ready, node.ready_changed), at.now)
        yield Trigger(
            f"the Node has not been Ready for {format_duration(period)}", "not_ready", seen_at + period
        )
