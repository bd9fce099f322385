"""One Node's retirement, as the blockers and the phases see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from cloudctl.controllers.retirement.operation import Operation, has_traces, saved_operation
from cloudctl.controllers.retirement.progress import Objection, Progress
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.controllers.retirement.waits import RollStop, Wait
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.protection import Protection
from cloudctl.model.group import Group, GroupMember
from cloudctl.model.instance import Answer, Instance
from cloudctl.model.node import Node
from cloudctl.model.pause import time_paused
from cloudctl.model.pool import Pool
from cloudctl.runtime.snapshot import Snapshot

# It is "held" if this leader began the Node's retirement, or found it under way when it took over.
Slot = Literal["held", "free", "none"]


class Roll(NamedTuple):
    """What the other Nodes of its group, or else of its pool, are doing."""

    stop: RollStop | None = None
    under_way: Sequence[str] = ()
    in_standby: Sequence[str] = ()  # or about to be
    stuck: Sequence[str] = ()  # their replacement or their pods do not start
    is_proven: bool = True  # the group's template has given a good replacement


@dataclass(frozen=True)
class Retirement:
    at: Snapshot
    node: Node
    instance_id: str
    answer: Answer
    progress: Progress
    triggers: Sequence[Trigger] = ()  # also those that are not due yet
    rivals: tuple[str, ...] = ()
    protected_pods: Sequence[Protection] = ()  # read only before an operation begins
    drain: DrainProgress = field(default_factory=DrainProgress)
    pool: Pool | None = None  # None if only EC2 can tell, and it has not
    cluster_unwell: bool = False
    pool_unwell: bool = False
    group: Group | None = None  # read only when the step can depend on it
    group_error: str = ""
    rebooted_at: float | None = None
    # The rest depends on the other Nodes, so `plan_batch` fills it in.
    wait: Wait | None = None
    awaited: str = ""  # what that waits for
    roll: Roll = field(default_factory=Roll)
    slot: Slot = "free"
    next_window: float | None = None  # None while one is open
    control_plane_objection: str | None = None
    # The retirement needs a stored wait for its replacement, and why those cannot be read.
    waits_unknown: str | None = None

    @property
    def settings(self) -> RetirementConfig:
        return self.at.config.retirement

    @property
    def instance(self) -> Instance | None:
        return self.answer if isinstance(self.answer, Instance) else None

    @property
    def member(self) -> GroupMember | None:
        return self.group.members.get(self.instance_id) if self.group else None

    @property
    def is_leaving_group(self) -> bool:
        """EC2 shows it as running while its group deregisters it and runs its hooks."""
        return self.member is not None and self.member.state.startswith("Terminat")

    @property
    def objection(self) -> Objection | None:
        found = self.progress.objection
        return found if found and self.at.monotonic < found.until else None

    @cached_property
    def operation(self) -> Operation | None:
        saved = saved_operation(self.node, self.instance_id)
        return saved if isinstance(saved, Operation) else None

    @property
    def is_involved(self) -> bool:
        """Whether anyone waits to hear what becomes of the instance."""
        return is_requested(self.node) or has_traces(self.node)

    @property
    def is_replaced(self) -> bool:
        return all(each.is_replaced for each in self.triggers)

    @property
    def is_gone(self) -> bool:
        return self.progress.seen_terminated or self.state == "terminated"

    @property
    def state(self) -> str | None:
        return self.instance.state if self.instance else None

    def deadline_of(self, operation: Operation) -> float:
        """Time spent paused does not count."""
        now, began = self.at.now, operation.started
        if operation.step == "Terminating":
            began = operation.deadline - self.settings.terminate_timeout
        # A kubelet can write a deadline at the very end of the calendar, which could not be moved.
        paused = time_paused(self.at.paused_times, began, now) if operation.deadline < 2 * now else 0.0
        return operation.deadline + paused
