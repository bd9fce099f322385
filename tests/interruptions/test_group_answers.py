"""The group's answer decides what a hook's notice leads to, and not the message's age."""

import pytest

from cloudctl.model.timestamps import parse_time
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, calls, record_of


def ended_hook(world, node):
    """Its notice is still in the queue, and the instance serves again."""
    hook = world.scale_in(node.instance, action="ReplaceRootVolume", timeout=30)
    world.clock.advance(60)
    assert hook.result == "TIMEOUT"


def time_to_deadline(world, node):
    (notice,) = record_of(node)["notices"]
    return parse_time(notice["deadline"]) - parse_time(notice["time"])


def test_a_late_notice_for_an_instance_that_serves_again_is_dropped_after_30_s(world, node):
    ended_hook(world, node)
    world.lead(QUIET)
    world.run_for(28, step=2)
    assert len(world.queue.bodies()) == 1
    world.run_for(10, step=2)
    assert world.queue.bodies() == []
    assert world.counted("scale_in", "expired") == 1
    assert node.untouched


def test_one_failed_read_does_not_drain_it(world, node, ec2):
    ended_hook(world, node)
    world.lead(QUIET)
    world.run_for(4)
    ec2.faults.throttle("DescribeAutoScalingInstances", times=1)
    world.run_for(40)
    assert world.queue.bodies() == []
    assert node.untouched


def test_a_notice_that_is_40_minutes_late_drains_if_the_hook_still_waits(world, node):
    hook = world.scale_in(node.instance, timeout=3600)
    world.clock.advance(2400)
    world.lead(QUIET)
    world.run_for(3)
    assert world.evicted() == {"web"}
    assert hook.result is None
    world.stop_evicted_pods()
    world.run_for(3)
    assert hook.result == "CONTINUE"


def test_a_read_that_lags_only_delays_the_drain_and_the_hook_is_prolonged_meanwhile(world, node, ec2):
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=30)
    ec2.autoscaling.lag(node.instance, 25)
    world.run_for(24, step=2)
    assert not node.cordoned
    assert hook.heartbeats
    world.run_for(8, step=2)
    assert world.evicted() == {"web"}
    assert hook.result is None


@pytest.mark.parametrize("code", ["AccessDenied", "InternalFailure"])
def test_with_no_answer_the_node_is_drained(world, node, ec2, code):
    ec2.faults.fail("DescribeAutoScalingInstances", code)
    world.lead(QUIET)
    world.scale_in(node.instance)
    world.run_for(6)
    assert world.evicted() == {"web"}


def test_a_short_page_with_a_token_is_not_the_last(world, ec2):
    nodes = [world.add() for _ in range(3)]
    for each in nodes:
        ended_hook(world, each)
    ec2.autoscaling.short_pages = 2
    world.lead(QUIET)
    world.run_for(1)
    assert len(calls(ec2, "DescribeAutoScalingInstances")) == 3
    assert [each for each in nodes if each.cordoned] == []


def test_a_node_whose_root_volume_was_replaced_is_released_within_a_minute(world, ec2):
    node = world.add()
    world.lead(QUIET)
    hook = world.scale_in(node.instance, action="ReplaceRootVolume")
    world.run_for(3)
    assert hook.result == "CONTINUE"
    world.run_for(25, step=5)
    assert node.cordoned
    world.run_for(35, step=5)
    assert node.untouched
    assert world.history() == ["interruption", "interruption-drained", "hook-completed", "interruption-ended"]


def test_a_read_that_lags_releases_no_node(world, ec2):
    node = world.add()
    world.lead(QUIET)
    world.scale_in(node.instance, name="ship-logs")
    world.run_for(2)
    for _ in range(3):
        ec2.autoscaling.lag(node.instance, 25)
        world.run_for(40, step=5)
    assert node.cordoned
    assert world.entries("interruption-ended") == []


def test_a_node_in_a_warm_pool_is_released_once_it_is_back_in_service(world, ec2):
    node = world.add()
    world.lead(QUIET)
    world.scale_in(node.instance, action="ReplaceRootVolume")
    world.run_for(3)
    ec2.autoscaling.set_state(node.instance, "Warmed:Running")
    world.run_for(90, step=10)
    assert node.cordoned
    ec2.autoscaling.set_state(node.instance, "InService")
    world.run_for(60, step=5)
    assert node.untouched


@pytest.mark.parametrize(("global_timeout", "deadline"), [(120, 120), (3000, 901)])
def test_a_shorter_global_timeout_sets_the_deadline(world, node, global_timeout, deadline):
    world.lead(QUIET)
    world.scale_in(node.instance, timeout=30, global_timeout=global_timeout)
    world.run_for(1)
    assert time_to_deadline(world, node) == pytest.approx(deadline, abs=1)


def test_a_notice_from_before_the_global_timeout_does_not_cut_a_later_scale_in_short(world, node, ec2):
    hook = ec2.autoscaling.begin_termination(node.instance, timeout=30, global_timeout=120)
    world.lead(QUIET)
    world.send(notices.scale_in, hook, age=600)
    world.run_for(20, step=2)
    assert world.evicted() == {"web"}
    assert hook.result is None


def test_hibernation_leaves_no_time(world, node):
    node.add_pod("dns", priorityClassName="system-cluster-critical")
    world.lead(QUIET)
    world.send(notices.spot, node.instance, "hibernate")
    world.leader.settle()
    assert time_to_deadline(world, node) == 0
    assert world.evicted() == {"web", "dns"}
