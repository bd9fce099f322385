"""The plans of interruptions as people read them."""

from collections.abc import Iterator

from cloudctl.controllers.interruptions.batch import InterruptionPlan
from cloudctl.model.decision import Change, Decision


def decisions_of(instance_id: str, plan: InterruptionPlan) -> Iterator[Decision]:
    for each in plan.nodes:
        changes = [
            *([Change("+", "cordon")] if each.cordon else []),
            *([Change("-", "cordon")] if each.release else []),
            *(Change("-", "pod", str(pod)) for pod in each.pods_to_move),
            *(Change("~", "complete", str(hook.hook)) for hook in plan.hooks if hook.complete),
        ]
        action = "uncordon" if each.release else "cordon" if each.cordon else None
        action = action or ("evict" if each.pods_to_move else "complete" if changes else None)
        yield Decision(
            each.node.name,
            "; ".join((each.reason, *(hook.reason for hook in plan.hooks))),
            action,
            tuple(changes),
            skipped=not action,
            unknown=plan.error is not None,
            details={"instanceId": instance_id},
            counted_as="for interruptions",
        )
