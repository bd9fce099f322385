"""The rules for one instance, with its attachments and its Nodes' labels. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cloudctl.controllers import name_reuse
from cloudctl.controllers.tagging.intent import TagIntent
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Missing, Unknown
from cloudctl.model.label_rules import label_value_problem
from cloudctl.model.possible_nodes import PossibleNode, could_be
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.marker import Markers
from cloudctl.tags.plan import TagPlan, WriteHistory, plan_asked, undecided_problems, unknown_problems
from cloudctl.tags.resource_plan import Resource, ResourcePlan, TagProblem, plan_resource, without_removals


@dataclass(frozen=True, slots=True)
class InstanceFacts:
    answer: Answer
    attachments: tuple[Resource, ...] = ()
    # Attachments that the instance names and that EC2 does not show yet.
    unseen: tuple[str, ...] = ()
    # Why the attachments of some kind could not be read. The instance is tagged all the same.
    attachment_error: ApiError | None = None
    node_was_deleted: bool = False
    # Looked for only if no providerID names the instance.
    possible_nodes: Sequence[PossibleNode] = ()


def plan(
    intent: TagIntent, facts: InstanceFacts, markers: Markers, history: WriteHistory, at: Snapshot
) -> TagPlan:
    """`at` is from before EC2 was read, so a Node is dropped only on an answer from its old age."""
    instance, scope = facts.answer, at.scope
    grace_left = max((node.grace_left(scope.grace_period, at.now) for node in intent.nodes), default=0.0)
    verdict = partial(TagPlan, intent.instance_id, intent.nodes, grace_left, wanted=intent.wanted)
    if isinstance(instance, Unknown):
        return verdict("unknown", f"EC2 gave no answer: {instance.error}", error=instance.error)
    if isinstance(instance, Missing):
        if grace_left:
            return verdict("wait", "EC2 does not show the instance yet, and the Node is in its grace period")
        if intent.nodes:
            return verdict("drop", "EC2 does not know the instance, and the Node is past its grace period")
        return verdict("leave", "EC2 does not know the instance")
    if instance.is_ending:
        outlived = {
            message for node in intent.nodes if (message := name_reuse.outlives_instance(node, instance))
        }
        problems = tuple(TagProblem(name_reuse.EVENT_REASON, each) for each in outlived)
        return verdict(
            "leave", f"the instance is {instance.state}; its tags stay, for the bill", problems=problems
        )
    verdict = partial(verdict, error=facts.attachment_error, unseen=facts.unseen)
    if possible := facts.possible_nodes:
        reason = f"{could_be(instance.id, possible)}, so untagOnNodeDelete leaves the instance's tags"
        return verdict("leave", reason, left_for=possible[0].node.name)
    if not intent.nodes and not facts.node_was_deleted and at.now < instance.launched + scope.grace_period:
        return verdict("leave", "the instance was launched within the grace period; its Node may yet come")
    clusters = clusters_named(instance.tags)
    if scope.cluster_name and clusters and scope.cluster_name not in clusters:
        reason = f"the instance is tagged for cluster {', '.join(sorted(clusters))}, not {scope.cluster_name}"
        problem = TagProblem("InstanceOfOtherCluster", f"{instance.id} is left: {reason}")
        return verdict("leave", reason, problems=(problem,))

    undecided = at.config.tagging.rule_set.undecided_keys(scope) if intent.nodes else frozenset()
    # An audit keeps every ID, and the intent's is the cache's own copy.
    own = Resource(intent.instance_id, "instance", instance.tags, instance.metadata_tags, instance.zone)
    resources = tuple(
        _plan_one(each, intent, undecided, markers, history) for each in (own, *facts.attachments)
    )
    resources = tuple(map(without_removals, resources)) if at.pause else resources
    labels, label_problems = _plan_labels(intent, resources[0], at.config.tagging.to_labels)
    problems = (
        *dict.fromkeys(problem for each in resources for problem in each.problems),
        *_disputes(intent),
        *unknown_problems(intent.wanted.values()),
        *undecided_problems(undecided),
        *label_problems,
    )
    reason = (
        "the config asks for these tags"
        if intent.nodes
        else "no Node names the instance, and untagOnNodeDelete is on"
    )
    return verdict(
        "apply", reason, resources, problems, is_stale=history.is_missed_by(resources), labels=labels
    )


def _plan_one(
    resource: Resource, intent: TagIntent, undecided: frozenset[str], markers: Markers, history: WriteHistory
) -> ResourcePlan:
    asked = intent.wanted.get(resource.kind)
    if asked is None:
        return plan_resource(resource, {}, markers.own)
    # An instance with no Node here may have one in the other installation's cluster, so nothing is adopted.
    return plan_asked(resource, asked, markers if intent.nodes else Markers(markers.own), history, undecided)


def _disputes(intent: TagIntent) -> list[TagProblem]:
    if not (disputed := {key for each in intent.wanted.values() for key in each.disputed}):
        return []
    names = ", ".join(node.name for node in intent.nodes)
    message = f"tags {sorted(disputed)} on {intent.instance_id} are left: its Nodes {names} disagree"
    return [TagProblem("TagDisputed", message)]


def _plan_labels(
    intent: TagIntent, instance: ResourcePlan, to_labels: Mapping[str, str]
) -> tuple[dict[str, dict[str, str | None]], list[TagProblem]]:
    labels: dict[str, str | None] = {}
    problems = []
    for key, label in to_labels.items() if intent.nodes else ():
        value = instance.tags_after().get(key)
        if value is not None and (rule := label_value_problem(value)):
            problems.append(
                TagProblem("LabelNotWritten", f"label {label} is left: tag {key!r} is {value!r}, and {rule}")
            )
        else:
            labels[label] = value
    edits = {
        node.name: differing
        for node in intent.nodes
        if (differing := {label: value for label, value in labels.items() if node.labels.get(label) != value})
    }
    return edits, problems
