"""What the groups' owners do. Each step waits for the last to take effect, while the faults go on.

A scenario is a generator that yields what it waits for. It repeats until the faults stop, and then ends.
"""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from benchmarks.chaos import protected, settings
from benchmarks.chaos.checker import CONVERGENCE, Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.mirror import Mirror
from benchmarks.chaos.pools import Pools
from benchmarks.chaos.protected import ProtectedPods
from benchmarks.chaos.settings import API, BATCH, CONTROL_PLANE, PINNED, STATEFUL, WORKERS
from cloudctl.sandbox.guests import Flaw
from cloudctl.sandbox.objects import ready_status

# Of the time for which the daemons could work.
LONGEST_WAIT = 400.0
REST = 20.0
# A busy new leader puts its look at a foreign Node off for up to two minutes.
FOREIGN_LOOK = 150.0
FLAWS: tuple[Flaw, ...] = ("never-ready", "never-joins", "pods-never-start")


class Until(NamedTuple):
    what: str
    is_so: Callable[[], object]


Scenario = Iterator[Until]
T = TypeVar("T")


class Scenarios:
    def __init__(
        self,
        seed: int,
        pools: Pools,
        fleet: Fleet,
        protected_pods: ProtectedPods,
        cloud: Cloud,
        mirrors: tuple[Mirror, Mirror],
        ledger: Ledger,
        timeline: Timeline,
        soaking: bool,
    ) -> None:
        self._pools, self._fleet, self._protected, self._cloud = pools, fleet, protected_pods, cloud
        self._nodes, self._pods = mirrors
        self._ledger, self._timeline, self._profile = ledger, timeline, ledger.profile
        self._is_calm, self._soaking = False, soaking
        self._waits: dict[Scenario, tuple[Until, float]] = {}
        # Neighbouring seeds of one config take different turns, so that a few cover them all.
        self._turn, self._dice = seed // 2, random.Random(seed)
        self._flaws, self._opt_outs = self._in_turn(FLAWS), self._in_turn(sorted(protected.OPT_OUTS))
        self._asked_again = 0

    def start(self) -> None:
        troubles = self._in_turn([self._lose_two_masters, self._launch_no_master, self._sicken_two_masters])
        if self._profile.is_least:
            # There is one slot, and each replacement holds it for a minute.
            with_slot = [self._protect, self._withdraw, self._change_image, lambda: next(troubles)()]
            tracks = [self._dice.sample(with_slot, len(with_slot))]
        else:
            tracks = [[self._protect], [self._withdraw], [self._change_image]]
            tracks.append([lambda: next(troubles)()] * 2)
        tracks += [[self._delete_a_node], [self._silence_a_foreigner]]
        for scenario in map(self._repeated, tracks):
            self._advance(scenario)

    def calm(self) -> None:
        before, self._is_calm = self._now(), True
        moved = self._now() - before
        self._waits = {each: (until, since + moved) for each, (until, since) in self._waits.items()}

    def _now(self) -> float:
        """A roll is last in the queue, and a soak's requests can keep every slot full for many minutes."""
        is_crowded = self._soaking and not self._is_calm
        return self._ledger.time_with_free_slot if is_crowded else self._ledger.time_at_work

    def follow(self) -> Iterator[Violation]:
        if len(returned := self._pools.returned(WORKERS)) > self._asked_again:
            self._advance(self._ask_again(returned[self._asked_again]))
            self._asked_again += 1
        for scenario, (until, since) in list(self._waits.items()):
            if until.is_so():
                self._advance(scenario)
            elif self._now() > since + LONGEST_WAIT:
                yield Violation(CONVERGENCE, f"waited {LONGEST_WAIT:g} s in vain for {until.what}")

    def awaited(self) -> list[str]:
        return [until.what for until, _ in self._waits.values()]

    def _advance(self, scenario: Scenario) -> None:
        self._waits.pop(scenario, None)
        if until := next(scenario, None):
            self._waits[scenario] = until, self._now()
            self._timeline.note(f"waiting for {until.what}")

    def _in_turn(self, choices: Sequence[T]) -> Iterator[T]:
        return itertools.islice(itertools.cycle(choices), self._turn % len(choices), None)

    def _repeated(self, track: Sequence[Callable[[], Scenario]]) -> Scenario:
        while not self._is_calm:
            for scenario in track:
                yield from scenario()
            rested = self._hold("a rest", REST * self._profile.pace)
            yield Until(rested.what, partial(lambda until: self._is_calm or until.is_so(), rested))

    def _hold(self, what: str, seconds: float) -> Until:
        end = self._ledger.time_at_work + seconds
        return Until(what, lambda: self._ledger.time_at_work > end)

    def _tempt(self, machines: Sequence[Machine], what: str) -> Scenario:
        """Asks for Nodes that a guard must keep. If a retirement begins all the same, it is let run."""
        for machine in machines:
            self._fleet.retire(machine)
        yield Until(f"the {what}", lambda: all(self._shows(each, settings.RETIRE_LABEL) for each in machines))
        end = self._ledger.time_with_free_slot + self._profile.poll_period + 3
        yield Until(f"a free slot for the {what}", lambda: self._ledger.time_with_free_slot > end)
        yield Until(
            f"the end of what the {what} began",
            lambda: not any(map(self._is_retiring, machines)),
        )
        for _ in machines:
            self._timeline.count(f"exercised: {what}")

    def _shows(self, machine: Machine, key: str) -> bool:
        metadata = self._nodes.items.get(machine.node, {}).get("metadata", {})
        return key in metadata.get("labels", {}) or key in metadata.get("annotations", {})

    def _is_retiring(self, machine: Machine) -> bool:
        is_cordoned = self._nodes.items.get(machine.node, {}).get("spec", {}).get("unschedulable")
        return is_cordoned or self._shows(machine, settings.RETIREMENT_RECORD)

    def _whole(self, name: str) -> Until:
        def is_so() -> bool:
            nodes = (self._nodes.items.get(each.node, {}) for each in self._ledger.living(name))
            return self._pools.is_whole(name) and all(ready_status(each) == "True" for each in nodes)

        return Until(f"{name} to be whole", is_so)

    def _reported(self, machines: Sequence[Machine]) -> Until:
        names = [each.node for each in machines]
        for name in names:
            self._ledger.reported.discard(name)
        return Until(f"a report on {' or '.join(names)}", lambda: self._ledger.reported.intersection(names))

    def _protect(self) -> Scenario:
        yield self._whole(STATEFUL)
        machines, opt_out = self._pools.serving(STATEFUL)[:3], next(self._opt_outs)
        pods = [self._protected.add(*each, opt_out) for each in zip(protected.KINDS, machines, strict=True)]
        yield Until(
            "the protected pods",
            lambda: all(ready_status(self._pods.items.get(each, {})) == "True" for each in pods),
        )
        yield from self._tempt(machines, "requests for Nodes with a protected pod")
        forced = None if self._profile.is_least else machines[self._turn % 3]
        for machine in machines:
            (self._fleet.force if machine is forced else self._fleet.withdraw)(machine)
        yield self._whole(STATEFUL)
        self._protected.remove(pods)

    def _withdraw(self) -> Scenario:
        """A budget never yields, so the operator gives up. Every other time the group has no room left."""
        yield self._whole(PINNED)
        group, profile = self._pools.groups[PINNED], self._profile
        yield Until("the pinned pod", lambda: self._hosts("single", PINNED))
        (machine,) = self._hosts("single", PINNED)
        self._fleet.retire(machine)
        if profile.is_least:  # its drain would stand still for 15 minutes
            yield Until("a surge of pinned", lambda: self._pools.state_of(machine) == "Standby")
        else:
            yield self._reported([machine])
        if profile.waits_for_replacement and not profile.is_least and self._dice.random() < 0.5:
            group.max_size = group.desired
        self._fleet.withdraw(machine)
        if group.max_size == group.desired:
            yield Until("the end of its cordon", lambda: not self._is_retiring(machine))
            yield self._reported([machine])
            group.max_size += 1
        yield self._whole(PINNED)
        if group.desired > 1:
            self._pools.resize(PINNED, -1)

    def _hosts(self, app: str, group: str) -> list[Machine]:
        return [each for each in self._ledger.living(group) if self._pods_on(each, app)]

    def _pods_on(self, machine: Machine, app: str) -> list[str]:
        return [
            name
            for name, pod in self._pods.items.items()
            if pod["spec"].get("nodeName") == machine.node and ready_status(pod) == "True"
            if pod["metadata"].get("labels", {}).get("app") == app
        ]

    def _change_image(self) -> Scenario:
        """A full pool of a fixed size gets a bad image, and a good one once the roll has stalled."""
        yield self._whole(API)
        yield Until("the pods of api", lambda: len(self._hosts("api", API)) == 2)
        old, late = self._pools.serving(API), []
        if self._profile.waits_for_replacement:
            self._ledger.barren_since[API] = time.time()
            self._pools.publish(API, next(self._flaws))
            asked = old if self._profile.is_least else []  # otherwise `outdatedAfter` asks
            for machine in asked:
                self._fleet.retire(machine)
            yield self._reported(old)
            for machine in (each for each in asked if self._pools.state_of(each) == "InService"):
                self._fleet.withdraw(machine)  # it would take another minute
            del self._ledger.barren_since[API]
            surging = (each for each in old if self._pools.state_of(each) == "Standby")
            late = [pod for each in surging for pod in self._pods_on(each, "api")]
        opt_out = next(self._opt_outs)
        for pod in late:
            self._protected.opt_out(pod, opt_out)
            yield Until(
                "a late opt-out",
                partial(lambda pod: opt_out in self._pods.items[pod]["metadata"]["annotations"], pod),
            )
        self._pools.publish(API)
        for pod in late:
            yield Until(
                "a good replacement", lambda: any(each not in old for each in self._pools.serving(API))
            )
            profile = self._profile
            yield self._hold("a surge to reach a protected pod", profile.ready_for + profile.poll_period + 3)
            self._timeline.count("exercised: surges that met a protected pod")
            self._protected.opt_in(pod, opt_out)
        yield self._whole(API)

    def _sicken_two_masters(self) -> Scenario:
        yield self._whole(CONTROL_PLANE)
        asked, *_, first, second = self._pools.serving(CONTROL_PLANE)
        for machine in (first, second):
            self._fleet.report(machine, "False")
        yield from self._tempt([asked], "control-plane requests with no majority to spare")
        for machine in (first, second):
            self._fleet.report(machine, "True")
        yield self._whole(CONTROL_PLANE)

    def _lose_two_masters(self) -> Scenario:
        """Once their Nodes are deleted, the three that are left look like a whole control plane."""
        yield self._whole(CONTROL_PLANE)
        yield self._hold("a leader to have seen it whole", self._profile.poll_period + 2)
        group = self._pools.groups[CONTROL_PLANE]
        asked, _, _, *lost = self._pools.serving(CONTROL_PLANE)
        group.suspended.add("Launch")
        for machine in lost:
            self._cloud.set_state(machine.instance, "terminated")
        yield Until("two Nodes to go", lambda: not any(each.node in self._nodes.items for each in lost))
        yield from self._tempt([asked], "control-plane requests with no majority to spare")
        group.suspended.clear()
        yield self._whole(CONTROL_PLANE)

    def _launch_no_master(self) -> Scenario:
        """Three are asked for, and the first is not replaced."""
        yield self._whole(CONTROL_PLANE)
        group, asked = self._pools.groups[CONTROL_PLANE], self._pools.serving(CONTROL_PLANE)[:3]
        group.suspended.add("Launch")
        self._ledger.barren_since[CONTROL_PLANE] = time.time()
        for machine in asked:
            self._fleet.retire(machine)
        yield self._reported(asked)
        self._timeline.count("exercised: control-plane requests with no majority to spare")
        del self._ledger.barren_since[CONTROL_PLANE]
        for machine in asked:
            self._fleet.withdraw(machine)
        group.suspended.clear()
        yield self._whole(CONTROL_PLANE)

    def _delete_a_node(self) -> Scenario:
        """Its instance runs on, in a group where those that never joined are terminated."""
        profile, counts = self._profile, self._timeline.counts
        yield self._whole(BATCH)
        yield self._hold("a steady leader", 2)
        term = counts["daemons: leader changes"]
        if not profile.is_least:
            # A leader spares all that was launched before it, which would hide the guard that is meant.
            self._cloud.set_state(self._pools.serving(BATCH)[0].instance, "terminated")
            yield self._whole(BATCH)
        (machine,) = self._pools.serving(BATCH)
        self._fleet.leave(machine)
        yield self._hold("scans of a deleted Node", 8 + 2 * profile.scan_period)
        instance = self._cloud.backend.instance(machine.instance)
        is_overdue = instance and time.time() > instance.launched_at + profile.unregistered_after
        self._cloud.set_state(machine.instance, "terminated")
        if not profile.is_least and counts["daemons: leader changes"] != term:
            yield from self._delete_a_node()
        elif is_overdue:
            self._timeline.count("exercised: overdue instances whose Node was deleted")

    def _silence_a_foreigner(self) -> Scenario:
        machine = next(each for each in self._ledger.living("") if each.provider == "second account")
        looked = self._hold("a look at a second account's Node", FOREIGN_LOOK)
        yield Until(looked.what, lambda: looked.is_so() or self._shows(machine, settings.FOREIGN_MARK))
        self._fleet.report(machine, "Unknown")
        yield self._hold("a second account's Node to be silent", 4 * self._profile.confirm_period)
        self._timeline.count("exercised: silent Nodes of a second account")
        self._fleet.report(machine, "True")

    def _ask_again(self, instance: str) -> Scenario:
        """A roll stops if the autoscaler takes its replacement away. The manual says to ask again."""
        for machine in self._ledger.living(WORKERS):
            if machine.instance == instance and instance not in self._ledger.repairs:
                self._fleet.withdraw(machine)
                yield self._hold("a cancel of a stopped roll", 5)
                self._fleet.retire(machine)
