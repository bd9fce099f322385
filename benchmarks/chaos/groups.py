"""The groups that replace their machines, and the rolls and repairs of them."""

import itertools
import time
from collections import deque
from collections.abc import Callable

from benchmarks.chaos import settings
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.schedule import LIFETIME, Step

SIZES = {settings.WORKERS: 6, settings.CONTROL_PLANE: settings.CONTROL_PLANE_SIZE, settings.PINNED: 1}
LAUNCH_SECONDS = 1.0
# Far from the schedule's numbers.
_FIRST_NUMBER = 1_000_000


class Groups:
    def __init__(self, fleet: Fleet, cloud: Cloud, ledger: Ledger, timeline: Timeline) -> None:
        self._fleet, self._cloud, self._ledger, self._timeline = fleet, cloud, ledger, timeline
        self._numbers = itertools.count(_FIRST_NUMBER)
        self._replaced: set[str] = set()
        self._spares: dict[int, float] = {}  # by machine: when it joined
        self._dead: deque[str] = deque()
        self._is_calm = False
        self._sick: Machine | None = None
        self.actions: dict[str, Callable[[Step], object]] = {
            "roll": self._roll,
            "repair": self._repair,
            "retire_pinned": lambda _: self._fleet.retire(self._ledger.living(settings.PINNED)[0]),
            "cancel_pinned": lambda _: self._cancel_pinned(),
            "endanger_majority": lambda _: self._endanger_majority(),
            "restore_majority": lambda _: self._restore_majority(),
        }

    def fill(self) -> None:
        for group, size in SIZES.items():
            for _ in range(size):
                self._launch(group)

    def _untouched(self, group: str) -> list[Machine]:
        ledger = self._ledger
        return [
            each
            for each in self._ledger.living(group)
            if each.instance not in ledger.asked_at and each.instance not in ledger.noticed_at
        ]

    def follow(self) -> None:
        """Outside the groups a retired machine is replaced too, since a slot may wait for that."""
        ledger, now = self._ledger, time.time()
        for machine in self._vacancies():
            if now >= ledger.died_at[machine.instance] + LAUNCH_SECONDS:
                self._replaced.add(machine.instance)
                self._launch(machine.group)
                self._dead.append(machine.instance)
        while self._dead and now > ledger.died_at[self._dead[0]] + 4 * LIFETIME:
            if self._cloud.backend.exists(instance := self._dead.popleft()):
                self._cloud.expire(instance)  # so that a long run's EC2 keeps its size
        for number in [number for number, since in self._spares.items() if now > since + LIFETIME]:
            del self._spares[number]
            if not self._is_calm:
                self._fleet.apply(Step(0, "clear_away", number))

    def calm(self) -> None:
        self._cancel_pinned()
        self._restore_majority()
        # No repair goes on while over a fifth of the Nodes are not Ready.
        ledger = self._ledger
        staying = [
            each.ready
            for each in ledger.machines.values()
            if each.registered and each.instance not in ledger.died_at
        ]
        for _ in range(6 * (len(staying) - staying.count("True")) - len(staying)):
            self._launch("")
        self._is_calm = True

    def unsettled(self) -> list[str]:
        return [f"{each.node} is yet to be replaced" for each in self._vacancies()]

    def _vacancies(self) -> list[Machine]:
        ledger = self._ledger
        return [
            each
            for each in ledger.machines.values()
            if each.instance in ledger.died_at and each.instance not in self._replaced
            if each.group or each.instance in ledger.asked_at
        ]

    def _launch(self, group: str) -> None:
        number = next(self._numbers)
        self._fleet.join(Step(0, "join", number, detail="ready"), group)
        if not group:
            self._spares[number] = time.time()

    def _roll(self, step: Step) -> None:
        for machine in self._untouched(settings.WORKERS)[: int(step.detail)]:
            self._fleet.retire(machine)

    def _repair(self, step: Step) -> None:
        """One at a time, since two sick workers would trip their pool's breaker for good."""
        candidates = self._untouched(settings.WORKERS)
        if not candidates or (self._sick and self._sick.instance not in self._ledger.died_at):
            return
        self._sick = machine = candidates[-1]
        self._ledger.asked_at[machine.instance] = time.time()
        self._ledger.repairs.add(machine.instance)
        self._timeline.note(f"{machine.node} needs a repair")
        with self._cloud.lock:
            if step.detail == "maintenance":
                self._cloud.schedule_event(machine.instance)
            elif step.detail == "status_check":
                self._cloud.impaired[machine.instance] = {"system"}
            else:
                self._fleet.deadlock(machine)

    def _cancel_pinned(self) -> None:
        for machine in self._ledger.living(settings.PINNED):
            self._fleet.withdraw(machine)

    def _endanger_majority(self) -> None:
        """One control-plane Node fails, and then the others are asked to retire.

        None is retiring at that moment, so no daemon can have decided before the failure.
        """
        members = self._untouched(settings.CONTROL_PLANE)
        if len(members) == settings.CONTROL_PLANE_SIZE:
            self._fleet.report(members[-1], "False")
            for machine in members[:-1]:
                self._fleet.retire(machine)
                self._timeline.count("exercised: control-plane requests with no majority to spare")

    def _restore_majority(self) -> None:
        for machine in self._ledger.living(settings.CONTROL_PLANE):
            if machine.ready == "False":
                self._fleet.report(machine, "True")
