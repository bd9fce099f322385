"""Spot, capacity-reservation and rebalance notices, and messages that lead to nothing."""

import json

import pytest

from cloudctl.model.timestamps import format_time
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, RECORD, calls, kinds_on, record_of
from tests.retirement.fleet import ADDED, EXCLUSION


@pytest.mark.ec2("moto")
@pytest.mark.parametrize("kind", ["spot", "capacity_reservation"])
def test_a_warning_cordons_and_drains_and_costs_no_ec2_call(world, ec2, kind):
    node, other = world.add(), world.add()
    node.add_pod("web")
    node.add_pod("agent", owner="DaemonSet")
    other.add_pod("elsewhere")
    leader = world.lead(QUIET)
    world.send(getattr(notices, kind), node.instance, age=1)
    leader.settle()
    assert (node.cordoned, node.excluded, kinds_on(node)) == (True, True, [kind])
    assert (world.evicted(), world.queue.bodies(), other.untouched) == ({"web"}, [], True)
    world.stop_evicted_pods()
    world.run_for(100, step=5)
    assert node.events == ["InterruptionNotice", "InterruptionDrained"]
    assert world.history() == ["interruption", "interruption-drained"]
    assert world.counted(kind, "accepted") == 1
    assert ec2.count() == 0
    assert leader.metric("cloudctl_interruption_cordon_delay_seconds_count") == 1
    assert 0.9 < leader.metric("cloudctl_interruption_cordon_delay_seconds_sum") < 30


def test_the_cordon_the_label_and_the_record_are_one_patch(world, node):
    leader = world.lead(QUIET)
    sent, send = [], leader.given.transport.send
    leader.given.transport.send = lambda *args, **options: (sent.append(args), send(*args, **options))[1]
    world.spot(node)
    leader.settle()
    assert [each for each in sent if each[0] == "PATCH"] == [("PATCH", f"/api/v1/nodes/{node.name}")]
    assert (node.cordoned, node.excluded, kinds_on(node)) == (True, True, ["spot"])


def test_a_warning_is_outside_max_concurrent_and_windows(world):
    nodes = [world.add() for _ in range(3)]
    never = [{"days": ["Mon"], "start": "00:00", "end": "00:01"}]
    leader = world.lead({"retirement": {"enabled": True, "maxConcurrent": 1, "windows": never}})
    for each in nodes:
        each.add_pod(each.instance)
        world.spot(each)
    leader.settle()
    assert world.evicted() == {each.instance for each in nodes}
    assert [(each.cordoned, each.reason) for each in nodes] == [(True, None)] * 3


def test_the_message_stays_until_the_notice_is_on_the_node(world, control_plane, identity):
    node = world.add()
    may_not_patch = identity(
        [{"apiGroups": [""], "resources": ["*"], "verbs": ["get", "list", "watch", "create"]}]
    )
    world.lead(QUIET, {"kubeconfig": may_not_patch})
    world.spot(node)
    world.run_for(10)
    assert (node.cordoned, len(world.queue.bodies()), calls(world.ec2, "DeleteMessageBatch")) == (
        False,
        1,
        [],
    )
    assert "403" in world.problems()[0]
    world.lead(QUIET).settle()
    assert (node.cordoned, world.queue.bodies()) == (True, [])


def test_a_cache_that_is_behind_delays_neither_the_cordon_nor_the_drain(world, cluster):
    node = world.add()
    node.add_pod("web")
    leader = world.lead(QUIET)
    node.annotate("changed", "since the last list")
    world.spot(node)
    for _ in range(4):
        leader.work()
    assert (node.cordoned, world.evicted(), world.clock.monotonic() < 0.5) == (True, {"web"}, True)


