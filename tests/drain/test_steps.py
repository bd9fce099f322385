"""The drain's pure rules, as tables."""

from dataclasses import replace

import pytest

from cloudctl.drain.policy import DrainPolicy
from cloudctl.drain.progress import DrainProgress, Refusal
from cloudctl.drain.protection import losses, protections
from cloudctl.drain.steps import next_step
from cloudctl.model.node import Node
from cloudctl.model.pod import Attachment, BoundVolume, Budget, Pod, Workload
from cloudctl.model.selector import Selector

NOW = 1_800_000_000.0
APP = Workload("ReplicaSet", "app")


def pod(name, **fields):
    return Pod("ns", name, uid=name, **{"workload": APP, "is_ready": True} | fields)


WEB, DNS = pod("web"), pod("dns", is_critical=True)
STOPPING = pod("web", gone_by=NOW + 30)
TOLERANT, SECOND = pod("tolerant", tolerates_cordon=True), pod("second", tolerates_cordon=True)
DAEMON = pod("daemon", belongs_to_node=True, claims=("ns/logs",))
BARE, DB = pod("bare", workload=None), pod("db", claims=("ns/data",))
MOVED = {"originals": {APP: frozenset(["gone"])}}
SPARING = {"spares_protected": True}
LOCAL = {"volumes": {"ns/data": BoundVolume("disk", is_local=True)}}
LOGS = {"volumes": {"ns/logs": BoundVolume("a")}}
DELAYED = "the load balancers, until 2027-01-15T08:00:01Z"
CAME_BACK = "(it came back, and the disruption budget pdb does not allow its end)"


def attached(volumes, emptied_ago=0):
    found = tuple(Attachment(f"csi-{each}", "", "node", each.strip("-")) for each in volumes)
    return {"attachments": found, "emptied_at": NOW - emptied_ago}


def budget(allowed, is_met=True, selector=""):
    return MOVED | {"budgets": {"ns": (Budget("ns", "pdb", Selector.parse(selector), allowed, is_met),)}}


# The pods, what else is known, and then the pods to evict and what the drain waits for.
CASES = {
    "empty": ([], {}, "", ""),
    "not listed yet": (None, {}, "", "the list of its pods to be read"),
    "cannot be listed": (None, {"error": "403"}, "", "the list of its pods, which cannot be read: 403"),
    "uncordoned": ([WEB], {"unschedulable": False}, "", "the cordon"),
    "a pod": ([WEB], {}, "web", "pod ns/web"),
    "a pod that is stopping": ([STOPPING], {}, "", "pod ns/web"),
    "evicted, and the watch is behind": ([WEB], {"evicted": frozenset(["web"])}, "", "pod ns/web"),
    "too late to evict": ([WEB], {"evict_until": NOW}, "", "pod ns/web"),
    "many pods": ([pod(each) for each in "edcba"], {}, "a b c d e", "pod ns/a, ns/b, ns/c and 2 more"),
    "a refused pod is named first": (
        [pod("a"), WEB],
        {"refusals": {"web": Refusal("no")}},
        "a web",
        "pod ns/web, ns/a (ns/web: no)",
    ),
    "tolerates, was there": ([TOLERANT], {"originals": {APP: {"tolerant"}}}, "tolerant", "pod ns/tolerant"),
    "tolerates, of a workload that lost no pod": ([TOLERANT], {}, "tolerant", "pod ns/tolerant"),
    "does not tolerate, came later": ([WEB], MOVED, "web", "pod ns/web"),
    "came back, budgets unread": ([TOLERANT], MOVED, "", "the disruption budgets to be read"),
    "came back, no budget": ([TOLERANT], MOVED | {"budgets": {"ns": ()}}, "", ""),
    "came back, another's budget": ([TOLERANT], budget(0, selector="app=other"), "", ""),
    "came back, its budget is open": ([TOLERANT], budget(1), "", ""),
    "came back, its budget is shut": ([TOLERANT], budget(0), "", f"pod ns/tolerant {CAME_BACK}"),
    "two came back, one may end": (
        [TOLERANT, SECOND],
        budget(1),
        "",
        f"pod ns/second, ns/tolerant {CAME_BACK}",
    ),
    "came back unready, the budget is met without it": (
        [replace(TOLERANT, is_ready=False)],
        budget(0),
        "",
        "",
    ),
    "came back unready, the budget needs it": (
        [replace(TOLERANT, is_ready=False)],
        budget(0, is_met=False),
        "",
        f"pod ns/tolerant {CAME_BACK}",
    ),
    "critical, after the rest": ([DNS, WEB], {}, "web", "pod ns/web"),
    "critical, while the rest stop": ([DNS, STOPPING], {}, "", "pod ns/web"),
    "critical, alone": ([DNS, DAEMON], {}, "dns", "pod ns/dns"),
    "critical, near a deadline of our own": ([DNS, WEB], {"deadline": NOW + 40}, "web", "pod ns/web"),
    "critical, at its last chance": (
        [DNS, WEB],
        {"deadline": NOW + 40, "is_taken": True},
        "dns web",
        "pod ns/web",
    ),
    "load balancers": ([WEB], {"evict_from": NOW + 1}, "", DELAYED),
    "load balancers, no pod": ([], {"evict_from": NOW + 1}, "", DELAYED),
    "load balancers, done": ([WEB], {"evict_from": NOW}, "web", "pod ns/web"),
    "bare, and nothing is spared": ([BARE], {}, "bare", "pod ns/bare"),
    "bare, and spared": (
        [BARE, WEB, DNS],
        SPARING,
        "web",
        "what is protected: pod ns/bare has no controller, so nothing would recreate it",
    ),
    "the Node opts out": (
        [WEB],
        SPARING | {"annotations": {"cloudctl/do-not-retire": "true"}},
        "",
        "what is protected: the Node has the annotation cloudctl/do-not-retire=true",
    ),
    "its volume is unread": ([DB, WEB], SPARING, "web", "pod ns/db, ns/web"),
    "its volume cannot be read": (
        [DB],
        SPARING | {"error": "403"},
        "",
        "the pods' volumes, which cannot be read: 403",
    ),
    "its volume can move": ([DB], SPARING | {"volumes": {"ns/data": BoundVolume("ebs")}}, "db", "pod ns/db"),
    "its volume is local, and the kubelet is dead": (
        [replace(DB, gone_by=NOW)],
        SPARING | LOCAL | {"ready": "Unknown"},
        "",
        "what is protected: pod ns/db keeps its data on this Node, in PersistentVolume disk",
    ),
    "attachments unread": ([], {"attachments": None}, "", "the VolumeAttachments to be read"),
    "a volume": ([], attached("ba", 119), "", "volume a, b to detach"),
    "an inline volume": (
        [DAEMON],
        attached("-") | {"volumes": {"ns/logs": BoundVolume()}},
        "",
        "volume csi-- to detach",
    ),
    "a volume at the timeout": ([], attached("a", 120), "", ""),
    "a volume, the wait is off": ([], attached("a") | {"volume_timeout": 0}, "", ""),
    "a volume, kubelet dead": ([], attached("a") | {"ready": "Unknown"}, "", ""),
    "a volume of a pod that stays": ([DAEMON], attached("a") | LOGS, "", ""),
    "one that stays, and another": ([DAEMON], attached("ab") | LOGS, "", "volume b to detach"),
    "a finished pod keeps none": (
        [replace(DAEMON, finished=True)],
        attached("a") | LOGS,
        "",
        "volume a to detach",
    ),
    "unconfirmed": ([], {"confirms": True}, "", "an exact list of its pods to be read"),
    "confirmed": ([], {"confirms": True, "is_confirmed": True}, "", ""),
}
NODE = Node("node", "uid", ready="True", unschedulable=True)


