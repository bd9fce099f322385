"""Which resources carry the tags that are wanted on them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudctl.config.schema import Config
from cloudctl.model.instance import KINDS
from cloudctl.reports.coverage.plans import node_plans, volume_plans
from cloudctl.reports.reading import FleetView
from cloudctl.tags.plan import TagPlan


class Gap(NamedTuple):
    node: str  # or pvc/NAMESPACE/NAME
    kind: str
    resource: str
    key: str
    wanted: str
    present: str | None  # None if the key is absent


class Share(NamedTuple):
    kind: str
    key: str
    resources: int
    right: int
    different: int
    missing: int


@dataclass
class WantedCoverage:
    shares: list[Share] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    not_counted: dict[str, str] = field(default_factory=dict)  # Node name: why
    left_out: list[str] = field(default_factory=list)  # what it did not even look at
    errors: list[str] = field(default_factory=list)


def measure_coverage(fleet: FleetView) -> WantedCoverage:
    config = fleet.given.config
    coverage = WantedCoverage(left_out=_left_out(config))
    wanted: Counter[tuple[str, str]] = Counter()
    counted: set[str] = set()
    for about, _, plan in (
        *(node_plans(fleet) if config.tagging.enabled and config.tagging.wanted_keys else ()),
        *(volume_plans(fleet) if config.volume_tagging.enabled else ()),
    ):
        if isinstance(plan, TagPlan) and plan.error:
            coverage.errors.append(str(plan.error))
        if not isinstance(plan, TagPlan) or plan.verdict != "apply":
            coverage.not_counted[about] = plan.reason
        elif plan.key not in counted:
            counted.add(plan.key)
            for each in plan.resources:
                resource = each.resource
                wanted.update((resource.kind, key) for key in each.wanted)
                coverage.gaps += (
                    Gap(about, resource.kind, resource.id, key, value, resource.tags.get(key))
                    for key, value in sorted(each.wanted.items())
                    if resource.tags.get(key) != value
                )
    gaps = Counter((gap.kind, gap.key, gap.present is None) for gap in coverage.gaps)
    for kind in KINDS:
        for key in sorted(key for of_kind, key in wanted if of_kind == kind):
            total, different, missing = wanted[kind, key], gaps[kind, key, False], gaps[kind, key, True]
            coverage.shares.append(Share(kind, key, total, total - different - missing, different, missing))
    return coverage


def _left_out(config: Config) -> list[str]:
    kinds = config.tagging.resources if config.tagging.enabled and config.tagging.wanted_keys else ()
    names = {"instance": "instances", "volume": "root volumes", "networkInterface": "network interfaces"}
    return [
        *(names[kind] for kind in KINDS if kind not in kinds),
        "instances that have no Node",
        "volumes and interfaces that outlive their instance"
        + (", unless they are a PersistentVolume's" if config.volume_tagging.enabled else ""),
        *([] if config.volume_tagging.enabled else ["PersistentVolumes"]),
        "keys that the config does not want on a resource, as when its label is absent",
    ]
