"""A verdict for each resource on the bill and each key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cloudctl.controllers.account_check import AccountCheck
from cloudctl.inventory.billed import BilledResource, Inventory
from cloudctl.inventory.reader import take_inventory
from cloudctl.kube.storage import Storage
from cloudctl.reports.coverage.advice import KEYS, advice_for_absent, advice_for_default, advice_for_unknown
from cloudctl.reports.coverage.expected import Expectations, Expected
from cloudctl.reports.reading import FleetView
from cloudctl.tags.marker import VOLUMES, marker_key

NOT_LOOKED_AT = (
    "load balancers, NAT gateways, Elastic IPs, snapshots, and services other than EC2",
    "volumes and interfaces that no instance, PersistentVolume or tag ties to the cluster",
)
NOT_WANTED = "keys that the config does not want on a resource, as when its label is absent"

# A default is on the bill, so it is a gap only on request. Only the config's own keys can be "different".
State = Literal["tagged", "default", "unknown", "different", "empty", "missing"]


@dataclass(frozen=True, slots=True)
class TagVerdict:
    resource: BilledResource
    key: str
    state: State
    wanted: str | None = None  # None if the config has no value for it
    advice: str = ""  # only for a gap, with KEYS in place of the key

    @property
    def fix(self) -> str:
        return self.advice.replace(KEYS, self.key)

    @property
    def is_gap(self) -> bool:
        return bool(self.advice)

    @property
    def value(self) -> str | None:
        return self.resource.tags.get(self.key)


@dataclass(frozen=True)
class Coverage:
    inventory: Inventory
    keys: Sequence[str]
    is_required: bool  # or else the keys are the config's
    verdicts: Sequence[TagVerdict]
    gaps: Sequence[TagVerdict]
    not_counted: Mapping[str, str]  # a Node's name, pvc/NAMESPACE/NAME or pv/NAME: why

    @property
    def complete(self) -> int:
        """How many resources have no gap."""
        return len(self.inventory.resources) - len({each.resource.id for each in self.gaps})

    @property
    def left_out(self) -> list[str]:
        met = (f"{what}: {number:,}" if number else what for what, number in self.inventory.left_out.items())
        if self.is_required:
            return [*met, *NOT_LOOKED_AT]
        unjudged = len(self.inventory.resources) - len({each.resource.id for each in self.verdicts})
        keyless = [f"resources on which the config wants no key: {unjudged:,}"] if unjudged else []
        return [*met, *keyless, *NOT_LOOKED_AT, NOT_WANTED]


def judge(fleet: FleetView, required: Sequence[str], defaults_are_gaps: bool) -> Coverage:
    """With no `required` keys, each resource is judged by those that the config wants on it."""
    cluster, config, cluster_id = fleet.cluster, fleet.given.config, fleet.given.cluster_id()
    storage = Storage.of(cluster.informers)
    cluster.list_what_is_missing()
    at = fleet.live.snapshot()
    markers = [marker_key(config.name + suffix, cluster_id) for suffix in ("", VOLUMES)]
    inventory = take_inventory(
        fleet.given.ec2, cluster.nodes, storage, at, markers=markers, meter=cluster.meter
    )
    if not inventory.errors and AccountCheck.of(inventory.of_ready_nodes).mostly_unseen:
        inventory.errors.append(
            f"account {fleet.given.account} does not see the instances of most Ready Nodes"
        )

    expectations = Expectations(inventory, cluster.nodes, storage, cluster_id, at)
    verdicts = []
    with cluster.meter("Judging", len(inventory.resources)) as advance:
        for resource in inventory.resources:
            expected = expectations.of(resource)
            asked = expected.asked
            for key in required or sorted({*asked.wanted, *asked.unknown, *expected.keys}):
                state, advice = _state(resource, key, expected, bool(required)), ""
                if state == "unknown":
                    advice = advice_for_unknown(asked.unknown[key])
                elif state == "default":
                    advice = advice_for_default(resource) if defaults_are_gaps else ""
                elif state != "tagged":
                    advice = advice_for_absent(resource, key, expected, config)
                wanted = asked.wanted[key].value if key in asked.wanted else None
                verdicts.append(TagVerdict(resource, key, state, wanted, advice))
            advance(1)
    return Coverage(
        inventory,
        required or sorted({each.key for each in verdicts}),
        bool(required),
        verdicts,
        [each for each in verdicts if each.is_gap],
        dict(expectations.not_counted()),
    )


def _state(resource: BilledResource, key: str, expected: Expected, is_required: bool) -> State:
    value, wanted = resource.tags.get(key), expected.asked.wanted.get(key)
    if key in expected.asked.unknown:
        return "unknown"
    if value is None:
        return "missing"
    exact = () if is_required else [plan.wanted[key] for plan in expected.plans if key in plan.wanted]
    if exact and value not in exact:
        return "different"
    if not exact and not value.strip():
        return "empty"
    return "default" if wanted and wanted.is_default and wanted.value == value else "tagged"
