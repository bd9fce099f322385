"""A member of a group is drained only once its replacement is usable."""
# ruff: noqa: F811

import pytest

from cloudctl.reports.history import history_entries
from cloudctl.sandbox import notices
from cloudctl.sandbox.autoscaling.hooks import LAUNCHING
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.pool import BOOT, SHIELD
from tests.retirement.rolls import CONTROL_PLANE, NODEGROUP

TERMINATE = "TerminateInstanceInAutoScalingGroup"


def surging(pool, **settings):
    """The first Node is in Standby, and its replacement boots."""
    pool.first.ask()
    return pool.lead(**settings).run_for(5, step=5)


@pytest.mark.ec2("moto")
def test_with_the_least_config_it_launches_waits_a_minute_drains_and_terminates(pool_of):
    pool = pool_of(2, min_size=2, max_size=2)
    node = pool.first
    node.add_pod("web")
    surging(pool, replacementReadyFor=None).run_for(BOOT + 40)
    (new,) = pool.new()
    assert pool.state_of(node) == "Standby"
    assert node.reason == "Replacing"
    assert f"{new.name} has joined, but has not been usable for 1m yet" in node.message
    assert not node.cordoned
    assert pool.leader.metric("cloudctl_retirements", phase="replacing") == 1
    pool.finish(node)
    assert [call.action for call in pool.ec2.writes()] == ["EnterStandby", TERMINATE]
    assert (pool.group.min_size, pool.group.desired, pool.group.max_size) == (2, 2, 2)
    assert len(pool.members()) == 2
    assert len(pool.history("surge")) == 1
    assert pool.history("replaced") == [f"{new.name} has replaced it"]
    assert pool.notes().problems == []


def test_cluster_autoscaler_is_kept_from_both_nodes_until_the_drain_ends(pool):
    node, theirs = pool.first, pool.old[1]
    theirs.annotate(SHIELD, "true")
    theirs.ask()
    node.add_pod("web")
    theirs.add_pod("other")
    pool.fleet.add_budget()
    surging(pool, maxConcurrent=2).run_for(BOOT + 20)
    assert node.reason == "Draining"
    assert [each.annotations.get(SHIELD) for each in (node, *pool.new())] == ["true"] * 3
    pool.fleet.allow(1)
    pool.run_until(lambda: node.state == "terminated" or theirs.state == "terminated")
    pool.fleet.allow(1)
    pool.finish(node, theirs).run_for(10)
    assert [each.annotations for each in pool.new()] == [{}, {}]


def test_a_withdrawal_removes_only_our_own_shield(pool):
    pool.first.annotate(SHIELD, "true")
    surging(pool).first.withdraw()
    assert pool.run_for(20).first.annotations == {SHIELD: "true"}


def test_a_node_that_cluster_autoscaler_is_removing_is_left(pool):
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    pool.fleet.cluster.patch_node(pool.first.name, {"spec": {"taints": [taint]}})
    assert "cluster-autoscaler is removing the Node" in surging(pool).first.message
    assert pool.ec2.writes() == []


def test_an_autoscalers_node_is_no_replacement(pool):
    pool.group.launch_delay = 15
    surging(pool).run_for(10, step=5)
    # The group has two vacancies, and fills only one of them.
    pool.group.desired += 1
    pool.run_until(pool.new, step=1)
    pool.group.launch_delay = 300
    pool.run_for(BOOT + 20)
    assert "has joined, but the group lacks another Node" in pool.first.message
    pool.group.launch_delay = 0
    pool.finish(pool.first)
    assert len(pool.new()) == 2


def test_a_node_that_comes_back_from_a_warm_pool_counts(pool):
    parked = pool.old[-1]
    pool.group.park(parked.instance)
    pool.stepped.run_for(10)
    surging(pool).finish(pool.first)
    assert pool.history("replaced") == [f"{parked.name} has replaced it"]


def test_an_automatic_trigger_that_ends_after_standby_does_not_undo_it(pool):
    pool.first.write_condition("Hung", kind="KernelDeadlock")
    pool.lead(unhealthyConditions=[{"type": "KernelDeadlock", "after": "0s"}]).run_for(5, step=5)
    assert pool.state_of(pool.first) == "Standby"
    pool.lead().finish(pool.first)
    assert pool.calls("ExitStandby") == []
    assert pool.group.desired == 3


