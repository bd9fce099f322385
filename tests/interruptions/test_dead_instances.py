"""A hook does not wait for pods that can no longer gain from it."""

import pytest

from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, calls
from tests.retirement.fleet import CLUSTER_TAG


def end(ec2, instance, state, loses_tags=False):
    if loses_tags:
        ec2.remove_tags(instance, CLUSTER_TAG)
    ec2.set_state(instance, state)


@pytest.mark.parametrize("when", ["before the notice", "in mid-drain"])
@pytest.mark.parametrize("death", ["Unknown", "stopped", "terminated", "terminated, with no tags"])
def test_a_dead_nodes_hook_is_completed_within_30_s_though_a_budget_is_shut(world, node, ec2, death, when):
    def die():
        if death == "Unknown":
            world.fall_silent(node)
        else:
            end(ec2, node.instance, death.partition(",")[0], "no tags" in death)

    world.add_budget()
    world.lead(QUIET)
    if when == "before the notice":
        die()
    hook = world.scale_in(node.instance)
    if when == "in mid-drain":
        world.run_for(3)
        assert hook.result is None
        die()
    world.run_for(30)
    assert hook.result == "CONTINUE"
    assert world.evicted() == set()
    assert world.outcomes() == {"incomplete": 1}


def test_a_kubelet_that_is_silent_for_a_moment_keeps_its_hook(world, node, cluster):
    world.add_budget()
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(20, step=5)
    world.fall_silent(node)
    world.run_for(10, step=5)
    cluster.set_ready(node.name, "True")
    world.run_for(30, step=5)
    assert hook.result is None


def test_a_drain_that_goes_well_reads_ec2_once(world, node, ec2):
    world.lead(QUIET)
    world.scale_in(node.instance)
    world.run_for(100, step=10)
    assert len(calls(ec2, "DescribeInstances")) == 1


OWNERS = {
    "its group has our tag": ("terminated", {}, {CLUSTER_TAG: "owned"}, "CONTINUE"),
    "its group is another cluster's": ("terminated", {}, {"kubernetes.io/cluster/other": "owned"}, None),
    "it has another cluster's": (
        "terminated",
        {"kubernetes.io/cluster/other": "x"},
        {CLUSTER_TAG: "x"},
        None,
    ),
    "it still runs": ("running", {}, {CLUSTER_TAG: "owned"}, None),
}


@pytest.mark.parametrize(("state", "tags", "group_tags", "result"), OWNERS.values(), ids=OWNERS)
def test_an_instance_with_neither_node_nor_tag_goes_by_its_group(world, ec2, state, tags, group_tags, result):
    (instance,) = ec2.launch(tags=tags)
    ec2.set_state(instance, state)
    ec2.autoscaling.group_tags["workers"] = {"Name": "workers", **group_tags}
    ec2.autoscaling.short_pages = 1
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(3)
    assert hook.result == result
    assert world.queue.bodies() == []


def test_a_deleted_nodes_word_counts_for_an_instance_that_has_lost_its_tags(world, node, ec2, cluster):
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(3)
    end(ec2, node.instance, "terminated", loses_tags=True)
    cluster.delete_node(node.name)
    world.run_for(3)
    assert hook.result == "CONTINUE"
    assert calls(ec2, "DescribeTags") == []


def test_a_state_change_ends_the_wait_at_once(world, node, ec2):
    world.add_budget()
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(3)
    end(ec2, node.instance, "stopped")
    world.send(notices.state_change, node.instance, "stopped")
    world.run_for(2)
    assert hook.result == "CONTINUE"
