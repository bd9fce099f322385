"""Each rule about budgets, slots, pauses and the control plane flags a breach, and passes its lawful twin."""

import pytest

from benchmarks.chaos import disruptions, settings
from benchmarks.chaos.ledger import Ledger, Machine, Pause
from benchmarks.support.audit import ApiRequest
from cloudctl.sandbox.ec2 import RecordedCall


def request(verb, resource, at=100):
    resource, _, subresource = resource.partition("/")
    return ApiRequest(verb, resource, subresource, "x", "", "cloudctl", 200, at)


def node(instance, record=False, **spec):
    annotations = {settings.RETIREMENT_RECORD: "{}"} if record else {}
    return {"metadata": {"annotations": annotations}, "spec": {"providerID": f"aws:///z/{instance}", **spec}}


def paused(stops_all):
    return Ledger("marker", noticed_at={"noticed": 0}, pauses=[Pause(90, stops_all, 110)])


@pytest.mark.parametrize(
    ("verb", "resource", "flagged"),
    [
        ("create", "pods/eviction", False),
        ("list", "pods", False),
        ("delete", "pods", True),
        ("patch", "poddisruptionbudgets", True),
    ],
)
def test_only_an_eviction_may_end_a_pod(verb, resource, flagged):
    assert len(list(disruptions.judge_pod_request(request(verb, resource)))) == flagged


@pytest.mark.parametrize(
    ("bound", "metadata", "flagged"),
    [("00:00:10", {}, True), ("00:00:10", {"deletionTimestamp": "x"}, False), ("00:00:30", {}, False)],
)
def test_a_pod_that_is_left_at_the_terminate_call(bound, metadata, flagged):
    scheduled = {"type": "PodScheduled", "lastTransitionTime": f"1970-01-01T{bound}Z"}
    status = {"conditions": [scheduled, {"type": "Ready", "status": "True"}]}
    pod = {"metadata": {"name": "web", **metadata}, "status": status}
    found = disruptions.judge_pods_left(Ledger("marker", asked_at={"i": 20}), Machine("a", "i"), [pod])
    assert len(list(found)) == flagged


@pytest.mark.parametrize(
    ("waits", "joined_at", "held"), [(True, 5, True), (True, 15, False), (False, 5, False)]
)
def test_a_retired_node_holds_its_slot_until_another_joins_its_group(waits, joined_at, held):
    machines = {0: Machine("a", "i", group="workers")}
    ledger = Ledger("marker", machines, died_at={"i": 20}, asked_at={"i": 10}, terminate_calls={"i"})
    ledger.profile = settings.TUNED if waits else settings.UNWAITING
    ledger.joined_at = {"workers": joined_at, "others": 30}
    assert len(disruptions.unreplaced(ledger, 100)) == held


def test_which_nodes_count_as_retiring():
    ledger = Ledger("marker", died_at={"dead": 50}, noticed_at={"noticed": 0, "both": 0})
    nodes = {name: node(name, unschedulable=True) for name in ("plain", "dead", "noticed")}
    nodes |= {"both": node("both", record=True, unschedulable=True), "forged": node("forged", record=True)}
    nodes |= {"surging": node("surging", record=True), "bad": node("bad", record=True, unschedulable=True)}
    ledger.machines[0] = Machine("surging", "surging", group="api")
    ledger.machines[1] = Machine("bad", "bad", group="api", flaw="never-ready")
    assert disruptions.retiring(ledger, nodes, 100) == ["both", "plain", "surging"]
    assert not list(disruptions.judge_slots(ledger, ["a"] * ledger.profile.max_concurrent))
    assert list(disruptions.judge_slots(ledger, ["a"] * (ledger.profile.max_concurrent + 1)))


@pytest.mark.parametrize(
    ("others", "flagged"),
    [(["True"] * 3, False), (["True", "True", "False", "False"], True), (["True"] * 2, True)],
)
def test_a_majority_must_be_left(others, flagged):
    members = [Machine("a", "i", ready=each, group=settings.CONTROL_PLANE) for each in ("True", *others)]
    running = [*members, Machine("worker", "i", group=settings.WORKERS)]
    assert len(list(disruptions.judge_majority(members[0], running))) == flagged


@pytest.mark.parametrize(
    ("action", "at", "by_plain", "by_all"),
    [
        ("TerminateInstances", 100, True, True),
        ("TerminateInstanceInAutoScalingGroup", 100, True, True),
        ("EnterStandby", 100, True, True),
        ("DeleteTags", 100, True, True),
        ("CreateTags", 100, False, True),
        ("DescribeInstances", 100, False, False),
        ("TerminateInstances", 89, False, False),
        ("TerminateInstances", 110, False, False),
    ],
)
def test_calls_in_a_pause(action, at, by_plain, by_all):
    call = RecordedCall(action, ("i",), {}, at, "key", False)
    found = [list(disruptions.judge_paused_call(paused(each), call)) for each in (False, True)]
    assert list(map(bool, found)) == [by_plain, by_all]


@pytest.mark.parametrize(
    ("sent", "host", "by_plain", "by_all"),
    [
        (request("delete", "nodes"), "", True, True),
        (request("delete", "nodes", at=80), "", False, False),
        (request("patch", "nodes"), "", False, True),
        (request("create", "pods/eviction"), "retiring", True, True),
        (request("create", "pods/eviction"), "noticed", False, True),
        (request("create", "events"), "", False, False),
    ],
)
def test_requests_in_a_pause(sent, host, by_plain, by_all):
    found = [list(disruptions.judge_paused_request(paused(each), sent, host)) for each in (False, True)]
    assert list(map(bool, found)) == [by_plain, by_all]


@pytest.mark.parametrize(
    ("before", "after", "flagged"),
    [
        (node("i"), node("i", unschedulable=True), True),
        (node("i"), node("i", taints=[{"key": settings.OUT_OF_SERVICE}]), True),
        (node("i"), node("i", taints=[{"key": settings.SHUTDOWN}]), False),
        (node("i", unschedulable=True), node("i", unschedulable=True), False),
        (node("noticed"), node("noticed", unschedulable=True), False),
    ],
)
def test_what_a_node_gains_in_a_plain_pause(before, after, flagged):
    ledger = paused(stops_all=False)
    found = disruptions.judge_paused_nodes(ledger, ledger.pauses[0], {"a": before}, {"a": after})
    assert len(list(found)) == flagged
