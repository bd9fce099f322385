"""What starts a retirement without an operator, and what holds it back."""

import pytest

from cloudctl.model.timestamps import format_time
from tests.retirement.fleet import config, poll


def test_a_scheduled_event_retires_the_node_only_if_switched_on(lead, begin, fleet, ec2):
    node, finished = fleet.add(), fleet.add()
    ec2.schedule_event(node.instance)
    ec2.schedule_event(finished.instance, description="[Completed] The instance was rebooted")
    poll(lead(), 2)
    assert node.untouched
    leader = begin(scheduledEvents=True)
    assert node.message.startswith("AWS has scheduled instance-retirement")
    poll(leader, 3)
    assert node.reason == "Terminated"
    assert finished.untouched


def test_a_cancelled_event_withdraws_but_a_failed_or_empty_read_does_not(lead, fleet, ec2):
    node = fleet.add()
    node.add_pod("web")
    leader = lead(scheduledEvents=True, scanPeriod="15s")
    ec2.schedule_event(node.instance)
    poll(leader, 2)
    version, record = node.version, node.record
    ec2.faults.throttle("DescribeInstanceStatus")
    poll(leader, 2)
    assert node.version == version
    ec2.faults.clear()
    ec2.faults.empty_answers = True
    poll(leader, 2)
    assert (node.reason, node.record, node.cordoned) == ("Draining", record, True)
    assert "EC2 does not know the instance" in node.message
    ec2.faults.clear()
    ec2.schedule_event(node.instance, description="[Canceled] The instance is running on degraded hardware")
    poll(leader)
    assert node.untouched


def test_an_event_carries_on_when_the_label_goes_before_the_cache_knows(lead, fleet, ec2):
    node = fleet.add(asked=True)
    node.add_pod("web")
    ec2.schedule_event(node.instance)
    leader = lead(scheduledEvents=True)
    record = node.record
    node.withdraw()
    leader.clock.advance(15)
    leader.work()
    assert (node.record, node.cordoned) == (record, True)


def test_a_trigger_that_is_not_due_does_not_carry_on_a_withdrawn_request(lead, fleet, cluster):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = lead(notReadyAfter="10m")
    cluster.set_ready(node.name, "False")
    node.withdraw()
    poll(leader)
    assert node.untouched


def test_not_ready_after(lead, fleet, cluster, ec2):
    node, recovers = fleet.add(ready="Unknown"), fleet.add(ready="Unknown")
    node.add_pod("web")
    leader = lead(notReadyAfter="10m").run_for(300, step=300)
    assert node.untouched
    cluster.set_ready(recovers.name, "True")
    leader.run_for(300, step=300)
    (started,) = [each for each in cluster.events(node.name) if each["reason"] == "RetirementStarted"]
    assert started["message"].endswith("the Node has not been Ready for 10m")
    poll(leader, 2)
    assert (node.state, node.node) == ("terminated", None)
    assert recovers.untouched


@pytest.mark.parametrize("inherited", [False, True])
def test_a_kubelet_whose_clock_is_an_hour_behind_gets_the_whole_wait(lead, fleet, cluster, inherited):
    node = fleet.add()
    leader = lead(notReadyAfter="10m").run_for(7200, step=7200)
    stamp = format_time(leader.clock.now() - 3600)
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": stamp, "lastHeartbeatTime": stamp}
    cluster.patch_node(node.name, {"status": {"conditions": [ready]}}, "status")
    leader = lead(after=leader, notReadyAfter="10m") if inherited else leader
    leader.run_for(570, step=570)
    assert node.untouched
    leader.run_for(30, step=30)
    assert node.state == "terminated"


def test_a_stamp_from_before_the_node_existed_does_not_shorten_the_wait(lead, fleet, cluster):
    node = fleet.add()
    ready = {"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    cluster.patch_node(node.name, {"status": {"conditions": [ready]}}, "status")
    leader = lead(notReadyAfter="10m").run_for(570, step=570)
    assert node.untouched
    leader.run_for(30, step=30)
    assert node.state == "terminated"


def test_a_node_that_recovers_while_it_drains_is_uncordoned(lead, fleet, cluster):
    node = fleet.add(ready="False")
    node.add_pod("web")
    fleet.add_budget()
    leader = lead(notReadyAfter="10m").run_for(600, step=600)
    assert node.cordoned
    cluster.set_ready(node.name, "True")
    poll(leader)
    assert node.untouched


@pytest.mark.parametrize("kind", ["control-plane", "etcd", "deleting", "stopped"])
def test_some_nodes_are_retired_only_when_an_operator_asks(lead, fleet, cluster, ec2, kind):
    labels = {f"node-role.kubernetes.io/{kind}": ""}
    node = fleet.add(ready="Unknown", labels=labels, finalizers=["example.com/keep"])
    ec2.schedule_event(node.instance)
    if kind == "deleting":
        cluster.delete_node(node.name)
    elif kind == "stopped":
        ec2.set_state(node.instance, "stopped")
    leader = lead(notReadyAfter="1m", scheduledEvents=True).run_for(300, step=100)
    assert node.untouched
    # A lone control-plane Node leaves no majority behind.
    node.ask("force" if kind in ("control-plane", "etcd") else "true")
    poll(leader)
    assert node.state == "terminated"


def test_automatic_retirement_stands_still_while_much_of_the_cluster_is_not_ready(lead, fleet, cluster):
    ailing = [fleet.add(ready="Unknown") for _ in range(2)]
    forced = fleet.add()
    forced.ask("force")
    leader = lead(notReadyAfter="1m", maxConcurrent=2).run_for(300, step=100)
    assert all(node.untouched for node in ailing)
    assert forced.state == "terminated"
    cluster.set_ready(ailing[0].name, "True")
    poll(leader, 2)
    assert [node.state for node in ailing] == ["running", "terminated"]


def test_an_instance_whose_status_is_refused_holds_up_no_other(lead, fleet, ec2):
    refused, other = fleet.add(), fleet.add()
    for each in (refused, other):
        each.add_pod(each.instance)
        ec2.schedule_event(each.instance)
    ec2.faults.fail("DescribeInstanceStatus", "SomethingNew", resources=refused.instance)
    poll(lead(scheduledEvents=True))
    assert (refused.untouched, other.reason) == (True, "Draining")


def test_a_status_that_leaves_the_instance_out_does_not_end_its_drain(lead, fleet, ec2):
    node = fleet.add()
    node.add_pod("web")
    ec2.schedule_event(node.instance)
    leader = lead(scheduledEvents=True)
    ec2.faults.before_call = lambda call: setattr(
        ec2.faults, "empty_answers", call.action == "DescribeInstanceStatus"
    )
    poll(leader, 2)
    assert (node.reason, node.cordoned) == ("Draining", True)


def test_a_bug_in_the_scan_is_logged_and_the_scan_is_tried_again(rig, fleet, ec2, logs, monkeypatch):
    node = fleet.add()
    node.add_pod("web")
    ec2.schedule_event(node.instance)
    leader = rig(config(scheduledEvents=True))
    with monkeypatch.context() as patch:
        patch.setattr(leader.given.ec2, "all_scheduled_events", lambda: 1 / 0)
        leader.settle()
    assert [entry["event"] for entry in logs if entry.pop("exc_info", None)] == ["will try again"]
    poll(leader)
    assert node.reason == "Draining"
