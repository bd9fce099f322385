"""Decides when a problem has begun and when it has ended. Pure, but for its own memory."""

from collections import Counter
from collections.abc import Iterable, Mapping

from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.notifications.news import ProblemChange
from cloudctl.notifications.told import REDISCOVERY, ToldProblem
from cloudctl.state.documents import clipped

# A problem must last this long to have begun, and stay away this long to have ended.
SETTLES = 10.0
# One lost call, or a large cluster's first list, makes a pod unready for a while.
_SLOW = {ProblemKind.NOT_READY: 90.0}
# These have waited out a timeout already.
_OVERDUE = (ProblemKind.ROLL_STALLED, ProblemKind.RETIREMENT_FAILED)
# They bound `notified.json`. Further problems are told as these end.
MOST, MOST_OF_A_KIND = 100, 25
MAX_TEXT = 800


class ProblemTracker:
    def __init__(self, told: Mapping[str, ToldProblem], now: float) -> None:
        self.told = dict(told)
        self._seen_since: dict[str, float] = {}  # of those that are not told yet
        self._ends_at = dict.fromkeys(told, now + REDISCOVERY)
        self._last_seen = dict.fromkeys(told, now)

    def step(self, problems: Iterable[Problem], now: float) -> list[ProblemChange]:
        current: dict[str, Problem] = {}
        for each in problems:
            current.setdefault(each.key, each)
        self._seen_since = {key: self._seen_since.get(key, now) for key in current if key not in self.told}
        changes = []
        for key in [key for key in self.told if key not in current and now >= self._ends_at[key]]:
            del self._ends_at[key]
            changes.append(ProblemChange(key, self.told.pop(key), self._last_seen.pop(key)))
        counts = Counter(each.kind for each in self.told.values())
        for key, problem in current.items():
            settles = _SLOW.get(problem.kind, SETTLES)
            if key not in self.told:
                since = self._seen_since[key]
                has_lasted = problem.kind in _OVERDUE or now >= since + settles
                if not has_lasted or len(self.told) >= MOST or counts[problem.kind] >= MOST_OF_A_KIND:
                    continue
                counts[problem.kind] += 1
                text = clipped(problem.for_webhooks, MAX_TEXT)
                self.told[key] = ToldProblem(problem.kind, text, since, problem.node, problem.pool)
                changes.append(ProblemChange(key, self.told[key]))
            self._ends_at[key], self._last_seen[key] = now + settles, now
        return changes
