"""What a pause stops, what goes on, and what happens afterwards."""

from dataclasses import replace

import pytest

from cloudctl.model.pause import Span, time_paused
from tests.on_call.support import OLD, names
from tests.retirement.fleet import config, poll

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUTDOWN, OUT_OF_SERVICE = "node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"


def own_tags(ec2, instance):
    return {key: value for key, value in ec2.tags(instance).items() if key in ("a", "b")}


def test_deletions_and_out_of_service_taints_wait(rig, cluster, join):
    join("ready")
    for name in ("terminated", "expired", "stopped"):
        join(name, state=name, ready="Unknown")
    leader = (
        rig({**OLD, "lifecycle": {"outOfServiceTaint": True, "maxMissingDeletions": 1}}).pause().run_for(60)
    )
    assert (len(names(cluster)), leader.metric("cloudctl_paused")) == (4, 1)
    assert (SHUTDOWN in cluster.taints("stopped"), OUT_OF_SERVICE in cluster.taints("stopped")) == (
        True,
        False,
    )
    assert leader.metric("cloudctl_node_deletions_held", reason="paused") == 3
    leader.resume().settle()
    assert (names(cluster), OUT_OF_SERVICE in cluster.taints("stopped")) == (["ready", "stopped"], True)
    assert leader.metric("cloudctl_paused") == 0


@pytest.mark.parametrize(
    "after", [{"tags": {"b": "2"}}, {"removeAll": True}], ids=["a key changes", "removeAll"]
)
def test_tag_writes_go_on_and_removals_wait_without_being_forgotten(rig, ec2, join, after):
    _, instance = join()
    leader = rig({"tagging": {"tags": {"a": "1"}}}).settle().pause()
    leader.reload({"tagging": after})
    assert leader.audit()
    assert (own_tags(ec2, instance), ec2.count("DeleteTags")) == ({"a": "1", **after.get("tags", {})}, 0)
    assert leader.metric("workqueue_retries_total", name="tagging") == 0
    successor = rig({"tagging": after}, clock=leader.clock).settle()
    assert "a" in ec2.tags(instance)
    successor.resume().settle()
    assert own_tags(ec2, instance) == after.get("tags", {})


def test_a_volumes_tags_stay_too(rig, ec2, storage):
    storage.set_namespace("shop", {"team": "a"})
    storage.provision("shop/data", volume := ec2.create_volume())
    leader = rig({"volumeTagging": {"enabled": True, "rules": [{"tags": {"a": "{namespaceLabel:team}"}}]}})
    leader.settle().pause()
    storage.set_namespace("shop", {"team": None})
    leader.settle()
    assert own_tags(ec2, volume) == {"a": "a"}
    leader.resume().settle()
    assert ec2.tags(volume) == {}


@pytest.mark.parametrize("all_", [False, True], ids=["plain", "--all"])
def test_only_all_stops_tag_writes_and_initialization(rig, cluster, ec2, join, all_):
    leader = rig({"tagging": {"tags": {"a": "1"}}, "initialization": {"enabled": True}}).pause(all_=all_)
    name, instance = join(taints=[{"key": UNINITIALIZED, "effect": "NoSchedule"}])

    def is_served():
        return bool(own_tags(ec2, instance)), UNINITIALIZED not in cluster.taints(name)

    leader.run_for(10)
    assert is_served() == (not all_, not all_)
    leader.pause(replaces=True).settle()
    assert is_served() == (True, True)


def test_a_pause_for_a_while_ends_by_itself(rig, cluster, join):
    join("dead", state="terminated", ready="Unknown")
    leader = rig().pause(lasts=3600)
    leader.run_for(3500, step=3500).follow_pause().settle()
    assert names(cluster) == ["dead"]
    leader.run_for(200, step=200).follow_pause().settle()
    assert names(cluster) == []


def test_a_pause_stops_a_batch_that_was_planned_before_it(rig, cluster, ec2, join, fleet):
    join("dead", state="terminated", ready="Unknown")
    node = fleet.add(asked=True)
    leader = rig(config())
    for loop in (leader.loops["retirement"], leader.loops["lifecycle"]):
        leader.resume()
        ec2.faults.before_call = lambda call: leader.pause()
        assert replace(loop.workers[0], linger=0).step()
    ec2.faults.clear()
    assert ("dead" in names(cluster), node.cordoned) == (True, False)


@pytest.mark.parametrize("passes", [0, 1, 2, 3])
def test_a_retirement_takes_no_further_step_and_its_deadline_stands_still(rig, fleet, passes):
    node = fleet.add()
    node.add_pod("web")
    leader = rig(config())
    node.ask()
    for _ in range(passes):
        fleet.stop_evicted_pods()
        leader.clock.advance(15)
        leader.sync()
        leader.work()
    before = (node.cordoned, fleet.evicted(), node.terminate_calls)
    leader.pause().run_for(3600, step=1800)
    leader = rig(config(), clock=leader.clock).run_for(3600, step=1800)
    assert (node.cordoned, fleet.evicted(), node.terminate_calls) == before
    poll(leader.resume(), 2)
    fleet.stop_evicted_pods()
    poll(leader, 3)
    assert (node.state, "RetirementFailed" in node.events) == ("terminated", False)


def test_the_deadline_still_comes_after_the_pause(rig, fleet):
    node = fleet.add(asked=True)
    node.add_pod("never-stops")
    leader = rig(config(drainTimeout="10m")).settle().run_for(300, step=300)
    leader.pause().run_for(3600, step=3600).resume().run_for(280, step=280)
    assert node.reason == "Draining"
    leader.run_for(30, step=30)
    assert "RetirementFailed" in node.events


def test_a_retirement_can_be_cancelled_during_a_pause(rig, fleet):
    node = fleet.add(asked=True)
    node.add_pod("web")
    leader = rig(config()).settle().pause()
    node.withdraw()
    leader.settle()
    assert node.untouched


def test_switching_retirement_off_takes_effect_on_reload_and_so_does_switching_it_back(rig, fleet):
    node = fleet.add(asked=True)
    leader = rig(config())
    leader.work()
    leader.reload(config(enabled=False))
    poll(leader, 3)
    assert (node.cordoned, node.terminate_calls) == (True, 0)
    leader.reload(config())
    leader.settle()
    assert node.terminate_calls == 1


SPANS = {
    "none": ([], 0),
    "before the step began": ([Span(10, 90)], 0),
    "across its beginning": ([Span(90, 120)], 20),
    "two within it": ([Span(110, 120), Span(150, 155)], 15),
    "one that lasts": ([Span(170)], 30),
}


@pytest.mark.parametrize(("spans", "expected"), SPANS.values(), ids=SPANS)
def test_time_paused(spans, expected):
    assert time_paused(spans, since=100, now=200) == expected


@pytest.mark.parametrize(
    ("gate", "all_", "waits"),
    [
        pytest.param("destroy", False, True, id="a destructive call delays a pause"),
        pytest.param("write", False, False, id="a call that it allows does not"),
        pytest.param("write", True, True, id="any write delays --all"),
    ],
)
def test_a_pause_is_confirmed_only_once_a_call_that_passed_its_gate_has_had_time_to_connect(
    rig, gate, all_, waits
):
    leader = rig()
    getattr(leader.given.gates, gate)()
    leader.pause(all_=all_).clock.advance(5.5)
    assert (leader.term.brake.confirmed_id() is None) == waits
    leader.clock.advance(0.5)
    assert leader.term.brake.confirmed_id()
