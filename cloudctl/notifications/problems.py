"""Decides when a problem has begun and when it has ended. Pure, but for its own memory."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping

from cloudctl.model.notes import Notes, RollNote
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.notifications.news import ProblemChange
from cloudctl.notifications.told import REDISCOVERY, ToldProblem
from cloudctl.state.documents import clipped

# A problem must last this long to have begun, and stay away this long to have ended.
SETTLES = 10.0
# One lost call, or a large cluster's first list, makes a pod unready for a while.
_SLOW: dict[str, float] = {ProblemKind.NOT_READY: 90.0}
# These have waited out a timeout already.
_OVERDUE = (ProblemKind.ROLL_STALLED, ProblemKind.RETIREMENT_FAILED)
# They bound `notified.json`. Further problems are told as these end.
MOST, MOST_OF_A_KIND = 100, 25
MAX_TEXT, MAX_KEY = 800, 400
# Each time that a problem has come back lately, it must stay away four times as long.
FLAP_MEMORY, LONGEST_ABSENCE = 3 * 3600.0, 1800.0
ENDS_KEPT = 500


class ProblemTracker:
    def __init__(self, told: Mapping[str, ToldProblem], now: float) -> None:
        self.told = dict(told)
        self._seen_since: dict[str, float] = {}  # of those that are not told yet
        self._ends_at = dict.fromkeys(told, now + REDISCOVERY)
        self._last_seen = dict.fromkeys(told, now)
        self._ends: deque[tuple[float, str]] = deque(maxlen=ENDS_KEPT)  # the recent ones, with their keys

    def step(self, notes: Notes, now: float) -> list[ProblemChange]:
        current: dict[str, Problem] = {}
        for each in notes.problems:
            current.setdefault(clipped(each.key, MAX_KEY), each)
        self._seen_since = {key: self._seen_since.get(key, now) for key in current if key not in self.told}
        self._ends = deque((each for each in self._ends if now < each[0] + FLAP_MEMORY), ENDS_KEPT)
        flaps = Counter(key for _, key in self._ends)
        changes = list(self._begin(current, now))
        for key, problem in list(self.told.items()):
            if key in current or _is_unmended(problem, notes.rolls):
                absence = min(LONGEST_ABSENCE, _SLOW.get(problem.kind, SETTLES) * 4 ** flaps[key])
                self._ends_at[key], self._last_seen[key] = now + absence, now
            elif now >= self._ends_at[key]:
                del self._ends_at[key], self.told[key]
                self._ends.append((now, key))
                changes.append(ProblemChange(key, problem, self._last_seen.pop(key)))
        return changes

    def _begin(self, current: Mapping[str, Problem], now: float) -> Iterator[ProblemChange]:
        counts = Counter(each.kind for each in self.told.values())
        for key, since in self._seen_since.items():
            problem = current[key]
            has_lasted = problem.kind in _OVERDUE or now >= since + _SLOW.get(problem.kind, SETTLES)
            if has_lasted and len(self.told) < MOST and counts[problem.kind] < MOST_OF_A_KIND:
                counts[problem.kind] += 1
                text = clipped(problem.for_webhooks, MAX_TEXT)
                self.told[key] = ToldProblem(problem.kind, text, since, problem.node, problem.pool)
                yield ProblemChange(key, self.told[key])


def _is_unmended(problem: ToldProblem, rolls: Mapping[str, RollNote]) -> bool:
    """A new leader or a new template starts a timeout afresh. So only progress shows that a stall is over."""
    if problem.kind not in _OVERDUE:
        return False
    roll = rolls.get(problem.pool, RollNote())
    return problem.node in roll.nodes if problem.node else bool(roll.blocked and not roll.moving)
