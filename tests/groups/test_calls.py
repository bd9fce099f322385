"""The calls that replace, reboot and inspect a member."""

import pytest

from cloudctl.aws.group_calls import GroupCalls
from cloudctl.model.errors import Invalid, Throttled, WriteRefused


@pytest.fixture
def leader(rig):
    return rig({"clusterName": "prod"})


@pytest.fixture
def group_calls(leader):
    return GroupCalls(leader.given.aws, leader.given.gates)


def test_standby_keeps_the_desired_size(add_group, group_calls):
    group = add_group(transition_time=0)
    (old,) = group.members
    group_calls.enter_standby("workers", old.instance)
    with pytest.raises(Invalid):
        group_calls.enter_standby("workers", old.instance)
    group_calls.terminate(old.instance)
    assert group.desired == 1
    assert old not in group.members


def test_a_pause_stops_all_but_the_way_back(add_group, leader, group_calls):
    group = add_group(transition_time=0)
    ((_, old),) = group.members
    group_calls.enter_standby("workers", old)
    leader.pause()
    for call in (
        group_calls.terminate,
        leader.given.ec2.reboot,
        lambda it: group_calls.enter_standby("workers", it),
    ):
        with pytest.raises(WriteRefused):
            call(old)
    group_calls.exit_standby("workers", old)
    assert group.desired == 2


@pytest.mark.parametrize("code", ["ScalingActivityInProgress", "ResourceContention"])
def test_a_busy_group_has_written_nothing(add_group, group_calls, ec2, code):
    ((_, old),) = add_group().members
    ec2.faults.fail("EnterStandby", code)
    with pytest.raises(Throttled):
        group_calls.enter_standby("workers", old)


@pytest.mark.parametrize(("status", "is_refreshing"), [("", False), ("Successful", False), ("Baking", True)])
def test_refreshes(add_group, group_calls, ec2, status, is_refreshing):
    add_group(refresh=status)
    ec2.autoscaling.short_pages = 1
    assert group_calls.is_refreshing("workers") == is_refreshing


def test_a_failed_launch(add_group, group_calls, ec2):
    group = add_group()
    group.launch_error, group.desired = "No capacity.", 2
    assert group_calls.last_failed_launch("workers", ec2.now() - 60) == "No capacity."
    assert group_calls.last_failed_launch("workers", ec2.now() + 60) == ""


def test_the_console_is_one_printable_line(leader, ec2):
    (instance,) = ec2.launch()
    assert leader.given.ec2.console_tail(instance) == ""
    ec2.guests[instance].console = "x" * 500 + "\r\n[\x1b[0;31mFAILED\x1b[0m] kubelet\x07\n"
    assert leader.given.ec2.console_tail(instance, 22) == r"x [FAILED] kubelet\x07"


def test_termination_protection(leader, ec2):
    (instance,) = ec2.launch()
    assert not leader.given.ec2.is_termination_protected(instance)
    ec2.set_protected(instance)
    assert leader.given.ec2.is_termination_protected(instance)
