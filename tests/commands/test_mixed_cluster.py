"""Selectors for single controllers, retirement without lifecycle, and installations that share Nodes."""

import json
from collections import defaultdict

import pytest

from cloudctl.controllers.unserved import OVERDUE_AFTER
from cloudctl.kube.transport import Transport
from tests.interruptions.support import RECORD, World, record_of
from tests.retirement.fleet import poll

OWN = {"labels": {"pool": "own"}}
SELECTOR = "pool=own"


@pytest.fixture
def world(cluster, ec2, rig):
    return World(cluster, ec2, rig)


def retiring(name="cloudctl", **retirement):
    return {"name": name, "clusterName": "prod", "retirement": {"enabled": True, **retirement}}


def warnings_of(cloudctl, config):
    """What `check` and `plan` each warn of, by setting."""
    checks = cloudctl("check", "-o", "json", config=config).json["checks"]
    planned = cloudctl("plan", "-o", "json", config=config).json["warnings"]
    said = {"check": defaultdict(str), "plan": defaultdict(str)}
    for each in checks:
        if each["status"] != "ok":
            said["check"][each["check"]] += each["detail"]
    for each in planned:
        said["plan"][each["setting"]] += each["detail"]
    return said


@pytest.fixture
def complaints(cloudctl):
    """What each command says against the Node, under a leader's config."""

    def complaints(leader, node):
        config = {"name": leader.given.config.name, "clusterName": "prod"}
        for name in ("retirement", "interruptions"):
            section = getattr(leader.given.config, name)
            config[name] = section.model_dump(
                include={"enabled", "node_selector", "queue_url"}, by_alias=True
            )
        leader.run_for(10).publish()
        said = {name: list(each.values()) for name, each in warnings_of(cloudctl, config).items()}
        said["status"] = cloudctl("status", "--name", config["name"], "-o", "json").json["problems"]
        said["explain"] = cloudctl("explain", node.name, "-o", "json", config=config).json["warnings"]
        return {name: " ".join(text for text in each if node.name in text) for name, each in said.items()}

    return complaints


def silent(said):
    return [name for name, text in said.items() if not text]


ALL = ["check", "plan", "status", "explain"]


def test_each_selector_narrows_its_own_controller_alone(world, ec2):
    ours, spot, neither = (
        world.add(asked=True, **OWN),
        world.add(asked=True, labels={"spot": ""}),
        world.add(),
    )
    others = retiring(nodeSelector=SELECTOR) | {"tagging": {"tags": {"team": "web"}}}
    world.lead(others, nodeSelector="spot")
    world.spot(spot)
    world.spot(neither)
    world.scale_in(neither.instance)
    world.run_for(30, step=5)
    assert ours.state == "terminated"
    assert record_of(spot)["by"] == "cloudctl"
    assert spot.reason is None
    assert neither.untouched
    assert [call for call in ec2.calls if call.action == "CompleteLifecycleAction"] == []
    assert ec2.tags(neither.instance)["team"] == "web"


def test_a_skip_names_the_key_that_left_the_node_out(world):
    outside, narrowed = world.add(**OWN), world.add(labels={"zone": "a"})
    leader = world.lead(retiring(nodeSelector=SELECTOR) | {"nodeSelector": "zone=a"}, nodeSelector="spot")
    retirement, interruptions = leader.preview("retirement"), leader.preview("interruptions")
    assert retirement[outside.name].reason == "the Node does not match nodeSelector"
    assert retirement[narrowed.name].reason == "the Node does not match retirement.nodeSelector"
    assert interruptions[narrowed.name].reason == "the Node does not match interruptions.nodeSelector"


def test_a_snapshot_is_copied_only_for_a_controller_with_a_selector(world, rig):
    node = world.add()
    leader = rig(retiring(nodeSelector=SELECTOR))
    at, cached = leader.live.snapshot(), leader.nodes.get(node.name)
    narrowed = at.for_controller("retirement")
    assert at.for_controller("tagging") is at
    assert not narrowed.scope.covers(cached)
    assert narrowed.for_controller("interruptions").scope.covers(cached)


def test_a_node_that_enters_the_selector_is_retired(world, rig, cluster):
    node = world.add(asked=True)
    leader = rig(retiring(nodeSelector=SELECTOR)).settle()
    assert node.untouched
    cluster.patch_node(node.name, {"metadata": OWN})
    poll(leader)
    assert node.state == "terminated"


