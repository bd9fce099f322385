"""A hook whose instance no providerID names, though a Node could be that instance."""

import pytest

from tests.interruptions.support import QUIET, calls
from tests.retirement.fleet import CLUSTER_TAG, Member


@pytest.fixture
def instance(ec2):
    return ec2.launch(tags={CLUSTER_TAG: "owned"})[0]


def k3s_node(world, instance):
    node = Member(world, world.ec2.describe(instance)["private_dns_name"], instance)
    world.cluster.add_node(node.name, f"k3s://{node.name}")
    node.add_pod("web")
    return node


def test_the_hook_of_a_k3s_node_is_not_completed_under_its_pods(world, instance, logs):
    node = k3s_node(world, instance)
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(12, step=2)
    assert hook.result is None
    assert node.untouched
    (problem,) = world.problems()
    assert f"Node {node.name} could be {instance}" in problem
    assert [each["detail"] for each in logs if each["log_level"] == "warning"] == [problem]


@pytest.mark.parametrize("sign", ["its address", "another domain", "a dead Node's name"])
def test_a_hook_waits_until_the_node_that_could_be_its_instance_is_gone(world, ec2, cluster, instance, sign):
    described = ec2.describe(instance)
    if sign == "its address":
        addresses = [{"type": "InternalIP", "address": described["private_ip"]}]
        node = cluster.add_node("worker", annotations={"cloudctl/ignore": "true"}, addresses=addresses)
    elif sign == "another domain":
        node = cluster.add_node(f"{instance}.corp.example")
    else:
        node = cluster.add_node(described["private_dns_name"], ec2.provider_id(ec2.launch()[0]))
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(6, step=2)
    assert hook.result is None
    cluster.delete_node(node["metadata"]["name"])
    world.run_for(14, step=2)
    assert hook.result == "CONTINUE"
    assert world.problems() == []


def test_a_node_that_is_plainly_another_machine_holds_no_hook(world, ec2, instance):
    k3s_node(world, ec2.launch()[0])
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(3)
    assert hook.result == "CONTINUE"


def test_the_problem_and_the_message_go_once_the_instance_has_ended(world, ec2, cluster, instance):
    cluster.add_node(instance, f"k3s://{instance}")
    world.lead(QUIET)
    world.scale_in(instance)
    world.run_for(3)
    assert world.problems()
    ec2.set_state(instance, "terminated")
    world.run_for(40, step=5)
    assert world.problems() == []
    assert world.queue.bodies() == []


def test_such_a_node_withdraws_a_completion_that_has_not_landed(world, ec2, instance):
    world.lead(QUIET)
    ec2.faults.fail("CompleteLifecycleAction", "InternalFailure")
    hook = world.scale_in(instance)
    world.run_for(3)
    assert calls(ec2, "CompleteLifecycleAction")
    k3s_node(world, instance)
    world.leader.settle()
    ec2.faults.clear()
    world.run_for(20, step=5)
    assert hook.result is None
