"""`outdatedAfter`, `maxAge`, and the scan behind them."""

import json
import time
from datetime import UTC, datetime

import pytest

from cloudctl.state.status import STATUS
from tests.groups.support import CONTROL_PLANE, TAGS, calls, config, deny

MINUTE, HOUR = 60, 3600


@pytest.fixture
def causes(cluster):
    """Of the retirements that have begun."""

    def causes():
        records = (
            node["metadata"].get("annotations", {}).get("cloudctl/retirement") for node in cluster.nodes()
        )
        return [json.loads(each)["cause"] for each in records if each]

    return causes


def status(leader):
    return leader.publish().documents.read(STATUS)


@pytest.fixture
def lead(rig):
    """Its drains wait for the load balancers, so that none ends within a test."""

    def lead(after=None, **retirement):
        settings = config(**{"loadBalancerDelay": "100h", "surge": False} | retirement)
        return rig(settings, clock=after and after.clock).settle()

    return lead


def test_an_outdated_node_is_retired_once_that_has_lasted(add_group, lead, causes):
    group = add_group()
    leader = lead(outdatedAfter="10m")
    group.publish_image("v2")
    leader.run_for(9 * MINUTE, step=MINUTE)
    assert causes() == []
    assert "it is outdated: its image is" in status(leader).retiring[0].reason
    leader.run_for(2 * MINUTE, step=MINUTE)
    assert causes() == ["outdated"]


def test_a_template_that_is_changed_back_at_the_last_moment(add_group, lead, ec2):
    group = add_group()
    group.template.publish(user_data="new")
    leader = lead(outdatedAfter="61s", scanPeriod="1h").run_for(MINUTE, step=MINUTE)
    group.template.publish(user_data="")
    leader.run_for(2, step=1).run_for(2 * HOUR, step=30 * MINUTE)
    assert leader.metric("cloudctl_retirements_total", outcome="cancelled") == 0
    assert status(leader).retiring == ()
    assert ec2.writes() == []


def test_a_failed_scan_does_not_restart_the_wait(add_group, lead, ec2, causes):
    add_group().publish_image("v2")
    leader = lead(outdatedAfter="5m")
    deny(ec2, "ec2:DescribeLaunchTemplates")
    leader.run_for(10 * MINUTE, step=MINUTE)
    assert causes() == []
    assert "cannot tell which Nodes of the group workers are outdated" in status(leader).problems[0]
    ec2.faults.policy = None
    leader.run_for(MINUTE, step=MINUTE)
    assert causes() == ["outdated"]
    assert status(leader).problems == ()


def test_a_new_leader_that_cannot_compare_does_not_undo_the_drain(add_group, lead, ec2, causes):
    add_group().publish_image("v2")
    first = lead(outdatedAfter="0s")
    deny(ec2, "ec2:DescribeLaunchTemplates")
    lead(first, outdatedAfter="0s").run_for(MINUTE, step=30)
    assert causes() == ["outdated"]


def test_a_node_is_retired_at_max_age(add_group, lead, causes):
    add_group()
    leader = lead(maxAge="1d").run_for(22 * HOUR, step=11 * HOUR)
    assert causes() == []
    leader.run_for(1.9 * HOUR, step=HOUR)
    assert causes() == []
    leader.run_for(0.1 * HOUR + 2, step=HOUR)
    assert causes() == ["age"]


