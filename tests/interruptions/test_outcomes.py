"""Each interruption ends as drained or incomplete, once."""

import json

import pytest

from cloudctl.drain.drainer import Drainer
from cloudctl.model.timestamps import format_time
from cloudctl.sandbox import notices
from tests.interruptions.support import QUIET, RECORD, calls, record_of
from tests.retirement.fleet import ADDED, EXCLUSION


def test_a_clean_drain_is_told_once_even_by_two_leaders(world, node):
    world.lead(QUIET)
    world.spot(node)
    world.run_for(1)
    assert world.outcomes() == {}
    world.stop_evicted_pods()
    world.run_for(1)
    assert world.outcomes() == {"drained": 1}
    assert record_of(node)["outcome"] == "drained"
    world.leader.publish()
    world.lead(QUIET)
    world.run_for(150, step=50)
    assert world.outcomes() == {}
    assert world.history() == ["interruption", "interruption-drained"]
    assert world.entries("interruption-drained")[0]["workloads"] == {"default/ReplicaSet/owner": 1}


@pytest.mark.parametrize("is_deleted", [False, True], ids=["at the next look", "when the Node goes"])
def test_a_clean_drain_is_told_after_the_evictions_that_wait(world, node, cluster, monkeypatch, is_deleted):
    world.lead(QUIET)
    world.spot(node)
    world.run_for(1)
    with monkeypatch.context() as patch:
        patch.setattr(Drainer, "has_backlog", lambda self: True)
        world.stop_evicted_pods()
        world.run_for(1)
    assert world.outcomes() == {}
    if is_deleted:
        cluster.delete_node(node.name)
    world.run_for(30, step=10)
    assert world.outcomes() == {"drained": 1}


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ("a warning's deadline", "the deadline passed"),
        ("a hook's deadline", "the deadline passed"),
        ("the instance ends", "the instance was terminated"),
        ("the Node is deleted", "the Node was deleted"),
    ],
)
def test_a_pod_that_a_budget_holds_to_the_end_makes_it_incomplete(world, node, ec2, cluster, end, words):
    node.add_pod("db")
    node.add_pod("agent", owner="DaemonSet")
    world.add_budget()
    world.lead(QUIET, drainTimeout="2m")
    if end == "a hook's deadline":
        world.scale_in(node.instance)
    else:
        world.spot(node)
    world.run_for(20, step=5)
    assert world.outcomes() == {}
    if end == "the instance ends":
        ec2.set_state(node.instance, "terminated")
    elif end == "the Node is deleted":
        cluster.delete_node(node.name)
    world.run_for(140, step=10)
    (entry,) = world.entries("interruption-incomplete")
    why = "the disruption budget web does not allow it"
    assert entry["reason"] == f"{words} with 2 pods left ({why}): default/db, default/web"
    assert world.said(node, "InterruptionIncomplete") == [f"{node.instance}: {entry['reason']}"]
    assert world.outcomes() == {"incomplete": 1}


def test_a_pod_that_is_still_stopping_when_its_kubelet_falls_silent_has_not_left(world, node, ec2):
    world.lead(QUIET)
    world.scale_in(node.instance)
    world.run_for(20, step=5)
    assert world.evicted() == {"web"}
    world.fall_silent(node)
    world.run_for(5)
    assert calls(ec2, "CompleteLifecycleAction") == []
    assert world.outcomes() == {}
    world.run_for(20, step=5)
    assert len(calls(ec2, "CompleteLifecycleAction")) == 1
    (entry,) = world.entries("interruption-incomplete")
    assert entry["reason"] == "the Node's kubelet fell silent with 1 pod left: default/web"


def test_it_stays_incomplete_though_the_pod_goes_later(world, node):
    world.lead(QUIET)
    world.spot(node)
    world.run_for(120, step=60)
    world.stop_evicted_pods()
    world.run_for(10, step=5)
    assert world.outcomes() == {"incomplete": 1}


def test_deleting_a_drained_node_changes_nothing(world, cluster):
    node = world.add()
    world.lead(QUIET)
    world.spot(node)
    world.run_for(1)
    cluster.delete_node(node.name)
    world.run_for(1)
    assert world.outcomes() == {"drained": 1}


@pytest.mark.parametrize(("pod_stops", "outcome"), [(True, "drained"), (False, "incomplete")])
def test_a_drain_with_no_time_still_gets_a_few_seconds(world, node, pod_stops, outcome):
    world.lead(QUIET)
    world.send(notices.spot, node.instance, "hibernate")
    world.run_for(10, step=5)
    if pod_stops:
        world.stop_evicted_pods()
    world.run_for(10, step=5)
    assert world.outcomes() == {outcome: 1}


def test_a_second_interruption_has_its_own(world):
    node = world.add()
    world.lead(QUIET)
    for _ in range(2):
        world.spot(node)
        world.run_for(200, step=200)
    assert world.outcomes() == {"drained": 2}


def test_a_record_that_a_kubelet_wrote_reaches_neither_history_nor_metric(world):
    node = world.add()
    world.lead(QUIET)
    node.annotate(RECORD, json.dumps(stored(world, node, {"kind": "spot"})))
    world.run_for(2)
    assert record_of(node)["outcome"] == "drained"
    assert world.history() == []
    assert world.outcomes() == {}


def stored(world, node, notice):
    began, deadline = (format_time(world.clock.now() + each) for each in (-30, 90))
    notices = [{"time": began, "deadline": deadline, **notice}]
    return {"version": 1, "instanceId": node.instance, "cordonedAt": began, "notices": notices}


def test_a_drain_that_release_0_2_began_is_finished_and_undone(world, node, ec2, cluster):
    node.add_pod("stopping")
    cluster.request("DELETE", "/api/v1/namespaces/default/pods/stopping")
    hook = ec2.autoscaling.begin_termination(node.instance, action="ReplaceRootVolume")
    record = stored(world, node, {"kind": "scale_in", "hook": {"group": "workers", "name": "drain"}})
    added = {"version": 1, "interruptionCordon": True, "interruptionExclusion": True}
    metadata = {
        "labels": {EXCLUSION: "true"},
        "annotations": {RECORD: json.dumps(record), ADDED: json.dumps(added)},
    }
    cluster.patch_node(node.name, {"metadata": metadata, "spec": {"unschedulable": True}})
    world.lead(QUIET)
    world.run_for(2)
    assert world.evicted() == {"web", "stopping"}
    assert hook.heartbeats == 1
    world.stop_evicted_pods()
    world.run_for(3)
    assert hook.result == "CONTINUE"
    assert world.outcomes() == {"drained": 1}
    world.run_for(60, step=5)
    assert node.untouched
