"""Adds the verdicts up: by kind and key, by value, and by what would close them. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cloudctl.inventory.billed import BilledResource
from cloudctl.model.instance import KINDS
from cloudctl.reports.coverage.advice import KEYS
from cloudctl.reports.coverage.verdicts import Coverage, State, TagVerdict


class KeyShare(NamedTuple):
    kind: str
    key: str
    states: Counter[State]
    gaps: int
    gib: int
    gap_gib: int

    @property
    def resources(self) -> int:
        return self.states.total()


class ValueCount(NamedTuple):
    value: str
    resources: int
    gib: int
    defaults: int
    similar: list[str]  # other values that differ only in case, spaces or punctuation
    instances: int


class GapGroup(NamedTuple):
    """The gaps that one fix would close."""

    state: State
    keys: list[str]
    resources: list[BilledResource]
    fix: str


def gib_of(resources: Iterable[BilledResource]) -> int:
    return sum(each.size or 0 for each in resources)


def shares(coverage: Coverage) -> list[KeyShare]:
    groups: dict[tuple[str, str], list[TagVerdict]] = {
        (kind, key): [] for kind in KINDS for key in coverage.keys
    }
    for each in coverage.verdicts:
        groups[each.resource.kind, each.key].append(each)
    return [
        KeyShare(
            kind,
            key,
            Counter(each.state for each in group),
            sum(each.is_gap for each in group),
            gib_of(each.resource for each in group),
            gib_of(each.resource for each in group if each.is_gap),
        )
        for (kind, key), group in groups.items()
        if group
    ]


def values(coverage: Coverage, key: str) -> list[ValueCount]:
    """The most used first."""
    by_value: defaultdict[str, list[TagVerdict]] = defaultdict(list)
    for each in coverage.verdicts:
        if each.key == key and each.value is not None:
            by_value[each.value].append(each)
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for value in sorted(by_value):
        spellings[_letters(value)].append(value)
    counts = (
        ValueCount(
            value,
            len(group),
            gib_of(each.resource for each in group),
            sum(each.state == "default" for each in group),
            [other for other in spellings[_letters(value)][:10] if other != value],
            sum(each.resource.kind == "instance" for each in group),
        )
        for value, group in by_value.items()
    )
    return sorted(counts, key=lambda each: (-each.resources, each.value))


def gap_groups(coverage: Coverage) -> list[GapGroup]:
    """The group with the most gaps comes first."""
    by_advice: defaultdict[str, list[TagVerdict]] = defaultdict(list)
    for each in coverage.gaps:
        by_advice[each.advice].append(each)
    groups = []
    for advice, gaps in sorted(by_advice.items(), key=lambda each: -len(each[1])):
        keys = sorted({each.key for each in gaps}, key=coverage.keys.index)
        resources = sorted({each.resource.id: each.resource for each in gaps}.values(), key=_prominence)
        groups.append(GapGroup(gaps[0].state, keys, resources, advice.replace(KEYS, " and ".join(keys))))
    return groups


def gaps_by_resource(coverage: Coverage) -> dict[str, Sequence[TagVerdict]]:
    found: defaultdict[str, list[TagVerdict]] = defaultdict(list)
    for each in coverage.gaps:
        found[each.resource.id].append(each)
    return dict(found)


def misspelt_keys(coverage: Coverage) -> list[str]:
    """For people: each key that is absent where the resource has it in another spelling."""
    present = {other for each in coverage.inventory.resources for other in each.tags}
    alike = {
        key: [each for each in sorted(present) if _letters(each) == _letters(key)] for key in coverage.keys
    }
    found = Counter(
        (gap.key, other)
        for gap in coverage.gaps
        if gap.value is None
        for other in alike[gap.key]
        if other in gap.resource.tags
    )
    return [
        f"Where {key} is missing, {number:,} {'has' if number == 1 else 'have'} {other}. "
        "On the bill these are two keys."
        for (key, other), number in found.most_common()
    ]


def _prominence(resource: BilledResource) -> tuple[bool, int]:
    """An instance with no Node can be found only by its ID, so it comes first. Large volumes come next."""
    return resource.kind != "instance" or bool(resource.node), -(resource.size or 0)


def _letters(value: str) -> str:
    return re.sub(r"[\W_]+", "", value).casefold()
