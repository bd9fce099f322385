"""Judges all that the cluster pays for by the keys that finance requires."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cloudctl.model.instance import KINDS
from cloudctl.reports.coverage.advice import KEYS, Advisor
from cloudctl.reports.coverage.inventory import BilledResource, Inventory, take_inventory
from cloudctl.reports.coverage.plans import node_plans, volume_plans
from cloudctl.reports.reading import FleetView

# A default is on the bill, so it is no gap. But it names no owner, so it is counted apart.
State = Literal["tagged", "default", "empty", "missing"]


class TagVerdict(NamedTuple):
    resource: BilledResource
    key: str
    state: State
    advice: str = ""  # with KEYS in place of the key

    @property
    def fix(self) -> str:
        return self.advice.replace(KEYS, self.key)

    @property
    def is_gap(self) -> bool:
        return self.state in ("empty", "missing")

    @property
    def value(self) -> str | None:
        return self.resource.tags.get(self.key)


class KeyShare(NamedTuple):
    kind: str
    key: str
    resources: int
    tagged: int  # not counting the defaults
    defaults: int
    gaps: int
    gib: int
    gap_gib: int


class ValueCount(NamedTuple):
    value: str
    resources: int
    gib: int
    defaults: int
    similar: list[str]  # other values that differ only in case, spaces or punctuation


@dataclass(frozen=True)
class RequiredCoverage:
    inventory: Inventory
    keys: Sequence[str]
    verdicts: Sequence[TagVerdict]

    @property
    def complete(self) -> int:
        """How many resources have every key."""
        return len(self.inventory.resources) - len(
            {each.resource.id for each in self.verdicts if each.is_gap}
        )

    def shares(self) -> list[KeyShare]:
        groups: dict[tuple[str, str], list[TagVerdict]] = {
            (kind, key): [] for kind in KINDS for key in self.keys
        }
        for each in self.verdicts:
            groups[each.resource.kind, each.key].append(each)
        return [_share(kind, key, group) for (kind, key), group in groups.items() if group]

    def values(self, key: str) -> list[ValueCount]:
        """The most used first."""
        by_value: defaultdict[str, list[TagVerdict]] = defaultdict(list)
        for each in self.verdicts:
            if each.key == key and each.value is not None:
                by_value[each.value].append(each)
        spellings: defaultdict[str, list[str]] = defaultdict(list)
        for value in sorted(by_value):
            spellings[_letters(value)].append(value)
        counts = (
            ValueCount(
                value,
                len(group),
                _gib(group),
                sum(each.state == "default" for each in group),
                [other for other in spellings[_letters(value)][:10] if other != value],
            )
            for value, group in by_value.items()
        )
        return sorted(counts, key=lambda each: (-each.resources, each.value))


def judge(fleet: FleetView, keys: Sequence[str]) -> RequiredCoverage:
    inventory = take_inventory(fleet)
    advisor = Advisor(fleet.given.config, (*node_plans(fleet), *volume_plans(fleet)))
    return RequiredCoverage(
        inventory, keys, [_verdict(each, key, advisor) for each in inventory.resources for key in keys]
    )


def _verdict(resource: BilledResource, key: str, advisor: Advisor) -> TagVerdict:
    value = resource.tags.get(key)
    if value is not None and value.strip():
        wanted = advisor.wanted(resource, key)
        return TagVerdict(
            resource, key, "default" if wanted and wanted.is_default and wanted.value == value else "tagged"
        )
    fix = advisor.fix(resource, key)
    if misspelt := next(
        (each for each in resource.tags if each != key and each.lower() == key.lower()), None
    ):
        fix = f"It has {misspelt}, but the bill tells keys apart by case. {fix}"
    return TagVerdict(resource, key, "missing" if value is None else "empty", fix)


def _share(kind: str, key: str, group: Sequence[TagVerdict]) -> KeyShare:
    gaps = [each for each in group if each.is_gap]
    defaults = sum(each.state == "default" for each in group)
    return KeyShare(
        kind, key, len(group), len(group) - len(gaps) - defaults, defaults, len(gaps), _gib(group), _gib(gaps)
    )


def _gib(verdicts: Sequence[TagVerdict]) -> int:
    return sum(each.resource.size or 0 for each in verdicts)


def _letters(value: str) -> str:
    return re.sub(r"[\W_]+", "", value).casefold()