@pytest.mark.parametrize("trigger", [{"outdatedAfter": "0s"}, {"maxAge": "1s"}], ids=["outdated", "age"])
class TestEither:
    @pytest.mark.parametrize(
        "group",
        [
            {"labels": CONTROL_PLANE},
            {"labels": {"eks.amazonaws.com/nodegroup": "web"}},
            {"tags": TAGS | {"eks:nodegroup-name": "web"}},
            {"labels": {"karpenter.sh/nodepool": "web"}},
            {"labels": {"eks.amazonaws.com/compute-type": "auto"}},
        ],
        ids=["control plane", "EKS's label", "EKS's tag", "Karpenter", "Auto Mode"],
    )
    def test_some_nodes_are_shown_and_never_retired_unasked(self, add_group, lead, trigger, group):
        add_group(3, **group).publish_image("v2")
        leader = lead(**trigger).run_for(MINUTE, step=MINUTE)
        assert status(leader).retiring == ()
        assert leader.metric("cloudctl_nodes_outdated", group="workers") == 3

    def test_it_waits_for_a_window(self, add_group, lead, causes, trigger):
        add_group().publish_image("v2")
        start, end = (f"{(datetime.now(UTC).hour + hours) % 24:02}:00" for hours in (3, 6))
        leader = lead(**trigger, windows=[{"start": start, "end": end}]).run_for(HOUR, step=HOUR)
        assert causes() == []
        leader.run_for(2 * HOUR, step=HOUR)
        assert len(causes()) == 1

    def test_the_oldest_goes_first(self, add_group, lead, cluster, ec2, trigger):
        group = add_group(2, nodes=False)
        oldest, youngest = sorted(group.members, key=lambda each: each.name, reverse=True)
        cluster.add_node(oldest.name, ec2.provider_id(oldest.instance))
        time.sleep(1)  # the API server stamps a Node, in whole seconds
        cluster.add_node(youngest.name, ec2.provider_id(youngest.instance))
        group.publish_image("v2")
        lead(lead().run_for(HOUR, step=HOUR), **trigger).run_for(MINUTE, step=MINUTE)
        assert cluster.node(oldest.name)["spec"].get("unschedulable")
        assert not cluster.node(youngest.name)["spec"].get("unschedulable")

    def test_it_heeds_an_opt_out(self, add_group, lead, cluster, causes, trigger):
        group = add_group()
        opt_out = {"metadata": {"annotations": {"cloudctl/do-not-retire": "true"}}}
        cluster.patch_node(group.members[0].name, opt_out)
        group.publish_image("v2")
        leader = lead(**trigger).run_for(MINUTE, step=MINUTE)
        assert causes() == []
        assert "cloudctl/do-not-retire" in status(leader).retiring[0].reason

    def test_it_heeds_the_breakers(self, add_group, lead, cluster, causes, trigger):
        group = add_group(4)
        leader = lead().run_for(HOUR, step=HOUR)
        for member in group.members[:2]:
            cluster.set_ready(member.name, "Unknown")
        group.publish_image("v2")
        leader = lead(leader, **trigger).run_for(MINUTE, step=MINUTE)
        assert causes() == []
        assert leader.metric("cloudctl_breakers_tripped")

    def test_a_preview_shows_it(self, add_group, rig, trigger):
        group = add_group()
        group.publish_image("v2")
        leader = rig(config(**trigger))
        leader.clock.advance(MINUTE)
        assert leader.preview("retirement")[group.members[0].name].action


def test_the_gauges_follow_the_groups_and_the_controller(add_group, lead, ec2):
    add_group(2).publish_image("v2")
    leader = lead().run_for(HOUR, step=HOUR)
    assert leader.metric("cloudctl_nodes_outdated", group="workers") == 2
    assert HOUR <= leader.metric("cloudctl_oldest_node_age_seconds", group="workers") < 2 * HOUR
    assert ec2.writes() == []
    leader.reload(config(enabled=False, loadBalancerDelay="100h", surge=False))
    ec2.clear_calls()
    leader.run_for(HOUR, step=HOUR)
    assert leader.metric("cloudctl_nodes_outdated", group="workers") == 0
    assert "DescribeAutoScalingGroups" not in calls(ec2)


def test_scan_period_governs_every_scan(add_group, lead, ec2):
    add_group()
    leader = lead(scanPeriod="10m", scheduledEvents=True, statusChecksAfter="5m")
    ec2.clear_calls()
    leader.run_for(10 * MINUTE, step=MINUTE)
    assert calls(ec2)["DescribeLaunchTemplates"] == 1
    assert calls(ec2)["DescribeInstanceStatus"] == 3


def test_a_scan_that_keeps_failing_is_a_problem(add_group, lead, ec2):
    add_group()
    ec2.faults.fail("DescribeAutoScalingGroups", "Throttling", times=None)
    leader = lead()
    assert status(leader).problems == ()
    leader.run_for(2 * MINUTE, step=MINUTE)
    assert "cannot read the Auto Scaling groups" in status(leader).problems[0]
    ec2.faults.clear()
    assert status(leader.run_for(MINUTE, step=MINUTE)).problems == ()
