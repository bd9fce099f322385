"""What a Node asks of retirement, and which installation has answered."""

from cloudctl.controllers.retirement.operation import Operation, saved_operation
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.unserved import Demand, Demands
from cloudctl.kube.node_cache import named_instance
from cloudctl.model.condition_kind import condition_writer
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node


def _demand_on(node: Node) -> Demand | None:
    # An automatic retirement that nobody goes on with can leave a cordon, or an instance in Standby.
    if not (is_requested(node) or RETIREMENT_ANNOTATION in node.annotations):
        return None
    operation = saved_operation(node, named_instance(node) or "")
    if isinstance(operation, Operation):
        return Demand(operation.by or condition_writer(node), operation.deadline)
    return Demand(condition_writer(node))


DEMANDS = Demands(
    _demand_on,
    of_one="is asked to retire",
    of_many="are asked to retire",
    while_off="retirement is off",
    advice="The request stands, and is carried out once retirement covers the Node. To withdraw it: "
    "cloudctl retire NODE --cancel",
)
