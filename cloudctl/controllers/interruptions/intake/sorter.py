"""Deals with each message that needs no plan, and puts the others in the inbox. It makes no call."""

import math
from collections.abc import Callable, Collection

from cloudctl.aws.sqs import Message
from cloudctl.controllers.hints import Hints
from cloudctl.controllers.interruptions.intake.inbox import NODELESS_CAPACITY, Inbox, PendingNotice
from cloudctl.controllers.interruptions.intake.messages import Origin, decode
from cloudctl.controllers.interruptions.notice import EKS_HOOK, Discard, Hint, Notice
from cloudctl.kube.events import Reporter
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.snapshot import Snapshot

FLOOD_SHOWN_FOR = 600.0


class MessageSorter:
    def __init__(
        self, inbox: Inbox, nodes: NodeCache, hints: Hints, reporter: Reporter, accounts: Collection[str]
    ) -> None:
        self._inbox = inbox
        self._nodes = nodes
        self._hints = hints
        self._reporter = reporter
        self._accounts = accounts
        self._dropped_at = -math.inf

    def sort(self, message: Message, at: Snapshot, before_put: Callable[[Notice], None]) -> Notice | None:
        """Returns the notice, if it is new in the inbox."""
        decoded = decode(message.body, Origin(self._accounts, at.scope.region))
        if isinstance(decoded, Discard):
            self._inbox.finish(message, decoded.kind, decoded.fate, reason=decoded.why)
        elif isinstance(decoded, Hint):
            self._pass_on(decoded, message, at)
        elif not self._inbox.renew(decoded.instance_id, message):
            is_ours = any(map(at.scope.covers, self._nodes.claiming(decoded.instance_id)))
            pending = PendingNotice(decoded, message, at.now, is_ours)
            if not self._turn_away(pending, message, at):
                before_put(decoded)
                self._inbox.put(pending)
                return decoded
        return None

    def problems(self, monotonic: float) -> list[Problem]:
        if monotonic > self._dropped_at + FLOOD_SHOWN_FOR:
            return []
        text = (
            f"the queue is flooded: over {NODELESS_CAPACITY:,} hooks name instances that have no Node, so "
            "further ones are deleted and left to time out. Find out who sends to the queue"
        )
        return [Problem(ProblemKind.QUEUE, text, "flood")]

    def _turn_away(self, pending: PendingNotice, message: Message, at: Snapshot) -> bool:
        hook = pending.notice.hook
        if not hook or pending.is_ours:
            return False
        if hook.name == EKS_HOOK and not at.config.interruptions.owns_hook(hook.name):
            self._inbox.finish(message, "scale_in", "not_ours")
        elif not self._inbox.has_room_for_nodeless:
            self._dropped_at = at.monotonic
            self._inbox.finish(message, "scale_in", "dropped")
        else:
            return False
        return True

    def _pass_on(self, hint: Hint, message: Message, at: Snapshot) -> None:
        ours = at.scope.covered(node for each in hint.instance_ids for node in self._nodes.claiming(each))
        for node, (instance_id, _) in ours:
            self._hints.publish(hint.kind, node)
            if maintenance := hint.maintenance:
                text = f"{instance_id}: AWS has scheduled {maintenance}"
                self._reporter.say(node, "MaintenanceScheduled", text, warning=True)
        self._inbox.finish(message, hint.kind, "passed_on" if ours else "not_ours")
