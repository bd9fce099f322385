"""`untagOnNodeDelete`, for an instance that no providerID names, though a Node could be that instance."""

import pytest

from tests.tagging.fleet import GRACE, TEAM


@pytest.mark.parametrize("found_by", ["the deletion", "the audit"])
def test_the_tags_stay_until_that_node_is_gone_too(start, fleet, cluster, ec2, logs, found_by):
    instance, lone = fleet.many(2)
    leader = start(untagOnNodeDelete=found_by == "the deletion")
    name = ec2.describe(instance)["private_dns_name"]
    cluster.add_node(name, f"k3s://{name}")
    cluster.delete_node(instance)
    cluster.delete_node(lone)
    leader.settle()
    if found_by == "the audit":
        leader = start(untagOnNodeDelete=True)
        assert leader.run_for(GRACE + 5, step=GRACE).audit()
    assert fleet.tags(lone) == {}
    assert fleet.tags(instance) == TEAM
    (said,) = (each for each in logs if each["event"] == "left as it is")
    assert f"Node {name} could be {instance}" in said["reason"]

    cluster.delete_node(name)
    assert leader.run_for(GRACE + 5, step=GRACE).audit()
    assert fleet.tags(instance) == {}


def test_the_nodes_are_walked_once_for_a_batch_and_only_for_instances_with_no_node(
    start, fleet, cluster, monkeypatch
):
    kept, *leaving = fleet.many(6)
    leader = start(untagOnNodeDelete=True, fromLabels={"app": "App"})
    walks, all_nodes = [], leader.nodes.all

    def walks_in_one_batch():
        leader.sync()
        walks.clear()
        with monkeypatch.context() as patch:
            patch.setattr(leader.nodes, "all", lambda: walks.append(1) or all_nodes())
            assert leader.work()
        return len(walks)

    fleet.label(kept, app="web")
    assert walks_in_one_batch() == 0
    for each in leaving:
        cluster.delete_node(each)
    assert walks_in_one_batch() == 1
    assert fleet.tagged(leaving) == []
