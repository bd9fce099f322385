"""Rolls that begin by themselves, and what stops them."""

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.pool import BOOT
from tests.retirement.rolls import in_pool, window_in

ROLLING = {"outdatedAfter": "0s", "replacementTimeout": "5m"}
TERMINATE = "TerminateInstanceInAutoScalingGroup"


def stalled(pool, flaw="never-joins", **settings):
    pool.group.publish_image("bad", flaw)
    return pool.lead(**ROLLING | settings).run_for(BOOT + 10).run_for(300, step=100)


def in_standby(pool):
    return [each for each in pool.old if pool.state_of(each) == "Standby"]


def test_the_first_node_goes_alone_and_the_rest_together(pool_of):
    pool = pool_of(4)
    pool.group.publish_image("v2")
    pool.lead(**ROLLING, maxConcurrent=5).run_for(5, step=5)
    (first,) = in_standby(pool)
    waiting = next(each for each in pool.old if each is not first)
    assert f"{first.name} goes first" in waiting.message
    pool.run_until(lambda: first.state == "terminated", step=5).run_for(10, step=5)
    assert len(in_standby(pool)) == 3
    pool.finish(*pool.old).run_for(120, step=60)
    assert len(pool.calls("EnterStandby")) == 4
    assert pool.notes().retiring == {}


def test_a_roll_waits_for_its_window(pool):
    pool.group.publish_image("v2")
    pool.lead(**ROLLING, windows=window_in(2)).run_for(60, step=60)
    assert pool.ec2.writes() == []
    assert "the next window opens" in pool.notes().retiring[pool.first.name]


def test_an_image_that_never_joins_costs_no_node_and_the_problem_has_its_console(pool):
    stalled(pool, maxConcurrent=3)
    (held,) = in_standby(pool)
    assert not any(each.cordoned for each in pool.old)
    assert f"{held.name} has not been replaced within 5m" in pool.problems()
    assert "kubelet.service failed" in pool.problems()
    assert pool.leader.metric("cloudctl_retirements_stalled") == 1
    pool.leader.publish()
    pool.fail_over().run_for(60, step=60)
    told = [
        each["message"]
        for each in pool.fleet.cluster.events(held.name)
        if each["reason"] == "ReplacementFailed"
    ]
    assert len(told) == 1
    assert pool.history("replacement-failed") == told
    assert "kubelet.service" not in told[0]


def test_a_launch_that_fails_is_named(pool):
    pool.group.launch_error = "There is no capacity for m5.large."
    assert "Its group cannot launch: There is no capacity" in stalled(pool).problems()


@pytest.mark.parametrize("flaw", ["never-joins", "never-ready"])
def test_a_new_template_ends_the_failed_replacement_once_and_the_roll_goes_on(pool, flaw):
    (first,) = stalled(pool, flaw).new()
    pool.group.publish_image("worse", flaw)
    pool.run_for(120, step=30).run_for(600, step=200)
    (second,) = pool.new()
    assert first.state == "terminated"
    assert second.state == "running"
    assert len(pool.calls(TERMINATE)) == 1
    pool.group.publish_image("good")
    pool.finish(second, *pool.old)
    assert len(pool.calls(TERMINATE)) == 5
    assert pool.group.desired == 3
    assert pool.problems() == ""


@pytest.mark.parametrize("leader", ["stays", "changes"])
def test_a_failed_replacement_that_outlasts_its_cause_waits_for_no_replacement(pool, leader):
    (failed,) = stalled(pool, "never-ready", maxConcurrent=2).new()
    (held,) = in_standby(pool)
    pool.ec2.autoscaling.put_hook(pool.group.name, "another-tool", timeout=3600)
    pool.group.publish_image("good")
    pool.run_until(lambda: pool.state_of(held) == "Terminating:Wait")
    pool.ec2.autoscaling.complete(pool.group.name, "another-tool", "", held.instance, "CONTINUE")
    pool.run_until(lambda: held.name not in pool.awaited())
    if leader == "changes":
        pool.fail_over()
    assert pool.run_for(30).state_of(failed) == "Terminating:Wait"
    assert failed.name not in pool.awaited()


