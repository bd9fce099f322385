"""`outdatedAfter`"""

import math
from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import OUTDATED, Signs, Trigger


def find(signs: Signs) -> Iterator[Trigger]:
    at, seen = signs.at, signs.difference
    settings = at.config.retirement
    if settings.outdated_after is None or not signs.may_roll:
        return
    if seen:
        why = f"it is outdated: {seen.why}"
        due = seen.since + settings.outdated_after
        if at.is_preview and settings.outdated_after and not signs.has_begun(OUTDATED):
            why, due = signs.lasting(why, OUTDATED, None, settings.outdated_after).why, 0.0
        elif seen.last_seen < due <= at.now:
            # The template may have been changed back since the last scan, so it takes one more.
            due = at.now + settings.scan_period
        yield Trigger(why, OUTDATED, due, is_scheduled=True, can_wait_until=math.inf, is_roll=True)
    elif signs.is_uncompared and signs.operation and signs.operation.cause == OUTDATED:
        # A new leader has not scanned yet, and a read can fail. Neither shows that the Node is current.
        yield Trigger("it was outdated when this began", OUTDATED, can_wait_until=math.inf, is_roll=True)
