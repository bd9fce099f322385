"""Takes one step of a retirement. After a crash between any two writes, the plan can go on from there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from cloudctl.aws.ec2 import Ec2
from cloudctl.controllers.retirement.batch import Turn
from cloudctl.controllers.retirement.operation import Operation
from cloudctl.controllers.retirement.plan import (
    ERASING,
    Action,
    RetirementPlan,
    drain_of,
    failure,
    in_doubt,
    is_in_doubt,
    with_refusals,
)
from cloudctl.drain.cordon import RETIREMENT, set_cordon
from cloudctl.drain.evictions import evict
from cloudctl.drain.plan import blocking_pods
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import ApiError, Conflict, Denied, Invalid, NotFound, Unavailable, WriteRefused
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node
from cloudctl.runtime.snapshot import Snapshot

_EVENT_REASONS: dict[Action, str] = {
    "begin": "RetirementStarted",
    "cordon": "RetirementCordoned",
    "terminate": "TerminatingInstance",
    "follow": "TerminatingInstance",
    "finish": "RetirementSucceeded",
    "fail": "RetirementFailed",
    "withdraw": "RetirementWithdrawn",
    "erase": "RetirementRecordErased",
}

# Is told of a terminate call that has or may have landed, before any write that could still fail.
OnCall = Callable[[Operation, str], None]


@contextmanager
def _deletion_as_conflict() -> Iterator[None]:
    """Lifecycle often deletes a Node just before our last write to it. That is no cause for a warning."""
    try:
        yield
    except NotFound as error:
        raise Conflict("the Node has been deleted") from error


class Steps:
    def __init__(
        self,
        nodes: NodeCache,
        node_api: NodeApi,
        pods: PodApi,
        ec2: Ec2,
        reporter: Reporter,
        server_now: Callable[[], float],
    ) -> None:
        self._nodes = nodes
        self._node_api = node_api
        self._pods = pods
        self._ec2 = ec2
        self._reporter = reporter
        self._server_now = server_now

    def take(self, turn: Turn, at: Snapshot, on_call: OnCall) -> RetirementPlan:
        """Returns the plan as it turned out."""
        node, instance_id, plan = turn[:3]
        if plan.action == "evict" and (step := plan.drain):
            refusals = evict(self._pods, node, step.evict, self._reporter, step.memory.refusals)
            plan = with_refusals(plan, step, refusals)
        elif plan.action == "terminate":
            node, plan = self._terminate(turn, at, on_call)
        with _deletion_as_conflict():
            self._write(node, plan, at.now)
        if plan.refused:
            self._reporter.say(node, "RetirementRefused", plan.reason, warning=True)
        elif plan.action in _EVENT_REASONS:
            reason, warning = _EVENT_REASONS[plan.action], plan.action in ("fail", "erase")
            message = plan.reason if instance_id in plan.reason else f"{instance_id}: {plan.reason}"
            self._reporter.say(node, reason, message, warning=warning, occasion=node.resource_version)
        return plan

    def report_deletion(self, node: Node, instance_id: str, action: Action) -> None:
        self._reporter.say(node, _EVENT_REASONS[action], f"{instance_id}: the Node is gone")

    def _terminate(self, turn: Turn, at: Snapshot, on_call: OnCall) -> tuple[Node, RetirementPlan]:
        node, instance_id, plan, progress = turn[:4]
        operation = progress.operation
        assert operation, "only a drained Node is terminated"
        # Since the batch was read, the steps of other Nodes may have evicted a pod onto this one.
        has_rival = any(each.name != node.name for each in self._nodes.claiming(instance_id))
        drain = drain_of(operation, progress.drain, at.config.retirement)
        if has_rival or blocking_pods(node, self._pods.on_node(node.name), drain, at.now):
            raise Conflict("a pod or another Node has arrived since the decision")
        # This write fails if the Node has changed, as by a withdrawal. Once it has landed, a withdrawal finds
        # it and knows that it may be too late.
        now = self._server_now()
        calling = replace(operation, called=now)
        noted = {RETIREMENT_ANNOTATION: calling.dumps()}
        with _deletion_as_conflict():
            node = self._node_api.set_retiring(
                node, in_doubt(instance_id).condition, noted, now, disrupts=True
            )
        try:
            self._ec2.terminate(instance_id)
        except (Denied, Invalid) as error:
            # An earlier call may still have landed, so that one's time is put back.
            if is_in_doubt(operation, at.now):
                return node, replace(in_doubt(instance_id), save=operation)
            return node, failure(f"EC2 refused to terminate {instance_id}: {error}")
        except Unavailable as error:
            if not is_in_doubt(operation, at.now):  # an outage must not fill the history with retries
                on_call(calling, f"{plan.reason}; EC2 gave no clear answer: {error}")
            raise
        except (ApiError, WriteRefused):
            if not is_in_doubt(operation, at.now):  # no call has landed
                self._node_api.set_retiring(
                    node, turn.node.retiring, {RETIREMENT_ANNOTATION: operation.dumps()}, now
                )
            raise
        on_call(calling, plan.reason)
        return node, plan

    def _write(self, node: Node, plan: RetirementPlan, now: float) -> None:
        annotations: dict[str, str | None] = {}
        if plan.save:
            annotations[RETIREMENT_ANNOTATION] = plan.save.dumps()
        elif plan.action in ERASING and RETIREMENT_ANNOTATION in node.annotations:
            annotations[RETIREMENT_ANNOTATION] = None

        api, patched = self._node_api, None
        if plan.action in ("begin", "cordon", "withdraw"):
            patched = set_cordon(api, node, RETIREMENT, plan.action != "withdraw", annotations)
        if patched and plan.condition != patched.retiring:
            # The step has been taken and must get its Event, so a conflict here is left to the next pass.
            with suppress(Conflict):
                api.set_retiring(patched, plan.condition, {}, now)
        elif not patched and plan.condition != node.retiring:
            api.set_retiring(node, plan.condition, annotations, now)
        elif not patched and annotations:
            api.update(node, annotations=annotations)