def test_a_template_that_is_changed_back_finishes_the_one_surge(pool):
    good = pool.group.template.latest
    (held,) = in_standby(stalled(pool))
    pool.group.version = str(good)
    pool.finish(held).run_for(120, step=60)
    assert [each.state for each in pool.old if each is not held] == ["running"] * 2
    assert len(pool.members()) == 3


@pytest.mark.parametrize("fault", ["fails", "is not shown"])
def test_a_new_template_ends_a_failed_replacement_that_could_not_be_read_at_first(pool, fault):
    (failed,) = stalled(pool).new()
    if fault == "fails":
        pool.ec2.faults.fail("DescribeInstances", "UnauthorizedOperation", resources=[failed.instance])
    else:
        pool.ec2.faults.hide(failed.instance)
    pool.group.publish_image("good")
    assert "has not been replaced" in pool.run_for(120, step=30).problems()
    pool.ec2.faults.clear()
    pool.finish(*pool.old)
    assert failed.state == "terminated"


def asked_before_the_scan_of_a_bad_image(pool):
    pool.lead(replacementTimeout="5m").run_for(5, step=5)
    pool.group.publish_image("bad", "never-joins")
    pool.first.ask()
    return pool.run_for(BOOT + 10).run_for(300, step=100)


def test_a_stall_stays_a_problem_while_ec2_does_not_show_the_replacement(pool):
    (failed,) = asked_before_the_scan_of_a_bad_image(pool).new()
    pool.ec2.faults.hide(failed.instance)
    assert "has not been replaced" in pool.run_for(20).problems()


def test_going_back_from_an_image_that_was_newer_than_the_scan_ends_the_failed_replacement(pool):
    good = pool.group.template.latest
    (failed,) = asked_before_the_scan_of_a_bad_image(pool).new()
    pool.group.version = str(good)
    pool.finish(pool.first)
    assert failed.state == "terminated"


def shrunk(pool):
    """As cluster-autoscaler does with a member that has not joined."""
    (failed,) = pool.new()
    pool.group.desired -= 1
    pool.ec2.autoscaling.begin(pool.group.listed[failed.instance], "Terminate")
    return pool.run_for(30).fail_over().run_for(120, step=60)


def test_an_autoscaler_that_ends_the_failed_replacement_stops_the_roll_until_the_template_changes(pool):
    shrunk(stalled(pool))
    assert [pool.state_of(each) for each in pool.old] == ["InService"] * 3
    assert pool.group.desired == 3
    assert len(pool.calls("EnterStandby")) == 1
    assert "the roll has stopped: Auto Scaling group workers was shrunk" in pool.problems()
    pool.group.publish_image("good")
    pool.finish(*pool.old)


def test_a_surge_that_was_given_up_frees_its_slot_if_its_instance_dies_in_standby(pool):
    (held,) = in_standby(stalled(pool))
    pool.group.suspended.add("Launch")  # so that it cannot leave
    assert "cannot leave Standby" in shrunk(pool).problems()
    pool.ec2.set_state(held.instance, "terminated")
    assert pool.run_for(60).awaited() == []


def test_or_until_an_operator_asks_again(pool):
    pool.first.ask()
    shrunk(stalled(pool, outdatedAfter=None))
    assert "the roll has stopped" in pool.first.message
    assert len(pool.calls("EnterStandby")) == 1
    pool.first.withdraw()
    pool.run_for(0).first.ask()
    assert len(pool.run_for(5).calls("EnterStandby")) == 2


def test_a_replacement_that_is_outdated_from_its_launch_stops_the_roll(pool_of):
    pool = pool_of(3, warm_size=3)
    pool.group.publish_image("v2")
    pool.lead(**ROLLING).run_for(BOOT + 30).run_for(600, step=100)
    assert len(pool.calls("EnterStandby")) == 1
    assert "was outdated from its launch" in pool.problems()


