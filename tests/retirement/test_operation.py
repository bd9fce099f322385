"""One Node's retirement, through faults and changes of mind."""

import time

import pytest

from cloudctl.model.timestamps import format_time, parse_time
from tests.retirement.fleet import ADDED, CLUSTER_TAG, POLL, RECORD, poll

TOTAL = "cloudctl_retirements_total"


def outcomes(leader):
    counts = {each: leader.metric(TOTAL, outcome=each) for each in ("succeeded", "failed", "cancelled")}
    return {outcome: count for outcome, count in counts.items() if count}


def test_drains_within_the_budget_and_then_terminates(lead, fleet, cluster):
    node, bystander = fleet.add(asked=True), fleet.add()
    node.add_pod("a")
    node.add_pod("b")
    bystander.add_pod("elsewhere")
    fleet.add_budget()
    leader = lead()
    assert (node.reason, node.cordoned) == ("Draining", True)
    assert node.annotations[ADDED] == '{"cordon":true,"loadBalancerExclusion":true,"version":1}'

    for evicted in (0, 1, 2):
        fleet.allow(min(evicted, 1))
        poll(leader, 2)
        assert (len(fleet.evicted()), node.state) == (evicted, "running")
    fleet.stop_evicted_pods()
    leader.settle()
    assert (node.reason, node.record["step"], node.terminate_calls) == ("Terminating", "Terminating", 1)
    poll(leader)
    assert (node.reason, node.record) == ("Terminated", None)

    cluster.set_ready(node.name, "Unknown")
    poll(leader)
    assert node.node is None
    assert bystander.untouched
    assert list(dict.fromkeys(node.events)) == [
        "RetirementStarted",
        "EvictionBlocked",
        "PodEvicted",
        "TerminatingInstance",
        "RetirementSucceeded",
        "DeletingNode",
    ]
    assert outcomes(leader) == {"succeeded": 1}
    took = leader.metric("cloudctl_retirement_duration_seconds_sum", outcome="succeeded")
    assert 6 * POLL < took < 8 * POLL + 240


def test_counts_a_success_when_lifecycle_deletes_the_node_between_polls(lead, fleet, cluster):
    node = fleet.add(asked=True)
    leader = lead()
    assert node.reason == "Terminating"
    cluster.set_ready(node.name, "Unknown")
    leader.settle()
    assert node.node is None
    assert outcomes(leader) == {"succeeded": 1}
    assert node.events.count("RetirementSucceeded") == 1


def test_no_warning_when_lifecycle_deletes_the_node_just_before_the_last_write(lead, fleet, ec2, logs):
    node = fleet.add(asked=True)
    leader = lead()
    ec2.faults.after_call = lambda call: node.node and fleet.cluster.delete_node(node.name)
    poll(leader, 2)
    assert (node.node, outcomes(leader)) == (None, {"succeeded": 1})
    assert [each for each in logs if each["log_level"] == "warning"] == []


def test_a_node_deleted_while_it_drains_keeps_its_instance(begin, fleet, cluster):
    node = fleet.add(asked=True)
    leader = begin()
    cluster.delete_node(node.name)
    cluster.add_node(node.name, fleet.ec2.provider_id(node.instance))
    poll(leader, 2)
    assert node.untouched
    assert outcomes(leader) == {"cancelled": 1}


def test_one_call_for_an_instance_that_shuts_down_slowly(lead, fleet, ec2):
    node = fleet.add(asked=True)
    ec2.faults.slow_termination = True
    leader = poll(lead(terminateTimeout="1m"))
    version = node.version
    poll(leader, 10)
    assert (node.state, node.reason, node.version) == ("shutting-down", "Terminating", version)
    ec2.set_state(node.instance, "terminated")
    poll(leader)
    assert (node.reason, node.terminate_calls) == ("Terminated", 1)


