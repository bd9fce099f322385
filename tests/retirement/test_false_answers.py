"""Nothing is decided by an answer that leaves out a group or an instance, as the wrong account's does."""
# ruff: noqa: F811

from contextlib import contextmanager, nullcontext

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.pool import BOOT
from tests.retirement.test_surge import TERMINATE, surging

NOT_SHOWN = "Auto Scaling does not show the group workers"
LABELS = {"kops.k8s.io/instancegroup": "workers"}


@contextmanager
def group_left_out(pool):
    del pool.ec2.autoscaling.groups[pool.group.name]
    yield
    pool.ec2.autoscaling.groups[pool.group.name] = pool.group


def deleted_while_hidden(pool):
    pool.ec2.faults.hide(pool.first.instance)
    pool.fleet.cluster.delete_node(pool.first.name)
    pool.run_for(5, step=5)
    pool.ec2.faults.clear()
    return pool.run_for(120, step=20)


def test_a_retirement_does_not_begin_without_its_surge(pool):
    pool.lead().run_for(5, step=5)
    with group_left_out(pool):
        pool.first.ask()
        pool.run_for(20, step=5)
        assert NOT_SHOWN in pool.first.message
        assert not pool.first.cordoned
    pool.finish(pool.first)
    assert len(pool.calls("EnterStandby")) == 1


def test_a_leader_that_has_never_seen_the_group_waits_too(pool):
    with group_left_out(pool):
        pool.first.ask()
        pool.lead().run_for(20, step=5)
        assert NOT_SHOWN in pool.first.message
        assert not pool.first.cordoned
    pool.finish(pool.first)
    assert len(pool.calls("EnterStandby")) == 1


def test_a_surge_goes_on_waiting_for_its_replacement(pool):
    pool.group.publish_image("bad", "never-joins")
    surging(pool).run_for(30)
    with group_left_out(pool):
        pool.run_for(180, step=30)
        assert NOT_SHOWN in pool.first.message
    pool.run_for(60)
    assert (pool.first.state, pool.first.cordoned) == ("running", False)


def test_a_node_with_the_pools_label_does_not_pass_for_a_member(pool_of):
    pool = pool_of(3, labels=LABELS)
    pool.group.publish_image("bad", "never-joins")
    surging(pool).run_for(30).fleet.add(labels=LABELS)
    with group_left_out(pool):
        pool.run_for(30)
    pool.run_for(90, step=30)
    assert (pool.first.state, pool.first.cordoned) == ("running", False)


def test_a_drained_member_is_not_terminated_past_its_group(pool):
    pool.first.ask()
    pool.lead(loadBalancerDelay="30s", scanPeriod="1h").run_until(lambda: pool.first.reason == "Draining")
    with group_left_out(pool):
        pool.run_for(60)
        assert pool.first.state == "running"
    pool.finish(pool.first)
    assert pool.calls("TerminateInstances") == []


@pytest.mark.parametrize("fault", ["left out", "throttled"])
def test_a_drained_member_that_cannot_be_terminated_is_a_problem(pool, fault):
    pool.first.ask()
    pool.lead(loadBalancerDelay="30s", replacementTimeout="2m")
    pool.run_until(lambda: pool.first.reason == "Draining")
    if fault == "throttled":
        pool.ec2.faults.fail(TERMINATE, "Throttling")
    with group_left_out(pool) if fault == "left out" else nullcontext():
        assert pool.run_for(90, step=30).problems() == ""
        assert f"{pool.first.name} has stood still for over 2m" in pool.run_for(120, step=30).problems()
        assert (NOT_SHOWN if fault == "left out" else "Throttling") in pool.problems()
    pool.ec2.faults.clear()
    assert pool.finish(pool.first).problems() == ""


def test_a_drain_that_the_breaker_holds_is_no_problem_of_its_own(pool):
    others = [pool.fleet.add() for _ in range(3)]
    pool.group.publish_image("v2")
    pool.lead(outdatedAfter="0s", loadBalancerDelay="10m", replacementTimeout="2m")
    pool.run_until(lambda: pool.first.reason == "Draining")
    for each in others:
        pool.fleet.cluster.set_ready(each.name, "Unknown")
    assert "breaker has tripped" in pool.run_for(240, step=60).notes().retiring[pool.first.name]
    assert "stood still" not in pool.problems()