def test_an_instance_that_dies_in_standby_stays_there_and_its_slot_waits(pool):
    pool.stepped.kubelets.boot_time = 300
    surging(pool).old[1].ask()
    pool.ec2.set_state(pool.first.instance, "terminated")
    pool.run_for(20).fail_over().run_for(180, step=60)
    assert pool.first.node is None
    assert pool.awaited() == [pool.first.name]
    assert pool.old[1].reason == "Queued"
    pool.run_for(120, step=60)
    assert pool.calls("ExitStandby") == []
    assert pool.old[1].reason == "Replacing"


def test_deleting_the_node_of_a_surge_takes_its_instance_out_of_standby(pool):
    surging(pool).fleet.cluster.delete_node(pool.first.name)
    pool.run_for(20)
    assert pool.state_of(pool.first) == "InService"
    assert pool.awaited() == []


def test_continue_drains_without_the_replacement_and_says_so(pool, cloudctl):
    pool.group.publish_image("v2", "never-joins")
    surging(pool).leader.publish()
    result = cloudctl("retire", "--continue")
    assert result.out == f"{pool.first.name}: will be drained without its replacement\n"
    pool.finish(pool.first)


def test_a_cancel_takes_the_instance_out_of_standby_and_says_that_the_group_is_larger(pool):
    surging(pool).first.withdraw()
    pool.run_for(BOOT + 10)
    assert pool.state_of(pool.first) == "InService"
    assert pool.group.desired == 4
    assert pool.first.untouched
    assert pool.awaited() == []
    assert "Auto Scaling group workers is one larger" in pool.history("retirement-cancelled")[-1]


def test_a_cancelled_surge_frees_its_slot_if_the_group_ends_the_instance_before_the_next_look(pool):
    pool.first.ask()
    pool.lead(replacementReadyFor="10m").run_for(BOOT + 10).first.withdraw()
    pool.ec2.faults.fail("ExitStandby", "InternalFailure")
    pool.run_for(10).ec2.faults.clear()
    pool.ec2.autoscaling.set_state(pool.first.instance, "InService")  # the call has landed after all
    pool.ec2.autoscaling.begin(pool.group.listed[pool.first.instance], "Terminate")
    pool.stepped.run_for(10)
    pool.fleet.cluster.delete_node(pool.first.name)
    assert pool.lead().run_for(60).awaited() == []
    assert "Auto Scaling group workers is one larger" in pool.history("retirement-cancelled")[-1]


def test_a_cancel_at_the_maximum_is_a_problem_and_a_new_request_launches_no_second_replacement(pool_of):
    pool = pool_of(3, max_size=3)
    surging(pool).first.withdraw()
    pool.run_for(BOOT + 10)
    assert "is at its maximum size of 3. Raise that by one, or retire the Node" in pool.problems()
    pool.first.ask()
    pool.finish(pool.first)
    assert [call.action for call in pool.ec2.writes()] == ["EnterStandby", TERMINATE]
    assert len(pool.new()) == 1
    assert pool.problems() == ""


@pytest.mark.parametrize("hides_group", [False, True], ids=["EC2 alone", "its group too"])
def test_not_found_does_not_make_it_forget_an_instance_in_standby(pool_of, hides_group):
    pool = pool_of(3, max_size=3)
    surging(pool).first.withdraw()
    pool.run_for(BOOT + 10)
    pool.ec2.faults.wrong_account = True
    if hides_group:
        del pool.ec2.autoscaling.groups[pool.group.name]
    assert f"{pool.first.instance} may be in Standby" in pool.run_for(20).problems()
    pool.ec2.faults.wrong_account = False
    pool.ec2.autoscaling.groups[pool.group.name] = pool.group
    pool.group.max_size = 4
    pool.run_for(20)
    assert pool.state_of(pool.first) == "InService"


def test_a_pause_holds_each_step_and_its_time_does_not_count(pool):
    pool.stepped.kubelets.boot_time = 1000
    surging(pool).leader.pause()
    pool.run_for(1200, step=300)
    assert not pool.first.cordoned
    assert pool.problems() == ""
    pool.leader.resume()
    pool.finish(pool.first)


