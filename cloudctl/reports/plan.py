"""What the daemon would do now: the controllers' own decisions, collected."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cloudctl.config.schema import AwsConfig
from cloudctl.controllers.registry import enabled_controllers
from cloudctl.controllers.spec import Spec
from cloudctl.model.decision import Change, Decision
from cloudctl.reports.reading import FleetView
from cloudctl.runtime.preview import Preview
from cloudctl.tags.engine import BATCHING

# With more distinct changes than this from one controller, their values are left out.
GROUP_LIMIT = 12
_RESOURCE_ID = re.compile(r"\b(i|vol|eni)-[0-9a-f]{8,17}\b")


class TagWrites(NamedTuple):
    calls: int
    seconds: int  # at the configured rate, after the burst


class DecisionGroup(NamedTuple):
    controller: str
    reason: str
    changes: tuple[Change, ...]
    subjects: list[str]
    summary: str = ""


def previews_of(
    fleet: FleetView, specs: Iterable[Spec], only_about: str | None = None
) -> Iterator[tuple[Preview[Any], list[Decision]]]:
    """Each controller's plans, with their decisions in the order of the Nodes."""
    nodes = fleet.cluster.nodes
    place = {node.name: number for number, node in enumerate(nodes.all())}
    for preview in fleet.previews(sorted(specs, key=lambda spec: not spec.previews_first), only_about):
        made = sorted(preview.decisions(), key=lambda each: place.get(each.about, len(place)))
        for node in filter(None, (each.node_after for each in made)):
            nodes.put(node)
        yield preview, [each for each in made if only_about in (None, each.about)]


def decide(fleet: FleetView) -> list[Decision]:
    return [each for _, made in previews_of(fleet, enabled_controllers(fleet.given.config)) for each in made]


def tag_writes(decisions: Iterable[Decision], settings: AwsConfig) -> TagWrites:
    """Resources that need the same change from one controller share a call, as far as a batch goes."""
    sharing = Counter((each.controller, call) for each in decisions for call in each.tag_calls)
    calls = sum(math.ceil(resources / BATCHING.size) for resources in sharing.values())
    return TagWrites(
        calls, math.ceil(max(0, calls - settings.tag_write_burst) / settings.tag_writes_per_second)
    )


def as_entry(decision: Decision) -> dict[str, Any]:
    action = {"action": decision.action} if decision.action else {}
    return {
        **decision.subject_fields,
        "controller": decision.controller,
        **action,
        "reason": decision.reason,
        **decision.details,
    }


def subject_of(decision: Decision) -> str:
    if decision.about:
        return decision.about
    details = decision.details
    if "volumeId" in details:
        return f"{details['volumeId']} (no claim)"
    return f"{details.get('instanceId') or details.get('networkInterfaceId')} (no Node)"


def group_changes(decisions: Iterable[Decision]) -> list[DecisionGroup]:
    """Nodes that get the same change are shown once."""
    by_subject: dict[tuple[str, str], DecisionGroup] = {}
    for each in decisions:
        subject = subject_of(each)
        so_far = by_subject.setdefault(
            (each.controller, subject),
            DecisionGroup(each.controller, each.reason, (), [subject], each.summary),
        )
        by_subject[each.controller, subject] = so_far._replace(
            changes=tuple(dict.fromkeys(so_far.changes + each.changes))
        )
    return _grouped(list(by_subject.values()))


def group_skipped(skipped: Iterable[Decision]) -> list[DecisionGroup]:
    return _grouped(
        [
            DecisionGroup(each.controller, each.reason, (), [subject_of(each)], each.summary)
            for each in skipped
        ]
    )


def _grouped(singles: Sequence[DecisionGroup]) -> list[DecisionGroup]:
    groups: list[DecisionGroup] = []
    for controller in dict.fromkeys(each.controller for each in singles):
        own = [each for each in singles if each.controller == controller]
        exact = _merged(own)
        groups += exact if len(exact) <= GROUP_LIMIT else _merged(map(_without_values, own))
    return groups


def _merged(singles: Iterable[DecisionGroup]) -> list[DecisionGroup]:
    merged: dict[tuple[str, tuple[Change, ...]], DecisionGroup] = {}
    for each in singles:
        merged.setdefault((each.reason, each.changes), each._replace(subjects=[])).subjects.extend(
            each.subjects
        )
    return sorted(merged.values(), key=lambda group: -len(group.subjects))


def _without_values(single: DecisionGroup) -> DecisionGroup:
    # A reason may pass on EC2's own words, so IDs are found by their form.
    reason = _RESOURCE_ID.sub(r"\1-...", single.summary or single.reason)
    return single._replace(
        reason=reason, changes=tuple(dict.fromkeys(map(Change.without_specifics, single.changes)))
    )