def test_a_failed_read_after_a_long_drain_is_no_failed_replacement(pool):
    pool.first.ask()
    pool.lead(loadBalancerDelay="3m", replacementTimeout="2m")
    pool.run_until(lambda: pool.first.reason == "Draining").run_for(170, step=34)
    pool.run_until(lambda: pool.first.reason == "Terminating", step=1)
    pool.ec2.faults.fail("DescribeAutoScalingGroups", "Throttling")
    pool.run_until(lambda: pool.first.state == "terminated", step=5).run_for(5, step=5)
    pool.ec2.faults.clear()
    assert pool.finish(pool.first).history("replacement-failed") == []


def test_a_call_that_stays_in_doubt_is_a_problem(pool):
    pool.ec2.faults.fail(TERMINATE, "InternalFailure")
    pool.first.ask()
    pool.lead(replacementTimeout="2m").run_until(lambda: pool.first.reason == "Terminating")
    pool.ec2.faults.clear()
    with group_left_out(pool):
        pool.first.withdraw()
        assert f"has stood still for over 2m: {NOT_SHOWN}" in pool.run_for(240, step=60).problems()


@pytest.mark.parametrize("describing", ["works", "fails"])
def test_a_cancelled_surge_still_leaves_standby(pool_of, describing):
    pool = pool_of(3, max_size=3)
    surging(pool).first.withdraw()
    pool.run_for(BOOT + 10)
    if describing == "fails":
        pool.ec2.faults.fail("DescribeInstances", "UnauthorizedOperation", resources=[pool.first.instance])
    with group_left_out(pool):
        doubt = f"{pool.first.name}: {pool.first.instance} may be in Standby, and its group is not shown"
        assert doubt in pool.run_for(20).problems()
    pool.ec2.faults.clear()
    pool.group.max_size = 4
    assert pool.run_for(120, step=30).state_of(pool.first) == "InService"


def test_the_instance_of_a_deleted_node_still_leaves_standby(pool):
    assert deleted_while_hidden(surging(pool)).state_of(pool.first) == "InService"


def test_the_slot_of_a_deleted_node_still_comes_free(pool):
    pool.first.add_pod("web")
    pool.fleet.add_budget()
    pool.first.ask()
    assert pool.lead(surge=False).run_for(10, step=5).awaited()
    assert not deleted_while_hidden(pool).awaited()


@contextmanager
def deleted_in_the_wrong_account(pool_of, **settings):
    pool = pool_of(3, labels=LABELS)
    surging(pool, replacementReadyFor="1m", replacementTimeout="2m", **settings).run_for(BOOT + 10)
    pool.ec2.faults.hide(pool.first.instance)
    with group_left_out(pool):
        pool.fleet.cluster.delete_node(pool.first.name)
        yield pool.run_for(180, step=30)
    pool.ec2.faults.clear()


def test_the_wait_of_a_deleted_node_outlasts_the_wrong_account(pool_of):
    with deleted_in_the_wrong_account(pool_of) as pool:
        assert f"{pool.first.instance} may still be in Standby; its group is not shown" in pool.problems()
    assert pool.run_for(120, step=20).state_of(pool.first) == "InService"


def test_continue_ends_the_wait_for_a_group_that_is_really_gone(pool_of, cloudctl):
    with deleted_in_the_wrong_account(pool_of) as pool:
        assert "If that has been deleted: cloudctl retire --continue" in pool.problems()
        pool.leader.publish()
        assert cloudctl("retire", "--continue").status == 0
        assert not pool.run_for(30).awaited()


def test_such_a_wait_holds_back_no_other_pools_repair(pool_of):
    with deleted_in_the_wrong_account(pool_of, notReadyAfter="1m") as pool:
        sick = pool.fleet.add(ready="Unknown", labels={"kops.k8s.io/instancegroup": "db"})
        assert pool.run_for(240, step=60).awaited()
        assert sick.state == "terminated"
