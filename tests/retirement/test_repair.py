"""The triggers that repair a sick Node, and what holds them back."""
# ruff: noqa: F811

import time

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import poll
from tests.retirement.rolls import in_group, in_pool, status

DAY = 86400
DO_NOT_RETIRE = "cloudctl/do-not-retire"
DEADLOCK = {"unhealthyConditions": [{"type": "KernelDeadlock", "after": "10m"}]}
AT_ONCE = {"unhealthyConditions": [{"type": "KernelDeadlock", "after": "0s"}], "maxConcurrent": 5}


@pytest.fixture
def report(cluster):
    """Writes a condition as a kubelet whose clock is years behind."""

    def report(node, status="True", kind="KernelDeadlock"):
        condition = {"type": kind, "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        path, patch = f"/api/v1/nodes/{node.name}/status", {"status": {"conditions": [condition]}}
        cluster.request("PATCH", path, patch, "application/strategic-merge-patch+json")
        return node

    return report


def test_a_condition_must_last_as_long_as_we_have_seen_it(lead, fleet, report, cloudctl):
    sick, flapping, well = report(fleet.add()), fleet.add(**in_pool("other")), report(fleet.add(), "False")
    report(flapping)
    report(well, kind="SomethingElse")
    leader = lead(**DEADLOCK, maxConcurrent=3).run_for(300, step=300)
    assert "if by then the Node has had KernelDeadlock=True for 10m" in status(leader, cloudctl)[0][sick.name]
    for value in ("False", "True"):
        report(flapping, value)
        leader.settle()
    leader.run_for(240, step=240)
    assert sick.untouched
    poll(leader.run_for(60, step=60), 2)
    assert (sick.state, flapping.untouched, well.untouched) == ("terminated", True, True)


def test_the_next_leader_goes_on_with_a_repair_and_a_recovery_ends_it(lead, fleet, report):
    node = report(fleet.add())
    node.add_pod("web")
    leader = lead(**DEADLOCK).run_for(600, step=600)
    record = node.record
    leader = poll(lead(after=leader, **DEADLOCK))
    assert (node.reason, node.record) == ("Draining", record)
    report(node, "False")
    poll(leader)
    assert node.untouched


@pytest.mark.parametrize("check", ["system", "instance"])
def test_a_status_check_must_fail_for_long_enough(lead, fleet, ec2, check):
    node, recovers = fleet.add(), fleet.add(**in_pool("other"))
    leader = lead(statusChecksAfter="5m", maxConcurrent=2)
    for each in (node, recovers):
        ec2.impaired[each.instance] = {check}
    leader.run_for(300, step=60)
    assert node.untouched
    del ec2.impaired[recovers.instance]
    leader.run_for(60, step=60)
    assert f"the instance has failed EC2's {check} check for 5m" in str(fleet.cluster.events(node.name))
    poll(leader, 2)
    assert (node.state, recovers.untouched) == ("terminated", True)


def test_status_checks_take_two_calls_a_minute_for_the_whole_cluster(lead, fleet, ec2):
    nodes = [fleet.add() for _ in range(8)]
    ec2.impaired[nodes[0].instance] = {"system"}
    leader = lead(statusChecksAfter="1h")
    ec2.clear_calls()
    leader.run_for(300, step=10)
    assert 8 <= ec2.count("DescribeInstanceStatus") <= 10


def test_maintenance_waits_for_its_lead_time(lead, fleet, ec2, cloudctl):
    node = fleet.add()
    ec2.schedule_event(node.instance, not_before=time.time() + 14 * DAY)
    leader = lead(scheduledEvents=True, scheduledEventsLeadTime="24h")
    assert "it is retired from" in status(leader, cloudctl)[0][node.name]
    leader.run_for(13 * DAY - 300, step=7 * DAY)
    assert node.untouched
    poll(leader.run_for(300, step=300), 2)
    assert node.state == "terminated"


def test_maintenance_that_is_brought_forward_is_noticed(lead, fleet, ec2):
    node = fleet.add()
    ec2.schedule_event(node.instance, not_before=time.time() + 14 * DAY)
    leader = lead(scheduledEvents=True, scheduledEventsLeadTime="24h", scanPeriod="15s")
    ec2.schedule_event(node.instance, not_before=time.time() + DAY / 2)
    poll(leader, 3)
    assert node.state == "terminated"


@pytest.mark.parametrize("trigger", ["distant maintenance", "a fresh condition", "do-not-retire"])
def test_a_trigger_that_could_not_begin_does_not_keep_a_cancelled_request_going(
    lead, fleet, ec2, report, trigger
):
    node = fleet.add()
    node.ask("force")
    fleet.add_budget()
    node.add_pod("web", annotations={DO_NOT_RETIRE: "true"} if trigger == "do-not-retire" else None)
    if trigger == "a fresh condition":
        report(node)
    else:
        ec2.schedule_event(
            node.instance, not_before=time.time() + DAY * (14 if "distant" in trigger else 0.5)
        )
    leader = lead(**DEADLOCK, scheduledEvents=True, scheduledEventsLeadTime="24h")
    assert node.reason == "Draining"
    node.withdraw()
    poll(leader, 2)
    assert node.untouched


@pytest.mark.parametrize("where", ["the Node", "pod default/job"])
def test_do_not_retire_holds_a_trigger_back_until_it_goes(lead, fleet, report, cloudctl, where):
    node = report(fleet.add(annotations={DO_NOT_RETIRE: "true"} if where == "the Node" else None))
    if where != "the Node":
        node.add_pod("job", annotations={DO_NOT_RETIRE: "true"})
    node.add_pod("done", phase="Succeeded", annotations={DO_NOT_RETIRE: "true"})
    leader = poll(lead(**AT_ONCE), 2)
    assert (node.reason, node.cordoned) == (None, False)
    assert f"{where} has the annotation {DO_NOT_RETIRE}" in status(leader, cloudctl)[0][node.name]
    if where == "the Node":
        node.annotate(DO_NOT_RETIRE, None)
    else:
        fleet.cluster.request("DELETE", "/api/v1/namespaces/default/pods/job?gracePeriodSeconds=0")
    poll(leader, 3)
    assert node.state == "terminated"


def test_do_not_retire_does_not_hold_a_forced_request_back(lead, fleet):
    node = fleet.add(annotations={DO_NOT_RETIRE: "true"})
    node.ask("force")
    poll(lead(), 2)
    assert node.state == "terminated"


@pytest.mark.parametrize("kind", [in_pool, in_group], ids=["by label", "by group"])
def test_no_repair_starts_in_a_pool_that_is_unwell(lead, fleet, ec2, report, cloudctl, kind):
    hung, impaired, _ = (fleet.add(**kind("gpu")) for _ in range(3))
    elsewhere = report(fleet.add(**kind("web")))
    report(hung)
    ec2.impaired[impaired.instance] = {"instance"}
    leader = lead(**AT_ONCE, statusChecksAfter="1m", surge=False).run_for(120, step=30)
    assert (hung.untouched, impaired.untouched, elsewhere.state) == (True, True, "terminated")
    assert "gpu are unhealthy that its breaker has tripped" in status(leader, cloudctl)[0][hung.name]
    del ec2.impaired[impaired.instance]
    leader.run_for(120, step=30)
    assert (hung.state, impaired.untouched) == ("terminated", True)


@pytest.mark.parametrize("victim_has_node", [False, True])
def test_a_sick_node_that_names_another_instance_gets_nothing_terminated(
    lead, fleet, cluster, ec2, report, victim_has_node
):
    victim = fleet.add()
    address = {"type": "InternalIP", "address": ec2.describe(victim.instance)["private_ip"]}
    if not victim_has_node:
        cluster.delete_node(victim.name)
    liar = fleet.add()
    cluster.delete_node(liar.name)
    cluster.add_node(liar.name, ec2.provider_id(victim.instance), addresses=[address])
    report(liar)
    leader = poll(lead(**AT_ONCE), 2)
    assert liar.message.startswith("refused: ")
    # Nor does a record that it has written itself help, which the next leader takes over.
    liar.write_record("Draining", instanceId=victim.instance)
    liar.cordon()
    poll(lead(after=leader, **AT_ONCE), 3)
    assert (liar.record, ec2.count("TerminateInstances")) == (None, 0)
