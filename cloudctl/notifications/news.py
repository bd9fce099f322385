"""What a message is made of."""

from typing import NamedTuple

from cloudctl.notifications.told import ToldProblem
from cloudctl.state.history import Entry

# These actions are only posted, and are not in the history.
ROLL_ENDED, ROLL_WAITS, ROLL_BLOCKED = "roll-ended", "roll-waits", "roll-blocked"
DROPPED, TEST = "notifications-dropped", "test"
FAILURES = ("retirement-failed", "replacement-failed", "interruption-incomplete", ROLL_BLOCKED, DROPPED)


class ProblemChange(NamedTuple):
    key: str
    problem: ToldProblem
    ended: float | None = None


News = Entry | ProblemChange


def is_warning(news: News) -> bool:
    return isinstance(news, ProblemChange) or news.action in FAILURES