@pytest.mark.parametrize("code", ["UnauthorizedOperation", "OperationNotPermitted"])
def test_a_refused_terminate_is_erased_and_tried_again(begin, fleet, ec2, code):
    node = fleet.add(asked=True)
    ec2.faults.fail("TerminateInstances", code)
    leader = begin()
    first = node.record
    for backoff in (5, 10):
        leader.settle()
        assert (node.reason, node.record, node.cordoned) == ("Failed", None, True)
        assert code in node.message
        leader.run_for(backoff - 1)
        assert node.reason == "Failed"
        leader.clock.advance(1)
        leader.work()
        assert node.reason == "Draining"
    assert node.record["startedAt"] > first["startedAt"]
    ec2.faults.clear()
    poll(leader, 2)
    assert (node.reason, node.state, node.terminate_calls) == ("Terminated", "terminated", 3)
    assert outcomes(leader) == {"failed": 2, "succeeded": 1}
    assert node.events.count("RetirementFailed") == 2


def test_an_instance_that_still_runs_at_the_deadline_gets_a_new_operation(lead, fleet, ec2):
    node = fleet.add(asked=True)
    ec2.faults.ignore_termination = True
    leader = poll(lead(), 3)
    assert (node.reason, node.terminate_calls) == ("Terminating", 1)
    leader.run_for(600, step=600)
    assert (node.reason, node.record) == ("Failed", None)
    ec2.faults.clear()
    poll(leader, 3)
    assert (node.reason, node.terminate_calls) == ("Terminated", 2)


@pytest.mark.parametrize(
    ("step", "action", "code"),
    [
        ("Draining", "DescribeInstances", "InternalError"),
        ("Terminating", "DescribeInstances", "RequestLimitExceeded"),
        ("Draining", "TerminateInstances", "RequestLimitExceeded"),
    ],
)
def test_a_passing_error_changes_nothing_even_past_the_deadline(begin, fleet, ec2, step, action, code):
    node = fleet.add(asked=True)
    leader = begin() if step == "Draining" else begin().settle()
    version, before = node.version, (step, node.message, node.record)
    ec2.faults.fail(action, code)
    leader.run_for(3600, step=1200)
    assert (node.reason, node.message, node.record) == before
    # A terminate call is noted beforehand, and the note is taken back.
    assert node.version == version or action == "TerminateInstances"
    ec2.faults.clear()
    poll(leader, 2)
    assert node.reason == "Terminated"
    assert outcomes(leader) == {"succeeded": 1}


def test_one_call_for_an_instance_whose_state_lags(lead, fleet, ec2):
    node = fleet.add(asked=True)
    ec2.faults.state_lag = 3600
    leader = poll(lead(), 5)
    assert (node.state, node.reason) == ("terminated", "Terminating")
    ec2.faults.state_lag = 0
    poll(leader)
    assert (node.reason, node.terminate_calls) == ("Terminated", 1)


@pytest.mark.parametrize("expired", [None, "NotFound", "left out"])
def test_an_instance_that_is_gone_needs_no_call(lead, fleet, cluster, ec2, expired):
    ec2.faults.leave_out_unknown = expired == "left out"
    node = fleet.add(asked=True, finalizers=["example.com/keep"])
    fleet.add()  # shows that the account is the right one
    ec2.set_state(node.instance, "terminated")
    if expired:
        ec2.expire(node.instance)
    cluster.set_ready(node.name, "Unknown")
    lead().run_for(300, step=300).run_for(45)
    # Only lifecycle may take "not found" for gone, and it says so by deleting the Node.
    assert (node.reason, node.cordoned) == ("Queued" if expired else "Terminated", False)
    assert ("deletionTimestamp" in node.node["metadata"], node.terminate_calls) == (True, 0)


