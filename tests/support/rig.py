import time
from collections import deque
from contextlib import nullcontext
from dataclasses import replace

from benchmarks.support.etcd import Etcd
from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.intake.receiving import Deleter, Receiver
from cloudctl.controllers.registry import CONTROLLERS
from cloudctl.daemon.connections import Connections
from cloudctl.daemon.publisher import Leader
from cloudctl.daemon.term import Term
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.pods import PODS
from cloudctl.kube.server_clock import ServerClock
from cloudctl.kube.transport import Transport
from cloudctl.runtime.gate import open_gate
from cloudctl.runtime.preview import preview
from cloudctl.runtime.sources import Timer, Watch
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import Supervisor
from cloudctl.state import pausing
from cloudctl.state.documents import Documents, Installation
from cloudctl.state.store import StateStore
from cloudctl.tags.audit import Audit
from tests.support.clock import FakeClock


def as_config(config):
    return config if isinstance(config, Config) else Config.model_validate(config)


def _one_batch(workers):
    """A controller's workers take turns. One that finds nothing for it passes."""
    for _ in range(len(workers)):
        worker = workers[0]
        workers.rotate(-1)
        if taken := worker.step():
            return taken
    return 0


class AdvancedServerClock(ServerClock):
    """The real API server knows nothing of the time that a test has skipped, so its answers are ignored."""

    def now(self):
        return self._clock.now()


class Rig:
    """A leader with no threads, on the real API server and the sandbox's EC2. A new one is a restart.

    Every write calls `gate` just before it is sent, so a gate that raises is a crash at that point.
    """

    def __init__(
        self, control_plane, writes, config, clock=None, gate=open_gate, kubeconfig=None, dry_run=False
    ):
        self.clock = clock or FakeClock()
        self._catch_up = getattr(self.clock, "catch_up", lambda stamp: None)  # the real clock needs none
        if not self.clock.monotonic():  # all that the test has set up is in the past
            self._catch_up(time.time())
        transport = Transport(ClusterRef(kubeconfig or control_plane.daemon_kubeconfig), self.clock)
        transport.server_clock = AdvancedServerClock(self.clock)
        self._connections = connections = Connections(as_config(config), transport, self.clock, Metrics())
        account = connections.identity().account
        connections.find_cluster_name()
        self.documents = Documents(transport, Installation("kube-system", connections.config.name))
        store = StateStore(None if dry_run else self.documents)
        leader = None if dry_run else Leader("rig", False, gate, connections.outboxes.problems)
        self.term = Term(connections, account, store, leader, Supervisor(self.clock, on_death=None))
        self.given, self.live = self.term.given, connections.live
        self.nodes = self.given.informers.node_cache
        self.loops = self.term.manager.loops
        self.audit_source = self.loops["tagging"].sources[1]
        self._crews = [
            deque(replace(worker, linger=0) for worker in loop.workers) for loop in self.loops.values()
        ]
        self._etcd, self._writes, self._listed = Etcd(control_plane), writes, {}
        self._timers = [
            each for loop in self.loops.values() for each in loop.sources if isinstance(each, Timer)
        ]
        sources = [each for loop in self.loops.values() for each in loop.sources]
        self._receivers = [each for each in sources if isinstance(each, Receiver)][:1]
        self._deleters = [each for each in sources if isinstance(each, Deleter)]
        self.follow_pause()
        self.sync()
        for loop in self.loops.values():
            loop.start()

    @property
    def marker_key(self):
        return self.loops["tagging"].driver.controller.reader.markers(self.live.snapshot()).own

    def sync(self):
        """Brings the caches up to date, and wakes the controllers as a watch would."""
        revision = None if self._writes.are_all_seen else self._etcd.revision()
        version = (
            revision,
            self._writes.latest(PODS),
            self._writes.latest("/apis/storage.k8s.io/v1/volumeattachments"),
        )
        if version != self._listed.get(PODS):
            self._listed[PODS] = version
            self.given.drainer.list_again()
        for path, informer in self.given.informers._by_path.items():
            version = revision, self._writes.latest(path)
            # A list would change nothing, unless an object was written or a test has edited the cache.
            if informer.problem or self._listed.get(informer) != (version, informer.cache.all()):
                informer.relist()
                self._listed[informer] = version, informer.cache.all()
                for record in informer.cache.all():
                    self._catch_up(getattr(record, "created", 0))
                    self._catch_up(getattr(record, "ready_changed", None) or 0)

    def follow_pause(self):
        self.term.brake.step(self.term.on_resume)
        return self

    def pause(self, paused=True, **options):
        pausing.request(self.given.transport, self.documents, paused, **options)
        return self.follow_pause()

    def resume(self):
        return self.pause(False)

    def publish(self):
        """Saves the status, the config and the history."""
        self.term.publisher.step()
        return self

    def notify(self):
        """Publishes, gathers the news, and posts what is due."""
        self.publish().term.notifier.step()
        for outbox in self._connections.outboxes.all():
            outbox.step()
        return self

    def queue_all(self, controller):
        """Queues all that the cache holds, as after the first list."""
        for source in self.loops[controller].sources:
            if isinstance(source, Watch):
                source.queue_all()

    def preview(self, controller):
        """What `plan` would say, by Node name."""
        (spec,) = (each for each in CONTROLLERS if each.name == controller)
        read_only = self._connections.dependencies(self.given.account, self.given.informers, self.given.state)
        built, at = spec.build(read_only), self.live.snapshot()
        decisions = preview(controller, built, at, lambda *_: nullcontext(lambda done: None)).decisions()
        return {each.about: each for each in decisions}

    def work(self):
        """One batch for each controller, on the cache as it is. Counts the keys and messages taken."""
        for timer in self._timers:
            timer.poll()
        taken = sum(receiver.step(wait=0) or 0 for receiver in self._receivers)
        taken += sum(map(_one_batch, self._crews))
        taken += self.given.drainer.step()
        for deleter in self._deleters:
            deleter.step()
        while self.given.events.pending():
            self.given.events.step()
        return taken

    def settle(self):
        """Works until no key is ready."""
        self.sync()
        return self._work_off()

    def run_for(self, seconds, step=5.0):
        self.settle()
        end = self.clock.monotonic() + seconds
        while (left := end - self.clock.monotonic()) > 1e-9:
            self.clock.advance(min(step, left))
            self._work_off()
        return self

    def _work_off(self):
        for _ in range(200):
            if not self.work():
                return self
            self.sync()
        raise AssertionError("the controllers are in a hot loop")

    def audit(self):
        """One pass, and the repairs that it asks for. True if the pass was complete."""
        self.sync()
        passes = [
            each.step() for loop in self.loops.values() for each in loop.sources if isinstance(each, Audit)
        ]
        self.settle()
        return all(passes)

    def reload(self, config):
        config = as_config(config)
        self.term.on_reload(self.live.reload(config), config)

    def metric(self, metric, /, **labels):
        return self.given.metrics.registry.get_sample_value(metric, labels) or 0.0
