"""A retirement waits for its replacement, and the control plane always does."""
# ruff: noqa: F811

import json
import time

import pytest

from cloudctl.model.timestamps import format_time, parse_time
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import ADDED, RECORD, poll
from tests.retirement.rolls import (
    CONTROL_PLANE,
    NODEGROUP,
    STATE,
    awaited,
    ended,
    in_pool,
    status,
    store_waits,
    stored_waits,
)

ETCD = {"node-role.kubernetes.io/etcd": ""}
KOPS = "kops.k8s.io/instancegroup"


def test_by_default_a_pool_with_no_replacement_loses_one_node(lead, fleet):
    nodes = [fleet.add(asked=True) for _ in range(7)]
    poll(lead(), 8)
    assert len(ended(nodes)) == 1


@pytest.mark.parametrize("waits", [False, True], ids=["waitForReplacement off", "on"])
def test_the_control_plane_loses_one_node_until_a_new_one_is_ready(lead, fleet, cluster, waits):
    nodes = [fleet.add(asked=True, labels=CONTROL_PLANE | ETCD) for _ in range(5)]
    settings = {"maxConcurrent": 3, "waitForReplacement": waits}
    leader = poll(lead(**settings))
    (first,) = ended(nodes)
    cluster.delete_node(first.name)
    fleet.add()
    fleet.add(labels=CONTROL_PLANE)
    new = fleet.add(labels=CONTROL_PLANE | ETCD, ready="False")
    poll(leader, 2)
    leader = poll(lead(after=leader, **settings), 2)
    assert ended(nodes) == [first]
    assert all(f"{first.name} has not been replaced" in node.message for node in nodes if node is not first)

    cluster.set_ready(new.name, "True")
    poll(leader, 2)
    assert len(ended(nodes)) == 2


@pytest.mark.parametrize("way", ["--force", "--continue"])
def test_an_operator_can_pass_the_control_planes_wait(lead, fleet, cluster, cloudctl, way):
    first, second, *_ = (fleet.add(asked=not number, labels=CONTROL_PLANE) for number in range(5))
    leader = poll(lead(waitForReplacement=False))
    cluster.delete_node(first.name)
    second.ask()
    poll(leader, 2)
    assert second.reason == "Queued"
    assert "until a new control-plane Node is usable" in status(leader, cloudctl)[0][first.name]
    assert cloudctl("retire", *([second.name] if way == "--force" else []), way).status == 0
    poll(leader, 2)
    assert second.state == "terminated"


def test_with_the_wait_off_the_control_plane_holds_no_worker_up(lead, fleet, cluster):
    first, *_ = (fleet.add(asked=not number, labels=CONTROL_PLANE) for number in range(3))
    leader = poll(lead(waitForReplacement=False))
    cluster.delete_node(first.name)
    workers = [fleet.add(asked=True) for _ in range(2)]
    poll(leader, 3)
    assert ended(workers) == workers
    assert awaited(leader) == [first.name]


def test_a_new_control_plane_node_replaces_no_worker(lead, fleet):
    worker = fleet.add(asked=True)
    leader = poll(lead(waitForReplacement=True))
    fleet.add(labels=CONTROL_PLANE)
    assert awaited(poll(leader)) == [worker.name]


@pytest.mark.parametrize("way", ["a replacement", "--continue"])
def test_a_wait_that_ends_in_mid_drain_stays_ended(lead, fleet, cluster, cloudctl, way):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(waitForReplacement=True)
    fleet.add() if way == "a replacement" else cloudctl("retire", "--continue")
    leader = poll(lead(after=poll(leader), waitForReplacement=True))
    assert node.reason == "Draining"
    # With a replacement, only the moved pod is still awaited.
    assert awaited(leader) == [node.name] * (way == "a replacement")

    fleet.stop_evicted_pods()
    poll(leader)
    cluster.delete_node(node.name)
    following = fleet.add(asked=True)
    poll(leader)
    assert following.state == "terminated"
    assert json.loads(stored_waits(cluster)).get("over", []) == []


def test_a_drain_stands_still_while_the_waits_cannot_be_read(lead, fleet, cluster):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(waitForReplacement=True)
    store_waits(cluster, "{")
    fleet.stop_evicted_pods()
    poll(leader, 2)
    assert node.state == "running"
    assert "is malformed" in node.message
    node.withdraw()
    poll(leader)
    assert node.untouched


def test_nothing_begins_while_its_wait_cannot_be_saved(lead, fleet, cluster, cloudctl):
    store_waits(cluster, '{"version":1}')
    cluster.request("PATCH", STATE, {"immutable": True})
    node, *_ = (fleet.add(asked=not number, labels=CONTROL_PLANE) for number in range(3))
    leader = poll(lead(waitForReplacement=False), 2)
    assert node.untouched
    assert "immutable" in status(leader, cloudctl)[0][node.name]


def test_a_cancel_goes_through_while_the_waits_cannot_be_saved(lead, fleet, cluster):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(waitForReplacement=True)
    cluster.request("PATCH", STATE, {"immutable": True})
    fleet.add()
    node.withdraw()
    poll(leader)
    assert node.untouched


