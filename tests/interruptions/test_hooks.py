"""Scale-in notices and their lifecycle hooks."""

import json
from functools import partial

import pytest

from cloudctl.controllers.interruptions.controller import InterruptionsController
from cloudctl.kube.pods import PodApi
from cloudctl.model.timestamps import format_time
from cloudctl.runtime.informer import RecordPage
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, RECORD, calls, kinds_on, record_of
from tests.retirement.fleet import CLUSTER_TAG, Member


def forge(world, member, hook, instance_id=None):
    """The record that a kubelet would write to have this hook completed at once."""
    now = format_time(world.clock.now())
    notice = {"kind": "scale_in", "time": now, "deadline": now}
    notice["hook"] = {"group": hook.group, "name": hook.name, "token": hook.token}
    record = {
        "version": 1,
        "instanceId": instance_id or member.instance,
        "cordonedAt": now,
        "notices": [notice],
    }
    member.annotate(RECORD, json.dumps(record))


@pytest.mark.parametrize("via", ["eventbridge", "direct", "sns"])
def test_the_hook_gets_heartbeats_until_the_node_is_drained(world, node, ec2, via):
    world.lead(QUIET)
    hook = world.scale_in(node.instance, via, timeout=30)
    world.run_for(70, step=5)
    assert (node.cordoned, world.evicted(), hook.result, world.queue.bodies()) == (True, {"web"}, None, [])
    world.stop_evicted_pods()
    world.run_for(3)
    assert (hook.result, record_of(node)["notices"][0]["hook"]["ended"]) == ("CONTINUE", True)
    assert world.history() == ["interruption", "interruption-drained", "hook-completed"]
    assert (node.events[-1], ec2.count(), ec2.writes()) == ("LifecycleHookCompleted", 1, [])


def test_heartbeats_are_as_rare_as_the_hooks_timeout_allows(world, node, ec2):
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=600)
    world.run_for(300, step=20)
    assert (hook.heartbeats, len(calls(ec2, "DescribeLifecycleHooks"))) == (3, 1)


def test_with_no_right_to_read_the_timeout_the_shortest_is_assumed(world, node, ec2):
    ec2.faults.fail("DescribeLifecycleHooks", "AccessDenied")
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=30)
    world.run_for(70, step=5)
    assert (hook.result, len(calls(ec2, "DescribeLifecycleHooks"))) == (None, 1)


def test_the_hook_is_completed_at_drain_timeout_and_the_budget_stands(world, node):
    world.add_budget()
    world.lead(QUIET, drainTimeout="2m")
    hook = world.scale_in(node.instance, timeout=300)
    world.run_for(1)
    world.run_for(90, step=30)
    assert hook.result is None
    world.run_for(30, step=30)
    world.run_for(3)
    assert (hook.result, world.evicted()) == ("CONTINUE", set())


def test_the_hook_waits_for_volumes_to_detach(world):
    node = world.add()
    node.attach("data")
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(20, step=5)
    assert hook.result is None
    node.detach("data")
    world.run_for(2)
    assert hook.result == "CONTINUE"


def test_a_successor_finishes_it(world, node):
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=30)
    world.run_for(2)
    world.clock.advance(20)
    world.lead(QUIET)
    world.run_for(40, step=5)
    assert hook.result is None
    world.stop_evicted_pods()
    world.run_for(3)
    assert hook.result == "CONTINUE"


def test_a_second_kind_makes_one_drain_by_the_earliest_deadline_and_both_hooks_are_completed(world, node):
    world.add_budget()
    world.lead(QUIET, deleteAtDeadline=True, hooks=["drain", "an*"])
    hooks = [world.scale_in(node.instance, name=name) for name in ("drain", "another")]
    world.run_for(2)
    world.spot(node, age=75)
    world.run_for(10, step=2)
    assert (kinds_on(node), world.evicted()) == (["scale_in", "scale_in", "spot"], {"web"})
    world.stop_evicted_pods()
    world.run_for(3)
    assert [each.result for each in hooks] == ["CONTINUE", "CONTINUE"]


def test_one_hook_by_three_routes_is_completed_once(world, ec2):
    node = world.add()
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.send(notices.scale_in, hook, "direct")
    world.run_for(3)
    world.send(notices.scale_in, hook, "sns")
    world.run_for(3)
    assert (hook.result, len(calls(ec2, "CompleteLifecycleAction"))) == ("CONTINUE", 1)
    assert (world.counted("scale_in", "duplicate"), kinds_on(node)) == (2, ["scale_in"])


