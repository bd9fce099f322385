"""The invariants about protected pods and a surge's capacity. Nothing here comes from the daemon."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchmarks.chaos import settings
from benchmarks.chaos.checker import CAPACITY, PROTECTED, Violation
from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.support.audit import ApiRequest
from cloudctl.sandbox.cluster import Object
from cloudctl.sandbox.objects import ready_status


def is_of_protected_pod(ledger: Ledger, eviction: ApiRequest) -> bool:
    since, until = ledger.protected.get(eviction.name, (0.0, 0.0))
    return since <= eviction.received < until and not eviction.is_dry_run


def judge_eviction(ledger: Ledger, eviction: ApiRequest, host: str) -> Iterator[Violation]:
    """`host` is the pod's instance. An attempt counts, even if a budget refused it."""
    excused_at = min(each.get(host, float("inf")) for each in (ledger.forced_at, ledger.noticed_at))
    if is_of_protected_pod(ledger, eviction) and eviction.received < excused_at:
        yield Violation(PROTECTED, f"a daemon asked to evict pod {eviction.name} from {host}")


@dataclass
class _Surge:
    before: int  # how many of the group's Nodes were usable and in service when it began
    seen: set[str] = field(default_factory=set)  # those that have been usable since


class Surges:
    """When a retirement cordons a Node, its group must have the usable Nodes that it had at the start.

    Those that AWS, the autoscaler or a fault has taken meanwhile still count, since the surge did not.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.judged = 0
        self._ledger = ledger
        self._open: dict[str, _Surge] = {}
        self._drained: set[str] = set()

    def follow(self, nodes: Mapping[str, Object], states: Mapping[str, str]) -> Iterator[Violation]:
        """For each state of the Nodes. `states` has each member's LifecycleState."""
        members = [each for each in list(self._ledger.machines.values()) if each.group and each.node in nodes]
        usable = [each for each in members if _is_usable(nodes[each.node])]
        self._drained.difference_update(each.node for each in usable)
        for machine in members:
            node, surge = nodes[machine.node], self._open.pop(machine.node, None)
            if not (_has_record(node) and self._must_surge(machine, node, states)):
                continue
            peers = [each for each in usable if each.group == machine.group]
            if not surge and machine.node not in self._drained:
                # A Node that is cordoned at its first step was usable until then.
                serving = {each.node for each in peers if states.get(each.instance) == "InService"}
                surge = _Surge(len(serving | {machine.node}), {machine.node})
            if not surge:
                continue
            surge.seen.update(each.node for each in peers)
            if not node["spec"].get("unschedulable"):
                self._open[machine.node] = surge
                continue
            self._drained.add(machine.node)
            self.judged += 1
            if (left := len(surge.seen - self._drained)) < surge.before:
                detail = f"cordoning {machine.node} left {machine.group} {left} of its {surge.before} Nodes"
                yield Violation(CAPACITY, detail)

    def _must_surge(self, machine: Machine, node: Object, states: Mapping[str, str]) -> bool:
        """The manual lists those that go before their replacement comes."""
        ledger = self._ledger
        is_leaving = states.get(machine.instance, "Terminating").startswith("Terminating")
        # The watch may lag, so the daemon's own terminate call can come before its cordon is seen.
        is_taken = (
            is_leaving or machine.instance in ledger.died_at
        ) and machine.instance not in ledger.terminate_calls
        is_excused = is_taken or machine.instance in ledger.noticed_at
        is_plain = machine.group != settings.CONTROL_PLANE and not machine.flaw
        return (
            ledger.profile.waits_for_replacement
            and is_plain
            and ready_status(node) == "True"
            and not is_excused
        )


def _is_usable(node: Object) -> bool:
    return ready_status(node) == "True" and not node["spec"].get("unschedulable")


def _has_record(node: Object) -> bool:
    return settings.RETIREMENT_RECORD in node["metadata"].get("annotations", {})
