"""What a controller would do now, for the read-only commands. Nothing is remembered, reported or written."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, runtime_checkable

from cloudctl.model.decision import Decision
from cloudctl.model.pause import PAUSED
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.controller import Controller, Plan
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.runtime.threads import in_parallel

# A progress display. `with meter(title, total) as advance` shows it, and `advance(n)` counts n more as done.
Meter = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


def no_meter(title: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


class PreviewKeys(NamedTuple):
    # Keys that share a limit, such as a cap on deletions, must be in one batch.
    batches: Sequence[list[str]]
    left_out: Mapping[str, Skip] = {}  # by what `Decision.about` would be
    at_once: int = 1  # how many batches are read side by side
    # Given the plans of those batches, the batches of keys that only they lead to.
    more_batches: Callable[[Mapping[str, Any]], Sequence[list[str]]] = lambda plans: ()


@runtime_checkable
class Previewable(Protocol):
    """A controller that shows in `cloudctl plan` and `cloudctl explain`."""

    def keys_to_preview(self, at: Snapshot) -> PreviewKeys:
        """Every key that concerns the cluster, or at least those that concern `at.only_about`."""


class Preview(NamedTuple, Generic[Plan]):
    name: str
    controller: Controller[Any, Plan]
    at: Snapshot
    plans: Mapping[str, Plan]
    left_out: Mapping[str, Skip]

    def decisions(self) -> list[Decision]:
        name, controller, at, plans, left_out = self
        made = [each for key, plan in plans.items() for each in controller.describe(key, plan, at)]
        made += (
            Decision(node, skip.reason, skipped=True, summary=skip.summary) for node, skip in left_out.items()
        )
        if at.pause and at.pause.stops_all:
            made = [
                Decision(each.about, f"{each.reason}, but {PAUSED}", skipped=True, details=each.details)
                if each.action
                else each
                for each in made
            ]
        return [replace(each, controller=name) for each in made]


def preview(name: str, controller: Controller[Any, Plan], at: Snapshot, meter: Meter) -> Preview[Plan]:
    at = replace(at.for_controller(name), is_preview=True)
    if not isinstance(controller, Previewable):
        return Preview(name, controller, at, {}, {})

    def plan(batch: list[str]) -> Mapping[str, Plan]:
        return controller.plan(controller.observe(batch, at), at)

    controller.start(at)
    keys = controller.keys_to_preview(at)
    plans: dict[str, Plan] = {}
    with meter(f"Planning {name}", sum(map(len, keys.batches))) as progress:
        for planned in in_parallel(plan, keys.batches, keys.at_once):
            plans.update(planned)
            progress(len(planned))
        for batch in keys.more_batches(plans):
            plans.update(plan(batch))
    return Preview(name, controller, at, plans, keys.left_out)
