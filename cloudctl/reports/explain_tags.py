"""What the taggers make of one resource that has no claim, out of their plans for more than it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cloudctl.config.schema import Config
from cloudctl.controllers.spec import Spec
from cloudctl.controllers.tagging.intent import idle_reason
from cloudctl.controllers.tagging.orphans import kinds_to_fill, purpose_of, tags_without_owner
from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.inventory.billed import BilledResource, clusters_of
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError
from cloudctl.model.provider_id import Skip
from cloudctl.reports.reading import FleetView
from cloudctl.runtime.preview import Preview
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.decisions import tag_table
from cloudctl.tags.marker import VOLUMES, Markers, is_marker
from cloudctl.tags.plan import MergedTags, TagPlan


class TagFindings(NamedTuple):
    tags: list[dict[str, Any]]
    decisions: list[Decision]


def explain_tags(fleet: FleetView, resource: BilledResource) -> TagFindings:
    config, asked = fleet.given.config, MergedTags()
    is_filling = purpose_of(config) == "fill"
    decisions: list[Decision] = []
    for spec, only_about in _taggers(config, resource):
        try:
            (preview,) = fleet.previews([spec], only_about)
        except ApiError as error:
            decisions.append(Decision("", str(error), unknown=True, controller=spec.name))
            continue
        plans = dict(_narrowed(preview, resource))
        left_out = {name: skip for name, skip in preview.left_out.items() if name == resource.node}
        decisions += preview._replace(plans=plans, left_out=left_out).decisions()
        for plan in plans.values():
            if isinstance(plan, TagPlan) and plan.owners:
                asked = plan.wanted.get(resource.kind, asked)
            elif isinstance(plan, TagPlan) and plan.resources and resource.id in plans and is_filling:
                asked = tags_without_owner(resource, preview.at)
    idle = None if purpose_of(config) else idle_reason(config.tagging)
    if not decisions and not (idle and resource.kind == "instance"):  # an instance has another decision
        reason = idle.reason if idle else _why_unplanned(resource, fleet.live.snapshot())
        decisions.append(Decision("", reason, controller=TAGGING.name))
    return TagFindings(_table(fleet, resource, asked), decisions)


def _table(fleet: FleetView, resource: BilledResource, asked: MergedTags) -> list[dict[str, Any]]:
    """A volume that has lost its claim still has the tags of volumeTagging, which has its own marker."""
    if not any(map(is_marker, resource.tags)):
        return tag_table(asked.wanted, resource.tags, "")
    name, cluster_id = fleet.given.config.name, fleet.given.cluster_id()
    own, of_claim = Markers.of(name, (), cluster_id).own, Markers.of(name, (), cluster_id, VOLUMES).own
    from_claim = {row["key"] for row in tag_table({}, resource.tags, of_claim) if row["ours"]}
    return [
        row | {"ours": row["ours"] or row["key"] in from_claim}
        for row in tag_table(asked.wanted, resource.tags, own)
        if row["key"] != of_claim
    ]


def _taggers(config: Config, resource: BilledResource) -> Iterator[tuple[Spec, str | None]]:
    """Only a search of the whole cluster shows what is an orphan, so for one of those all is planned."""
    tagging, volumes = config.tagging, config.volume_tagging
    searches = purpose_of(config) or tagging.untag_on_node_delete
    if tagging.enabled and (resource.node or searches):
        yield TAGGING, None if tagging.removes_all else resource.node or None
    if resource.kind == "volume" and volumes.enabled and volumes.removes_all:
        yield VOLUME_TAGGING, None


def _narrowed(preview: Preview[Any], resource: BilledResource) -> Iterator[tuple[str, TagPlan | Skip]]:
    """The plans for it or for its instance, without what they say of other resources."""
    for key in {resource.id, resource.instance_id} & preview.plans.keys():
        plan = preview.plans[key]
        if isinstance(plan, Skip) or plan.verdict != "apply":
            if key == resource.id or resource.id not in preview.plans:
                yield key, plan
            continue
        own = tuple(each for each in plan.resources if each.resource.id == resource.id)
        others = {problem for each in plan.resources for problem in each.problems}
        others -= {problem for each in own for problem in each.problems}
        problems = tuple(each for each in plan.problems if each not in others)
        unseen = tuple(each for each in plan.unseen if each == resource.id)
        if own or unseen or plan.error:
            yield key, replace(plan, resources=own, problems=problems, unseen=unseen, labels={})


def _why_unplanned(resource: BilledResource, at: Snapshot) -> str:
    config, settings = at.config, at.config.tagging
    if resource.node and resource.outlives_instance:
        return "it outlives its instance, so it does not get the Node's tags"
    if resource.kind not in (
        settings.resources if resource.node else {*settings.resources, *kinds_to_fill(config)}
    ):
        return f"tagging.resources does not list {resource.kind}"
    if resource.node:
        return f"the plan for Node {resource.node} does not reach it yet"
    if settings.removes_all:
        return "it has no Node or claim, and no marker of ours"
    if not settings.fill_orphans:
        return "it has no Node or claim, and fillOrphans is off"
    named = clusters_of(resource.record) | (clusters_of(resource.host) if resource.host else set())
    if at.scope.cluster_name not in named and not resource.claim:
        return "it lacks the cluster's tag, so fillOrphans leaves it"
    if resource.host and at.now < resource.host.launched + at.scope.grace_period:
        return "its instance is within the grace period, so its Node may yet come"
    return "fillOrphans does not count it as an orphan of this cluster, as when a Node could be its instance"
