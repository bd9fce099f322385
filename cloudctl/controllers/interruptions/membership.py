"""Asks Auto Scaling whether instances are leaving their groups. While a hook waits, EC2 shows them running.

The calls have a timer of their own, so that no worker waits for them.
"""

import threading
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from cloudctl.aws.autoscaling import AutoScaling, HookTimeouts
from cloudctl.controllers.interruptions.hooks.definitions import HookDefinitions
from cloudctl.controllers.interruptions.notice import Hook
from cloudctl.model.errors import ApiError
from cloudctl.runtime.snapshot import Snapshot

# Reads lag, so an instance counts as staying only once its group has shown it serving for this long.
SERVING_FOR = 30.0
AFTER_FAILURE = 2.0
KEPT_FOR = 120.0
_LEAVING = ("Terminat", "Warmed", "ReplacingRootVolume")

Standing = Literal["serving", "leaving", "unlisted"]


class Membership(NamedTuple):
    """Times are by the API server's clock."""

    standing: Standing | None = None  # None until the group has answered
    since: float = 0.0  # the first answer of those in a row that agree
    read_at: float = 0.0
    timeouts: Mapping[Hook, HookTimeouts] = {}
    asked_at: float | None = None  # set while a newer answer is awaited
    error: ApiError | None = None  # why that has not come

    @property
    def stays(self) -> bool:
        return self.standing == "serving" and self.read_at - self.since >= SERVING_FOR


class MembershipReader:
    def __init__(self, autoscaling: AutoScaling, definitions: HookDefinitions) -> None:
        self._autoscaling = autoscaling
        self._definitions = definitions
        self._lock = threading.Lock()
        self._known: dict[str, Membership] = {}
        self._wanted: dict[str, Collection[Hook]] = {}
        self._next_at = 0.0

    def latest(
        self, questions: Mapping[str, Collection[Hook]], fresh_for: float, at: Snapshot
    ) -> dict[str, Membership]:
        """What is known now of these instances, and of these hooks' timeouts. `read` renews what is old."""
        if at.is_preview:
            return self._ask(dict.fromkeys(questions, ()), at)
        with self._lock:
            for each, hooks in questions.items():
                known = self._known.get(each, Membership())
                if known.asked_at is None and at.now >= known.read_at + fresh_for:
                    self._known[each], self._wanted[each] = known._replace(asked_at=at.now), hooks
            return {each: self._known[each] for each in questions}

    def forget(self, instance_id: str) -> None:
        """After a new notice, earlier answers say nothing."""
        with self._lock:
            self._known.pop(instance_id, None)
            self._wanted.pop(instance_id, None)

    def read(self, at: Snapshot) -> list[str]:
        """Returns the instances that have a new answer."""
        with self._lock:
            wanted = dict(self._wanted) if at.monotonic >= self._next_at else {}
            before = {each: self._known[each] for each in wanted}
        answers = self._ask(wanted, at) if wanted else {}
        with self._lock:
            for each, new in answers.items():
                old = before[each]
                if self._known.get(each) is not old:
                    continue  # it was forgotten during the call
                if new.error:
                    self._known[each] = old._replace(error=new.error)
                    self._next_at = at.monotonic + AFTER_FAILURE
                else:
                    self._known[each] = new._replace(since=old.since) if new.standing == old.standing else new
                    del self._wanted[each]
            # Whoever still cares has had an answer since, or asks anew.
            for each, known in list(self._known.items()):
                if at.now > (known.asked_at or known.read_at) + KEPT_FOR:
                    del self._known[each]
                    self._wanted.pop(each, None)
        return [each for each, new in answers.items() if not new.error]

    def _ask(self, questions: Mapping[str, Collection[Hook]], at: Snapshot) -> dict[str, Membership]:
        try:
            states = self._autoscaling.lifecycle_states(questions)
        except ApiError as error:
            return dict.fromkeys(questions, Membership(error=error))
        answers = {}
        for each, hooks in questions.items():
            standing = _standing(states.get(each))
            timeouts = {
                hook: known
                for hook in hooks
                if standing == "leaving" and (known := self._definitions.of(hook.group).get(hook.name))
            }
            answers[each] = Membership(standing, at.now, at.now, timeouts)
        return answers


def _standing(state: str | None) -> Standing:
    return "unlisted" if state is None else "leaving" if state.startswith(_LEAVING) else "serving"
