"""One Node's retirement, as the blockers and the phases see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from cloudctl.controllers.retirement.operation import Operation, has_traces, saved_operation
from cloudctl.controllers.retirement.pools import Pool
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.settings import RetirementConfig
from cloudctl.controllers.retirement.triggers.operator import is_requested
from cloudctl.controllers.retirement.triggers.trigger import Trigger
from cloudctl.drain.progress import DrainProgress
from cloudctl.drain.protection import Protection
from cloudctl.model.instance import Answer, Instance
from cloudctl.model.node import Node
from cloudctl.model.pause import time_paused
from cloudctl.runtime.snapshot import Snapshot

# It is "held" if this leader began the Node's retirement, or found it under way when it took over.
Slot = Literal["held", "free", "none"]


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
    # The rest depends on the other Nodes, so `plan_batch` fills it in.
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

    @cached_property
    def operation(self) -> Operation | None:
        saved = saved_operation(self.node, self.instance_id)
        return saved if isinstance(saved, Operation) else None

    @property
    def is_involved(self) -> bool:
        """Whether anyone waits to hear what becomes of the instance."""
        return is_requested(self.node) or has_traces(self.node)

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
