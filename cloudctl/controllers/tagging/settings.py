"""The config's `tagging` section."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, KeyPath
from cloudctl.config.section import MINUTE
from cloudctl.controllers.tagging import mapping_rules
from cloudctl.model.instance import Kind
from cloudctl.model.label_rules import annotation_key_problem, label_key_problem
from cloudctl.model.selector import Selector
from cloudctl.tags.rule_settings import (
    COMMON_FIELDS,
    KnownFields,
    Rule,
    fields_of,
    reference_problems,
    too_many_keys,
)
from cloudctl.tags.rules import WantedTag
from cloudctl.tags.section import TaggerSection

Kinds = Annotated[tuple[Kind, ...], AfterValidator(values.distinct_and_not_empty)]


class NodeRule(Rule):
    known_fields: ClassVar[KnownFields] = {
        **COMMON_FIELDS,
        "node": None,
        "instanceId": None,
        "label": label_key_problem,
        "annotation": annotation_key_problem,
    }

    node_selector: values.SelectorText = Field(
        default="", description="The Nodes that the rule applies to. If empty, all."
    )
    resources: Kinds | None = Field(
        default=None, description="Those of `tagging.resources` that the rule applies to. `null` means all."
    )

    @cached_property
    def selector(self) -> Selector:
        return Selector.parse(self.node_selector)


class TaggingConfig(TaggerSection):
    starts_on_reload = True

    enabled: bool = Field(default=True, description="Keep tags on the instances of the selected Nodes.")
    tags: dict[values.StaticTagKey, values.TagValue] = Field(
        default={}, description="Tags that every instance gets."
    )
    from_labels: dict[values.LabelKey, values.MappedTagKey] = Field(
        default={}, description="Node labels whose values are copied to tags."
    )
    from_annotations: dict[values.AnnotationKey, values.MappedTagKey] = Field(
        default={}, description="Node annotations whose values are copied to tags."
    )
    to_labels: dict[values.TagKey, values.MappedLabelKey] = Field(
        default={}, description="Instance tags whose values are copied to Node labels."
    )
    rules: tuple[NodeRule, ...] = Field(
        default=(),
        description="Tags with computed values. For each key the last rule that applies and yields a value "
        "wins, also over `tags` and the mappings.",
    )
    resources: Kinds = Field(
        default=("instance",),
        description="What is tagged. Volumes and interfaces that outlive their instance are left out.",
    )
    untag_on_node_delete: bool = Field(
        default=False,
        description="Take cloudctl's tags off a running or stopped instance once no Node names it. Off, "
        "because such an instance still costs money.",
    )
    fill_orphans: bool = Field(
        default=False,
        description="Give what the cluster pays for, but has no Node or claim, the values that need neither. "
        "Only absent keys are written. It needs a cluster name.",
    )
    remove_all: bool = Field(
        default=False,
        description="With no tags, mappings or rules, remove every tag that this installation wrote. "
        "Without it, such a config removes nothing.",
    )
    adopt_from: tuple[values.OtherInstallation, ...] = Field(
        default=(),
        description="Installations whose tags this one takes over, on the instances of its Nodes: the name "
        "of one in this cluster, or a whole marker key.",
    )
    audit_period: values.Period = Field(
        default=10 * MINUTE, description="How often all tags are read from EC2, to repair what has drifted."
    )

    @property
    def wanted_keys(self) -> frozenset[str]:
        """Every tag key that this config can write."""
        ruled = (key for rule in self.rules for key in rule.tags)
        return frozenset((*self.tags, *self.from_labels.values(), *self.from_annotations.values(), *ruled))

    @cached_property
    def removes_all(self) -> bool:
        return self.remove_all and not self.wanted_keys

    @cached_property
    def static_tags(self) -> dict[str, WantedTag]:
        """One whose key a mapping or a rule can set too is that key's default."""
        others = {*self.from_labels.values(), *self.from_annotations.values()}
        others.update(key for rule in self.rules for key in rule.tags)
        return {key: WantedTag(value, "tags", is_default=key in others) for key, value in self.tags.items()}

    def labels_read(self) -> Iterator[tuple[Collection[str], KeyPath, str]]:
        """Each use of a Node label: the tag keys that follow from it, the setting's path, and the label."""
        yield from (([key], ("fromLabels", label), label) for label, key in self.from_labels.items())
        yield from (
            ([key], path, use.key or "") for key, path, use in fields_of(self.rules) if use.name == "label"
        )
        for number, rule in enumerate(self.rules):
            path = ("rules", number, "nodeSelector")
            labels = dict.fromkeys(each.key for each in rule.selector.requirements)
            yield from ((rule.tags, path, label) for label in labels)

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if too_many := too_many_keys(self.wanted_keys, "rules, tags, fromLabels and fromAnnotations"):
            yield too_many
            return
        if self.fill_orphans and self.untag_on_node_delete:
            yield ConfigProblem(("fillOrphans",), "it would tag what untagOnNodeDelete untags. Choose one")
        yield from mapping_rules.shared_targets(
            {"fromLabels": self.from_labels, "fromAnnotations": self.from_annotations}
        )
        yield from mapping_rules.shared_targets({"toLabels": self.to_labels})
        loops = list(mapping_rules.loops(self.from_labels, self.to_labels))
        tag_of = {} if loops else {label: key for key, label in self.to_labels.items()}
        through_labels = (
            (key, path, tag_of[label])
            for keys, path, label in self.labels_read()
            if label in tag_of
            for key in keys
        )
        yield from loops
        yield from reference_problems(self.rules, self.wanted_keys, through_labels)

    def _doubts(self) -> Iterator[ConfigProblem]:
        if self.remove_all and self.wanted_keys:
            yield ConfigProblem(("removeAll",), "it does nothing while there are tags, mappings or rules")
        for number, rule in enumerate(self.rules):
            if unlisted := [kind for kind in rule.resources or () if kind not in self.resources]:
                text = f"{unlisted[0]} is not in tagging.resources, so it is not tagged. Add it there"
                yield ConfigProblem(("rules", number, "resources"), text)
