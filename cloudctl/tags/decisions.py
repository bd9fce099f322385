"""Tag plans as people read them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cloudctl.model.decision import Change, Decision
from cloudctl.model.pause import PAUSED
from cloudctl.tags import marker
from cloudctl.tags.plan import TagPlan
from cloudctl.tags.resource_plan import ResourcePlan
from cloudctl.tags.rules import WantedTag


def id_field(resource_id: str) -> dict[str, str]:
    """How logs and JSON name the resource."""
    fields = {"vol": "volumeId", "eni": "networkInterfaceId"}
    return {fields.get(resource_id.partition("-")[0], "instanceId"): resource_id}


def decisions_of(
    plan: TagPlan, subjects: Sequence[str], ids: Mapping[str, str], pointer: str
) -> list[Decision]:
    """The plan is shown under the first of `subjects`. The others get `pointer` and that one's name."""
    about, *others = subjects or [""]
    pointers = [Decision(each, f"{pointer} {about}", skipped=True) for each in others]
    if plan.verdict != "apply":
        unknown = plan.verdict == "unknown"
        return [Decision(about, plan.reason, skipped=True, unknown=unknown, details=ids), *pointers]

    decisions = [_decision(plan, each, about, ids) for each in plan.resources if each.changes]
    for name, labels in plan.labels.items():
        changes = tuple(
            Change("-", f"label {key}") if value is None else Change("+", f"label {key}", value=repr(value))
            for key, value in labels.items()
        )
        details = {**ids, "labels": dict(labels)}
        decisions.append(Decision(name, "toLabels maps these tags", "label", changes, details=details))
    left = [problem.message for problem in plan.problems]
    left += [
        f"tag {key!r} stays {each.resource.tags[key]!r}: it is not ours, and the config only fills a gap"
        for each in plan.resources
        for key in each.yielded
    ]
    left = list(dict.fromkeys(left))
    left += [f"EC2 does not show {each} yet" for each in plan.unseen]
    left += [
        f"tags {list(each.held)} stay on {each.resource.id}, since {PAUSED}"
        for each in plan.resources
        if each.held
    ]
    decisions += [Decision(about, reason, skipped=True, details=ids) for reason in left]
    if plan.error:
        decisions.append(
            Decision(about, f"EC2 gave no answer: {plan.error}", skipped=True, unknown=True, details=ids)
        )
    return [*(decisions or [Decision(about, "the tags are right", details=ids)]), *pointers]


def _decision(plan: TagPlan, each: ResourcePlan, about: str, ids: Mapping[str, str]) -> Decision:
    details = {
        **ids,
        "resourceId": each.resource.id,
        "kind": each.resource.kind,
        "set": dict(each.write),
        "remove": list(each.remove),
        **({"adopt": list(each.adopted)} if each.adopted else {}),
    }
    action = "tag" if each.write else "adopt" if each.adopted else "untag"
    new_marker = each.marker_after(each.write)
    # As the writer sends them: stale keys, then new tags with the marker, then markers that are not needed.
    is_marked = each.write or new_marker != each.resource.tags.get(each.marker_key)
    calls = (each.remove, is_marked and (new_marker, *each.write.items()), each.adopted)
    return Decision(
        about,
        _reason(plan, each),
        action,
        tuple(_changes(each)),
        details=details,
        tag_calls=tuple(filter(None, calls)),
    )


def _reason(plan: TagPlan, change: ResourcePlan) -> str:
    if change.adopted:
        return "adoptFrom takes over these tags, and the config decides which stay"
    if change.lost_marker and not (change.write or change.remove):
        return "someone has removed the marker"
    if change.write or not plan.owners:
        return plan.reason
    if change.remove:
        return "cloudctl wrote these keys, and they are no longer wanted"
    return "the marker lists keys that are gone, or whose values are now another's"


def _changes(plan: ResourcePlan) -> Iterator[Change]:
    kind, tags = plan.resource.kind, plan.resource.tags
    for key, value in plan.write.items():
        before = f"{tags[key]!r} -> " if key in tags else ""
        yield Change("~" if before else "+", f"{kind} tag {key}", value=f"{before}{value!r}")
    for key in plan.remove:
        yield Change("-", f"{kind} tag {key}")
    for key in plan.adopted:
        yield Change("~", f"{kind} ownership taken over from {key}")
    if not (plan.write or plan.remove or plan.adopted):
        yield Change("~", f"{kind} ownership marker")


def tag_table(
    wanted: Mapping[str, WantedTag], present: Mapping[str, str], marker_key: str
) -> list[dict[str, Any]]:
    """For `explain`: a row for each key that is wanted on a resource or is there."""
    ours = marker.decode(present.get(marker_key, "")) or frozenset()
    return [
        {
            "key": key,
            "wanted": wanted[key].value if key in wanted else None,
            "source": wanted[key].source if key in wanted else None,
            "present": present.get(key),
            "ours": key in present and marker.claims(ours, key, present[key]),
        }
        for key in sorted({*wanted, *present} - {marker_key}, key=lambda key: (key not in wanted, key))
    ]