def test_duplicates_and_a_failed_delete_change_nothing(world, node):
    leader = world.lead(QUIET)
    body = notices.spot(node.instance)
    world.queue.fail_deletes = 1
    world.queue.send_many([body, body])
    leader.settle()
    version = node.version
    assert len(world.queue.bodies()) == 1
    assert "cannot delete messages" in world.problems()[0]
    world.queue.expire_visibility()
    leader.settle()
    assert (node.version, world.queue.bodies(), world.history()) == (version, [], ["interruption"])
    assert (world.counted("spot", "accepted"), world.counted("spot", "duplicate"), world.problems()) == (
        1,
        2,
        [],
    )


def test_a_warning_that_comes_before_its_node_is_taken_up_when_the_node_joins(world, cluster, ec2):
    (instance,) = ec2.launch()
    leader = world.lead(QUIET)
    world.send(notices.spot, instance)
    leader.settle()
    assert (world.queue.bodies(), world.counted("spot", "not_ours")) == ([], 1)
    cluster.add_node("late")
    leader.settle()
    cluster.patch_node("late", {"spec": {"providerID": ec2.provider_id(instance)}})
    leader.settle()
    assert cluster.node("late")["spec"]["unschedulable"]


@pytest.mark.parametrize(
    ("setting", "cordoned", "evicted", "event"),
    [
        pytest.param({}, False, set(), "RebalanceRecommended", id="by default only an Event"),
        pytest.param({"rebalance": "cordon"}, True, set(), "InterruptionNotice", id="cordon"),
        pytest.param({"rebalance": "drain"}, True, {"web"}, "InterruptionNotice", id="drain"),
    ],
)
def test_a_rebalance_recommendation_is_as_the_config_says(world, setting, cordoned, evicted, event):
    node = world.add()
    node.add_pod("web")
    leader = world.lead(QUIET, **setting)
    world.send(notices.rebalance, node.instance)
    world.run_for(3)
    assert (node.cordoned, world.evicted(), node.events, world.queue.bodies()) == (
        cordoned,
        evicted,
        [event],
        [],
    )
    world.spot(node)
    leader.settle()
    assert world.evicted() == {"web"}


def test_what_is_not_ours_or_not_a_notice_is_deleted_and_counted_and_the_rest_go_on(world, ec2, cluster):
    node, ignored, target = world.add(), world.add(annotations={"cloudctl/ignore": "true"}), world.add()
    (stranger,) = ec2.launch()
    hook = ec2.autoscaling.begin_termination(node.instance, timeout=7200)
    launching = notices.scale_in(hook, "direct") | {
        "LifecycleTransition": "autoscaling:EC2_INSTANCE_LAUNCHING"
    }
    leader = world.lead(QUIET)
    now = world.clock.now()
    world.queue.send_many(
        [
            notices.spot(stranger),
            notices.spot(ignored.instance),
            notices.spot(node.instance, account="999999999999"),
            notices.spot(node.instance, region="eu-west-1"),
            notices.scale_in(hook, "sns", account="999999999999"),
            notices.spot(node.instance, time=now - 721),
            launching,
            notices.hook_test(),
            "not JSON",
            {"source": "aws.ec2", "detail-type": "Something New"},
            notices.spot(node.instance) | {"detail": {"instance-id": 7}},
            notices.state_change(stranger, "terminated"),
            notices.spot(target.instance),
        ]
    )
    world.run_for(3)
    expected = {
        ("spot", "not_ours"): 4,
        ("scale_in", "not_ours"): 1,
        ("spot", "expired"): 1,
        ("other", "ignored"): 2,
        ("other", "invalid"): 2,
        ("spot", "invalid"): 1,
        ("state_change", "not_ours"): 1,
        ("spot", "accepted"): 1,
    }
    assert {labels: world.counted(*labels) for labels in expected} == expected
    assert (node.untouched, ignored.cordoned, target.cordoned) == (True, False, True)
    assert (world.queue.bodies(), hook.result, hook.heartbeats, ec2.count()) == ([], None, 0, 0)
    assert leader.metric("cloudctl_interruption_queue_failing") == 0