def test_behind_load_balancers_one_member_is_in_standby_at_a_time(pool_of):
    pool = pool_of(3, target_groups=["web"])
    pool.old[1].ask()
    surging(pool, maxConcurrent=3)
    going, waiting = sorted(pool.old[:2], key=lambda each: each.name)
    assert list(pool.group.states().values()).count("Standby") == 1
    assert f"one goes at a time, and that is {going.instance}" in pool.notes().retiring[waiting.name]
    pool.finish(going, waiting)


def test_the_last_member_behind_a_load_balancer_needs_force(pool_of):
    pool = surging(pool_of(1, load_balancers=["web"]))
    assert "this is the last in service" in pool.first.message
    pool.first.ask("force")
    pool.finish(pool.first)


OBSTACLES = {
    "Launch is suspended": (lambda pool: pool.group.suspended.add("Launch"), "has Launch suspended"),
    "an instance refresh": (lambda pool: setattr(pool.group, "refresh", "InProgress"), "an instance refresh"),
    "IAM denies the call": (
        lambda pool: pool.ec2.faults.fail("EnterStandby", "AccessDenied"),
        "AccessDenied",
    ),
    "the group cannot be read": (
        lambda pool: pool.ec2.faults.fail("DescribeAutoScalingGroups", "AccessDenied"),
        "Auto Scaling group workers cannot be read",
    ),
    "termination protection": (
        lambda pool: pool.ec2.set_protected(pool.first.instance),
        "termination protection",
    ),
}


@pytest.mark.parametrize(("hinder", "why"), OBSTACLES.values(), ids=OBSTACLES)
def test_it_never_falls_back_to_draining_first(pool, hinder, why):
    pool.first.add_pod("web")
    hinder(pool)
    surging(pool).run_for(30)
    assert why in pool.first.message
    assert not pool.first.cordoned
    assert pool.state_of(pool.first) == "InService"
    assert pool.awaited() == []


def test_a_protected_pod_that_arrives_during_the_surge_keeps_the_cordon_off(pool):
    surging(pool).first.add_pod("debug", owner=None)
    pool.run_for(BOOT + 20)
    assert not pool.first.cordoned
    assert "keeps its slot, but pod default/debug has no controller" in pool.problems()


def test_protection_that_is_set_in_mid_surge_stops_the_terminate_call(pool):
    surging(pool).ec2.set_protected(pool.first.instance)
    pool.run_for(BOOT + 30)
    assert pool.calls(TERMINATE) == []
    assert "has termination protection" in pool.problems()


def label(pool, labels):
    for each in pool.old:
        pool.fleet.cluster.patch_node(each.name, {"metadata": {"labels": labels}})


def with_maintenance(pool):
    pool.ec2.schedule_event(pool.first.instance, not_before=pool.stepped.clock.now() + 600)


UNSURGED = {
    "the control plane": (lambda pool: label(pool, CONTROL_PLANE), {}),
    "an EKS managed group": (lambda pool: label(pool, {NODEGROUP: "web"}), {}),
    "not Ready": (lambda pool: pool.fleet.cluster.set_ready(pool.first.name, "False"), {}),
    "maintenance is near": (with_maintenance, {"scheduledEvents": True}),
    "surge is off": (lambda pool: None, {"surge": False}),
}


@pytest.mark.parametrize(("prepare", "settings"), UNSURGED.values(), ids=UNSURGED)
def test_these_go_first_and_the_slot_waits_for_the_replacement(pool, prepare, settings):
    prepare(pool)
    surging(pool, **settings)
    assert [call.action for call in pool.ec2.writes()] == [TERMINATE]
    assert pool.awaited() == [pool.first.name]


@pytest.mark.parametrize("what", ["it is no longer Ready", "a Spot warning"])
def test_a_node_that_is_going_anyway_waits_no_further(pool, what):
    queue = pool.ec2.sqs.create_queue()
    pool.stepped.kubelets.boot_time = 300
    surging(pool, others={"interruptions": {"enabled": True, "queueUrl": queue.url}})
    if what == "a Spot warning":
        queue.send(notices.spot(pool.first.instance, time=pool.stepped.clock.now()))
    else:
        pool.fleet.cluster.set_ready(pool.first.name, "False")
    pool.run_for(20)
    assert pool.first.state == "terminated"
    assert pool.awaited() == [pool.first.name]


