"""Computes tag values from rules. Pure."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from cloudctl.config.problems import KeyPath, quoted
from cloudctl.config.tables import Rows, folded
from cloudctl.model.scope import Scope
from cloudctl.tags.rule_settings import ComputedValue, Rule, fields_of
from cloudctl.tags.tables import KnownValues, column_of
from cloudctl.tags.templates import Template, TemplateField, parse_template

CLUSTER = TemplateField("cluster")


class WantedTag(NamedTuple):
    value: str
    source: str
    # The value stands in for one that the Node or the claim did not give, or follows from such a value.
    is_default: bool = False


class UnknownValue(NamedTuple):
    """A value that a table or a map lacks."""

    value: str
    where: str  # "table 'teams'" or "the map of rules[0]"
    nearest: str | None = None
    # Set if the table has the row, and only this cell is empty.
    column: str = ""

    def __str__(self) -> str:
        if self.column:
            return f"{self.where} has no {quoted(self.column)} for {quoted(self.value)}"
        hint = f"; the nearest is {quoted(self.nearest)}" if self.nearest else ""
        return f"{quoted(self.value)} is not in {self.where}{hint}"


class Computed(NamedTuple):
    """What one Node or claim asks for."""

    wanted: Mapping[str, WantedTag]
    # The wanted keys whose value only fills a gap, or replaces a value of ours.
    yielding: frozenset[str] = frozenset()
    # The keys that have a default or no value, because a look-up failed.
    unknown: Mapping[str, UnknownValue] = {}

    @classmethod
    def of(cls, wanted: Mapping[str, WantedTag]) -> "Computed":
        return cls(wanted, frozenset(key for key, tag in wanted.items() if tag.is_default))

    @property
    def effect(self) -> object:
        """Equal for two that give the same writes and Events, whatever their sources."""
        return {key: tag.value for key, tag in self.wanted.items()}, self.yielding, self.unknown


class RuleInputs(NamedTuple):
    """All that the wanted tags follow from. Most Nodes or claims share theirs with many others."""

    applying: tuple[int, ...]  # the numbers of the rules that apply
    values: tuple[str, ...]  # of `RuleSet.fields`, in that order; empty for a field that is absent
    others: tuple[tuple[str, WantedTag], ...] = ()  # tags from other settings, over which the rules win


class RuleSet:
    def __init__(self, rules: Sequence[Rule], tables: Mapping[str, Rows]) -> None:
        self._rules = rules
        self._column = cache(lambda table, column: column_of(tables[table], column))
        self._row_keys = {name: KnownValues(rows) for name, rows in tables.items()}
        self._map_keys = {
            (number, key): KnownValues(value.map)
            for number, rule in enumerate(rules)
            for key, value in rule.tags.items()
            if not isinstance(value, str) and value.map is not None
        }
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

    def without_owner(
        self, applying: Sequence[int], scope: Scope, zone: str, others: Mapping[str, WantedTag] = {}
    ) -> Computed:
        """The values that need neither a Node nor a claim."""
        known = {"cluster": scope.cluster_name, "region": scope.region, "zone": zone}
        values = tuple(known.get(field.name, "") for field in self.fields)
        return self.evaluate(RuleInputs(tuple(applying), values, tuple(others.items())))

    def _evaluate(self, inputs: RuleInputs) -> Computed:
        wanted = dict(inputs.others)
        polite: set[str] = set()
        unknown: dict[str, UnknownValue] = {}
        values = dict(zip(self.fields, inputs.values, strict=True))
        for key in self._order:
            first_miss = None
            for number in reversed(inputs.applying):
                if (value := self._rules[number].tags.get(key)) is None:
                    continue
                tag, miss = self._compute(number, key, values, Computed(wanted, unknown=unknown))
                first_miss = first_miss or miss
                if tag:
                    wanted[key] = tag
                    polite.update(() if isinstance(value, str) or value.overwrite else [key])
                    break
            # A map that only lists exceptions lacks most values, so a miss counts only if it leaves a gap.
            if first_miss and (key not in wanted or wanted[key].is_default):
                unknown[key] = first_miss
            values[TemplateField("tag", key)] = wanted[key].value if key in wanted else ""
        return Computed(wanted, Computed.of(wanted).yielding | polite, unknown)

    def _compute(
        self, number: int, key: str, values: Mapping[TemplateField, str], so_far: Computed
    ) -> tuple[WantedTag | None, UnknownValue | None]:
        value, rule = self._rules[number].tags[key], f"rules[{number}]"
        default = None if isinstance(value, str) else value.default
        miss = None
        for template in map(parse_template, [value] if isinstance(value, str) else value.source_texts):
            named = [field.key or "" for field in template.fields if field.name == "tag"]
            miss = miss or next(filter(None, map(so_far.unknown.get, named)), None)
            if (text := template.render(values)) is None:
                continue
            is_default = any(so_far.wanted[each].is_default for each in named)
            found = text if isinstance(value, str) else self._replace(number, key, value, value.in_case(text))
            if isinstance(found, str):
                return WantedTag(found, _source(rule, template, values), is_default), miss
            # One default that leads to another is the config's own choice, and no mistake.
            miss = miss or (None if is_default and default is not None else found)
            break
        if default is None or (text := (template := parse_template(default)).render(values)) is None:
            return None, miss
        return WantedTag(text, _source(f"{rule} default", template, values), is_default=True), miss

    def _replace(self, number: int, key: str, value: ComputedValue, text: str) -> str | UnknownValue:
        if lookup := value.lookup:
            cell = self._column(lookup.table, lookup.column).get(folded(text))
            if cell and cell.strip():
                return cell
            where = f"table {quoted(lookup.table)}"
            if cell is None:
                return UnknownValue(text, where, self._row_keys[lookup.table].nearest(text))
            return UnknownValue(text, where, column=lookup.column)
        if value.map is None:
            return text
        if text in value.map:
            return value.map[text]
        return UnknownValue(text, f"the map of rules[{number}]", self._map_keys[number, key].nearest(text))


def _source(rule: str, template: Template, values: Mapping[TemplateField, str]) -> str:
    inputs = ", ".join(f"{field} = {values[field]!r}" for field in dict.fromkeys(template.fields))
    return f"{rule}: {inputs}" if inputs else rule
