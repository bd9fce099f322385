"""`statusChecksAfter`"""

from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger

CAUSE = "status_check"


def find(signs: Signs) -> Iterator[Trigger]:
    period, health = signs.at.config.retirement.status_checks_after, signs.health
    if period and (health.failed_check if health else signs.impaired_since is not None):
        what = f"the instance has failed EC2's {health.failed_check if health else 'status'} check"
        yield signs.lasting(what, CAUSE, signs.impaired_since, period)