def test_a_drain_that_a_budget_blocks_fails_and_names_the_pod(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("database")
    fleet.add_budget()
    poll(lead(), 2).run_for(900, step=900)
    assert (node.reason, node.record, node.terminate_calls, fleet.evicted()) == ("Failed", None, 0, set())
    assert "default/database" in node.message


def test_a_pod_under_two_budgets_does_not_hold_up_the_deadline(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("database")
    for name in ("one", "two"):
        fleet.add_budget(name)
    poll(lead()).run_for(900, step=900)
    assert node.events == ["RetirementStarted", "EvictionBlocked", "RetirementFailed"]


def test_a_successor_keeps_the_deadline(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("database")
    fleet.add_budget()
    first = lead().run_for(450, step=450)
    record = node.record
    assert parse_time(record["deadline"]) - parse_time(record["startedAt"]) == pytest.approx(900, abs=0.01)
    second = lead(after=first, drainTimeout="1h")
    assert node.record == record
    second.run_for(450, step=450)
    assert node.reason == "Failed"


@pytest.mark.parametrize("step", ["Draining", "Terminating"])
def test_a_retirement_that_the_first_release_began_is_finished(lead, fleet, ec2, step):
    node = fleet.add(asked=True)
    node.cordon()
    node.annotate(ADDED, '{"cordon":true,"version":1}')
    node.write_record(step, format_time(time.time() + 600), startedAt=format_time(time.time() - 60))
    if step == "Draining":
        node.add_pod("web")
    else:
        ec2.set_state(node.instance, "shutting-down")
    leader = lead()
    fleet.stop_evicted_pods()
    if step == "Terminating":
        ec2.set_state(node.instance, "terminated")
    poll(leader, 2)
    assert (node.reason, node.record, node.terminate_calls) == ("Terminated", None, int(step == "Draining"))
    assert (outcomes(leader), "RetirementStarted" in node.events) == ({"succeeded": 1}, False)


def test_pods_that_belong_to_the_node_or_are_finished_do_not_block(lead, fleet):
    node = fleet.add(asked=True)
    node.add_pod("daemon", owner="DaemonSet")
    node.add_pod("mirror", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    node.add_pod("done", phase="Succeeded")
    node.add_pod("crashed", phase="Failed")
    poll(lead())
    assert (node.state, fleet.evicted()) == ("terminated", set())


def test_force_evicts_bare_pods_and_a_dead_kubelet_is_not_awaited(lead, fleet, cluster):
    node = fleet.add()
    node.ask("force")
    node.add_pod("bare", owner=None)
    node.add_pod("local", volumes=[{"name": "scratch", "emptyDir": {}}])
    leader = poll(lead(), 5)
    assert (fleet.evicted(), node.state) == ({"bare", "local"}, "running")
    cluster.set_ready(node.name, "Unknown")
    poll(leader)
    assert node.state == "terminated"


def test_a_node_uncordoned_while_it_drains_is_cordoned_before_anything_else(begin, fleet):
    node = fleet.add(asked=True)
    leader = begin()
    node.cordon(False)
    leader.work()
    assert (node.cordoned, node.state, node.events[-1]) == (True, "running", "RetirementCordoned")


@pytest.mark.parametrize("cordoned_before", [False, True])
@pytest.mark.parametrize("failed", [False, True])
def test_a_withdrawal_undoes_only_our_own(lead, fleet, cordoned_before, failed):
    node = fleet.add(asked=True)
    node.cordon(cordoned_before)
    node.add_pod("database")
    fleet.add_budget()
    leader = lead().run_for(900 if failed else POLL, step=900)
    assert node.reason == ("Failed" if failed else "Draining")
    node.withdraw()
    leader.settle()
    assert (node.cordoned, node.annotations, node.reason) == (cordoned_before, {}, None)
    assert node.events[-1] == "RetirementWithdrawn"
    assert outcomes(leader) == {"failed" if failed else "cancelled": 1}
    fleet.ec2.clear_calls()
    poll(leader, 2)
    assert fleet.ec2.count() == 0


def test_a_withdrawal_while_ec2_is_being_read_stops_the_terminate(begin, fleet, ec2):
    node = fleet.add(asked=True)
    leader = begin()
    ec2.faults.after_call = lambda call: node.withdraw()
    poll(leader, 2)
    assert node.untouched


def test_a_withdrawal_after_terminate_is_too_late(lead, fleet, ec2):
    node = fleet.add(asked=True)
    ec2.faults.slow_termination = True
    leader = poll(lead())
    node.withdraw()
    poll(leader, 2)
    assert (node.reason, node.cordoned) == ("Terminating", True)


def test_ignoring_a_node_stops_its_retirement_where_it_is(begin, fleet):
    node = fleet.add(asked=True)
    leader = begin()
    node.annotate("cloudctl/ignore", "true")
    version = node.version
    poll(leader, 2)
    assert (node.version, node.state) == (version, "running")
    node.annotate("cloudctl/ignore", None)
    poll(leader, 2)
    assert (node.reason, node.events.count("RetirementStarted")) == ("Terminated", 1)


@pytest.mark.parametrize("reason", ["Terminated", "Terminating", "Failed"])
def test_an_edited_condition_changes_no_action(lead, fleet, reason):
    node, bystander = fleet.add(asked=True), fleet.add()
    node.add_pod("web")
    leader = lead()
    for each in (node, bystander):
        each.write_condition(reason)
    poll(leader)
    assert (node.reason, fleet.evicted()) == ("Draining", {"web"})
    assert bystander.untouched
    fleet.stop_evicted_pods()
    node.write_condition(reason)
    leader.settle()
    assert (node.reason, node.terminate_calls) == ("Terminating", 1)


@pytest.mark.parametrize("garbage", [False, True])
def test_an_unusable_record_is_erased_and_nothing_else_happens_in_that_pass(begin, fleet, garbage):
    node, other = fleet.add(asked=True), fleet.add()
    leader = begin()
    node.annotate(RECORD, "{") if garbage else node.write_record("Draining", instanceId=other.instance)
    leader.work()
    assert (node.record, node.events[-1], node.state) == (None, "RetirementRecordErased", "running")
    poll(leader, 3)
    assert (node.reason, other.state) == ("Terminated", "running")


@pytest.mark.parametrize("step", ["Draining", "Terminating"])
@pytest.mark.parametrize("inherited", [False, True])
def test_a_record_alone_starts_nothing(lead, fleet, step, inherited):
    node = fleet.add()
    node.add_pod("web")
    leader = None if inherited else lead()
    node.cordon()
    node.write_record(step)
    poll(leader or lead(), 2)
    assert (node.record, node.reason, node.terminate_calls, fleet.evicted()) == (None, None, 0, set())


@pytest.mark.parametrize("when", ["before the cordon", "before terminate"])
@pytest.mark.parametrize("why", ["lacks the tag", "also claimed", "named alike"])
def test_checks_run_before_the_cordon_and_again_before_terminate(lead, begin, fleet, cluster, ec2, when, why):
    node = fleet.add(asked=True)
    leader = begin() if when == "before terminate" else None
    if why == "lacks the tag":
        ec2.remove_tags(node.instance, CLUSTER_TAG)
        ec2.set_tags(node.instance, {"kubernetes.io/cluster/staging": "owned"})
    elif why == "also claimed":
        cluster.add_node("rival", ec2.provider_id(node.instance))
    else:
        cluster.add_node(node.instance)
    poll(leader or lead(), 3)
    assert (node.reason, node.record, node.cordoned, node.terminate_calls) == (
        "Failed",
        None,
        bool(leader),
        0,
    )
    assert why.replace("named alike", "also claimed") in node.message
    assert node.events.count("RetirementRefused") == 1


def test_an_address_does_for_the_name_only_when_an_operator_asks(lead, fleet, cluster, ec2):
    node = fleet.add(name="pool-1", ready="False")
    leader = lead(notReadyAfter="10m").run_for(600, step=600)
    assert "neither the Node's name nor its address" in node.message
    address = {"type": "InternalIP", "address": ec2.describe(node.instance)["private_ip"]}
    cluster.patch_node(node.name, {"status": {"addresses": [address]}}, "status")
    poll(leader)
    assert "only when an operator asks" in node.message
    assert not node.cordoned
    node.ask()
    poll(leader)
    assert node.state == "terminated"
