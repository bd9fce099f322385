"""What the history says of a retirement, when a write fails or a kubelet forges one."""

import json

import pytest

from tests.on_call.support import stored
from tests.retirement.fleet import config, poll


def actions(leader, cluster):
    leader.publish()
    return [each["action"] for each in json.loads(stored(cluster, "history")["history.json"])["entries"]]


@pytest.mark.parametrize("deleted_first", [False, True], ids=["seen to end", "deleted first"])
@pytest.mark.parametrize("fault", ["the next write conflicts", "the answer is lost"])
def test_a_terminate_call_is_recorded_whatever_follows(rig, cluster, ec2, fleet, fault, deleted_first):
    node = fleet.add(asked=True)
    leader = rig(config())
    if fault == "the answer is lost":
        ec2.faults.fail("TerminateInstances", "InternalError", after_write=True)
    else:
        ec2.faults.before_call = lambda call: call.action == "TerminateInstances" and node.annotate("x", "y")
    leader.settle()
    assert (node.state, node.record["step"]) == ("terminated", "Draining")
    if deleted_first:
        cluster.set_ready(node.name, "Unknown")
        leader.sync()
        leader.loops["lifecycle"].driver.reconcile([node.name])
        assert node.node is None
    poll(leader, 2)
    ending = ["delete", "retired"] if deleted_first else ["retired"]
    assert actions(leader, cluster) == ["retirement-started", "terminate", *ending]


def test_an_outage_of_terminate_is_recorded_once(rig, cluster, ec2, fleet):
    node = fleet.add(asked=True)
    ec2.faults.fail("TerminateInstances", "InternalError")
    leader = poll(rig(config()), 8)
    assert node.terminate_calls > 5
    assert actions(leader, cluster) == ["retirement-started", "terminate"]


def test_only_a_real_retirement_is_recorded_as_cancelled(rig, cluster, fleet):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = rig(config()).settle()
    node.withdraw()
    leader.settle()
    for _ in range(3):
        node.write_condition("Draining")
        poll(leader)
        assert node.untouched
    assert actions(leader, cluster) == ["retirement-started", "retirement-cancelled"]