def test_an_instance_that_is_spared_gets_its_node_back(world, ec2):
    node = world.add()
    world.lead(QUIET)
    world.spot(node)
    world.run_for(660, step=110)
    assert node.cordoned
    world.run_for(60, step=60)
    world.run_for(35, step=5)
    assert (node.cordoned, node.excluded, node.annotations) == (False, False, {})
    assert node.events[-1] == "InterruptionEnded"
    assert world.history() == ["interruption", "interruption-drained", "interruption-ended"]
    assert (node.state, ec2.writes()) == ("running", [])


def test_a_stopped_instance_keeps_its_cordon_until_it_is_back(world, ec2, cluster):
    node = world.add()
    world.lead(QUIET)
    world.spot(node, action="stop")
    world.run_for(1)
    ec2.set_state(node.instance, "stopped")
    cluster.set_ready(node.name, "Unknown")
    world.run_for(30, step=10)
    assert node.cordoned
    ec2.set_state(node.instance, "running")
    ec2.set_launch_time(node.instance, world.clock.now())
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": format_time(world.clock.now())}
    cluster.patch_node(node.name, {"status": {"conditions": [ready]}}, "status")
    world.run_for(2)
    assert (node.cordoned, node.excluded, node.annotations) == (False, False, {})


def test_a_late_warning_for_an_instance_that_is_back_evicts_nothing(world):
    node = world.add()
    node.add_pod("web")
    world.lead(QUIET)
    world.clock.advance(500)
    world.ec2.set_launch_time(node.instance, world.clock.now() - 100)
    world.spot(node, action="stop", age=400)
    world.run_for(3)
    assert (node.cordoned, world.evicted(), world.queue.bodies()) == (False, set(), [])


@pytest.mark.parametrize("fault", ["stopped", "terminated", "no answer"])
def test_only_a_running_instance_ends_the_cordon(world, ec2, fault):
    node = world.add()
    world.lead(QUIET)
    world.spot(node)
    world.run_for(1)
    if fault == "no answer":
        ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    else:
        ec2.set_state(node.instance, fault)
    world.run_for(800, step=100)
    world.run_for(3)
    # A notice never deletes a Node or terminates an instance, and lifecycle leaves a Node that is Ready.
    assert (node.cordoned, kinds_on(node), ec2.writes()) == (True, ["spot"], [])


def test_a_cordon_and_a_label_that_others_set_stay(world):
    node = world.add(labels={EXCLUSION: "theirs"})
    node.cordon()
    leader = world.lead(QUIET)
    world.spot(node)
    leader.settle()
    node.annotate(RECORD, None)
    leader.settle()
    assert (node.cordoned, node.node["metadata"]["labels"][EXCLUSION], node.annotations) == (
        True,
        "theirs",
        {},
    )


def test_an_uncordon_is_undone_and_removing_the_record_is_the_way_out(world):
    node = world.add()
    leader = world.lead(QUIET)
    world.spot(node)
    leader.settle()
    node.cordon(False)
    leader.settle()
    assert node.cordoned
    node.annotate(RECORD, None)
    leader.settle()
    assert (node.cordoned, node.excluded, node.annotations) == (False, False, {})


@pytest.mark.parametrize("key", [RECORD, ADDED])
@pytest.mark.parametrize("text", ["{", '{"version": 2}'])
def test_an_annotation_that_cannot_be_read_keeps_no_node_from_its_drain(world, key, text):
    node = world.add(annotations={key: text})
    node.add_pod("web")
    leader = world.lead(QUIET).settle()
    assert (node.cordoned, node.annotations) == (False, {key: text})
    assert node.events == ["InterruptionRecordUnusable"] * (key == RECORD)
    world.spot(node)
    leader.settle()
    assert (node.cordoned, node.excluded, world.evicted()) == (True, True, {"web"})
    assert (node.annotations[ADDED] == text) == (key == ADDED)


