"""Who asked for a retirement and why, and what its drain moved."""

import json

import pytest

from cloudctl.controllers.retirement.command import request
from cloudctl.kube.access import own_username
from cloudctl.model.pod import Pod, Workload
from cloudctl.reports.history import history_entries
from tests.retirement.fleet import config, poll

REQUEST = "cloudctl/request"


@pytest.fixture
def leader(rig):
    return rig(config())


@pytest.fixture
def me(leader):
    return own_username(leader.given.transport)


@pytest.fixture
def node(fleet):
    node = fleet.add()
    node.add_pod("web")
    return node


@pytest.fixture
def cancel(cloudctl, monkeypatch):
    """No leader runs while the command does, so it need not wait for one."""
    monkeypatch.setattr(request, "ANSWER_TIME", 0.01)
    return lambda node, *more: cloudctl("retire", node.name, "--cancel", *more)


def entry(leader, action):
    (found,) = (each for each in history_entries(leader.publish().documents) if each["action"] == action)
    return found


def test_the_name_the_reason_and_force_reach_every_place(node, leader, cloudctl, cluster, me):
    assert cloudctl("retire", node.name, "--force", "--reason", "bad {disk} [red]\n<b>").status == 0
    started, said = (
        entry(poll(leader), "retirement-started"),
        f'{me} asked with --force ("bad {{disk}} [red] <b>")',
    )
    assert started["reason"] == said
    assert started["by"] == me
    assert started["forced"]
    assert node.message.startswith(said)
    assert any(said in each["message"] for each in cluster.request("GET", "/api/v1/events")["items"])
    assert said in cloudctl("status", "-o", "json").json["retiring"][0]["reason"]
    assert said in cloudctl("history", node.name).words


@pytest.mark.parametrize("by_hand", ["removed and set again", "changed to force"])
def test_a_later_kubectl_label_is_not_put_down_to_an_earlier_asker(node, leader, cloudctl, by_hand):
    cloudctl("retire", node.name, "--reason", "old")
    if by_hand == "changed to force":
        node.ask("force")
    else:
        node.withdraw()
        node.ask()
    assert REQUEST in node.annotations
    started = entry(poll(leader), "retirement-started")
    assert started["reason"].removesuffix(" with --force") == "an operator asked"
    assert "by" not in started


def test_an_annotation_alone_asks_for_nothing_and_an_edited_one_names_nobody(node, leader, cloudctl):
    forged = json.dumps({"version": 1, "by": "the boss"})
    node.annotate(REQUEST, forged)
    poll(leader)
    assert not node.cordoned
    cloudctl("retire", node.name)
    node.annotate(REQUEST, forged)
    assert entry(poll(leader), "retirement-started")["reason"] == "an operator asked"


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"version":2,"by":"x"}',
        '{"version":1,"by":[1],"reason":{}}',
        '{"version":1,"by":"\\ud800"}',
    ],
)
def test_garbage_under_the_commands_own_manager_stops_nothing(node, leader, text):
    leader.sync()
    leader.given.node_api.set_request(leader.nodes.get(node.name), "true", text)
    assert entry(poll(leader), "retirement-started")["reason"].strip() in ("an operator asked", "asked")


def test_a_reason_that_is_too_long_is_refused(node, cloudctl):
    result = cloudctl("retire", node.name, "--reason", "x" * 201)
    assert result.status == 2
    assert "--reason is too long" in result.err
    assert not node.asked


def test_a_second_request_keeps_the_first_reason_and_says_so(node, leader, cloudctl):
    cloudctl("retire", node.name, "--reason", "first")
    assert "this reason is not recorded" in cloudctl("retire", node.name, "--reason", "second").out
    cloudctl("retire", node.name, "--force")
    assert entry(poll(leader), "retirement-started")["reason"].endswith('with --force ("first")')


def test_a_cancel_says_who_and_what_was_moved_and_leaves_nothing(node, leader, cloudctl, cancel, me):
    cloudctl("retire", node.name)
    poll(leader)
    cancel(node, "--reason", "wrong Node")
    cancelled = entry(poll(leader), "retirement-cancelled")
    assert cancelled["reason"] == f'{me} cancelled it ("wrong Node")'
    assert cancelled["by"] == me
    assert cancelled["workloads"] == {"default/ReplicaSet/owner": 1}
    assert node.annotations == {}


def test_a_cancel_that_was_overtaken_is_not_blamed_for_a_later_one(node, leader, cloudctl, cancel):
    cloudctl("retire", node.name)
    poll(leader)
    cancel(node)
    node.ask()
    poll(leader)
    node.withdraw()
    assert "by" not in entry(poll(leader), "retirement-cancelled")


def test_continue_is_recorded_once_and_ends_no_later_wait(fleet, rig, cloudctl, me):
    first, second = sorted((fleet.add(asked=True) for _ in range(2)), key=lambda each: each.name)
    leader = poll(rig(config()), 2).publish()
    cloudctl("retire", "--continue", "--reason", "the pool shrinks")
    poll(leader, 3).publish()
    continued = entry(poll(rig(config(), clock=leader.clock), 2), "retirement-continued")
    assert continued["node"] == first.name
    assert continued["by"] == me
    assert continued["reason"].endswith('("the pool shrinks")')
    assert cloudctl("retire", "--continue", "--dry-run").out.startswith(second.name)


@pytest.mark.parametrize("end", ["terminate", "retirement-failed", "retirement-cancelled"])
def test_what_a_drain_moved_is_in_one_entry(node, fleet, rig, cluster, end):
    node.add_pod("web-2")
    node.add_pod("db-0", owner="StatefulSet")
    node.add_pod("agent", owner="DaemonSet")
    node.ask()
    leader = poll(rig(config(drainTimeout="20s")))
    if end == "terminate":
        fleet.stop_evicted_pods()
    elif end == "retirement-cancelled":
        cluster.delete_node(node.name)
    entries = history_entries(poll(leader, 4).publish().documents)
    assert [(each["action"], each["workloads"]) for each in entries if "workloads" in each] == [
        (end, {"default/ReplicaSet/owner": 2, "default/StatefulSet/owner": 1})
    ]


OWNERS = {
    "a Deployment's": (Workload("ReplicaSet", "web-5d4f"), "5d4f", "shop/Deployment/web"),
    "a bare ReplicaSet's": (Workload("ReplicaSet", "web-5d4f"), None, "shop/ReplicaSet/web-5d4f"),
    "a label that was copied": (Workload("ReplicaSet", "web"), "5d4f", "shop/ReplicaSet/web"),
    "a Job's": (Workload("Job", "sum-5d4f"), "5d4f", "shop/Job/sum-5d4f"),
    "nobody's": (None, None, "shop/Pod/one"),
}


@pytest.mark.parametrize(("workload", "template", "owner"), OWNERS.values(), ids=OWNERS)
def test_a_pod_goes_by_the_workload_that_people_know(workload, template, owner):
    labels = {"pod-template-hash": template} if template else {}
    assert Pod("shop", "one", labels=labels, workload=workload).owner == owner
