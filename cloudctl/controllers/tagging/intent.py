"""What the config and the Nodes ask of one instance, before EC2 is read. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cloudctl.controllers.tagging.settings import TaggingConfig
from cloudctl.model.instance import Kind
from cloudctl.model.node import Node
from cloudctl.model.provider_id import ProviderId, Skip
from cloudctl.model.scope import IGNORED, Scope
from cloudctl.tags.plan import MergedTags
from cloudctl.tags.rules import Computed, RuleInputs, WantedTag
from cloudctl.tags.templates import TemplateField

DISABLED = Skip("disabled", "tagging is not enabled")
NOTHING_CONFIGURED = Skip("no_tags", "the config has no tags, mappings or rules, and removeAll is off")
TAGS_STAY = Skip("no_node", "no Node names the instance, and untagOnNodeDelete is off")


@dataclass(frozen=True, slots=True)
class TagIntent:
    instance_id: str
    zone: str = ""
    # Empty when no Node names the instance, and then nothing is wanted.
    nodes: tuple[Node, ...] = ()
    # Only the kinds in `tagging.resources` have an entry.
    wanted: Mapping[str, MergedTags] = field(default_factory=dict)


def idle_reason(settings: TaggingConfig) -> Skip | None:
    if not settings.enabled:
        return DISABLED
    # An upgrade that forgot its values must not strip the fleet.
    has_tags = settings.tags or settings.from_labels or settings.from_annotations or settings.rules
    return None if has_tags or settings.to_labels or settings.remove_all else NOTHING_CONFIGURED


def wanted_tags(node: Node, named: ProviderId, kind: Kind, scope: Scope, settings: TaggingConfig) -> Computed:
    plain = dict(settings.static_tags)
    for source, values, mapping in (
        ("label", node.labels, settings.from_labels),
        ("annotation", node.annotations, settings.from_annotations),
    ):
        plain.update(
            (key, WantedTag(values[name], f"{source} {name}"))
            for name, key in mapping.items()
            if name in values
        )
    applying = tuple(
        number
        for number, rule in enumerate(settings.rules)
        if kind in (rule.resources or [kind]) and rule.selector.matches(node.labels)
    )
    fields = tuple(_value_of(each, node, named, scope) for each in settings.rule_set.fields)
    return settings.rule_set.evaluate(RuleInputs(applying, fields, tuple(plain.items())))


def tags_without_node(kind: Kind, zone: str, scope: Scope, settings: TaggingConfig) -> Computed:
    """A rule with a selector needs a Node, even if the selector only excludes."""
    applying = [
        number
        for number, rule in enumerate(settings.rules)
        if kind in (rule.resources or [kind]) and not rule.selector.requirements
    ]
    return settings.rule_set.without_owner(applying, scope, zone, settings.static_tags)


def _value_of(field: TemplateField, node: Node, named: ProviderId, scope: Scope) -> str:
    if field.key is not None:
        return (node.labels if field.name == "label" else node.annotations).get(field.key, "")
    return {
        "cluster": scope.cluster_name,
        "region": scope.region,
        "zone": named.zone or node.labels.get("topology.kubernetes.io/zone", ""),
        "node": node.name,
        "instanceId": named.instance_id,
    }[field.name]


def intent_for(
    instance_id: str, claimants: Sequence[Node], scope: Scope, settings: TaggingConfig
) -> TagIntent | Skip:
    if idle := idle_reason(settings):
        return idle
    if not claimants:
        nothing: dict[str, MergedTags] = dict.fromkeys(settings.resources, MergedTags())
        return TagIntent(instance_id, wanted=nothing) if settings.untag_on_node_delete else TAGS_STAY
    covered = scope.covered(claimants)
    skips = list(scope.left_out(claimants).values()) if len(covered) < len(claimants) else []
    if IGNORED in skips:
        return IGNORED
    if not covered:
        return skips[0]
    undecided = settings.rule_set.undecided_keys(scope)
    wanted: dict[str, MergedTags] = {
        kind: MergedTags.of(
            [wanted_tags(node, named, kind, scope, settings) for node, named in covered], undecided
        )
        for kind in settings.resources
    }
    return TagIntent(instance_id, covered[0][1].zone, tuple(node for node, _ in covered), wanted)