@pytest.mark.parametrize(
    ("tags", "result", "outcome"),
    [
        pytest.param({CLUSTER_TAG: "owned"}, "CONTINUE", "completed", id="our tag"),
        pytest.param({"kubernetes.io/cluster/other": "owned"}, None, "not_ours", id="another cluster's"),
        pytest.param({}, None, "not_ours", id="no tag"),
    ],
)
def test_a_hook_whose_instance_has_no_node_goes_by_the_tag(world, ec2, tags, result, outcome):
    (instance,) = ec2.launch(tags=tags)
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(1.5, step=0.5)
    assert (hook.result, world.counted("scale_in", outcome), world.queue.bodies()) == (result, 1, [])


def test_the_message_of_a_hook_with_no_node_stays_until_the_hook_is_completed(world, ec2):
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    world.lead(QUIET)
    hook = world.scale_in(instance)
    for action in ("DescribeInstances", "CompleteLifecycleAction"):
        ec2.faults.clear()
        ec2.faults.fail(action, "AccessDenied")
        world.run_for(20, step=2)
        assert (hook.result, len(world.queue.bodies())) == (None, 1)
        assert "AccessDenied" in world.problems()[0]
    ec2.faults.clear()
    world.run_for(30, step=10)
    assert (hook.result, world.queue.bodies(), world.problems()) == ("CONTINUE", [], [])


@pytest.mark.parametrize("has_node", [True, False])
def test_a_hook_outlasts_a_false_not_found(world, ec2, has_node):
    instance = world.add().instance if has_node else ec2.launch(tags={CLUSTER_TAG: "owned"})[0]
    ec2.faults.hide(instance)
    world.lead(QUIET)
    hook = world.scale_in(instance)
    world.run_for(4, step=1)
    assert hook.result is None
    ec2.faults.reveal(instance)
    world.run_for(12, step=1)
    assert hook.result == "CONTINUE"


def test_the_hook_of_an_instance_that_ec2_never_shows_is_given_up(world, ec2):
    world.lead(QUIET, drainTimeout="1m")
    hook = world.scale_in(ec2.unknown_instance_id())
    world.run_for(4, step=1)
    world.run_for(720, step=120)
    assert (hook.result, world.queue.bodies(), world.problems()) == ("TIMEOUT", [], [])


def test_the_hook_of_a_node_that_is_not_selected_is_left(world):
    node = world.add()
    world.lead({**QUIET, "nodeSelector": "pool=ours"})
    hook = world.scale_in(node.instance)
    world.run_for(3)
    assert (hook.result, node.untouched, world.queue.bodies()) == (None, True, [])


@pytest.mark.parametrize("has_pod", [True, False], ids=["found by a heartbeat", "found by completing"])
def test_a_hook_that_has_ended_is_done_with_no_error(world, ec2, logs, has_pod):
    node = world.add()
    if has_pod:
        node.add_pod("web")
    hook = world.scale_in(node.instance, timeout=30)
    world.clock.advance(31)
    leader = world.lead(QUIET)
    world.run_for(20, step=2)
    assert (hook.result, record_of(node)["notices"][0]["hook"]["ended"]) == ("TIMEOUT", True)
    assert len(calls(ec2, "RecordLifecycleActionHeartbeat", "CompleteLifecycleAction")) == 1
    assert [each["event"] for each in logs if each["log_level"] in ("warning", "error")] == [
        "InterruptionNotice"
    ]
    for action in ("RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"):
        assert leader.metric("cloudprovider_aws_api_request_errors_total", request=action) == 0


def test_a_hook_is_completed_when_its_node_is_deleted_in_the_middle_of_the_drain(world, node, cluster):
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(2)
    cluster.delete_node(node.name)
    world.run_for(3)
    assert hook.result == "CONTINUE"


@pytest.mark.parametrize(
    "why", ["our calls are denied", "another tool's hook waits", "its group cannot be read"]
)
def test_a_node_stays_cordoned_while_its_group_is_still_taking_its_instance(world, ec2, why):
    node = world.add()
    world.lead(QUIET, drainTimeout="1m")
    if why == "our calls are denied":
        ec2.faults.fail("CompleteLifecycleAction", "AccessDenied")
    else:
        ec2.autoscaling.begin_termination(node.instance, name="theirs", timeout=3600)
    if why == "its group cannot be read":
        ec2.faults.fail("DescribeAutoScalingInstances", "AccessDenied")
    world.scale_in(node.instance, timeout=3600)
    world.run_for(3)
    world.run_for(900, step=30)
    assert (node.state, node.cordoned) == ("running", True)
    assert calls(ec2, "DescribeAutoScalingInstances")


