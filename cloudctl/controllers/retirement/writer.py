"""Takes one step of a retirement. After a crash between any two writes, the plan can go on from there."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from cloudctl.aws.ec2 import Ec2
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.phases.failed import failure
from cloudctl.controllers.retirement.phases.terminating import in_doubt
from cloudctl.controllers.retirement.progress import ProgressByNode
from cloudctl.controllers.retirement.replacements import Replacements, Waits, new_wait
from cloudctl.controllers.retirement.step import BEGIN, TERMINATE, Step
from cloudctl.controllers.retirement.triggers.operator import is_forced
from cloudctl.drain.cordon import RETIREMENT, set_cordon
from cloudctl.drain.drainer import Drainer
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.errors import ApiError, Conflict, Denied, Invalid, NotFound, Unavailable, WriteRefused
from cloudctl.model.node import RETIREMENT_ANNOTATION, Node

OWNER = "retirement"  # of its drains


@contextmanager
def _deletion_as_conflict() -> Iterator[None]:
    """Lifecycle often deletes a Node just before our last write to it. That is no cause for a warning."""
    try:
        yield
    except NotFound as error:
        raise Conflict("the Node has been deleted") from error


class RetirementWriter:
    def __init__(
        self,
        nodes: NodeCache,
        node_api: NodeApi,
        drainer: Drainer,
        ec2: Ec2,
        replacements: Replacements,
        progress: ProgressByNode,
        reporter: Reporter,
        journal: Journal,
        server_now: Callable[[], float],
    ) -> None:
        self._nodes = nodes
        self._node_api = node_api
        self._drainer = drainer
        self._ec2 = ec2
        self._replacements = replacements
        self._progress = progress
        self._reporter = reporter
        self._journal = journal
        self._server_now = server_now

    def check_start(self, it: Retirement) -> None:
        """A queued Node's pods are read seldom. Raises Conflict if one is protected by now."""
        if not is_forced(it.node) and self._drainer.lookups.contents(it.node).protections:
            self._progress.put(it.node.name, replace(it.progress, unprotected_until=-math.inf))
            raise Conflict("a protected pod has arrived since the decision")

    def store_wait(self, it: Retirement, step: Step) -> None:
        """It is saved before the step, so that no crash can leave a retirement that waits for nothing."""
        nodes = self._nodes.all()
        if operation := it.progress.operation:
            # A Node that has joined since the start may be the replacement.
            nodes = [each for each in nodes if each.created <= operation.started]
        wait = new_wait(it.node, it.instance_id, str(it.pool), nodes, it.at.now)
        begins = step.action is BEGIN and it.slot != "held"
        self._change_waits(lambda waits: waits.plus(wait) if begins else waits.completed_by(wait))

    def end_wait(self, planned: WaitPlan) -> None:
        self._change_waits(lambda waits: waits.without([planned.wait.uid], planned.replacement))
        if planned.replacement:
            self._journal.replaced(planned)

    def _change_waits(self, change: Callable[[Waits], Waits]) -> None:
        existing = {node.uid for node in self._nodes.all()}
        self._replacements.change(lambda waits: change(waits).with_over_only(existing))

    def take(self, it: Retirement, step: Step) -> Step:
        """Returns the step as it turned out."""
        node = it.node
        if step.policy:
            self._drainer.start(node, OWNER, step.policy)
        if step.action is TERMINATE:
            node, step = self._terminate(it, step)
        with _deletion_as_conflict():
            self._write(node, step, it.at.now)
        self._journal.step_taken(it, node, step)
        return step

    def _terminate(self, it: Retirement, step: Step) -> tuple[Node, Step]:
        node, instance_id, operation = it.node, it.instance_id, it.progress.operation
        assert operation, "only a Node that has an operation is terminated"
        assert step.policy, "only a drained Node is terminated"
        # The watch may be behind, and a pod that another Node lost may have landed on this one.
        has_rival = any(each.name != node.name for each in self._nodes.claiming(instance_id))
        if has_rival or not self._drainer.is_surely_drained(node, step.policy):
            raise Conflict("a pod or another Node has arrived since the decision")
        # This write fails if the Node has changed, as by a withdrawal. Once it has landed, a withdrawal finds
        # it and knows that it may be too late.
        now, is_repeat = self._server_now(), operation.is_in_doubt(it.at.now)
        calling = replace(operation, called=now)
        noted = {RETIREMENT_ANNOTATION: calling.dumps()}
        with _deletion_as_conflict():
            node = self._node_api.set_retiring(
                node, in_doubt(instance_id).condition, noted, now, disrupts=True
            )

        def may_have_landed(reason: str) -> None:
            """This comes before any write that could still fail."""
            self._progress.put(node.name, replace(it.progress, operation=calling))
            self._journal.called(it, reason)

        try:
            self._ec2.terminate(instance_id)
        except (Denied, Invalid) as error:
            # An earlier call may still have landed, so that one's time is put back.
            if is_repeat:
                return node, replace(in_doubt(instance_id), save=operation)
            return node, failure(f"EC2 refused to terminate {instance_id}: {error}")
        except Unavailable as error:
            if not is_repeat:  # an outage must not fill the history with retries
                may_have_landed(f"{step.reason}; EC2 gave no clear answer: {error}")
            raise
        except (ApiError, WriteRefused):
            if not is_repeat:  # no call has landed
                self._node_api.set_retiring(
                    node, it.node.retiring, {RETIREMENT_ANNOTATION: operation.dumps()}, now
                )
            raise
        may_have_landed(step.reason)
        return node, step

    def _write(self, node: Node, step: Step, now: float) -> None:
        action = step.action
        annotations: dict[str, str | None] = {}
        if step.save:
            annotations[RETIREMENT_ANNOTATION] = step.save.dumps()
        elif action and action.erases_record and RETIREMENT_ANNOTATION in node.annotations:
            annotations[RETIREMENT_ANNOTATION] = None

        api, patched = self._node_api, None
        if action and action.cordons is not None:
            patched = set_cordon(api, node, RETIREMENT, action.cordons, annotations, self._reporter)
        if patched and step.condition != patched.retiring:
            # The step has been taken and must get its Event, so a conflict here is left to the next pass.
            with suppress(Conflict):
                api.set_retiring(patched, step.condition, {}, now)
        elif not patched and step.condition != node.retiring:
            api.set_retiring(node, step.condition, annotations, now)
        elif not patched and annotations:
            api.update(node, annotations=annotations)
