"""What `status` says of hooks that are not ours. Most are another tool's, but one may be ours misnamed."""

import threading
from typing import NamedTuple

from cloudctl.controllers.interruptions.hooks.definitions import HookDefinitions
from cloudctl.controllers.interruptions.notice import EKS_HOOK, Hook
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.snapshot import Snapshot

PERIOD = 2.0
SHOWN_FOR = 1800.0
# A message can name any group, and each costs a call.
MOST = 200


class _Sighting(NamedTuple):
    until: float
    has_node: bool


def why_left(hook: Hook) -> str:
    return f"{hook} is left, since it is not in interruptions.hooks"


class LeftHooks:
    def __init__(self, definitions: HookDefinitions) -> None:
        self._definitions = definitions
        self._lock = threading.Lock()
        self._seen: dict[tuple[str, Hook], _Sighting] = {}  # with the instance's ID, oldest first
        self._notes = Notes()

    def add(self, instance_id: str, hook: Hook, has_node: bool, at: Snapshot) -> None:
        """Only for an instance of this cluster."""
        with self._lock:
            self._seen.pop((instance_id, hook), None)
            self._seen[instance_id, hook] = _Sighting(at.monotonic + SHOWN_FOR, has_node)
            if len(self._seen) > MOST:
                del self._seen[next(iter(self._seen))]

    def notes(self) -> Notes:
        return self._notes

    def review(self, at: Snapshot) -> list[str]:
        """For a timer, since it may make calls. It wakes nothing."""
        settings = at.config.interruptions
        with self._lock:
            self._seen = {
                (instance_id, hook): each
                for (instance_id, hook), each in self._seen.items()
                if settings.enabled and at.monotonic < each.until and not settings.owns_hook(hook.name)
            }
            seen = dict(self._seen)
        problems = [
            Problem(
                ProblemKind.HOOK,
                f"{why_left(hook)}, and the group has no hook that is. If nothing else completes it, every "
                "scale-in waits for its timeout, so add its name there",
                str(hook),
            )
            for hook in sorted({hook for _, hook in seen})
            if (names := self._definitions.of(hook.group))
            if not any(name == EKS_HOOK or settings.owns_hook(name) for name in names)
        ]
        nodeless = {
            instance_id: f"the instance has no Node; {why_left(hook)}"
            for (instance_id, hook), each in seen.items()
            if not each.has_node
        }
        self._notes = Notes(interrupted=nodeless, problems=problems)
        return []