def test_a_replacement_that_is_past_max_age_stops_the_roll(pool):
    pool.lead(maxAge="30s", replacementReadyFor="1m").run_for(240, step=20).run_for(600, step=100)
    assert len(pool.calls("EnterStandby")) == 1
    assert "was past maxAge once it was usable" in pool.problems()


@pytest.mark.parametrize("need", ["a repair", "maintenance", "a request"])
def test_a_stalled_roll_holds_back_no_other_pools_repair_or_maintenance(pool, need):
    other = pool.fleet.add(tags={"KubernetesCluster": "prod"}, **in_pool("db"))
    stalled(pool, notReadyAfter="1m", scheduledEvents=True)
    if need == "a repair":
        pool.fleet.cluster.set_ready(other.name, "False")
    elif need == "maintenance":
        pool.ec2.schedule_event(other.instance)
    else:
        other.ask()
    pool.run_for(120, step=60)
    assert other.terminate_calls == (need != "a request")


def test_a_daemon_that_does_not_start_on_the_new_image_costs_no_node(pool):
    for each in pool.old:
        each.add_pod(f"cni-{each.instance}", owner="DaemonSet")
    pool.group.publish_image("bad", "pods-never-start")
    pool.lead(**ROLLING, replacementReadyFor="30s").run_for(BOOT + 10)
    (new,) = pool.new()
    new.add_pod("cni-new", owner="DaemonSet", phase=None)
    (held,) = in_standby(pool.run_for(120, step=30))
    assert "has pod default/cni-new, which is not Ready (CreateContainerError)" in held.message
    assert not held.cordoned


def test_a_failed_replacement_with_termination_protection_is_left(pool):
    (failed,) = stalled(pool).new()
    pool.ec2.set_protected(failed.instance)
    pool.group.publish_image("good")
    pool.run_for(120, step=30).run_for(400, step=200)
    assert failed.state == "running"
    assert "has not been replaced" in pool.problems()


def test_the_repair_of_a_failed_replacement_leaves_no_slot_waiting_for_a_second_node(pool):
    stalled(pool, "never-ready", maxConcurrent=2, notReadyAfter="1m").run_for(120, step=60)
    assert len(pool.calls(TERMINATE)) == 1
    pool.group.publish_image("good")
    pool.finish(*pool.old)
    assert pool.problems() == ""


def test_an_opt_out_in_mid_surge_reports_the_instance_in_standby(pool):
    pool.group.publish_image("v2")
    (held,) = in_standby(pool.lead(**ROLLING).run_for(5, step=5))
    held.annotate("cloudctl/do-not-retire", "true")
    pool.run_for(BOOT + 20).run_for(600, step=200)
    assert pool.state_of(held) == "Standby"
    assert held.name in pool.problems()


def test_a_replacement_that_is_still_booting_has_not_failed(pool):
    pool.stepped.kubelets.boot_time = 90
    pool.first.ask()
    (new,) = pool.lead(scanPeriod="10s").run_for(10, step=5).new()
    pool.group.publish_image("v2")
    pool.finish(pool.first)
    assert new.state == "running"


def draining(pool, **settings):
    """The first Node has a usable replacement, and its one pod is on its way out."""
    pool.first.add_pod("web")
    pool.first.ask()
    pool.lead(loadBalancerDelay="30s", **settings).run_until(lambda: pool.first.reason == "Draining")
    return pool


def test_pods_that_do_not_start_again_hold_the_next_node_back_across_a_failover(pool):
    draining(pool, maxConcurrent=3).old[2].add_pod("successor", phase=None, nodeName=None)
    pool.run_until(lambda: pool.first.node is None).run_for(10)
    pool.old[1].ask()
    pool.fail_over().run_for(20)
    assert len(pool.calls("EnterStandby")) == 1
    assert "has not given the pool back what it took" in pool.old[1].message
    assert "not Ready: default/successor" in pool.notes().retiring[pool.first.name]


def test_a_workload_that_was_broken_before_stops_no_roll(pool):
    pool.old[2].add_pod("never-ran", phase=None, nodeName=None)
    draining(pool).old[1].ask()
    pool.finish(pool.first, pool.old[1])
    assert pool.history("replacement-failed") == []
