"""EC2 as it really answers: both forms of "gone", dead zones, unlisted errors, slow reads and lag."""

import pytest

from cloudctl.model.node import Node
from tests.lifecycle.support import held, names


def cache_not_ready(leader, ec2, instances):
    """Nodes that only the leader's cache holds, until its next `sync`. Their names sort first."""
    for each in instances:
        leader.nodes.put(Node(f"a-{each}", each, provider_id=ec2.provider_id(each), ready="Unknown"))
    leader.queue_all("lifecycle")


@pytest.mark.ec2("moto")
def test_a_node_whose_expired_instance_is_left_out_is_deleted(start, witness, add, cluster, ec2):
    add("alive")
    ec2.expire(add("expired"))
    ec2.faults.leave_out_unknown = True
    leader = start().run_for(25)
    assert names(cluster) == {"alive", "expired"}
    leader.run_for(5)
    assert names(cluster) == {"alive"}
    assert [call for call in ec2.calls if call.error] == []


def test_left_out_is_held_by_the_same_guards(start, witness, add, cluster, ec2):
    ec2.faults.leave_out_unknown = True
    add("reporting", None, "False")
    add("control-plane", None, labels={"node-role.kubernetes.io/control-plane": ""})
    add("capped", None)
    everyone = names(cluster)
    assert held(start(old=False).run_for(60, step=15)) == {}
    leader = start(maxMissingDeletions=0).run_for(60, step=15)
    assert held(leader) == {"kubelet_reporting": 1, "control_plane": 1, "cap": 1}
    assert names(cluster) == everyone


@pytest.mark.parametrize("fault", ["wrong_account", "empty_answers"])
def test_an_answer_that_leaves_every_instance_out_deletes_nothing(start, witness, add, cluster, ec2, fault):
    add("alive")
    leader = start(maxMissingDeletions="100%")
    ec2.faults.leave_out_unknown = True
    setattr(ec2.faults, fault, True)
    assert (held(leader.run_for(90, step=15)), names(cluster)) == ({"wrong_account": 1}, {"alive"})


def test_a_dead_zone_does_not_keep_the_dead_nodes_of_another(start, add, cluster, ec2):
    for number in range(10):
        add(f"terminated-{number}", "terminated")
    unreachable = ec2.launch(240, zone="us-east-1c")
    ec2.faults.fail("*", "Unavailable", resources=unreachable)
    leader = start()
    leader.loops["lifecycle"].queue.done(leader.loops["lifecycle"].queue.take(10))
    cache_not_ready(leader, ec2, unreachable)
    leader.work()
    assert names(cluster) == set()
    assert ec2.count() == 2


def test_ready_nodes_in_a_dead_zone_hold_a_deletion_only_if_too_few_others_answer(start, add, cluster, ec2):
    add("gone", None)
    (unreachable,) = ec2.launch(zone="us-east-1c")
    cluster.add_node("in-dead-zone", ec2.provider_id(unreachable))
    ec2.faults.fail("*", "Unavailable", resources=unreachable)
    add("witness", ready="True")
    leader = start().run_for(90, step=15)
    assert "gone" in names(cluster)
    add("second-witness", ready="True")
    leader.run_for(90, step=15)  # the backoff, and then confirmPeriod
    assert "gone" not in names(cluster)


def test_an_unlisted_400_for_one_instance_fails_only_that_one(start, add, cluster, ec2):
    instances = [add(f"n{number}", "terminated") for number in range(10)]
    ec2.faults.fail("DescribeInstances", "SomethingNew", resources=instances[4])
    start().settle()
    assert names(cluster) == {"n4"}


def test_instances_refused_for_good_do_not_starve_those_behind_them(start, add, cluster, ec2):
    instances = [add(f"n{number}", "terminated") for number in range(6)]
    ec2.faults.fail("DescribeInstances", "SomethingNew", resources=instances[:4])
    start().run_for(5, step=1)
    assert names(cluster) == {"n0", "n1", "n2", "n3"}


@pytest.mark.parametrize(
    ("not_ready", "seconds_a_read"),
    [pytest.param(2000, 1.5, id="many Nodes"), pytest.param(1, 9, id="few Nodes on a very slow EC2")],
)
def test_slow_rounds_confirm_all_the_same(start, witness, add, cluster, ec2, not_ready, seconds_a_read):
    instance = add("gone", None)
    leader = start()
    cache_not_ready(leader, ec2, ec2.launch(not_ready))
    ec2.faults.before_call = lambda _: leader.clock.advance(seconds_a_read)
    began = leader.clock.monotonic()
    while cluster.node("gone"):
        assert leader.clock.monotonic() - began < 200
        if not leader.work():
            leader.clock.advance(1)
    assert sum(bool(call.error) for call in ec2.calls if instance in call.resource_ids) >= 4


def test_a_state_that_lags_only_delays_the_deletion(start, add, cluster, ec2):
    ec2.faults.state_lag = 3600
    add("a", "terminated")
    leader = start().run_for(60, step=15)
    assert names(cluster) == {"a"}
    ec2.faults.state_lag = 0
    leader.run_for(5)
    assert names(cluster) == set()
