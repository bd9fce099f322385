"""Takes one step of a retirement. After a crash between any two writes, the plan can go on from there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from cloudctl.controllers.retirement.asker import has_overtaken_cancel
from cloudctl.controllers.retirement.autoscaler import shield_edits
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.phases.failed import failure
from cloudctl.controllers.retirement.phases.terminating import in_doubt
from cloudctl.controllers.retirement.progress import ProgressByNode
from cloudctl.controllers.retirement.start_checks import PROTECTED, StartChecks
from cloudctl.controllers.retirement.step import (
    BEGIN_SURGE,
    COMPLETE_HOOKS,
    DRAIN,
    ENTER_STANDBY,
    REBOOT,
    TERMINATE,
    WITHDRAW,
    Step,
)
from cloudctl.controllers.retirement.termination import Terminator
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.wait_writer import WaitWriter
from cloudctl.drain import cordon
from cloudctl.drain.cordon import RETIREMENT, set_cordon
from cloudctl.drain.drainer import Drainer
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.kube.nodes import NodeApi
from cloudctl.model.errors import ApiError, Conflict, Denied, Invalid, NotFound, Unavailable, WriteRefused
from cloudctl.model.node import REQUEST_ANNOTATION, RETIREMENT_ANNOTATION, Node
from cloudctl.model.pod import Pod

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
        checks: StartChecks,
        waits: WaitWriter,
        terminator: Terminator,
        progress: ProgressByNode,
        reporter: Reporter,
        journal: Journal,
        server_now: Callable[[], float],
    ) -> None:
        self._nodes = nodes
        self._node_api = node_api
        self._drainer = drainer
        self._checks = checks
        self._waits = waits
        self._terminator = terminator
        self._progress = progress
        self._reporter = reporter
        self._journal = journal
        self._server_now = server_now

    def take(self, it: Retirement, step: Step, stores_wait: bool) -> Step:
        """Returns the step as it turned out."""
        node, pods = it.node, None
        if step.begins or step.action is DRAIN:
            contents = self._drainer.lookups.contents(node)
            if stopped := self._checks.failed(it, step, contents):
                self._progress.put(node.name, stopped)
                raise Conflict("a last read has found what the plan did not know")
            pods = contents.pods
        if stores_wait:
            self._waits.store(
                it, step, None if cordon.is_held_by(node, RETIREMENT) and it.slot == "held" else pods
            )
        if step.policy:
            self._drainer.start(node, OWNER, step.policy)
        if step.action is TERMINATE:
            node, step = self._terminate(it, step)
        else:
            step = self._call(it, step, pods or ())
        with _deletion_as_conflict():
            self._write(node, step, it.at.now)
        self._journal.step_taken(it, node, step)
        return step

    def _call(self, it: Retirement, step: Step, pods: Sequence[Pod]) -> Step:
        """What comes before the step's write to the Node."""
        if step.action is DRAIN:
            self._waits.begin_drain(it, pods)
        elif step.action is COMPLETE_HOOKS:
            for hook in self._terminator.complete_hooks(it):
                self._journal.hook_completed(it, hook)
        elif step.action is WITHDRAW and not is_requested(it.node):
            self._waits.forget_request(it)
        elif step.action is ENTER_STANDBY or step.action is REBOOT:
            is_repeat = it.wait is not None and it.wait.standby_at is not None
            try:
                (self._waits.reboot if step.action is REBOOT else self._waits.enter_standby)(it)
            except (Denied, Invalid) as error:
                if is_repeat:  # the first call may have landed after all
                    raise
                return failure(f"{error}; the Node was not drained")
            # The Node's write may yet fail, and the call must be in the history all the same.
            self._journal.step_taken(it, it.node, step)
            return replace(step, action=None)
        return step

    def _terminate(self, it: Retirement, step: Step) -> tuple[Node, Step]:
        node, instance_id, operation = it.node, it.instance_id, it.progress.operation
        assert operation, "only a Node that has an operation is terminated"
        assert step.policy, "only a drained Node is terminated"
        # The watch may be behind, and a pod that another Node lost may have landed on this one.
        has_rival = any(each.name != node.name for each in self._nodes.claiming(instance_id))
        if has_rival or not self._drainer.is_surely_drained(node, step.policy):
            raise Conflict("a pod or another Node has arrived since the decision")
        service, call = self._terminator.call_for(it)
        if call is None:
            return node, failure(f"{instance_id} {PROTECTED}")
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
            call()
        except (Denied, Invalid) as error:
            # An earlier call may still have landed, so that one's time is put back.
            if is_repeat:
                return node, replace(in_doubt(instance_id), save=operation)
            return node, failure(f"{service} refused to terminate {instance_id}: {error}")
        except Unavailable as error:
            if not is_repeat:  # an outage must not fill the history with retries
                may_have_landed(f"{step.reason}; {service} gave no clear answer: {error}")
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

        is_request_over = action is WITHDRAW and not is_requested(node)
        if REQUEST_ANNOTATION in node.annotations and (is_request_over or has_overtaken_cancel(node)):
            annotations[REQUEST_ANNOTATION] = None
        if action is BEGIN_SURGE:
            annotations |= shield_edits(node, True)

        api, patched = self._node_api, None
        if action and action.cordons is not None:
            patched = set_cordon(api, node, RETIREMENT, action.cordons, annotations, self._reporter)
        if patched and step.condition != patched.retiring:
            # The step has been taken and must get its Event, so a conflict here is left to the next pass.
            with suppress(Conflict):
                api.set_retiring(patched, step.condition, {}, now)
        elif not patched and step.condition != node.retiring:
            api.set_retiring(node, step.condition, annotations, now, disrupts=step.begins)
        elif not patched and annotations:
            api.update(node, annotations=annotations)