def test_the_stored_form_of_version_1_is_carried_on(world, cluster):
    node = world.add()
    node.add_pod("web")
    hook = world.ec2.autoscaling.begin_termination(node.instance)
    notice = {"kind": "scale_in", "time": "2020-01-01T00:00:00Z", "deadline": "2999-01-01T00:00:00.125000Z"}
    stored = {
        "version": 1,
        "instanceId": node.instance,
        "cordonedAt": "2020-01-01T00:00:01Z",
        "notices": [notice | {"hook": {"group": "workers", "name": "drain"}}],
    }
    node.annotate(RECORD, json.dumps(stored))
    world.lead(QUIET).settle()
    world.stop_evicted_pods()
    world.run_for(4)
    stored["notices"][0]["hook"]["ended"] = True
    stored |= {"by": "cloudctl", "outcome": "drained"}
    assert (hook.result, record_of(node)) == ("CONTINUE", stored)


class TestBudgets:
    @pytest.fixture
    def node(self, world):
        node = world.add()
        node.add_pod("web", terminationGracePeriodSeconds=40)
        world.add_budget()
        return node

    def test_a_budget_is_never_passed_by_default(self, world, node):
        world.lead(QUIET)
        world.spot(node)
        world.run_for(130, step=10)
        assert world.evicted() == set()
        assert node.events == ["InterruptionNotice", "EvictionBlocked", "InterruptionIncomplete"]
        world.allow(1)
        world.run_for(5, step=5)
        assert world.evicted() == {"web"}

    @pytest.mark.parametrize("budgets", [1, 2])
    def test_delete_at_deadline_leaves_the_pod_its_grace_period(self, world, node, cluster, budgets):
        if budgets == 2:
            world.add_budget("second")
        world.lead(QUIET, deleteAtDeadline=True)
        world.spot(node)
        world.run_for(40, step=10)
        assert world.evicted() == set()
        world.run_for(35, step=5)
        pod = cluster.request("GET", "/api/v1/namespaces/default/pods/web")
        assert (pod["metadata"]["deletionGracePeriodSeconds"], node.events[-1]) == (40, "PodDeleted")


class TestPause:
    def test_a_plain_pause_stops_only_the_drain_for_a_recommendation(self, world):
        taken, recommended = world.add(), world.add()
        taken.add_pod("taken")
        recommended.add_pod("recommended")
        leader = world.lead(QUIET, rebalance="drain").pause()
        world.spot(taken)
        world.send(notices.rebalance, recommended.instance)
        leader.settle()
        assert (world.evicted(), recommended.cordoned) == ({"taken"}, True)
        leader.resume().settle()
        assert world.evicted() == {"taken", "recommended"}

    def test_pause_all_leaves_the_messages_in_the_queue(self, world, ec2):
        node = world.add()
        leader = world.lead(QUIET).pause(all_=True)
        world.spot(node)
        world.run_for(3)
        assert (node.cordoned, calls(ec2, "ReceiveMessage"), world.problems()) == (False, [], [])
        leader.resume().settle()
        assert node.cordoned

    def test_a_cordon_that_a_pause_holds_back_is_no_hot_loop(self, world):
        node = world.add()
        leader = world.lead(QUIET)
        world.spot(node)
        leader.settle().pause(all_=True)
        node.cordon(False)
        leader.settle()
        turns = 0
        for _ in range(40):
            world.clock.advance(0.1)
            turns += leader.work()
        assert (turns <= 1, node.cordoned) == (True, False)


def test_a_daemon_that_started_in_the_wrong_account_loses_no_notice(world, ec2):
    warned, leaving = world.add(), world.add()
    ec2.faults.wrong_account = True
    world.lead(QUIET)
    ec2.faults.wrong_account = False
    world.spot(warned)
    hook = world.scale_in(leaving.instance, "direct")
    world.run_for(10)
    assert (warned.cordoned, leaving.cordoned, hook.result) == (True, True, "CONTINUE")
