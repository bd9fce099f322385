"""`scheduledEvents`"""

import math
from collections.abc import Iterator

from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.triggers import status_checks
from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger

CAUSE = "maintenance"


def find(signs: Signs) -> Iterator[Trigger]:
    settings = signs.at.config.retirement
    if settings.scheduled_events and (event := signs.health.event if signs.health else signs.event):
        lead_time = settings.scheduled_events_lead_time
        yield Trigger(
            f"AWS has scheduled {event.code} for {event.not_before}",
            CAUSE,
            due=event.starts - lead_time if event.starts and lead_time else 0.0,
            is_scheduled=True,
            # A whole drain must still fit between the window's opening and the maintenance.
            can_wait_until=event.starts - settings.drain_timeout if event.starts else -math.inf,
            heeds_pool_breaker=False,
        )


def presumed(operation: Operation, settings: RetirementConfig) -> Trigger | None:
    """An instance that EC2 does not show has no health to read, so an operation begun for that stands."""
    if settings.reads_health and any(map(operation.may_be_for, (CAUSE, status_checks.CAUSE))):
        return Trigger("AWS may have scheduled maintenance", CAUSE, heeds_pool_breaker=False)
    return None