def test_a_false_scale_in_is_undone(world, ec2):
    node = world.add()
    world.lead(QUIET, drainTimeout="1m")
    hook = ec2.autoscaling.begin_termination(node.instance)
    ec2.autoscaling.reset()
    world.send(notices.scale_in, hook)
    world.run_for(630, step=30)
    assert node.cordoned
    world.run_for(120, step=30)
    assert node.untouched


def test_a_second_scale_in_of_one_instance_has_its_own_hook(world, ec2):
    node = world.add()
    world.lead(QUIET)
    ec2.autoscaling.begin_termination(node.instance, name="keeps it running", timeout=3600)
    hooks = []
    for _ in range(2):
        hooks.append(world.scale_in(node.instance))
        world.run_for(3)
        world.run_for(100, step=50)
    assert [each.result for each in hooks] == ["CONTINUE", "CONTINUE"]


def test_one_throttled_read_of_the_timeout_is_not_remembered(world, node, ec2):
    ec2.faults.throttle("DescribeLifecycleHooks", times=1)
    world.lead(QUIET)
    hook = world.scale_in(node.instance, timeout=600)
    world.run_for(100, step=10)
    assert hook.heartbeats == 2


@pytest.mark.parametrize(("code", "most"), [("Throttling", 4 * 10), ("AccessDenied", 12 * 4)])
def test_failing_heartbeats_back_off(world, ec2, code, most):
    nodes = [world.add() for _ in range(12)]
    ec2.faults.fail("RecordLifecycleActionHeartbeat", code)
    world.lead(QUIET)
    for each in nodes:
        each.attach("data")
    hooks = [world.scale_in(each.instance) for each in nodes]
    world.run_for(20)
    assert 4 <= len(calls(ec2, "RecordLifecycleActionHeartbeat")) <= most
    ec2.faults.clear()
    world.run_for(35, step=5)
    assert (min(each.heartbeats for each in hooks), world.problems()) == (1, [])


def test_removing_the_record_withdraws_a_completion_that_has_not_landed(world, ec2):
    node = world.add()
    ec2.faults.fail("CompleteLifecycleAction", "InternalFailure")
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(3)
    assert calls(ec2, "CompleteLifecycleAction")
    node.annotate(RECORD, None)
    world.leader.settle()
    ec2.faults.clear()
    world.run_for(20, step=5)
    assert (hook.result, node.untouched) == (None, True)


@pytest.mark.parametrize("why", ["the watch is down", "the watch is silent", "it has no providerID"])
def test_a_node_that_cannot_be_seen_yet_is_drained_before_its_hook_is_completed(world, ec2, cluster, why):
    leader = world.lead(QUIET)
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    node = Member(world, ec2.describe(instance)["private_dns_name"], instance)
    cluster.add_node(node.name)
    node.add_pod("web")
    if why == "the watch is down":
        leader.given.informers.nodes.problem = "connection refused"
    if why == "it has no providerID":
        leader.sync()
    identify = partial(cluster.patch_node, node.name, {"spec": {"providerID": ec2.provider_id(instance)}})
    if why != "it has no providerID":
        identify()
    hook = world.scale_in(instance)
    for _ in range(4):
        leader.work()
        world.clock.advance(1)
    assert (hook.result, len(world.queue.bodies())) == (None, 1)
    identify()
    world.run_for(2)
    assert (hook.result, world.evicted(), world.queue.bodies()) == (None, {"web"}, [])


def unseen_node(world, ec2, cluster, instance):
    node = Member(world, "late", instance)
    cluster.add_node(node.name, ec2.provider_id(instance))
    node.add_pod("web")
    return node


def test_a_completion_is_not_renewed_on_an_old_look_at_the_watch(world, ec2, cluster):
    leader = world.lead(QUIET)
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    ec2.faults.fail("CompleteLifecycleAction", "InternalFailure")
    hook = world.scale_in(instance)
    world.run_for(3)
    assert calls(ec2, "CompleteLifecycleAction")
    unseen_node(world, ec2, cluster, instance)
    for _ in range(9):  # the watch stays silent, until the first request has lapsed
        world.clock.advance(10)
        leader.work()
    ec2.faults.clear()
    for _ in range(3):
        world.clock.advance(10)
        leader.work()
    assert hook.result is None


