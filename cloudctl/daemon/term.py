"""One term as the leader: the caches, the controllers and their threads. A standby has none of these."""

import math
import threading
from collections import Counter
from functools import partial

import structlog

from cloudctl.config.schema import Config
from cloudctl.controllers.registry import CONTROLLERS
from cloudctl.daemon.brake import PauseBrake
from cloudctl.daemon.connections import Connections
from cloudctl.daemon.notifier import Notifier
from cloudctl.daemon.publisher import Leader, Publisher
from cloudctl.kube.informers import Informers
from cloudctl.model.node import Node
from cloudctl.model.provider_id import Skip
from cloudctl.model.scope import same_metadata
from cloudctl.runtime.driver import Driver
from cloudctl.runtime.gate import closed_gate
from cloudctl.runtime.manager import ControlLoop, Manager
from cloudctl.runtime.threads import Supervisor
from cloudctl.state.store import StateStore

log = structlog.get_logger()

EVENT_SENDERS = 2
# These skips suggest a mistake, so they are logged at info. The others are normal.
_SURPRISING = ("invalid_instance_id", "other_region")


class Term:
    def __init__(
        self,
        connections: Connections,
        account: str,
        store: StateStore,
        leader: Leader | None,
        supervisor: Supervisor,
        took_over_at: float = -math.inf,
    ) -> None:
        """With no `leader` it is a dry run."""
        self._live = live = connections.live
        self._supervisor = supervisor
        self._senders: list[threading.Thread] = []
        self._publishing: list[threading.Thread] = []
        self._work_ended = threading.Event()
        gate = leader.gate if leader else closed_gate
        self.brake = PauseBrake(store, live, gate, connections.metrics.paused, connections.history)
        informers = Informers(connections.transport, connections.clock)
        self.given = given = connections.dependencies(
            account, informers, store, self.brake.gates, gate, took_over_at, self._backlog
        )
        drivers = (
            Driver(spec.name, spec.build(given), live, leader is None, spec.is_enabled)
            for spec in CONTROLLERS
            if spec.settings(given.config).is_built
        )
        loops = [ControlLoop(each, live, given.clock, given.metrics) for each in drivers]
        self.manager = Manager(loops, informers.all(), supervisor)
        self.publisher: Publisher | None = None
        self.notifier: Notifier | None = None
        if leader:
            self.publisher = publisher = Publisher(leader, given, live, self.manager, self.brake)
            self.notifier = Notifier(given, connections.outboxes, leader.namespace, lambda: publisher.notes)
        informers.nodes.subscribe(self._on_node_change)

    def start(self) -> None:
        spawn = self._supervisor.spawn
        self._senders = [spawn("events", self.given.events.run) for _ in range(EVENT_SENDERS)]
        # A pause must hold until the last batch has ended, so these two outlast the manager.
        self._publishing = [spawn("pause", lambda: self.brake.run(self._work_ended, self.on_resume))]
        if self.publisher and self.notifier:
            self._publishing.append(spawn("publisher", partial(self.publisher.run, self._work_ended)))
            self._publishing.append(spawn("notifier", partial(self.notifier.run, self._work_ended, spawn)))
        drain = partial(self.given.drainer.run, self.manager.stopping, spawn)
        self.manager.writers.append(spawn("drainer", drain))
        self.manager.start(self.brake.has_read, self._on_synced)
        self.given.aws.prepare("ec2")  # while the API server is busy with the first page

    def on_resume(self) -> None:
        for loop in self.manager.loops.values():
            loop.on_reload()

    def problems(self) -> list[str]:
        """Why it is not ready."""
        return [*self.manager.problems(), self.brake.problem]

    def on_reload(self, before: Config, after: Config) -> None:
        for spec in CONTROLLERS:
            if spec.name in self.manager.loops and spec.settings(before) != spec.settings(after):
                self.manager.loops[spec.name].on_reload()

    def stop(self) -> None:
        self.manager.stop()
        self.given.drainer.close()

    def join(self, timeout: float) -> bool:
        """After `stop`: waits for running batches, their Events and the history. False if time ran out."""
        clock = self.given.clock
        deadline = clock.monotonic() + timeout

        def ended(threads: list[threading.Thread]) -> bool:
            for thread in threads:  # the list may grow while we wait
                thread.join(max(0.0, deadline - clock.monotonic()))
            return not any(thread.is_alive() for thread in threads)

        if not ended(self.manager.writers):
            return False
        self._work_ended.set()
        for _ in self._senders:
            self.given.events.close()
        return ended([*self._senders, *self._publishing])

    def _backlog(self) -> int:
        return sum(queue.backlog() for loop in self.manager.loops.values() for queue in loop.queues)

    def _on_synced(self) -> None:
        nodes = self.given.informers.node_cache.all()
        left_out = self._live.snapshot().scope.left_out(nodes)
        for name, skip in left_out.items():
            _log_skip(name, skip)
        log.info("synced", nodes=len(nodes), skipped=dict(Counter(skip.code for skip in left_out.values())))

    def _on_node_change(self, old: Node | None, new: Node | None) -> None:
        if new and not same_metadata(old, new):
            scope = self._live.snapshot().scope
            skip = scope.instance_of(new)
            if isinstance(skip, Skip) and (old is None or scope.instance_of(old) != skip):
                _log_skip(new.name, skip)


def _log_skip(node: str, skip: Skip) -> None:
    (log.info if skip.code in _SURPRISING else log.debug)("skipped", node=node, reason=skip.reason)
