"""Stores the waits, and makes the calls that follow from them. Each intent is saved before its call."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.controllers.retirement import successors
from cloudctl.controllers.retirement.autoscaler import is_drain_ahead, shield_edits
from cloudctl.controllers.retirement.facts import Retirement
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.matching import GroupCensus
from cloudctl.controllers.retirement.phases.awaiting_replacement import WaitPlan
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.step import BEGIN_SURGE, Step
from cloudctl.controllers.retirement.surge import has_surged
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.usable import ready_daemon_sets, repelling_taints
from cloudctl.controllers.retirement.waits import GroupAtStart, Wait, Waits, is_newcomer, new_wait
from cloudctl.kube.informers import Informers
from cloudctl.kube.node_cache import named_instance
from cloudctl.kube.nodes import NodeApi
from cloudctl.kube.pods import PodApi
from cloudctl.model.errors import (
    ApiError,
    Conflict,
    Invalid,
    NotFound,
    Unavailable,
    UnreadableState,
    WriteRefused,
)
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.model.pool import labelled_pool

MAX_PARKED = 200


class WaitWriter:
    def __init__(
        self,
        informers: Informers,
        node_api: NodeApi,
        pods: PodApi,
        ec2: Ec2,
        calls: GroupCalls,
        replacements: Replacements,
        journal: Journal,
    ) -> None:
        self._informer = informers.nodes
        self._nodes = informers.node_cache
        self._node_api = node_api
        self._pods = pods
        self._ec2 = ec2
        self._calls = calls
        self._replacements = replacements
        self._journal = journal

    def store(self, it: Retirement, step: Step, pods: Sequence[Pod] | None) -> None:
        """It is saved before the step, so that no crash can leave a retirement that waits for nothing.

        With no `pods`, the retirement is under way already.
        """
        if not it.is_replaced:
            # Another's wait says so, and may end first. Without a record, this Node would then get a wait.
            self._change(lambda waits: waits if waits.of(it.node.uid) else waits.without([it.node.uid]))
            return
        nodes, operation = self._nodes.all(), it.progress.operation
        if pods is None and operation:
            # A Node that has joined since the start may be the replacement.
            nodes = [each for each in nodes if each.created <= operation.started]
        wait = new_wait(it.node, it.instance_id, str(it.pool), nodes, it.at.now)
        if pods is None or has_surged(it):
            self._change(lambda waits: waits.completed_by(wait))
            return
        is_surge = step.action is BEGIN_SURGE
        wait = replace(
            wait,
            cause=step.save.cause or "" if step.save else "",
            taints=repelling_taints(it.node),
            daemon_sets=ready_daemon_sets(pods),
            workloads=() if is_surge else successors.moved_workloads(self._pods, pods),
            launching=it.group.launching if it.group else "",
            is_surge=is_surge,
        )

        def begun(waits: Waits) -> Waits:
            whole = replace(wait, group=self._group_at_start(it, nodes, waits.without([wait.uid])))
            is_asked_again = is_requested(it.node) or it.roll.stop is None
            return (waits.with_stop(whole.roll, None) if is_asked_again else waits).plus(whole)

        self._change(begun)

    def _group_at_start(self, it: Retirement, nodes: Sequence[Node], others: Waits) -> GroupAtStart | None:
        """Each control-plane Node often has a group of its own, so those go by their roles."""
        if not (group := it.group) or not it.member or it.node.is_control_plane:
            return None
        census = GroupCensus(group, {each for each in group.members if self._nodes.claiming(each)})
        # Those have yet to prove usable, and their waits stand for them.
        awaited = census.awaiting(others)
        new = {
            named_instance(node) or "" for node in nodes if any(is_newcomer(node, w, others) for w in awaited)
        }
        label = it.settings.pool_label
        parked = [
            node.uid
            for node in (nodes if group.has_warm_pool else ())
            if named_instance(node) not in group.members and (node.unschedulable or not node.is_ready)
            if labelled_pool(node, label) == labelled_pool(it.node, label)
        ]
        short = max(0, census.short(others, new))
        return GroupAtStart(group.name, group.desired, short, it.member.weight, tuple(parked[:MAX_PARKED]))

    def enter_standby(self, it: Retirement) -> None:
        assert it.wait
        uid, now, earlier = it.wait.uid, it.at.now, it.wait.standby_at
        self._change(lambda waits: waits.edited(uid, standby_at=now, timed_from=now))
        try:
            self._calls.enter_standby(it.wait.roll, it.instance_id)
        except Unavailable:
            raise
        except (ApiError, WriteRefused):  # this call has not landed
            if earlier is None:
                self._change(lambda waits: waits.edited(uid, standby_at=None))
            raise

    def begin_drain(self, it: Retirement, pods: Sequence[Pod]) -> None:
        """The pods may have changed since the surge began."""
        if it.wait and not it.wait.is_draining:
            moved = successors.moved_workloads(self._pods, pods)
            self._change(lambda waits: waits.edited(it.node.uid, is_draining=True, workloads=moved))

    def reboot(self, it: Retirement) -> None:
        """A second call would reboot again, so one that may have landed counts as made."""
        now = it.at.now
        try:
            self._change(lambda waits: waits.with_reboot(it.instance_id, now, now))
            with suppress(Unavailable):
                self._ec2.reboot(it.instance_id)
        except (ApiError, WriteRefused):
            self._change(lambda waits: waits.with_reboot(it.instance_id, None, now))
            raise

    def forget_request(self, it: Retirement) -> None:
        """So that the next request for this Node counts as asking again. A cancel must not depend on it."""
        uid = it.node.uid

        def without_it(waits: Waits) -> Waits:
            for roll, stop in waits.stops.items():
                if stop.asked and uid in stop.asked:
                    waits = waits.with_stop(roll, replace(stop, asked=tuple(set(stop.asked) - {uid})))
            return waits

        if (known := self._replacements.last_read()) != without_it(known):
            with suppress(ApiError, UnreadableState):
                self._change(without_it)

    def save_given_up(self) -> None:
        """Each read takes the requests into account, so nothing waits for this."""
        with suppress(ApiError, UnreadableState, WriteRefused):
            for wait, asker in self._replacements.save_given_up():
                self._journal.continued(wait, asker)

    def apply(self, planned: WaitPlan) -> None:
        wait, stop = planned.wait, planned.stop
        if stop and stop.asked is not None:
            stop = replace(stop, asked=tuple(node.uid for node in self._nodes.all() if is_requested(node)))

        def change(waits: Waits) -> Waits:
            before = waits.of(wait.uid)
            if before and not wait.replacement and (lost := self._nodes.get(before.replacement)):
                waits = waits.not_using(lost)
            waits = waits.edited(wait.uid, **planned.edits)
            waits = waits.using(planned.replacement, wait) if planned.replacement else waits
            waits = waits.with_stop(wait.roll, stop) if stop else waits
            waits = waits.proving(wait.roll, planned.proves) if planned.proves else waits
            return waits.without([wait.uid]) if planned.is_over else waits

        if planned.edits or planned.is_over:
            self._change(change)
            self._journal.wait_changed(planned)
        if planned.call == "exit_standby":
            self._exit_standby(planned)
        # A watch that is down may hide the instance's Node.
        elif planned.call == "discard" and not self._informer.problem:
            self._discard(wait)
        if wait.is_surge and not planned.is_undone and is_drain_ahead(self._nodes.get(wait.node)):
            for node in planned.candidates:
                with suppress(Conflict, NotFound):  # the next look sees to it
                    self.shield(node, True)

    def shield(self, node: Node, shields: bool) -> Node:
        edits = shield_edits(node, shields)
        return self._node_api.update(node, annotations=edits) if edits else node

    def _discard(self, wait: Wait) -> None:
        """Auto Scaling ignores termination protection, with which someone may keep it to find the fault."""
        if not self._ec2.is_termination_protected(wait.discard):
            with suppress(Invalid):  # a read lagged, and it is ending already
                self._calls.terminate(wait.discard)
                self._journal.discarded(wait)

    def _exit_standby(self, planned: WaitPlan) -> None:
        wait = planned.wait
        try:
            self._calls.exit_standby(wait.roll, wait.instance_id)
        except Unavailable:
            raise
        except (ApiError, WriteRefused):  # this call has not landed
            if "is_exiting" in planned.edits:
                self._change(lambda waits: waits.edited(wait.uid, is_exiting=False))
            raise

    def _change(self, change: Callable[[Waits], Waits]) -> None:
        existing = {node.uid for node in self._nodes.all()}
        self._replacements.change(lambda waits: change(waits).with_over_only(existing))
