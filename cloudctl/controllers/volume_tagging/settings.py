"""The config's `volumeTagging` section."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from pydantic import Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem
from cloudctl.config.section import MINUTE
from cloudctl.model.label_rules import annotation_key_problem, label_key_problem
from cloudctl.model.scope import Scope
from cloudctl.model.selector import Selector
from cloudctl.tags.rule_settings import COMMON_FIELDS, KnownFields, Rule, reference_problems, too_many_keys
from cloudctl.tags.rules import Computed
from cloudctl.tags.section import TaggerSection


class VolumeRule(Rule):
    known_fields: ClassVar[KnownFields] = {
        **COMMON_FIELDS,
        **dict.fromkeys(("namespace", "claim", "volume", "storageClass")),
        **dict.fromkeys(("label", "namespaceLabel"), label_key_problem),
        **dict.fromkeys(("annotation", "namespaceAnnotation"), annotation_key_problem),
    }

    namespace_selector: values.SelectorText = Field(
        default="", description="The Namespaces whose claims the rule applies to. If empty, all."
    )
    claim_selector: values.SelectorText = Field(
        default="", description="The claims that the rule applies to. If empty, all."
    )

    @cached_property
    def selectors(self) -> tuple[Selector, Selector]:
        return Selector.parse(self.namespace_selector), Selector.parse(self.claim_selector)


class VolumeTaggingConfig(TaggerSection):
    enabled: bool = Field(
        default=False,
        description="Keep tags on the EBS volumes of bound PersistentVolumes. A reload cannot switch it on.",
    )
    rules: tuple[VolumeRule, ...] = Field(
        default=(), description="For each key, the last rule that applies and yields a value wins."
    )
    adopt_from: tuple[values.OtherInstallation, ...] = Field(
        default=(),
        description="Installations whose tags on these volumes this one takes over: the name of one in this "
        "cluster, or a whole marker key.",
    )
    remove_all: bool = Field(
        default=False,
        description="With no rules, remove every tag that this section wrote. "
        "Without it, such a config removes nothing.",
    )
    audit_period: values.Period = Field(
        default=10 * MINUTE, description="How often all tags are read from EC2, to repair what has drifted."
    )

    @property
    def wanted_keys(self) -> frozenset[str]:
        """Every tag key that this config can write."""
        return frozenset(key for rule in self.rules for key in rule.tags)

    @cached_property
    def removes_all(self) -> bool:
        return self.remove_all and not self.wanted_keys

    def without_claim(self, zone: str, scope: Scope) -> Computed:
        """A rule with a selector needs a claim, even if the selector only excludes."""
        applying = [
            number
            for number, rule in enumerate(self.rules)
            if not any(each.requirements for each in rule.selectors)
        ]
        return self.rule_set.without_owner(applying, scope, zone)

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if too_many := too_many_keys(self.wanted_keys, "the rules"):
            yield too_many
        else:
            yield from reference_problems(self.rules, self.wanted_keys)

    def _doubts(self) -> Iterator[ConfigProblem]:
        if self.remove_all and self.wanted_keys:
            yield ConfigProblem(("removeAll",), "it does nothing while there are rules")
        # Tagging is on by default, so it is easy to assume that this is too.
        if self.rules and "enabled" not in self.model_fields_set:
            yield ConfigProblem(("rules",), "volumeTagging is off by default. Add enabled: true")
