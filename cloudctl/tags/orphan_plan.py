"""The rules for a resource that no Node or claim leads a tagger to. Pure."""

from cloudctl.inventory.billed import BilledResource, clusters_of
from cloudctl.model.instance import Instance
from cloudctl.model.node import IGNORE_ANNOTATION, is_true
from cloudctl.model.tag_rules import IGNORE_TAG
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.marker import Markers, is_marker, marker_of_tagging
from cloudctl.tags.plan import MergedTags, TagPlan, WriteHistory, plan_asked
from cloudctl.tags.resource_plan import Resource, ResourcePlan, without_removals

_IGNORED = f"its Node or PersistentVolume has the annotation {IGNORE_ANNOTATION}"


def plan_fill(
    orphan: BilledResource, asked: MergedTags, markers: Markers, history: WriteHistory, at: Snapshot
) -> TagPlan:
    """A value may be a former owner's, or a correction by hand, so only absent keys are written."""
    if why := _why_not_filled(orphan, markers, at.scope.cluster_name):
        return TagPlan(orphan.id, (), 0.0, "leave", why)
    absent = {key: tag for key, tag in asked.wanted.items() if key not in orphan.tags}
    filling = MergedTags(absent, disputed=frozenset(orphan.tags), yielding=frozenset(absent))
    planned = plan_asked(_resource(orphan), filling, Markers(markers.own), history, frozenset())
    return _applying(planned, "it has no Node or claim, and fillOrphans is on", history, at)


def plan_removal(marked: BilledResource, markers: Markers, history: WriteHistory, at: Snapshot) -> TagPlan:
    name, clusters = at.scope.cluster_name, _clusters(marked)
    if marked.is_ignored:
        return TagPlan(marked.id, (), 0.0, "leave", _IGNORED)
    if name and clusters and name not in clusters:
        return TagPlan(marked.id, (), 0.0, "leave", f"it is tagged for cluster {min(clusters)}, not {name}")
    planned = plan_asked(_resource(marked), MergedTags(), Markers(markers.own), history, frozenset())
    return _applying(planned, "it has our marker, and removeAll is on", history, at)


def _why_not_filled(orphan: BilledResource, markers: Markers, cluster_name: str) -> str | None:
    host = orphan.host
    if not orphan.is_orphan:
        return "it has a Node or a claim"
    if orphan.is_ignored:
        return _IGNORED
    if host and is_true(host.tags, IGNORE_TAG):
        return f"its instance has the tag {IGNORE_TAG}"
    if orphan.instance_id and not host:
        return "it is attached to an instance that is not the cluster's"
    if others := _clusters(orphan) - {cluster_name}:
        return f"it is tagged for cluster {min(others)}"
    is_named = clusters_of(orphan.record) if orphan.outlives_instance else _clusters(orphan)
    if not is_named and not orphan.claim:
        return "it lacks the cluster's tag"
    ours = {markers.own, *markers.adopted}
    for key in (*orphan.tags, *(host.tags if host else ())):
        if is_marker(key) and marker_of_tagging(key) not in ours:
            return f"another installation has tagged it, with the marker {key}"
    return None


def _clusters(resource: BilledResource) -> set[str]:
    return clusters_of(resource.record) | (clusters_of(resource.host) if resource.host else set())


def _resource(billed: BilledResource) -> Resource:
    record = billed.record
    serves_tags = isinstance(record, Instance) and record.metadata_tags
    return Resource(record.id, billed.kind, record.tags, serves_tags, record.zone)


def _applying(planned: ResourcePlan, reason: str, history: WriteHistory, at: Snapshot) -> TagPlan:
    planned = without_removals(planned) if at.pause else planned
    is_stale = history.is_missed_by([planned])
    return TagPlan(
        planned.resource.id, (), 0.0, "apply", reason, (planned,), planned.problems, is_stale=is_stale
    )
