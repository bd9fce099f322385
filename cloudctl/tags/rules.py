"""Computes tag values from rules. Pure."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from cloudctl.config.problems import KeyPath
from cloudctl.model.scope import Scope
from cloudctl.tags.rule_settings import ComputedValue, Rule, fields_of
from cloudctl.tags.templates import Template, TemplateField, parse_template

CLUSTER = TemplateField("cluster")


class WantedTag(NamedTuple):
    value: str
    source: str
    # The value stands in for one that the Node or the claim did not give.
    is_default: bool = False


class RuleInputs(NamedTuple):
    """All that the wanted tags follow from. Most Nodes or claims share theirs with many others."""

    applying: tuple[int, ...]  # the numbers of the rules that apply
    values: tuple[str, ...]  # of `RuleSet.fields`, in that order; empty for a field that is absent
    others: tuple[tuple[str, WantedTag], ...] = ()  # tags from other settings, over which the rules win


class RuleSet:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        uses = [(key, field) for key, _, field in fields_of(rules)]
        self.fields = tuple(dict.fromkeys(field for _, field in uses if field.name != "tag"))
        inputs: dict[str, set[str]] = {key: set() for rule in rules for key in rule.tags}
        for key, field in uses:
            inputs[key].update([field.key] if field.name == "tag" and field.key else [])
        # Each key comes after those that its {tag:KEY} fields name.
        self._order = list(TopologicalSorter(inputs).static_order())
        self._keys_from_cluster = {key for key, field in uses if field == CLUSTER}
        for key in self._order:
            if not self._keys_from_cluster.isdisjoint(inputs.get(key, ())):
                self._keys_from_cluster.add(key)
        self.evaluate = lru_cache(maxsize=1024)(self._evaluate)

    def paths_using(self, field_name: str) -> list[KeyPath]:
        return [path for _, path, field in fields_of(self._rules) if field.name == field_name]

    def undecided_keys(self, scope: Scope) -> frozenset[str]:
        """Until the cluster's name is found, the keys that come from it are neither written nor removed."""
        return frozenset(
            self._keys_from_cluster if scope.seeks_cluster_name and not scope.cluster_name else ()
        )

    def _evaluate(self, inputs: RuleInputs) -> Mapping[str, WantedTag]:
        wanted = dict(inputs.others)
        values = dict(zip(self.fields, inputs.values, strict=True))
        for key in self._order:
            for number in reversed(inputs.applying):
                value = self._rules[number].tags.get(key)
                if value is not None and (tag := _compute(value, values, f"rules[{number}]")):
                    wanted[key] = tag
                    break
            values[TemplateField("tag", key)] = wanted[key].value if key in wanted else ""
        return wanted


def _compute(value: str | ComputedValue, values: Mapping[TemplateField, str], rule: str) -> WantedTag | None:
    for template in map(parse_template, [value] if isinstance(value, str) else value.source_texts):
        if (text := template.render(values)) is None:
            continue
        if not isinstance(value, str):
            text = value.in_case(text) if value.map is None else value.map.get(value.in_case(text))
        if text is not None:
            return WantedTag(text, _source(rule, template, values))
        break
    if isinstance(value, str) or value.default is None:
        return None
    template = parse_template(value.default)
    text = template.render(values)
    return (
        None
        if text is None
        else WantedTag(text, _source(f"{rule} default", template, values), is_default=True)
    )


def _source(rule: str, template: Template, values: Mapping[TemplateField, str]) -> str:
    inputs = ", ".join(f"{field} = {values[field]!r}" for field in dict.fromkeys(template.fields))
    return f"{rule}: {inputs}" if inputs else rule