def step_for(pods, facts):
    def among(fields):
        return {key: value for key, value in facts.items() if key in fields}

    progress = DrainProgress(None if pods is None else tuple(pods), attachments=())
    return next_step(
        replace(NODE, **among(Node.__dataclass_fields__)),
        replace(progress, **among(DrainProgress.__dataclass_fields__)),
        DrainPolicy(NOW + 900)._replace(**among(DrainPolicy._fields)),
        NOW,
    )


@pytest.mark.parametrize(("pods", "facts", "evict", "waits_for"), CASES.values(), ids=CASES)
def test_next_step(pods, facts, evict, waits_for):
    step = step_for(pods, facts)
    assert [each.name for each in step.evict] == evict.split()
    assert step.waits_for == waits_for
    assert step.is_drained == (not waits_for)


def test_a_timed_wait_says_when_it_ends():
    assert step_for([WEB], {"evict_from": NOW + 3}).changes_at == NOW + 3
    assert step_for([], attached("a", emptied_ago=118)).changes_at == NOW + 2


def test_a_pod_that_arrives_starts_the_last_waits_afresh():
    emptied = DrainProgress((), is_confirmed=True, **attached("a", emptied_ago=100))
    assert emptied.with_pods(NODE, (WEB,), NOW) == DrainProgress((WEB,))


OPTED_OUT = pod("web", opt_out="karpenter.sh/do-not-disrupt=true")
# A pod, whether it is protected, and what is lost with it otherwise.
PODS = {
    "an ordinary one": (WEB, False, []),
    "no controller": (BARE, True, []),
    "no controller, finished": (replace(BARE, finished=True), False, []),
    "no controller, stopping": (replace(BARE, gone_by=NOW), False, []),
    "no controller, safe to evict": (replace(BARE, is_safe_to_evict=True), False, ["has no controller"]),
    "a local volume": (DB, True, []),
    "a local volume, a DaemonSet's": (replace(DB, belongs_to_node=True), False, []),
    "a local volume, safe to evict": (
        replace(DB, is_safe_to_evict=True),
        False,
        ["loses PersistentVolume disk"],
    ),
    "a local volume that dies with its pod": (pod("db", ephemeral_claims=("ns/data",)), False, []),
    "an opt-out": (OPTED_OUT, True, []),
    "an opt-out, safe to evict": (replace(OPTED_OUT, is_safe_to_evict=True), True, []),
    "an opt-out, a DaemonSet's": (replace(OPTED_OUT, belongs_to_node=True), False, []),
    "a Job's": (pod("run", workload=Workload("Job", "report")), False, ["loses its work for Job report"]),
    "emptyDir": (pod("cache", disk_volumes=("emptyDir",)), False, ["loses its files in emptyDir"]),
}


@pytest.mark.parametrize(("subject", "is_protected", "lost"), PODS.values(), ids=PODS)
def test_what_is_protected_and_what_is_lost(subject, is_protected, lost):
    assert bool(protections(NODE, [subject], LOCAL["volumes"])) == is_protected
    assert list(losses([subject], LOCAL["volumes"])) == [f"pod {subject} {each}" for each in lost]
