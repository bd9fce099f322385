"""A fault at each write of a surge, of its undoing, of a second try and of a reboot."""

import pytest

from cloudctl.model.errors import Unavailable
from tests.retirement.pool import BOOT
from tests.retirement.test_crashes import Killed, at_each_of

TERMINATE = "TerminateInstanceInAutoScalingGroup"
SURGE = [
    *("state", "state", "status"),  # the ConfigMap, the wait and the record
    *("state", "EnterStandby", "status"),
    *("state", "patch"),  # the replacement, and its shield
    *("state", "patch", "status"),  # the workloads and the cordon
    *("eviction", "status"),
    *("status", TERMINATE, "status"),
    *("patch", "patch"),  # the shields come off
    *("CompleteLifecycleAction", "delete", "state"),
]
UNDOING = ["status", "state", "ExitStandby", "patch", "state"]
SECOND_TRY = ["state", "state", TERMINATE, "state"]
REBOOT = ["status", "state", "state", "RebootInstances", "status", "status"]
LOST_REBOOTS = [("killed after", 2), ("killed before", 3)]


class Saboteur:
    """Kills the leader before or after its nth write from now, or loses that write's answer."""

    def __init__(self, pool, fault, nth):
        self._pool, self._fault, self._nth = pool, fault, nth
        self.writes, self.struck = [], False
        given = pool.leader.given
        send, call = given.transport.send, given.aws.call

        def send_or_strike(method, path, **options):
            last = path.rpartition("/")[2].removeprefix("cloudctl.")
            if method == "GET" or last == "events":
                return send(method, path, **options)
            kind = last if last in ("state", "status", "eviction") else method.lower()
            return self._write(kind, lambda: send(method, path, **options))

        def call_or_strike(service, action, *arguments):
            if action.startswith(("Describe", "Get")):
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

    def run_until(self, condition, step=BOOT):
        for _ in range(30):
            try:
                self._pool.run_for(step, step)
            except Killed:
                self._pool.fail_over()
            if condition():
                return
        pytest.fail(f"it did not get there, after {self.writes}: {self._pool.notes()}")

    def check(self, writes):
        assert self.struck if self._fault else self.writes == writes, " ".join(self.writes)


@pytest.fixture
def pool(pool_of):
    return pool_of(1)


@at_each_of(SURGE)
def test_one_replacement_is_launched_and_the_node_serves_until_it_is_usable(pool, fault, nth):
    node = pool.first
    node.add_pod("web")
    pool.ec2.autoscaling.put_hook("workers", "drain", 3600)
    pool.ec2.autoscaling.hooks_fire_in_standby = True
    saboteur = Saboteur(pool.lead(), fault, nth)
    node.ask()

    def is_over():
        if node.node and node.cordoned:
            assert pool.stepped.readiness(pool.new()[0].name) == "True"
        return node.node is None and not pool.awaited() and not pool.new()[0].annotations

    saboteur.run_until(is_over)
    assert len(pool.calls("EnterStandby")) == 1
    assert len(pool.calls(TERMINATE)) == 1
    assert list(pool.group.states().values()) == ["InService"]
    assert len(pool.stepped.kubelets.members()) == 2
    saboteur.check(SURGE)


@at_each_of(UNDOING)
def test_a_cancel_leaves_nothing_in_standby(pool, fault, nth):
    pool.group.publish_image("bad", "never-joins")
    pool.first.ask()
    saboteur = Saboteur(pool.lead().run_for(5), fault, nth)
    pool.first.withdraw()
    saboteur.run_until(lambda: not pool.awaited() and pool.first.untouched)
    assert pool.state_of(pool.first) in ("Pending", "InService")
    assert pool.group.desired == 2
    saboteur.check(UNDOING)
    # A killed leader loses what it has not saved of the history.
    is_told = any("is one larger" in each for each in pool.history("retirement-cancelled"))
    assert is_told or nth == len(UNDOING) - 1


@at_each_of(SECOND_TRY)
def test_a_failed_replacement_is_terminated_once(pool, fault, nth):
    pool.group.publish_image("bad", "never-joins")
    pool.first.ask()
    saboteur = Saboteur(pool.lead(replacementTimeout="1m").run_for(5), fault, nth)
    saboteur.run_until(pool.problems, step=40)
    (failed,) = pool.new()
    pool.group.publish_image("worse", "never-joins")
    saboteur.run_until(lambda: failed.state == "terminated" and pool.problems(), step=40)
    assert len(pool.calls(TERMINATE)) == 1
    assert len(pool.new()) == 1
    saboteur.check(SECOND_TRY)


@at_each_of(REBOOT)
def test_a_node_is_never_rebooted_twice(pool, fault, nth):
    """A leader that dies between its note of the call and the call has used the one reboot up."""
    node = pool.first
    saboteur = Saboteur(pool.lead(notReadyAfter="10s", rebootFirst=True, rebootTimeout="2m"), fault, nth)
    pool.fleet.cluster.set_ready(node.name, "False")
    saboteur.run_until(
        lambda: node.node is None or (node.untouched and pool.stepped.readiness(node.name) == "True")
    )
    is_used_up = (fault, nth) in LOST_REBOOTS
    assert len(pool.calls("RebootInstances")) == (not is_used_up)
    assert node.state == ("terminated" if is_used_up else "running")
    saboteur.check(REBOOT)
