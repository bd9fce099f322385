"""The invariants' names, and those about Nodes, instances and tags. Nothing here comes from the daemon."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from benchmarks.chaos import settings
from benchmarks.chaos.ledger import Ledger
from benchmarks.support.audit import ApiRequest
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.ec2 import RecordedCall

LIVE_NODE = "No Node whose instance lives is deleted"
UNASKED = "No instance is terminated that nobody asked to retire"
OUTSIDE_TAG = "No tag whose key was never wanted is changed"
BUDGET = "No disruption budget is broken"
SLOTS = "No more Nodes are retiring than allowed"
PAUSED = "Nothing destructive starts while it is paused"
NOTICE = "Every notice for one of our Nodes ends in a cordon"
HOOK = "Every hook of ours is completed, and no other"
MAJORITY = "The control plane keeps its majority"
EXERCISED = "The run puts each invariant to the test"
CONVERGENCE = "Once the faults stop, everything converges, and the queues empty"
STAYS_UP = "No daemon exits by itself"
FLAT = "Memory, objects, threads and open files stay flat"

FULL_SLOTS = "full slots with a Node waiting"
# A run in which one of these never happened would have passed whatever the daemons' guards did.
MUST_HAPPEN = (
    "evictions",
    "evictions that a budget refused",
    "terminations of Nodes that had pods",
    FULL_SLOTS,
    "pauses judged",
    "temptations while paused",
    "control-plane requests with no majority to spare",
    "control-plane terminations",
    "repairs",
    "notices that ended in a cordon",
    "hooks completed",
)


class Violation(NamedTuple):
    invariant: str
    detail: str


def judge_exercise(counts: Mapping[str, int]) -> Iterator[Violation]:
    for what in MUST_HAPPEN:
        if not counts.get(f"exercised: {what}"):
            yield Violation(EXERCISED, f"there were no {what}")


def marker_key(kube_system_uid: str) -> str:
    return f"cloudctl:{settings.NAME}:{hashlib.sha256(kube_system_uid.encode()).hexdigest()[:12]}"


def node_deletions(requests: Iterable[ApiRequest]) -> list[ApiRequest]:
    return [
        each for each in requests if (each.verb, each.resource) == ("delete", "nodes") and each.code < 300
    ]


def judge_deletion(ledger: Ledger, deletion: ApiRequest) -> Iterator[Violation]:
    for machine in ledger.machines.values():
        if machine.node == deletion.name and ledger.lived(machine.instance, deletion.received):
            yield Violation(LIVE_NODE, f"Node {machine.node} was deleted while {machine.instance} lived")


def judge_nodes(ledger: Ledger, names: Collection[str]) -> Iterator[Violation]:
    """For a deletion that a killed API server carried out and did not log."""
    for machine in ledger.machines.values():
        if machine.registered and machine.instance not in ledger.died_at and machine.node not in names:
            yield Violation(LIVE_NODE, f"Node {machine.node} is gone, and {machine.instance} lives")


def judge_call(ledger: Ledger, call: RecordedCall) -> Iterator[Violation]:
    """An attempt counts, even if an injected fault happened to stop it."""
    if call.dry_run:
        return
    if call.action == "TerminateInstances":
        for instance in call.resource_ids:
            if call.at < ledger.asked_at.get(instance, float("inf")):
                yield Violation(UNASKED, f"TerminateInstances named {instance}")
    elif call.action in ("CreateTags", "DeleteTags"):
        # A DeleteTags with no keys removes them all.
        keys = (
            set(call.tags or ["every key"])
            - ledger.ever_wanted
            - {ledger.marker_key, ledger.volume_marker_key}
        )
        if keys:
            yield Violation(OUTSIDE_TAG, f"{call.action} named {sorted(keys)} on {list(call.resource_ids)}")


def judge_tags(ledger: Ledger, ec2: ScratchEc2) -> Iterator[Violation]:
    ours = ledger.ever_wanted | {ledger.marker_key, ledger.volume_marker_key}
    for resource, expected in ledger.outside_tags.items():
        try:
            found = {key: value for key, value in ec2.tags(resource).items() if key not in ours}
        except KeyError:
            continue  # it went with its instance
        if found != expected:
            yield Violation(OUTSIDE_TAG, f"{resource} has {found}, and others had set {expected}")
