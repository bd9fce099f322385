"""A machine outside the groups that is retired gets a successor too, since a slot may wait for that."""

import time

from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Machine
from benchmarks.chaos.schedule import LIFETIME, Step

LAUNCH_SECONDS = 1.0


class Spares:
    def __init__(self, fleet: Fleet, ledger: Ledger) -> None:
        self._fleet, self._ledger = fleet, ledger
        self._replaced: set[str] = set()
        self._spares: dict[int, float] = {}  # by machine: when it joined
        self._is_calm = False

    def follow(self) -> None:
        ledger, now = self._ledger, time.time()
        for machine in self._vacancies():
            if now >= ledger.died_at[machine.instance] + LAUNCH_SECONDS:
                self._replaced.add(machine.instance)
                self._launch()
        for number in [number for number, since in self._spares.items() if now > since + LIFETIME]:
            del self._spares[number]
            if not self._is_calm:
                self._fleet.apply(Step(0, "clear_away", number))

    def calm(self) -> None:
        """No retirement goes on while over a fifth of its pool is not Ready."""
        staying = [each.ready for each in self._ledger.living("") if each.registered]
        for _ in range(6 * (len(staying) - staying.count("True")) - len(staying)):
            self._launch()
        self._is_calm = True

    def unsettled(self) -> list[str]:
        return [f"{each.node} is yet to be replaced" for each in self._vacancies()]

    def _vacancies(self) -> list[Machine]:
        ledger = self._ledger
        return [
            each
            for each in ledger.machines.values()
            if each.instance in ledger.died_at and each.instance not in self._replaced
            if not each.group and each.instance in ledger.asked_at
        ]

    def _launch(self) -> None:
        number = next(self._ledger.numbers)
        self._fleet.apply(Step(0, "join", number, detail="ready"))
        self._spares[number] = time.time()
