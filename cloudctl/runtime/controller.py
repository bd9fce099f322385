"""The interface that a controller implements. The driver and the manager call it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from cloudctl.model.decision import Decision
from cloudctl.model.instance import Answer
from cloudctl.model.node import Node
from cloudctl.model.notes import Notes
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.queue import PACE, WorkQueue
from cloudctl.runtime.rate_limit import Pace
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.worker import Outcome

Seen = TypeVar("Seen")
Plan = TypeVar("Plan")


class PreviewKeys(NamedTuple):
    # Keys that share a limit, such as a cap on deletions, must be in one batch.
    batches: Sequence[list[str]]
    left_out: Mapping[str, Skip] = {}  # by what `Decision.about` would be


class Controller(ABC, Generic[Seen, Plan]):
    """Works on a batch of keys at a time. Every step of a batch gets the same snapshot, `at`.

    | Who                   | Steps                              |
    | The daemon            | observe, plan, record and apply    |
    | The dry run           | observe, plan, record and describe |
    | `plan` and `explain`  | observe, plan and describe         |

    A key is in at most one batch at a time. A CloudctlError from any step retries the whole batch with
    backoff. After any other exception the batch is halved and run again, to find the key that causes it.
    """

    batch_size: ClassVar[int] = 200
    # If set, bulk work comes in batches of this size, and gets one more worker. While one waits for
    # an answer, the other computes.
    bulk_batch_size: ClassVar[int | None] = None
    # How long a batch waits for more keys.
    linger: ClassVar[float] = 0.1
    # How often one key may be worked on because its object has changed.
    pace: ClassVar[Pace] = PACE
    # If set, a second worker takes only new objects, in batches of this size. Two batches then run at once.
    new_batch_size: ClassVar[int | None] = None
    # If set, that second worker starts once the pause is read. Its plans must allow for a partial cache.
    starts_early: ClassVar[bool] = False
    # How many batches a preview reads at once.
    preview_width: ClassVar[int] = 1

    @abstractmethod
    def sources(self, queue: WorkQueue, live: LiveConfig) -> Sequence[Source]:
        """What wakes this controller. Not called for a preview."""

    @abstractmethod
    def observe(self, keys: list[str], at: Snapshot) -> Seen:
        """Reads all that `plan` needs: from caches, from APIs and from the controller's own memory."""

    @abstractmethod
    def plan(self, seen: Seen, at: Snapshot) -> Mapping[str, Plan]:
        """Decides, by key. It reads nothing but its arguments and changes nothing. A key may have no plan."""

    def read_and_plan(self, keys: list[str], at: Snapshot) -> Mapping[str, Plan]:
        return self.plan(self.observe(keys, at), at)

    def record(self, keys: list[str], plans: Mapping[str, Plan], at: Snapshot) -> Mapping[str, Outcome]:
        """Does what needs no write: updates memory and gauges, and reports what is left alone.

        Returns when to look at each key again. A key that it leaves out is Done.
        """
        return {}

    @abstractmethod
    def apply(self, plans: Mapping[str, Plan], at: Snapshot) -> Mapping[str, Outcome]:
        """Makes the writes. Each outcome that it returns replaces the one from `record`."""

    @abstractmethod
    def describe(self, key: str, plan: Plan, at: Snapshot) -> Sequence[Decision]:
        """The plan for people to read."""

    @abstractmethod
    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        """Every key that concerns the cluster, or at least those that concern `at.only_about`."""

    def more_keys_to_preview(self, plans: Mapping[str, Plan], at: Snapshot) -> Sequence[list[str]]:
        """More batches for a preview, for keys that can be found only once the first plans are known."""
        return []

    def explain(
        self, node: Node, answer: Answer | None, plans: Mapping[str, Plan], at: Snapshot
    ) -> Mapping[str, Any]:
        """Further fields of `explain`'s output for a Node. `answer` is None if it names no instance here."""
        return {}

    def start(self, at: Snapshot) -> None:
        """Takes over what an earlier leader left. Called once the caches are filled, for a preview too."""

    def notes(self) -> Notes:
        """For `cloudctl status`. Called from another thread every few seconds, so it must be quick."""
        return Notes()

    def stop(self) -> None:
        """Called from another thread when leadership ends. A batch may still be running."""
