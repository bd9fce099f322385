"""Which Nodes are ours: providerIDs, nodeSelector and cloudctl/ignore."""

import pytest

from cloudctl.model.node import Node
from cloudctl.model.scope import Scope
from cloudctl.model.selector import Selector
from tests.lifecycle.support import SHUTDOWN, held, names

ID = "i-0123456789abcdef0"
SKIPPED = {
    f"aws:///us-west-2a/{ID}": "other_region",
    f"aws:///us-east-10a/{ID}": "other_region",
    f"aws:///us-gov-east-1a/{ID}": "other_region",
    "aws:///us-west-2b/abc/fargate-ip-10-0-1-5.us-west-2.compute.internal": "fargate",
    f"eks-hybrid:///us-east-1/cluster/{ID}": "not_ec2",
    f"kwok-aws:///us-east-1a/{ID}": "not_ec2",
    "k3s://name": "not_ec2",
    f"k3s://{ID}": "not_ec2",
    f"gce://project/zone/{ID}": "not_ec2",
    "vol-0123456789abcdef0": "not_ec2",
    "aws://": "not_ec2",
    "aws:///us-east-1a/i-FakeNodeXYZ": "invalid_instance_id",
    "i-*": "invalid_instance_id",
    f"{ID}0": "invalid_instance_id",
    f"{ID}\n": "invalid_instance_id",
    "": "no_provider_id",
}


def instance_of(provider_id):
    return Scope(Selector.parse(""), "us-east-1", "", 0).instance_of(Node("a", "1", provider_id=provider_id))


@pytest.mark.parametrize(
    ("provider_id", "instance", "zone"),
    [
        (f"aws:///us-east-1a/{ID}", ID, "us-east-1a"),
        (f"aws:////{ID}", ID, ""),
        (f"aws:///{ID}", ID, ""),
        (f"aws://us-east-1a/{ID}", ID, "us-east-1a"),
        (ID, ID, ""),
        ("aws:///us-east-1a/i-0123abcd", "i-0123abcd", "us-east-1a"),
        (f"aws:///us-east-1-bos-1a/{ID}", ID, "us-east-1-bos-1a"),
        (f"aws:///us-east-1-wl1-bos-wlz-1/{ID}", ID, "us-east-1-wl1-bos-wlz-1"),
    ],
)
def test_provider_ids_that_name_an_instance(provider_id, instance, zone):
    assert instance_of(provider_id) == (instance, zone)


@pytest.mark.parametrize(("provider_id", "code"), SKIPPED.items())
def test_provider_ids_that_are_skipped(provider_id, code):
    assert instance_of(provider_id).code == code


def test_skipped_nodes_are_never_sent_to_ec2_or_deleted(start, witness, cluster, ec2):
    for number, provider_id in enumerate(SKIPPED):
        cluster.add_node(f"n{number}", provider_id, ready="Unknown")
    start(maxMissingDeletions="100%").run_for(60, step=15)
    assert len(names(cluster)) == len(SKIPPED)
    assert [call.resource_ids for call in ec2.calls if not call.is_sts] == [(witness,)]
    assert cluster.events() == []


def test_a_node_is_checked_once_it_gets_its_provider_id(start, cluster, ec2):
    (instance,) = ec2.launch()
    ec2.set_state(instance, "terminated")
    cluster.add_node("a", ready="Unknown")
    rig = start().settle()
    cluster.patch_node("a", {"spec": {"providerID": ec2.provider_id(instance)}})
    rig.settle()
    assert names(cluster) == set()


def test_unselected_and_ignored_nodes_are_left_until_that_changes(start, add, cluster, ec2):
    ours, ignore = {"pool": "ours"}, {"cloudctl/ignore": "true"}
    add("other", "terminated")
    add("ignored", "terminated", labels=ours, annotations=ignore)
    add("tainted", ready="True", taints=[{"key": SHUTDOWN, "effect": "NoSchedule"}])
    rig = start({"nodeSelector": "pool=ours"}).run_for(10)
    assert (names(cluster), ec2.count()) == ({"other", "ignored", "tainted"}, 0)
    assert SHUTDOWN in cluster.taints("tainted")

    cluster.patch_node("other", {"metadata": {"labels": ours}})
    cluster.patch_node("ignored", {"metadata": {"annotations": None}})
    rig.settle()
    assert names(cluster) == {"tainted"}


def test_ignoring_a_held_node_ends_its_checks(start, add, cluster, ec2):
    add("a", None)
    rig = start().settle()
    assert held(rig) == {"no_ready_nodes": 1}
    cluster.patch_node("a", {"metadata": {"annotations": {"cloudctl/ignore": "true"}}})
    ec2.clear_calls()
    rig.run_for(10)
    assert (held(rig), ec2.count()) == ({}, 0)