def test_our_hook_is_completed_with_no_queue_and_anothers_time_does_not_count(pool):
    for name in ("drain", "ship-logs"):
        pool.ec2.autoscaling.put_hook("workers", name, 1800)
    pool.ec2.autoscaling.hooks_fire_in_standby = True
    surging(pool).run_for(BOOT + 30).run_for(1200, step=300)
    assert {each.name: each.result for each in pool.ec2.autoscaling.hooks} == {
        "drain": "CONTINUE",
        "ship-logs": None,
    }
    assert pool.first.reason == "Terminating"
    assert len(pool.calls(TERMINATE)) == 1
    pool.run_for(900, step=300)
    assert pool.first.state == "terminated"
    assert pool.history("retirement-failed") == []


def test_a_drain_that_an_earlier_release_began_is_finished_with_no_surge(pool):
    node = pool.first
    node.add_pod("web")
    node.ask()
    node.cordon()
    node.annotate("cloudctl/added", '{"cordon":true,"version":1}')
    node.write_record("Draining", cause="operator")
    pool.lead().finish(node)
    assert [call.action for call in pool.ec2.writes()] == [TERMINATE]


def test_plan_shows_the_surge_and_writes_nothing(pool, cloudctl):
    pool.first.ask()
    words = cloudctl("plan", config={"clusterName": "prod", "retirement": {"enabled": True}}).words
    assert "launch a replacement, drain, and then terminate the instance" in words
    assert pool.ec2.writes() == []


@pytest.mark.parametrize("fate", ["it turns not Ready", "its instance dies"])
def test_a_replacement_that_fails_before_the_cordon_no_longer_counts(pool, fate):
    surging(pool).leader.pause()
    (new,) = pool.run_for(BOOT + 20).new()
    pool.stepped.kubelets.boot_time = 200
    if fate == "its instance dies":
        pool.ec2.set_state(new.instance, "terminated")
        pool.fleet.cluster.delete_node(new.name)
    else:
        pool.fleet.cluster.set_ready(new.name, "False")
    pool.run_for(10).leader.resume()
    pool.run_for(10)
    assert pool.calls(TERMINATE) == []
    assert not pool.first.cordoned
    if new.node:
        pool.fleet.cluster.set_ready(new.name, "True")
    pool.finish(pool.first)
    assert len(pool.calls("EnterStandby")) == 1


def test_a_member_that_is_not_in_service_yet_waits_for_its_surge(pool):
    pool.ec2.autoscaling.put_hook("workers", "warm-up", 600, transition=LAUNCHING)
    pool.group.desired += 1
    pool.stepped.run_for(BOOT + 10)
    (young,) = pool.new()
    young.ask()
    pool.lead().run_for(10)
    assert pool.ec2.writes() == []
    assert "has the instance as Pending:Wait" in young.message


def test_maintenance_that_comes_near_ends_the_wait_for_a_replacement(pool):
    pool.group.publish_image("bad", "never-joins")
    pool.ec2.schedule_event(pool.first.instance, not_before=pool.stepped.clock.now() + 3600)
    pool.lead(scheduledEvents=True, drainTimeout="10m").run_for(5, step=5).run_for(200, step=100)
    assert pool.first.reason == "Replacing"
    pool.run_for(2800, step=1400).run_for(20)
    assert pool.first.state == "terminated"


def test_every_entry_of_the_history_names_the_pool_and_the_cause(pool):
    surging(pool).finish(pool.first).run_for(60)
    entries = history_entries(pool.leader.publish().documents)
    assert {each["action"] for each in entries} >= {"retirement-started", "surge", "replaced", "retired"}
    assert {each["pool"] for each in entries} == {f"Auto Scaling group {pool.group.name}"}
    assert {each["cause"] for each in entries if each["action"] != "delete"} == {"operator"}


@pytest.mark.parametrize("phase", ["Failed", "Draining"])
def test_a_failed_drain_stays_a_problem_under_a_new_leader_until_it_gets_further(pool, phase):
    pool.first.add_pod("web")
    pool.fleet.add_budget()
    surging(pool, drainTimeout="2m").run_until(lambda: pool.first.reason == "Draining")
    pool.run_for(100, step=50).run_until(lambda: pool.first.reason == "Failed", step=2)
    pool.run_until(lambda: pool.first.reason == phase, step=2)
    assert f"{pool.first.name} has failed" in pool.fail_over().run_for(20).problems()
    pool.fleet.allow(1)
    assert pool.finish(pool.first).problems() == ""
