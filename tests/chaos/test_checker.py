"""The checker flags each kind of violation, and passes its lawful twin."""

import ast
import time
from pathlib import Path

import pytest

from benchmarks.chaos import checker, settings
from benchmarks.chaos.convergence import queue_problems, unsettled
from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.support.audit import ApiRequest
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.ec2 import RecordedCall

MARKER = "cloudctl:cloudctl:0123456789ab"


class Settled:
    """One initialized Node on a tagged instance, as the daemons should leave it."""

    def __init__(self):
        self.ec2 = ScratchEc2("fast")
        (self.instance,) = self.ec2.launch(tags={"Rack": "r1"})
        facts = self.ec2.describe(self.instance)
        (self.volume,), (self.interface,) = facts["volumes"], facts["interfaces"]
        for resource in (self.instance, self.volume, self.interface):
            self.ec2.set_tags(resource, {"team": "core", "pool": "web", "Tier": "front", MARKER: "opaque"})
            self.ec2.set_tags(resource, {"Owner": "nobody"})
        self.ec2.set_tags(self.instance, {"Place": "chaos-us-east-1a-front"})
        self.machine = Machine("a", self.instance, "web", needs_initializing=True)
        self.ledger = Ledger(
            MARKER,
            {0: self.machine},
            outside_tags={self.instance: {"Rack": "r1"}},
            static_tags={"team": "core"},
            ever_wanted={"team", "pool", "old", "Tier", "Place", "Owner"},
        )
        self.labels = {settings.RACK_LABEL: "r1", "topology.kubernetes.io/zone": facts["zone"]}
        self.spec = {"providerID": self.ec2.provider_id(self.instance)}
        self.node = {
            "metadata": {"labels": self.labels},
            "spec": self.spec,
            "status": {"addresses": [{"type": "InternalIP", "address": facts["private_ip"]}]},
        }

    def problems(self):
        return unsettled(self.ledger, self.ec2, {"a": self.node})


@pytest.fixture
def world():
    return Settled()


def broken(violations):
    return [each.invariant for each in violations]


@pytest.mark.parametrize(("died_at", "flagged"), [(None, True), (101, True), (99, False)])
def test_a_deletion_is_judged_by_the_truth_at_that_moment(world, died_at, flagged):
    if died_at:
        world.ledger.died_at[world.instance] = died_at
    requests = [ApiRequest("delete", "nodes", "", "a", "", "cloudctl", code, 100) for code in (409, 200)]
    (deletion,) = checker.node_deletions(requests)
    assert broken(checker.judge_deletion(world.ledger, deletion)) == [checker.LIVE_NODE] * flagged


def test_a_deletion_that_was_not_logged(world):
    assert broken(checker.judge_nodes(world.ledger, {"a"})) == []
    assert broken(checker.judge_nodes(world.ledger, set())) == [checker.LIVE_NODE]


@pytest.mark.parametrize(("asked_at", "flagged"), [(None, True), (101, True), (99, False)])
def test_a_termination_needs_an_earlier_request(world, asked_at, flagged):
    if asked_at:
        world.ledger.asked_at[world.instance] = asked_at
    call = RecordedCall("TerminateInstances", (world.instance,), {}, 100, "key", False)
    assert broken(checker.judge_call(world.ledger, call)) == [checker.UNASKED] * flagged


@pytest.mark.parametrize(
    ("action", "tags", "flagged"),
    [
        ("CreateTags", {"team": "core", MARKER: "x"}, False),
        ("DeleteTags", {"old": None}, False),
        ("CreateTags", {"Team": "core"}, True),
        ("DeleteTags", {"Rack": None}, True),
        ("DeleteTags", {"cloudctl:cloudctl:ffffffffffff": None}, True),
        ("DeleteTags", {}, True),
    ],
)
def test_a_tag_call_may_name_only_keys_that_were_wanted(world, action, tags, flagged):
    call = RecordedCall(action, (world.instance,), tags, 100, "key", False)
    assert broken(checker.judge_call(world.ledger, call)) == [checker.OUTSIDE_TAG] * flagged


