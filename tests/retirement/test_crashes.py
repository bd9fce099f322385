"""A fault at each write of a retirement. Events decide nothing, so a crash at one is a crash beside it."""

import pytest

from cloudctl.model.errors import Unavailable
from cloudctl.model.timestamps import parse_time
from tests.retirement.fleet import config
from tests.retirement.rolls import awaited

SUCCESS = [
    *("state", "state"),  # the ConfigMap, and the wait for the replacement
    *("node", "status"),  # the cordon and the label for load balancers
    "status",  # the wait for those
    *("status", "eviction", "status"),  # which the budget refuses
    *("eviction", "status"),
    *("eviction", "status"),  # of the critical pod
    "status",  # the wait for the volume
    *("status", "terminate", "status"),
    "state",  # the start of replacementTimeout
    *("status", "delete"),
]
FAILURE_AND_WITHDRAWAL = [
    *("state", "state", "node", "status"),
    *("status", "terminate", "status"),
    *("node", "status", "state"),
]
DELAY = 10


class Killed(BaseException):
    """Nothing in the daemon catches this."""


class Saboteur:
    """Kills the leader before or after its nth write, or loses that write's answer and lets it live."""

    def __init__(self, rig, fault, nth, **retirement):
        self._rig, self._fault, self._nth = rig, fault, nth
        self._config = config(**retirement)
        self.writes = []
        self.struck = False
        self.leader = rig(self._config)
        transport, ec2 = self.leader.given.transport, self.leader.given.ec2
        send, terminate = transport.send, ec2.terminate

        def send_or_strike(method, path, **options):
            if method == "GET" or path.endswith("/events"):
                return send(method, path, **options)
            last = path.rpartition("/")[2].removeprefix("cloudctl.")
            kind = (
                last if last in ("state", "status", "eviction") else "node" if method == "PATCH" else "delete"
            )
            return self._write(kind, lambda: send(method, path, **options))

        transport.send = send_or_strike
        ec2.terminate = lambda instance_id: self._write("terminate", lambda: terminate(instance_id))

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

    def next_pass(self):
        try:
            self.leader.clock.advance(15)
            self.leader.settle()
        except Killed:
            self.leader = self._rig(self._config, clock=self.leader.clock)


def at_each_of(writes):
    faults = ("killed before", "killed after", "answer lost")
    cases = [pytest.param(f, n, id=f"{f} {n} {kind}") for n, kind in enumerate(writes) for f in faults]
    return pytest.mark.parametrize(("fault", "nth"), [pytest.param(None, None, id="no fault"), *cases])


@at_each_of(SUCCESS)
def test_the_retirement_finishes(rig, fleet, cluster, ec2, fault, nth):
    node = fleet.add(asked=True)
    node.add_pod("web")
    node.add_pod("dns", priorityClassName="system-cluster-critical")
    node.attach("pv-1")
    fleet.add_budget()
    ec2.faults.slow_termination = True
    saboteur = Saboteur(rig, fault, nth, loadBalancerDelay=f"{DELAY}s")
    starts, stopped, is_attached, slow_polls = set(), [], True, 0
    for _ in range(20):
        saboteur.next_pass()
        if node.node is None:
            break
        starts.add((node.record or {}).get("startedAt"))
        assert node.cordoned == node.excluded
        if is_attached:
            assert node.terminate_calls == 0
        if evicted := fleet.evicted():
            assert (node.state, node.cordoned) == ("running", True)
            assert (
                saboteur.leader.given.transport.server_now() >= parse_time(node.record["startedAt"]) + DELAY
            )
            stopped.append(evicted)
            fleet.stop_evicted_pods()
        elif node.reason == "Draining" and "disruption budget" in node.message:
            fleet.allow(2)
        elif is_attached and node.reason == "Draining" and "volume pv-1" in node.message:
            node.detach("pv-1")
            is_attached = False
        if node.state == "shutting-down" and (slow_polls := slow_polls + 1) == 3:
            ec2.set_state(node.instance, "terminated")
        if node.reason == "Terminated":
            cluster.set_ready(node.name, "Unknown")
    assert (node.node, node.state, node.terminate_calls) == (None, "terminated", 1)
    assert (len(starts - {None}), stopped) == (1, [{"web"}, {"dns"}])
    assert cluster.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName=" + node.name)["items"] == []
    assert awaited(saboteur.leader) == [node.name]
    assert saboteur.struck if fault else saboteur.writes == SUCCESS, " ".join(saboteur.writes)


@at_each_of(FAILURE_AND_WITHDRAWAL)
def test_a_failure_and_a_withdrawal_leave_no_trace(rig, fleet, ec2, fault, nth):
    node = fleet.add(asked=True)
    ec2.faults.fail("TerminateInstances", "UnauthorizedOperation")
    saboteur = Saboteur(rig, fault, nth)
    for _ in range(10):  # a call that may have landed is in doubt for six of them
        saboteur.next_pass()
        if node.reason == "Failed":
            break
    assert (node.reason, node.record) == ("Failed", None)
    node.withdraw()
    saboteur.next_pass()
    saboteur.next_pass()
    assert (node.reason, node.annotations, node.state) == (None, {}, "running")
    assert (node.cordoned, node.excluded) == (False, False)
    assert awaited(saboteur.leader) == []
    assert saboteur.struck if fault else saboteur.writes == FAILURE_AND_WITHDRAWAL