def store_wait_without_roles(cluster, pool, node="gone", uid="6f1c0a52-4d1e-4b0f-9c53-0d6a8e7b2c11"):
    """Exactly as it was stored before waits had roles. Every Node that exists now is too old to end it."""
    nodes = [each["metadata"] for each in cluster.nodes()]
    text = (
        '{"version":1,"waits":[{"node":"NODE","uid":"UID","instanceId":"i-0123456789abcdef0","pool":"POOL",'
        '"since":1700000000.25,"newest":1700000000.0,"known":KNOWN}],"used":{}}'
    )
    known = json.dumps([each["uid"] for each in nodes])
    for blank, value in (("NODE", node), ("UID", uid), ("POOL", pool), ("KNOWN", known)):
        text = text.replace(blank, value)
    store_waits(cluster, text)


def test_a_stored_wait_of_a_worker_goes_on(lead, fleet, cluster):
    fleet.add(labels=CONTROL_PLANE)
    node = fleet.add(asked=True, **in_pool("web"))
    store_wait_without_roles(cluster, f"{NODEGROUP}=web")
    leader = poll(lead(waitForReplacement=True), 2)
    assert node.reason == "Queued"
    fleet.add(**in_pool("web"))
    poll(leader, 2)
    assert node.state == "terminated"


# The pool of the Node that is gone, and the labels that a new Node of that pool has.
FORMER_POOLS = {
    "a group of its own": (f"{KOPS}=control-plane-a", {KOPS: "control-plane-a"}),
    "a pool that workers share": ("the Nodes with no pool", {}),
}


@pytest.mark.parametrize(("pool", "labels"), FORMER_POOLS.values(), ids=FORMER_POOLS)
def test_a_stored_wait_that_may_be_the_control_planes_holds_it(lead, fleet, cluster, pool, labels):
    nodes = [fleet.add(asked=True, labels=CONTROL_PLANE) for _ in range(4)]
    store_wait_without_roles(cluster, pool)
    fleet.add()
    leader = poll(lead(maxConcurrent=3, waitForReplacement=True), 2)
    assert ended(nodes) == []
    fleet.add(labels=CONTROL_PLANE | labels)
    poll(leader, 2)
    assert len(ended(nodes)) == 1


def leave_in_mid_drain(node, now, step="Draining"):
    """Exactly as a leader left it that stored no wait, since `waitForReplacement` was off by default."""
    started, deadline = (format_time(now + each, micro=True) for each in (-60, 540))
    node.annotate(
        RECORD,
        f'{{"version":1,"instanceId":"{node.instance}","step":"{step}","startedAt":"{started}",'
        f'"deadline":"{deadline}","cause":"operator"}}',
    )
    node.annotate(ADDED, '{"version":1,"cordon":true}')
    node.cordon()


@pytest.mark.parametrize("labels", [{}, CONTROL_PLANE], ids=["workers", "the control plane"])
def test_a_drain_that_began_with_no_wait_is_finished_and_gets_one(lead, fleet, cluster, labels):
    first, *others = (fleet.add(asked=True, labels=labels) for _ in range(5))
    leave_in_mid_drain(first, time.time() + 60)  # it began after the others had joined
    settings = {"maxConcurrent": 3, "waitForReplacement": False} if labels else {}
    leader = poll(lead(**settings))
    assert first.state == "terminated"
    cluster.delete_node(first.name)
    poll(leader, 2)
    assert ended(others) == []
    fleet.add(labels=labels)
    poll(leader, 2)
    assert len(ended(others)) == 1


def test_a_node_that_was_terminated_with_no_wait_gets_one(lead, fleet, ec2):
    first, second = fleet.add(asked=True), fleet.add(asked=True)
    leave_in_mid_drain(first, time.time() + 120, "Terminating")
    ec2.set_state(first.instance, "terminated")
    leader = poll(lead(), 2)
    assert awaited(leader) == [first.name]
    assert second.reason == "Queued"


def test_a_stored_wait_gets_the_roles_of_a_node_that_is_still_there(lead, fleet, cluster):
    first, *_ = (fleet.add(asked=not number, labels=CONTROL_PLANE) for number in range(3))
    leave_in_mid_drain(first, time.time())
    store_wait_without_roles(cluster, "the Nodes with no pool", first.name, first.node["metadata"]["uid"])
    lead(waitForReplacement=True)
    (wait,) = json.loads(stored_waits(cluster))["waits"]
    assert wait.get("roles") == ["control-plane"]
    assert wait["since"] == 1700000000.25


def test_a_drain_with_no_stored_wait_takes_a_node_that_has_joined_since_its_start(lead, fleet, cluster):
    node = fleet.add(asked=True)
    node.add_pod("web")
    created = parse_time(node.node["metadata"]["creationTimestamp"])
    node.cordon()
    node.write_record("Draining", format_time(created + 900), startedAt=format_time(created - 1))
    fleet.add()
    leader = poll(lead())
    assert node.reason == "Draining"
    assert awaited(leader) == []
