"""What every controller implements, and `HasNotes` for those that show in `cloudctl status`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from cloudctl.model.decision import Decision
from cloudctl.model.notes import Notes
from cloudctl.runtime.queue import PACE, WorkQueue
from cloudctl.runtime.rate_limit import Pace
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Source
from cloudctl.runtime.worker import Outcome

Seen = TypeVar("Seen")
Plan = TypeVar("Plan")


class Batching(NamedTuple):
    """How a controller's keys are handed to it."""

    size: int = 200
    # How long a batch waits for more keys.
    linger: float = 0.1
    # How often one key may be worked on because its object has changed.
    pace: Pace = PACE
    # If set, one more worker takes only new objects, in batches of this size. Two batches then run at once.
    new_size: int | None = None
    # If set, bulk work comes in batches of this size, and gets one more worker. While one waits for
    # an answer, the other computes.
    bulk_size: int | None = None


class Controller(ABC, Generic[Seen, Plan]):
    """Works on a batch of keys at a time. Every step of a batch gets the same snapshot, `at`.

    | Who                        | Steps                              |
    | The daemon                 | observe, plan, record and apply    |
    | The dry run                | observe, plan, record and describe |
    | A preview (`Previewable`)  | observe, plan and describe         |

    A key is in at most one batch at a time. A CloudctlError from any step retries the whole batch with
    backoff. After any other exception the batch is halved and run again, to find the key that causes it.
    """

    batching: ClassVar[Batching] = Batching()

    @abstractmethod
    def sources(self, queue: WorkQueue, live: LiveConfig) -> Sequence[Source]:
        """What wakes this controller. Not called for a preview."""

    @abstractmethod
    def observe(self, keys: list[str], at: Snapshot) -> Seen:
        """Reads all that `plan` needs: from caches, from APIs and from the controller's own memory."""

    @abstractmethod
    def plan(self, seen: Seen, at: Snapshot) -> Mapping[str, Plan]:
        """Decides, by key. It reads nothing but its arguments and changes nothing. A key may have no plan."""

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

    def start(self, at: Snapshot) -> None:
        """Takes over what an earlier leader left. Called once the caches are filled, for a preview too."""

    def stop(self) -> None:
        """Called from another thread when leadership ends. A batch may still be running."""


@runtime_checkable
class HasIntake(Protocol):
    """A controller whose work is first taken in by another, which must never wait for it."""

    intake: Controller[Any, Any]


@runtime_checkable
class HasNotes(Protocol):
    """A controller or a source with something to say in `cloudctl status`."""

    def notes(self) -> Notes:
        """Called from another thread every few seconds, so it must be quick."""
