"""The rules for the volume of a PersistentVolume. Pure."""

from collections.abc import Sequence
from functools import partial

from cloudctl.controllers.volume_tagging.binding import Binding, wanted_tags
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Volume
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.marker import Markers, marker_of_tagging
from cloudctl.tags.plan import (
    MergedTags,
    TagPlan,
    WriteHistory,
    plan_asked,
    undecided_problems,
    unknown_problems,
)
from cloudctl.tags.resource_plan import Resource, TagProblem, without_removals


def plan(
    bindings: Sequence[Binding],
    answer: Volume | ApiError | None,
    markers: Markers,
    history: WriteHistory,
    at: Snapshot,
) -> TagPlan:
    """`bindings` all name one volume. `answer` is None if EC2 does not show it."""
    settings, volume_id = at.config.volume_tagging, bindings[0].volume_id
    newest = max(each.volume.created for each in bindings)
    grace_left = max(0.0, newest + at.scope.grace_period - at.now)
    # A PersistentVolume need not give its zone, so EC2's word is taken.
    zone = answer.zone if isinstance(answer, Volume) else bindings[0].volume.zone
    undecided = settings.rule_set.undecided_keys(at.scope)
    asked = MergedTags.of([wanted_tags(each, zone, at.scope, settings) for each in bindings], undecided)
    claims = tuple(each.claim for each in bindings)
    verdict = partial(TagPlan, volume_id, claims, grace_left, wanted={"volume": asked})
    if isinstance(answer, ApiError):
        return verdict("unknown", f"EC2 gave no answer: {answer}", error=answer)
    if answer is None and grace_left:
        return verdict(
            "wait", "EC2 does not show the volume yet, and the PersistentVolume is in its grace period"
        )
    if answer is None:
        return verdict(
            "drop", "EC2 does not know the volume, and the PersistentVolume is past its grace period"
        )
    if answer.is_ending:
        return verdict("leave", f"the volume is {answer.state}; its tags stay, for the bill")

    resource = Resource(volume_id, "volume", answer.tags, zone=answer.zone)
    if at.config.tagging.fill_orphans and not answer.dies_with_instance:
        markers = with_filled(markers)
    planned = plan_asked(resource, asked, markers, history, undecided)
    planned = without_removals(planned) if at.pause else planned
    problems = [*planned.problems, *unknown_problems([asked]), *undecided_problems(undecided)]
    if asked.disputed:
        # The Event goes to each claim, so it names no other tenant's.
        names = ", ".join(each.volume.name for each in bindings)
        message = (
            f"tags {sorted(asked.disputed)} on {volume_id} are left: its PersistentVolumes {names} disagree"
        )
        problems.append(TagProblem("TagDisputed", message))
    is_stale = history.is_missed_by([planned])
    return verdict("apply", "the rules ask for these tags", (planned,), tuple(problems), is_stale=is_stale)


def with_filled(markers: Markers) -> Markers:
    """Tagging fills a volume while it has no claim. A claim then takes those keys over."""
    return markers._replace(adopted=[*markers.adopted, marker_of_tagging(markers.own)])
