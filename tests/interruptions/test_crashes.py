"""The leader dies before or after each write, or loses its answer. No notice and no hook may be lost."""

import pytest

from cloudctl.model.errors import Unavailable
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, kinds_on, record_of
from tests.retirement.fleet import CLUSTER_TAG

TAKING = ["ReceiveMessage", "patch", "DeleteMessageBatch"]
SPOT = [*TAKING, "eviction", "delete", "patch", "patch"]  # the outcome, and then the release
SCALE_IN = [
    *TAKING,
    "eviction",
    "RecordLifecycleActionHeartbeat",
    "patch",
    "CompleteLifecycleAction",
    "patch",
]
INCOMPLETE = [*TAKING, "eviction", "patch"]
BACK_IN_SERVICE = ["ReceiveMessage", "patch", "DeleteMessageBatch", "patch", "patch"]
TURNS = ["ReceiveMessage", "patch", "DeleteMessageBatch"]
NO_NODE = ["ReceiveMessage", "CompleteLifecycleAction", "DeleteMessageBatch"]


class Killed(BaseException):
    """Nothing in the daemon catches this."""


class Saboteur:
    """Events decide nothing, so a crash at one is a crash beside it."""

    def __init__(self, world, fault, nth, **settings):
        self._world, self._fault, self._nth, self._settings = world, fault, nth, settings
        self.writes = []
        self.struck = False
        given = world.lead(QUIET, **settings).given
        send, call = given.transport.send, given.aws.call

        def send_or_strike(method, path, **options):
            if method == "GET" or path.endswith("/events"):
                return send(method, path, **options)
            kind = "eviction" if path.endswith("/eviction") else method.lower()
            return self._write(kind, lambda: send(method, path, **options))

        def call_or_strike(service, action, *arguments):
            if action.startswith("Describe") or (action == "ReceiveMessage" and not world.queue.bodies()):
                return call(service, action, *arguments)
            # A poll counts only if it brings the message.
            if action == "ReceiveMessage" and action in self.writes:
                return call(service, action, *arguments)
            return self._write(action, lambda: call(service, action, *arguments))

        given.transport.send, given.aws.call = send_or_strike, call_or_strike

    def _write(self, kind, write):
        self.writes.append(kind)
        if len(self.writes) - 1 != self._nth:
            return write()
        self.struck = True
        try:
            if self._fault != "killed before":
                write()
        finally:
            raise Unavailable("the answer was lost") if self._fault == "answer lost" else Killed

    def run_until(self, condition, step=2.0, passes=12):
        for _ in range(passes):
            try:
                self._world.leader.settle()
            except Killed:
                self._world.lead(QUIET, **self._settings)
            if condition():
                return
            self._world.clock.advance(step)
            if self.struck:
                self._world.queue.expire_visibility()
        pytest.fail(f"it did not get there, after {self.writes}")

    def check(self, writes):
        assert self.struck if self._fault else self.writes == writes, self.writes


def at_each_of(writes):
    faults = ("killed before", "killed after", "answer lost")
    cases = [pytest.param(f, n, id=f"{f} {n} {kind}") for n, kind in enumerate(writes) for f in faults]
    return pytest.mark.parametrize(("fault", "nth"), [pytest.param(None, None, id="no fault"), *cases])


@at_each_of(SPOT)
def test_a_warning_is_drained_and_undone(world, fault, nth):
    node = world.add()
    node.add_pod("web", terminationGracePeriodSeconds=300)
    world.add_budget()
    saboteur = Saboteur(world, fault, nth, deleteAtDeadline=True)
    world.spot(node)

    def is_drained():
        assert node.cordoned == node.excluded == bool(kinds_on(node))
        assert node.cordoned or world.queue.bodies()
        return world.evicted() == {"web"} and not world.queue.bodies()

    saboteur.run_until(is_drained, step=3)
    world.stop_evicted_pods()
    saboteur.run_until(lambda: record_of(node).get("outcome") == "drained")
    world.clock.advance(720)
    saboteur.run_until(lambda: not node.cordoned, step=5)
    assert (node.excluded, node.annotations, node.state) == (False, {}, "running")
    saboteur.check(SPOT)


@at_each_of(SCALE_IN)
def test_a_hook_is_completed_after_its_drain(world, fault, nth):
    node = world.add()
    node.add_pod("web")
    saboteur = Saboteur(world, fault, nth)
    hook = world.scale_in(node.instance, timeout=60)
    saboteur.run_until(lambda: world.evicted() == {"web"} and hook.heartbeats and not world.queue.bodies())
    assert (node.cordoned, hook.result) == (True, None)
    world.stop_evicted_pods()
    saboteur.run_until(lambda: '"ended":true' in node.annotations["cloudctl/interruption"])
    assert (hook.result, kinds_on(node)) == ("CONTINUE", ["scale_in"])
    saboteur.check(SCALE_IN)


@at_each_of(NO_NODE)
def test_a_hook_with_no_node_is_completed(world, ec2, fault, nth):
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    saboteur = Saboteur(world, fault, nth)
    hook = world.scale_in(instance, timeout=30)
    saboteur.run_until(lambda: not world.queue.bodies())
    assert hook.result == "CONTINUE"
    saboteur.check(NO_NODE)


@at_each_of(INCOMPLETE)
def test_an_incomplete_drain_is_told(world, node, fault, nth):
    saboteur = Saboteur(world, fault, nth)
    world.spot(node)
    saboteur.run_until(lambda: world.evicted() == {"web"} and not world.queue.bodies())
    world.clock.advance(120)
    saboteur.run_until(lambda: record_of(node).get("outcome") == "incomplete")
    world.leader.settle()
    saboteur.check(INCOMPLETE)


@at_each_of(BACK_IN_SERVICE)
def test_a_node_is_released_after_anothers_hook(world, ec2, fault, nth):
    node = world.add()
    saboteur = Saboteur(world, fault, nth)
    hook = world.scale_in(node.instance, name="ship-logs", action="ReplaceRootVolume", timeout=3600)
    saboteur.run_until(lambda: (record_of(node) or {}).get("outcome") and not world.queue.bodies())
    assert hook.result is None
    ec2.autoscaling.complete(hook.group, hook.name, hook.token, "", "CONTINUE")
    saboteur.run_until(lambda: node.untouched, step=10, passes=20)
    saboteur.check(BACK_IN_SERVICE)


@at_each_of(TURNS)
def test_no_crash_passes_max_rebalancing(world, fault, nth):
    nodes = [world.add(), world.add()]
    saboteur = Saboteur(world, fault, nth, rebalance="cordon", maxRebalancing=1)
    for each in nodes:
        world.send(notices.rebalance, each.instance)
    saboteur.run_until(lambda: not world.queue.bodies())
    assert [each.cordoned for each in nodes].count(True) == 1
    saboteur.check(TURNS)