def test_a_node_that_appears_withdraws_a_completion_that_has_not_landed(world, ec2, cluster):
    world.lead(QUIET)
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    ec2.faults.fail("CompleteLifecycleAction", "InternalFailure")
    hook = world.scale_in(instance)
    world.run_for(3)
    assert calls(ec2, "CompleteLifecycleAction")
    unseen_node(world, ec2, cluster, instance)
    world.run_for(2)
    ec2.faults.clear()
    world.run_for(20, step=5)
    assert (hook.result, world.evicted()) == (None, {"web"})


def test_switching_it_off_stops_the_queue_and_the_hooks(world, node, ec2):
    other = world.add()
    leader = world.lead(QUIET)
    world.scale_in(node.instance, timeout=30)
    world.run_for(2)
    leader.reload(world.config(QUIET, enabled=False))
    ec2.clear_calls()
    world.spot(other)
    world.run_for(20, step=5)
    assert (ec2.calls, other.cordoned) == ([], False)
    leader.reload(world.config(QUIET))
    world.run_for(1)
    assert (other.cordoned, len(calls(ec2, "RecordLifecycleActionHeartbeat"))) == (True, 1)


def test_a_new_drain_does_not_queue_behind_the_looks_at_old_ones(world, node, monkeypatch):
    batching = InterruptionsController.batching._replace(size=2)
    monkeypatch.setattr(InterruptionsController, "batching", batching)
    old = [world.add() for _ in range(12)]
    leader = world.lead(QUIET)
    for each in old:
        each.attach("data")
        world.scale_in(each.instance)
    world.run_for(2)
    world.run_for(10, step=5)
    world.clock.advance(5)
    world.spot(node)
    for _ in range(3):
        leader.work()
    assert world.evicted() == {"web"}
    assert leader.loops["interruptions"].queue.depth() > 0


def test_a_hook_is_not_completed_on_the_word_of_the_api_servers_cache(world, node, monkeypatch):
    exact = PodApi.list_on_node

    def with_an_empty_cache(api, name, *, cached=False):
        return RecordPage([], "1") if cached else exact(api, name)

    monkeypatch.setattr(PodApi, "list_on_node", with_an_empty_cache)
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(10, step=2)
    assert hook.result is None
    assert world.evicted() == {"web"}


def test_a_pod_that_appears_withdraws_a_completion_that_has_not_landed(world, ec2):
    node = world.add()
    ec2.faults.fail("CompleteLifecycleAction", "InternalFailure")
    world.lead(QUIET)
    hook = world.scale_in(node.instance)
    world.run_for(4)
    assert calls(ec2, "CompleteLifecycleAction")
    node.add_pod("late")
    world.leader.settle()
    ec2.faults.clear()
    world.run_for(20, step=5)
    assert hook.result is None


class TestAKubeletsOwnRecord:
    def test_it_drains_only_its_own_node(self, world, node):
        victim = world.add()
        hook = world.ec2.autoscaling.begin_termination(victim.instance)
        world.lead(QUIET)
        forge(world, node, hook)
        world.run_for(4)
        assert (node.cordoned, world.evicted()) == (True, {"web"})
        forge(world, node, hook, victim.instance)
        world.run_for(4)
        assert (hook.result, hook.heartbeats, victim.untouched, world.history()) == (None, 0, True, [])

    @pytest.mark.parametrize("victim_has_notice", [True, False])
    def test_naming_another_nodes_instance_does_not_end_that_nodes_wait(self, world, node, victim_has_notice):
        world.lead(QUIET)
        hook = world.ec2.autoscaling.begin_termination(node.instance)
        if victim_has_notice:
            world.send(notices.scale_in, hook)
            world.run_for(2)
        world.cluster.add_node("impostor", world.ec2.provider_id(node.instance))
        forge(world, type(node)(world, "impostor", node.instance), hook)
        world.run_for(4)
        assert hook.result is None

    def test_naming_another_clusters_instance_does_not_complete_its_hook(self, world):
        impostor = world.add(tags={"kubernetes.io/cluster/other": "owned"})
        hook = world.ec2.autoscaling.begin_termination(impostor.instance)
        world.lead(QUIET)
        forge(world, impostor, hook)
        world.run_for(4)
        assert (hook.result, impostor.events[-1]) == (None, "LifecycleHookLeft")
