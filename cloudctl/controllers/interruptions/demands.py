"""What a Node asks of interruptions, and which installation has answered."""

from cloudctl.controllers.interruptions.notice import SPARED_AFTER
from cloudctl.controllers.interruptions.record import InterruptionRecord, record_on
from cloudctl.controllers.interruptions.settings import LONGEST_HOOK
from cloudctl.controllers.unserved import Demand, Demands, writer_of
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.node import INTERRUPTION_ANNOTATION, Node


def _demand_on(node: Node) -> Demand | None:
    if INTERRUPTION_ANNOTATION not in node.annotations:
        return None
    by, record = writer_of(node, INTERRUPTION_ANNOTATION), record_on(node, named_instance(node) or "")
    if not isinstance(record, InterruptionRecord):
        return Demand(by)  # perhaps of a later release
    # The cordon stays while the group holds the instance, which any tool's hook can make last.
    ends = (each.deadline + (LONGEST_HOOK if each.hook else SPARED_AFTER) for each in record.entries)
    return Demand(by, max(ends))


DEMANDS = Demands(
    _demand_on,
    of_one=f"has the annotation {INTERRUPTION_ANNOTATION}",
    of_many=f"have the annotation {INTERRUPTION_ANNOTATION}",
    while_off="interruptions are off",
    advice="Until interruptions cover the Node, nothing drains it or takes its cordon off",
)