@pytest.mark.parametrize(("by", "next_is"), [("cloudctl", "Queued"), ("other", "Draining")])
def test_a_drain_outside_the_selector_holds_a_slot_only_if_it_is_ours(world, rig, by, next_is):
    outside, inside = world.add(), world.add(asked=True, **OWN)
    outside.write_record("Draining", by=by)
    inside.add_pod("web")
    rig(retiring(nodeSelector=SELECTOR)).settle()
    assert inside.reason == next_is


def test_a_request_outside_the_selector_is_reported(world, rig, complaints):
    node = world.add(asked=True)
    said = complaints(rig(retiring(nodeSelector=SELECTOR)), node)
    for command in ALL:
        assert "is asked to retire, but retirement.nodeSelector leaves it out" in said[command]


@pytest.mark.parametrize("controller", ["retirement", "interruptions"])
def test_a_selector_that_matches_no_node_is_a_warning(world, cloudctl, controller):
    config = world.config(retiring())
    config[controller]["nodeSelector"] = SELECTOR
    world.add()
    for said in warnings_of(cloudctl, config).values():
        assert said[f"{controller}.nodeSelector"] == "it matches no Node"
    world.add(**OWN)
    for said in warnings_of(cloudctl, config).values():
        assert f"{controller}.nodeSelector" not in said


@pytest.mark.parametrize(("version", "warns"), [("v1.34.3", True), ("v1.34.3-eks-113cf36", False)])
def test_retirement_without_lifecycle_is_a_caution_off_eks(world, cloudctl, monkeypatch, version, warns):
    def get(transport, path, *more, **options):
        if path == "/version":
            return json.dumps({"gitVersion": version}).encode()
        return real(transport, path, *more, **options)

    real = Transport.get
    monkeypatch.setattr(Transport, "get", get)
    world.add()
    for said in warnings_of(cloudctl, retiring() | {"lifecycle": {"enabled": False}}).values():
        assert list(said) == (["lifecycle.enabled"] if warns else [])


def test_neither_installation_calls_the_others_work_a_problem(world, rig, complaints):
    draining, queued = sorted((world.add(asked=True) for _ in range(2)), key=lambda node: node.name)
    refused, warned = world.add(asked=True, tags={}), world.add()
    draining.add_pod("web")
    notices = world.lead({"name": "notices"})
    world.spot(warned)
    notices.settle()
    rolls = rig(retiring("rolls"), clock=world.clock).settle()
    assert draining.reason == "Draining"
    assert queued.reason == "Queued"
    assert refused.reason == "Failed"
    assert warned.cordoned
    for node in (draining, queued, refused):
        assert silent(complaints(notices, node)) == ALL
    assert silent(complaints(rolls, warned)) == ALL


def test_an_installation_with_another_selector_may_serve_a_request(world, rig, complaints):
    node = world.add(asked=True)
    node.add_pod("web")
    rig(retiring("others", nodeSelector="!pool")).settle()
    assert silent(complaints(rig(retiring(nodeSelector=SELECTOR)), node)) == ALL


def test_what_an_installation_began_before_it_was_switched_off_is_reported(world, rig, complaints):
    asked, warned = world.add(asked=True), world.add()
    asked.add_pod("web")
    world.lead(retiring())
    world.spot(warned)
    world.leader.settle()
    off = rig({"clusterName": "prod"}, clock=world.clock)
    assert silent(complaints(off, asked)) == []
    assert silent(complaints(off, warned)) == []


def test_what_release_0_2_0_left_is_reported_since_it_may_be_ours(world, rig, complaints):
    queued, warned = world.add(asked=True), world.add()
    queued.write_condition("Queued")
    times = {"time": "2020-01-01T00:00:00Z", "deadline": "2999-01-01T00:00:00Z"}
    record = {"version": 1, "instanceId": warned.instance, "cordonedAt": times["time"]}
    warned.annotate(RECORD, json.dumps(record | {"notices": [{"kind": "spot", **times}]}))
    off = rig({"clusterName": "prod"})
    assert silent(complaints(off, queued)) == []
    assert silent(complaints(off, warned)) == []


def test_what_another_installation_has_abandoned_is_reported_in_time(world, rig, cloudctl):
    asked, warned = world.add(asked=True), world.add()
    asked.add_pod("web")
    world.lead(retiring("gone"))
    world.spot(warned)
    world.leader.settle()
    ours = rig({"clusterName": "prod"}, clock=world.clock).publish()
    assert cloudctl("status", "--name", "cloudctl", "-o", "json").json["problems"] == []
    world.clock.advance(2 * OVERDUE_AFTER)
    ours.publish()
    problems = cloudctl("status", "--name", "cloudctl", "-o", "json").json["problems"]
    named = [each.split()[0] for each in problems if "Installation 'gone' took that up" in each]
    assert named == [asked.name, warned.name]
