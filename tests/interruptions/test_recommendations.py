"""A rebalance recommendation takes nothing, so it must not cost the cluster its Nodes."""

import pytest

from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, RECORD


def recommend(world, *nodes):
    for each in nodes:
        world.send(notices.rebalance, each.instance)
    world.run_for(1)


def cordoned(nodes):
    return [each for each in nodes if each.cordoned]


@pytest.fixture
def six(world):
    nodes = [world.add() for _ in range(6)]
    for each in nodes:
        each.add_pod(each.instance)
    return nodes


def test_a_cordon_alone_sets_no_label(world, six):
    world.lead(QUIET, rebalance="cordon", maxRebalancing="100%")
    recommend(world, *six)
    assert cordoned(six) == six
    assert [each for each in six if each.excluded] == []
    assert world.evicted() == set()
    world.spot(six[0])
    world.run_for(1)
    assert [each for each in six if each.excluded] == six[:1]


def test_the_label_follows_once_the_config_asks_for_a_drain(world, node):
    world.lead(QUIET, rebalance="cordon")
    recommend(world, node)
    world.lead(QUIET, rebalance="drain").settle()
    assert node.excluded
    assert world.evicted() == {"web"}


@pytest.mark.parametrize("rebalance", ["cordon", "drain"])
def test_only_max_rebalancing_are_held_at_a_time(world, six, rebalance):
    world.lead(QUIET, rebalance=rebalance)
    recommend(world, *six)
    first, second = cordoned(six)
    assert world.evicted() == ({first.instance, second.instance} if rebalance == "drain" else set())
    assert world.queue.bodies() == []
    assert world.counted("rebalance", "deferred") == 4
    waiting = [each for each in six if not each.cordoned]
    world.run_for(20, step=10)
    assert cordoned(waiting) == []
    (message,) = world.said(waiting[0], "RebalanceRecommended")
    assert "interruptions.maxRebalancing is 20%" in message

    world.spot(first)  # it is no longer held on a recommendation alone
    world.run_for(10, step=10)
    assert len(cordoned(waiting)) == 1


def test_a_new_leader_counts_those_that_are_held(world):
    first, second = world.add(), world.add()
    world.lead(QUIET, rebalance="cordon", maxRebalancing=1)
    recommend(world, first)
    world.lead(QUIET, rebalance="cordon", maxRebalancing=1)
    recommend(world, first, second)
    assert world.counted("rebalance", "duplicate") == 1
    assert not second.cordoned


def test_the_cap_holds_while_the_watch_is_behind(world):
    nodes = [world.add(), world.add()]
    leader = world.lead(QUIET, rebalance="cordon", maxRebalancing=1)
    for each in nodes:
        world.send(notices.rebalance, each.instance)
        for _ in range(3):
            leader.work()
    assert cordoned(nodes) == nodes[:1]


def test_one_that_has_waited_too_long_loses_its_turn(world):
    first, second = world.add(), world.add()
    world.lead(QUIET, rebalance="cordon", maxRebalancing=1)
    recommend(world, first)
    world.send(notices.rebalance, second.instance, age=1400)
    world.run_for(200, step=200)
    first.annotate(RECORD, None)
    world.run_for(10, step=10)
    assert cordoned([first, second]) == []


def test_the_cap_never_holds_a_warning_back(world):
    first, second = world.add(), world.add()
    world.lead(QUIET, rebalance="cordon", maxRebalancing=1)
    recommend(world, first, second)
    world.spot(second)
    world.leader.settle()
    assert cordoned([first, second]) == [first, second]


LEFT = {
    "Karpenter's": ({"labels": {"karpenter.sh/nodepool": "default"}}, "Karpenter"),
    "Auto Mode's": ({"labels": {"eks.amazonaws.com/compute-type": "auto"}}, "EKS Auto Mode"),
    "a managed group's": ({"labels": {"eks.amazonaws.com/nodegroup": "spot"}}, "EKS managed node group"),
    "one that opts out": ({"annotations": {"cloudctl/do-not-retire": "true"}}, "cloudctl/do-not-retire"),
}


@pytest.mark.parametrize(("options", "why"), LEFT.values(), ids=LEFT)
def test_some_nodes_are_only_reported_until_aws_takes_them(world, options, why):
    node = world.add(**options)
    node.add_pod("web")
    world.lead(QUIET, rebalance="drain")
    recommend(world, node)
    assert not node.cordoned
    (message,) = world.said(node, "RebalanceRecommended")
    assert why in message
    world.spot(node)
    world.run_for(1)
    assert world.evicted() == {"web"}


def test_protected_pods_stay_until_aws_takes_the_instance(world, node):
    node.add_pod("bare", owner=None)
    node.add_pod("opted-out", annotations={"karpenter.sh/do-not-disrupt": "true"})
    world.lead(QUIET, rebalance="drain", drainTimeout="1m")
    recommend(world, node)
    world.stop_evicted_pods()
    world.run_for(90, step=30)
    assert world.evicted() == set()
    assert "pod default/bare has no controller" in world.interrupted()[node.name]
    assert world.outcomes() == {}
    world.spot(node)
    world.run_for(1)
    assert world.evicted() == {"bare", "opted-out"}