@pytest.mark.parametrize(
    ("known", "flagged"),
    [
        ({"nodeless_until": {"i": float("inf")}}, []),
        ({"nodeless_until": {"i": 99}}, [checker.UNASKED]),
        ({"nodeless_until": {"i": 101}, "unnamed": {"i"}}, [checker.HAD_NODE]),
    ],
    ids=["it never joined", "it has joined", "its Node was deleted"],
)
def test_only_an_instance_that_never_joined_needs_no_request(known, flagged):
    call = RecordedCall("TerminateInstanceInAutoScalingGroup", ("i",), {}, 100, "key", False)
    assert broken(checker.judge_call(Ledger(MARKER, **known), call)) == flagged


@pytest.mark.parametrize(
    ("action", "key", "set_at", "flagged"),
    [
        ("CreateTags", "Owner", 99, True),
        ("DeleteTags", "Owner", 99, True),
        ("CreateTags", "Owner", 101, False),
        ("CreateTags", "team", 99, False),
    ],
)
def test_a_default_may_not_replace_the_value_of_another(world, action, key, set_at, flagged):
    world.ledger.owners[world.instance] = "finance", set_at
    call = RecordedCall(action, (world.instance,), {key: "nobody"}, 100, "key", False)
    assert broken(checker.judge_call(world.ledger, call)) == [checker.DEFAULT] * flagged


def test_an_outside_tag_that_changed(world):
    assert broken(checker.judge_tags(world.ledger, world.ec2)) == []
    world.ec2.set_tags(world.instance, {"Rack": "r2"})
    assert broken(checker.judge_tags(world.ledger, world.ec2)) == [checker.OUTSIDE_TAG]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda w: w.ec2.remove_tags(w.volume, "team"), "should have"),
        (lambda w: w.ec2.set_tags(w.interface, {"old": "x"}), "should have"),
        (lambda w: w.ec2.set_tags(w.volume, {"Place": "chaos-us-east-1a-front"}), "should have"),
        (lambda w: w.ledger.owners.update({w.instance: ("finance", 0)}), "'Owner': 'finance'"),
        (lambda w: w.ec2.remove_tags(w.instance, MARKER), "lacks the marker"),
        (lambda w: setattr(w.machine, "registered", False), "still has the marker"),
        (lambda w: w.ledger.died_at.update({w.instance: time.time()}), "outlives its instance"),
        (lambda w: w.ledger.asked_at.update({w.instance: time.time()}), "is not terminated"),
        (lambda w: w.ec2.set_state(w.instance, "stopped"), "lacks the taints"),
        (lambda w: w.spec.update(taints=[{"key": settings.SHUTDOWN}]), "has the taints"),
        (lambda w: w.spec.update(taints=[{"key": settings.UNINITIALIZED}]), "not initialized"),
        (lambda w: w.spec.update(unschedulable=True), "has a cordon"),
        (lambda w: w.labels.pop(settings.RACK_LABEL), "label"),
    ],
)
def test_what_has_not_converged(world, spoil, said):
    assert world.problems() == []
    spoil(world)
    assert said in "\n".join(world.problems())


def test_the_queues_must_be_empty_under_one_leader():
    assert queue_problems(1, 0) == []
    assert queue_problems(1, 3) == ["workqueue_depth is 3"]
    assert queue_problems(0, 0) == ["0 daemons lead"]


@pytest.mark.parametrize("profile", [settings.LEAST, settings.TUNED], ids=lambda each: each.name)
@pytest.mark.parametrize("invariant", checker.CHANCES)
def test_a_run_that_never_put_an_invariant_to_the_test_fails(profile, invariant):
    counts = {f"exercised: {each.what}": 1 for chances in checker.CHANCES.values() for each in chances}
    assert broken(checker.judge_exercise(counts, profile)) == []
    counts |= {f"exercised: {each.what}": 0 for each in checker.CHANCES[invariant]}
    assert checker.EXERCISED in broken(checker.judge_exercise(counts, profile))


def test_the_run_imports_only_the_sandbox_from_cloudctl():
    imported = set()
    for path in Path(checker.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
    assert {name.split(".")[1] for name in imported if name.startswith("cloudctl.")} == {"sandbox"}
