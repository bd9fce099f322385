"""The rule at the centre: "not found" drops an old Node's work, and means "not yet" for a young one."""

import pytest

from tests.tagging.fleet import GRACE, TEAM, complaints, config, dropped

pytestmark = pytest.mark.ec2("moto")

SOURCES = pytest.mark.parametrize("action", ["DescribeInstances", "CreateTags"])
NAMING = pytest.mark.parametrize("names_all", [True, False], ids=["all named", "one named"])


def hide(ec2, instance, action):
    ec2.faults.hide(instance, from_describe=action == "DescribeInstances")


@SOURCES
def test_an_old_node_is_dropped_after_one_try_until_the_audit(action, rig, fleet, ec2, logs):
    instance = fleet.one()
    hide(ec2, instance, action)
    leader = rig(config())
    leader.clock.advance(GRACE)
    leader.run_for(900, step=300)
    assert (ec2.count(action), dropped(leader), complaints(logs)) == (1, 1, [])
    assert leader.metric("workqueue_retries_total", name="tagging") == 0

    ec2.faults.reveal(instance)
    assert leader.audit()
    assert fleet.tags(instance) == TEAM


@SOURCES
def test_a_young_node_is_requeued_with_backoff_until_it_works(action, start, fleet, ec2, logs):
    instance = fleet.one()
    hide(ec2, instance, action)
    leader = start()
    assert ec2.count(action) == 1
    leader.run_for(1, step=1)
    assert ec2.count(action) == 2
    leader.run_for(20, step=1)
    assert 4 <= ec2.count(action) <= 7

    ec2.faults.reveal(instance)
    leader.run_for(15)
    assert (fleet.tags(instance), dropped(leader), complaints(logs)) == (TEAM, 0, [])
    assert leader.metric("cloudctl_node_tagging_delay_seconds_count") == 1


@SOURCES
@pytest.mark.parametrize("appears", [True, False])
def test_a_last_try_comes_as_the_node_turns_old(action, appears, start, fleet, ec2, monkeypatch):
    instance = fleet.one()
    hide(ec2, instance, action)
    leader = start()
    created = leader.nodes.get(instance).created
    monkeypatch.setattr(leader.given.transport.server_clock, "now", lambda: created + leader.clock.elapsed)
    leader.run_for(GRACE - 1, step=(GRACE - 1) / 8)  # by now the backoff is far longer than a second
    assert dropped(leader) == 0
    if appears:
        ec2.faults.reveal(instance)
    leader.run_for(1.001)
    assert (fleet.tags(instance), dropped(leader)) == ((TEAM, 0) if appears else ({}, 1))


@SOURCES
@NAMING
def test_bad_ids_do_not_cost_the_batch_its_tags(action, names_all, rig, fleet, ec2):
    instances = fleet.many(9)
    ec2.faults.name_all_offenders = names_all
    for each in instances[::4]:
        hide(ec2, each, action)
    leader = rig(config())
    leader.clock.advance(GRACE)
    leader.settle()
    assert fleet.tagged(instances) == [each for each in instances if each not in instances[::4]]
    assert dropped(leader) == 3
    assert ec2.count() <= (3 if names_all else 5)


def test_many_missing_instances_named_one_at_a_time_are_all_dropped_in_the_end(rig, fleet, ec2):
    ec2.faults.name_all_offenders = False
    present = fleet.many(5)
    for _ in range(60):
        fleet.join(ec2.unknown_instance_id())
    leader = rig(config())
    leader.clock.advance(GRACE)
    leader.settle()
    assert fleet.tagged(present) == present
    assert ec2.count() <= 26
    assert dropped(leader.run_for(10, step=2)) == 60


def test_an_attachment_that_lags_is_waited_for(start, fleet, ec2):
    instance, volume, _ = fleet.parts(fleet.one())
    ec2.faults.hide(volume)
    leader = start(resources=["instance", "volume"])
    assert fleet.tagged([instance, volume]) == [instance]
    ec2.faults.reveal(volume)
    leader.run_for(1)
    assert fleet.tags(volume) == TEAM


def test_an_instance_that_is_left_out_is_missing_and_fails_no_audit(start, fleet, ec2, logs):
    expired, lagging, fine = fleet.many(3)
    ec2.expire(expired)
    ec2.faults.hide(lagging)
    ec2.faults.leave_out_unknown = True
    leader = start()
    ec2.faults.reveal(lagging)
    assert leader.run_for(GRACE, step=GRACE).audit()
    assert (fleet.tagged([lagging, fine]), dropped(leader), complaints(logs)) == ([lagging, fine], 1, [])


def test_a_ready_node_on_a_terminated_instance_gets_an_event(start, fleet, cluster, ec2):
    reused, dead = fleet.many(2)
    leader = start()
    cluster.set_ready(dead, "Unknown")
    for each in (reused, dead):
        ec2.set_state(each, "terminated")
    assert leader.audit()
    ((reason, message),) = fleet.events(reused)
    assert (reason, fleet.events(dead)) == ("InstanceTerminatedNodeReady", [])
    assert "another machine has taken the Node's name" in message
