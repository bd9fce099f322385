"""`unhealthyConditions`"""

from collections.abc import Iterator

from cloudctl.controllers.retirement.triggers.trigger import Signs, Trigger


def find(signs: Signs) -> Iterator[Trigger]:
    for each in signs.at.config.retirement.unhealthy_conditions_of(signs.node):
        what = f"the Node has had {each.type}={each.status}"
        yield signs.lasting(what, "condition", signs.since.get(each), each.after)
