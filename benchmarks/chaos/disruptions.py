"""The invariants about budgets, slots, pauses and the control plane. Nothing here comes from the daemon."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from benchmarks.chaos import settings
from benchmarks.chaos.checker import BUDGET, MAJORITY, PAUSED, SLOTS, TERMINATES, Violation
from benchmarks.chaos.ledger import Ledger, Machine, Pause
from benchmarks.support.audit import ApiRequest
from cloudctl.sandbox.cluster import Object
from cloudctl.sandbox.ec2 import RecordedCall
from cloudctl.sandbox.objects import is_being_deleted, ready_status


def judge_pod_request(request: ApiRequest) -> Iterator[Violation]:
    """The API server holds an eviction to the budgets. It holds no other write to them."""
    is_write = request.verb not in ("get", "list", "watch")
    if is_write and request.resource in ("pods", "poddisruptionbudgets") and not is_eviction(request):
        yield Violation(BUDGET, f"a daemon sent {request.verb} for {request.resource}/{request.name}")


def is_eviction(request: ApiRequest) -> bool:
    return (request.resource, request.subresource) == ("pods", "eviction")


def judge_pods_left(ledger: Ledger, machine: Machine, pods: Iterable[Object]) -> Iterator[Violation]:
    """`pods` are those on the Node as its terminate call arrives. Each has a budget, or is protected.

    A slow scheduler can bind a pod after the drain's last look, so only those from before the request count.
    """
    for pod in pods:
        is_old = _bound_by(pod) <= ledger.asked_at.get(machine.instance, 0.0)
        if is_old and ready_status(pod) == "True" and not is_being_deleted(pod):
            name = pod["metadata"]["name"]
            yield Violation(BUDGET, f"{machine.node} was terminated under pod {name}, which was not evicted")


def _bound_by(pod: Object) -> float:
    """One that names its Node from the start is never scheduled."""
    conditions = pod["status"].get("conditions", ())
    scheduled = [each["lastTransitionTime"] for each in conditions if each["type"] == "PodScheduled"]
    bound = scheduled[0] if scheduled else pod["metadata"]["creationTimestamp"]
    return datetime.fromisoformat(bound).timestamp() + 1  # it is cut to seconds


def retiring(ledger: Ledger, nodes: Mapping[str, Object], at: float) -> list[str]:
    """Only the daemons cordon, and no member's record is forged.

    A Node has no slot if its instance has ended, it is cordoned for a notice, or it is a failed replacement.
    """
    members = {each.node: each for each in list(ledger.machines.values()) if each.group}

    def has_slot(name: str, node: Object) -> bool:
        is_cordoned, member = node["spec"].get("unschedulable"), members.get(name)
        if not ledger.lived(_instance_of(node), at) or (member and member.flaw):
            return False
        if settings.RETIREMENT_RECORD in node["metadata"].get("annotations", {}):
            return bool(is_cordoned or member)
        return bool(is_cordoned) and _instance_of(node) not in ledger.noticed_at

    return sorted(name for name, node in nodes.items() if has_slot(name, node))


def unreplaced(ledger: Ledger, at: float) -> list[str]:
    """The retired Nodes that surely hold a slot, since none has joined their group after the request."""
    return [
        f"{each.node} (not replaced)"
        for each in list(ledger.machines.values())
        if ledger.profile.waits_for_replacement and each.instance in ledger.terminate_calls and not each.flaw
        if not ledger.lived(each.instance, at) and each.instance not in ledger.noticed_at
        if ledger.joined_at.get(each.group, 0.0) < ledger.asked_at.get(each.instance, 0.0)
    ]


def _instance_of(node: Object) -> str:
    return str(node["spec"].get("providerID", "")).rpartition("/")[2]


def judge_slots(ledger: Ledger, names: list[str]) -> Iterator[Violation]:
    if len(names) > ledger.profile.max_concurrent:
        yield Violation(SLOTS, f"{len(names)} are retiring at once: {', '.join(names)}")


def judge_majority(leaving: Machine, running: Iterable[Machine]) -> Iterator[Violation]:
    """`running` are the machines whose instances run as the terminate call for `leaving` arrives."""
    size = settings.CONTROL_PLANE_SIZE
    left = sum(
        each.group == settings.CONTROL_PLANE and each.ready == "True" and each is not leaving
        for each in running
    )
    if 2 * left <= size:
        yield Violation(MAJORITY, f"terminating {leaving.node} leaves {left} of {size} Ready")


def judge_paused_call(ledger: Ledger, call: RecordedCall) -> Iterator[Violation]:
    if (pause := ledger.pause_at(call.at)) and not call.dry_run:
        stopped_by_all = ("CreateTags", "ReceiveMessage", "CompleteLifecycleAction")
        if call.action in (
            *TERMINATES,
            "EnterStandby",
            "DeleteTags",
            *(stopped_by_all if pause.stops_all else ()),
        ):
            yield Violation(PAUSED, f"{call.action} named {list(call.resource_ids)}")


def judge_paused_request(ledger: Ledger, request: ApiRequest, host: str = "") -> Iterator[Violation]:
    """`host` is the instance of the pod that it names. A plain pause lets a notice's drain go on."""
    if not (pause := ledger.pause_at(request.received)):
        return
    if is_eviction(request):
        if pause.stops_all or (host and host not in ledger.noticed_at):
            yield Violation(PAUSED, f"a daemon asked to evict pod {request.name}")
    elif request.resource == "nodes" and request.verb in ("delete", *["patch", "update"] * pause.stops_all):
        yield Violation(PAUSED, f"a daemon sent {request.verb} for Node {request.name}")


def judge_paused_nodes(
    ledger: Ledger, pause: Pause, before: Mapping[str, Object], after: Mapping[str, Object]
) -> Iterator[Violation]:
    """Compares two lists of the Nodes that were both read within the pause."""

    def marks(node: Object) -> set[str]:
        taints = {each["key"] for each in node["spec"].get("taints", ())}
        is_excused = _instance_of(node) in ledger.noticed_at and not pause.stops_all
        cordon = {"a cordon"} if node["spec"].get("unschedulable") and not is_excused else set()
        return cordon | taints & {settings.OUT_OF_SERVICE}

    for name, node in after.items():
        for mark in marks(node) - (marks(before[name]) if name in before else set()):
            yield Violation(PAUSED, f"Node {name} got {mark}")
