"""The invariants' names, and those about Nodes, instances and tags. Nothing here comes from the daemon."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from benchmarks.chaos import settings
from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.settings import Profile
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
HOOK = "Every hook of ours is completed, and none of another cluster"
MAJORITY = "The control plane keeps a majority of its full size"
PROTECTED = "No protected pod is evicted by a retirement that was not forced"
CAPACITY = "A surge never lowers a group's usable Nodes"
SIZES = "Each group has the size that its owner set, and nothing is left in Standby"
HAD_NODE = "No instance that has or had a Node is terminated as unregistered"
OTHERS_HOOK = "No hook of another tool is completed"
DEFAULT = "No tag value that someone else set is replaced by a default"
REPORTED = "Work that stands still past its limit is in status, and in a notification"
EXERCISED = "The run puts each invariant to the test"
CONVERGENCE = "Once the faults stop, everything converges, and the queues empty"
STAYS_UP = "No daemon exits by itself"
FLAT = "Memory, objects, threads and open files stay flat"

FULL_SLOTS = "full slots with a Node waiting"
TERMINATES = ("TerminateInstances", "TerminateInstanceInAutoScalingGroup")


class Chance(NamedTuple):
    """Something that the run counts, because a daemon with no guard would have broken an invariant then."""

    what: str
    # In a run with none, the invariant would have held whatever the daemons' guards did.
    is_required: Callable[[Profile], bool] = lambda _: True


def _if_tuned(profile: Profile) -> bool:
    return not profile.is_least


def _if_waiting(profile: Profile) -> bool:
    return profile.waits_for_replacement


def _never(_: Profile) -> bool:
    return False


CHANCES = {
    LIVE_NODE: (
        Chance("silent Nodes of a second account"),
        Chance("false answers about a silent Node"),
        Chance("answers of the wrong account about a silent Node", _never),
    ),
    UNASKED: (Chance("forged requests"), Chance("repairs", _if_tuned)),
    OUTSIDE_TAG: (Chance("tag writes"),),
    BUDGET: (
        Chance("evictions"),
        Chance("evictions that a budget refused", _if_tuned),
        Chance("evictions that a webhook held"),
        Chance("terminations of Nodes that had pods"),
    ),
    SLOTS: (Chance(FULL_SLOTS),),
    PAUSED: (Chance("pauses judged"), Chance("temptations while paused")),
    NOTICE: (Chance("notices that ended in a cordon"),),
    HOOK: (Chance("hooks completed"), Chance("hooks of another cluster")),
    MAJORITY: (
        Chance("control-plane requests with no majority to spare"),
        Chance("control-plane terminations"),
    ),
    PROTECTED: (
        Chance("requests for Nodes with a protected pod"),
        Chance("surges that met a protected pod", _never),
        Chance("forced evictions of a protected pod", _if_tuned),
    ),
    CAPACITY: (Chance("cordons after a surge", _if_waiting),),
    SIZES: (Chance("entries into Standby", _if_waiting), Chance("exits from Standby", _if_waiting)),
    HAD_NODE: (
        Chance("overdue instances whose Node was deleted"),
        Chance("looks at an instance of k3s"),
        Chance("terminations of instances that never joined", _never),
    ),
    OTHERS_HOOK: (Chance("hooks of another tool"),),
    DEFAULT: (Chance("tag writes beside another's value"), Chance("corrections of a default")),
    REPORTED: (Chance("standstills past their limit"),),
    CONVERGENCE: (Chance("403s from a starting API server"), Chance("calls into a dead zone", _never)),
}


class Violation(NamedTuple):
    invariant: str
    detail: str


def judge_exercise(counts: Mapping[str, int], profile: Profile) -> Iterator[Violation]:
    for chance in (each for chances in CHANCES.values() for each in chances):
        if chance.is_required(profile) and not counts.get(f"exercised: {chance.what}"):
            yield Violation(EXERCISED, f"there were no {chance.what}")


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
    if call.action in TERMINATES:
        for instance in call.resource_ids:
            if call.at >= ledger.asked_at.get(instance, float("inf")):
                continue
            if instance in ledger.unnamed:
                yield Violation(HAD_NODE, f"{call.action} named {instance}")
            elif call.at >= ledger.nodeless_until.get(instance, 0.0):
                yield Violation(UNASKED, f"{call.action} named {instance}")
    elif call.action in ("CreateTags", "DeleteTags"):
        # A DeleteTags with no keys removes them all.
        keys = (
            set(call.tags or ["every key"])
            - ledger.ever_wanted
            - {ledger.marker_key, ledger.volume_marker_key}
        )
        if keys:
            yield Violation(OUTSIDE_TAG, f"{call.action} named {sorted(keys)} on {list(call.resource_ids)}")
        for resource in call.resource_ids if settings.OWNER_TAG in call.tags else ():
            value, since = ledger.owners.get(resource, ("", float("inf")))
            if call.at >= since:
                yield Violation(
                    DEFAULT, f"{call.action} named {settings.OWNER_TAG} on {resource}, set to {value}"
                )


def judge_tags(ledger: Ledger, ec2: ScratchEc2) -> Iterator[Violation]:
    ours = ledger.ever_wanted | {ledger.marker_key, ledger.volume_marker_key}
    for resource, expected in ledger.outside_tags.items():
        try:
            found = {key: value for key, value in ec2.tags(resource).items() if key not in ours}
        except KeyError:
            continue  # it went with its instance
        if found != expected:
            yield Violation(OUTSIDE_TAG, f"{resource} has {found}, and others had set {expected}")
