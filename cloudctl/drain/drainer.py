"""Evicts the pods of every Node that a controller has handed over, outside any controller's batch."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from cloudctl.drain.attachment_watch import AttachmentWatch
from cloudctl.drain.call_queue import SLOW_AFTER, CallQueue, DrainCall
from cloudctl.drain.lookups import Lookups
from cloudctl.drain.node_drain import RETRY_PERIOD, DrainOwner, DrainTools, NodeDrain
from cloudctl.drain.pod_watch import PodWatch
from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.refusals import Refusals
from cloudctl.drain.steps import next_step
from cloudctl.kube.events import EventRecorder, Reporter
from cloudctl.kube.transport import Transport
from cloudctl.model.node import Node
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import Gates
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.threads import heartbeat

# Drains that are not urgent share this rate for what they repeat, down to once in this period.
RETRIES_PER_SECOND, LONGEST_RETRY_PERIOD = 50, 30.0
# Changes gather for this long, so that a Node is not planned again for each of its pods.
GATHER = 0.03

Spawn = Callable[[str, Callable[[], None]], object]


class Drainer:
    """A Node with two owners drains by the nearer deadline until both let go. An owner is a controller."""

    def __init__(
        self,
        transport: Transport,
        nodes: Informer[Node],
        events: EventRecorder,
        live: LiveConfig,
        gates: Gates,
        clock: Clock,
        acts: bool,
    ) -> None:
        """Unless it `acts`, as in a preview, no drain is ever started."""
        self._transport = transport
        self._events = events
        self._live = live
        self._clock = clock
        self._acts = acts
        self._lock = threading.RLock()
        self._has_work = threading.Event()
        self._calls = CallQueue()
        self._drains: dict[str, NodeDrain] = {}
        self._owners: dict[str, DrainOwner] = {}
        self._spawn: Spawn = lambda name, target: None
        self._is_closed = False
        self._retry_period = RETRY_PERIOD
        self.lookups = Lookups(transport, clock)
        self._refusals = Refusals(transport, clock)
        self._pods = PodWatch(transport, clock, self._plan_soon)
        self._attachments = AttachmentWatch(
            transport, clock, self._plan_soon, lambda run: self._spawn("informer", run)
        )
        readers = self._pods, self._attachments, self.lookups, self._refusals
        self._tools = DrainTools(
            self._lock, transport, live, gates, self._owners, *readers, lambda: self._retry_period
        )
        nodes.subscribe(self._on_node_change)

    def register(self, owner: str, wake: Callable[[Node], None]) -> None:
        """`wake` is called when a drain of this owner waits for something else. It must not block."""
        self._owners[owner] = DrainOwner(wake, Reporter(self._events, owner))

    def start(self, node: Node, owner: str, policy: DrainPolicy) -> None:
        """Also to change the policy. The owner has set the cordon, which the cache may not show yet."""
        with self._lock:
            if (drain := self._drain_of(node)) is None:
                self._end(node.name)
                drain = self._drains[node.name] = NodeDrain(node, self._tools)
                self._pods.follow(node.name)
            drain.note(node)
            drain.policies[owner] = policy
            self._plan_soon(node.name)

    def hold(self, name: str, owner: str) -> None:
        """Nothing is evicted for this owner until the next `start`, which goes on from the same progress."""
        with self._lock:
            if (drain := self._drains.get(name)) and drain.policies.get(owner):
                drain.policies[owner] = None
                self._plan_soon(name)

    def stop(self, name: str, owner: str) -> None:
        with self._lock:
            if (drain := self._drains.get(name)) and owner in drain.policies:
                del drain.policies[owner]
                self._plan_soon(name)
                if not drain.policies:
                    self._end(name)

    def progress(self, node: Node, policy: DrainPolicy) -> DrainProgress:
        """It makes calls only where no drain ever starts, to show what one would find."""
        if not self._acts:
            return self.lookups.afresh(node, DrainProgress(), policy)
        with self._lock:
            return drain.progress if (drain := self._drain_of(node)) else DrainProgress()

    def moved(self, node: Node) -> Mapping[str, str]:
        """As in `DrainProgress`. It never makes a call."""
        with self._lock:
            return drain.progress.moved if (drain := self._drain_of(node)) else {}

    def is_surely_drained(self, node: Node, policy: DrainPolicy) -> bool:
        """Reads afresh, for an owner that is about to end the instance."""
        progress = self.lookups.afresh(node, self.progress(node, policy), policy)
        if next_step(node, progress, policy, self._transport.server_now()).is_drained:
            return True
        self._pods.list(node.name, exact=True)
        with self._lock:
            if drain := self._drain_of(node):
                drain.progress = replace(drain.progress, budgets=progress.budgets)
                self._plan(drain, self._live.snapshot())
                self._has_work.set()
        return False

    def has_backlog(self) -> bool:
        """Whether calls wait for their turn."""
        return bool(self._calls)

    def problems(self) -> list[Problem]:
        text = self._pods.problem
        return [Problem(ProblemKind.KEEPS_FAILING, text, "pods")] if text and self._drains else []

    def list_again(self) -> None:
        """Takes neither watch to be current any longer."""
        self._attachments.stop()
        self._pods.list_again()

    def run(self, stop: threading.Event, spawn: Spawn) -> None:
        """Returns once `close` has been called and the calls in flight have ended."""
        self._spawn = spawn
        spawn("pod watch", partial(self._pods.run, stop))
        while not self._is_closed:
            self._has_work.clear()
            wait = self._plan_due()
            while call := self._take():
                spawn("drain", partial(self._work, call))
            if not self._is_closed:
                self._has_work.wait(min(wait, SLOW_AFTER / 4 if self._calls else 30.0))
            stop.wait(GATHER)
            heartbeat()
        while self._calls.in_flight:
            self._clock.sleep(GATHER)
            heartbeat()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for name in list(self._drains):
                self._end(name)
        self._has_work.set()
        self._pods.stop()

    def step(self) -> bool:
        """As `run`, on the caller's thread and until no call is due. True if it made any."""
        has_called = False
        while True:
            self._plan_due()
            if not (call := self._take()):
                return has_called
            self._work(call)
            has_called = True

    def _work(self, call: DrainCall | None) -> None:
        while call:
            try:
                call.send()
            finally:
                with self._lock:
                    self._calls.done(call)
                    self._plan_soon(call.node)
                    if not self._drains:  # the call may have begun this watch after the last drain's end
                        self._attachments.stop()
            call = self._take()

    def _take(self) -> DrainCall | None:
        with self._lock:
            is_shut = self._is_closed or self._transport.is_held()
            return None if is_shut else self._calls.take(self._clock.monotonic())

    def _drain_of(self, node: Node) -> NodeDrain | None:
        drain = self._drains.get(node.name)
        return drain if drain and drain.node.uid == node.uid else None

    def _plan_soon(self, name: str) -> None:
        with self._lock:
            if drain := self._drains.get(name):
                drain.plan_at = -math.inf
                self._has_work.set()

    def _plan_due(self) -> float:
        """Returns how long until the next plan is due."""
        at = self._live.snapshot()
        with self._lock:
            due = [each for each in self._drains.values() if each.plan_at <= at.monotonic]
            shared = sum(len(each.retry_at) for each in self._drains.values()) / RETRIES_PER_SECOND
            self._retry_period = min(max(RETRY_PERIOD, shared), LONGEST_RETRY_PERIOD)
        for drain in due:
            with self._lock:
                if drain.policies:
                    self._plan(drain, at)
        with self._lock:
            return min((each.plan_at for each in self._drains.values()), default=math.inf) - at.monotonic

    def _plan(self, drain: NodeDrain, at: Snapshot) -> None:
        calls = drain.plan(at)
        self._calls.offer(drain.node.name, calls, drain.deadline, drain.is_urgent)

    def _end(self, name: str) -> None:
        if drain := self._drains.pop(name, None):
            drain.policies.clear()
        self._calls.withdraw(name)
        self._pods.forget(name)
        if not self._drains:
            self._attachments.stop()
            self._refusals.forget()

    def _on_node_change(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and node.name in self._drains:
            with self._lock:
                if drain := self._drain_of(node):
                    drain.note(node)
                    drain.is_deleted = new is None
                    self._plan_soon(node.name)
