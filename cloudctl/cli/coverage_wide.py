"""Prints `coverage -o csv --wide`: a row for each resource, to be opened in a spreadsheet."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from cloudctl.cli.terminal import print_csv
from cloudctl.inventory.billed import BilledResource
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Instance
from cloudctl.model.managers import EKS_GROUP_TAG, KARPENTER_LABEL
from cloudctl.model.pool import labelled_pool
from cloudctl.reports.coverage.totals import gaps_by_resource
from cloudctl.reports.coverage.verdicts import Coverage

_COLUMNS = (
    *("date", "cluster", "account", "region"),
    *("kind", "resource", "type", "gib", "purchase", "pool", "node", "claim"),
)
_GAPS = "gaps"


def print_wide(coverage: Coverage, where: Mapping[str, Any], nodes: NodeCache, pool_label: str) -> None:
    day, gaps = date.fromisoformat(where["time"][:10]), gaps_by_resource(coverage)

    def rows() -> Iterator[tuple[object, ...]]:
        for each in coverage.inventory.resources:
            purchase = each.record.purchase if isinstance(each.record, Instance) else ""
            yield (
                *(day, where["cluster"], where["account"], where["region"]),
                *(each.kind, each.id, each.record.type, each.size, purchase),
                *(_pool(each, nodes, pool_label), each.node, each.claim),
                *map(each.tags.get, coverage.keys),
                "; ".join(f"{gap.key}: {gap.state}" for gap in gaps.get(each.id, ())),
            )

    # A pivot table needs headings that differ by more than case.
    keys = (f"tag:{key}" if key.lower() in (*_COLUMNS, _GAPS) else key for key in coverage.keys)
    print_csv((*_COLUMNS, *keys, _GAPS), rows(), for_spreadsheet=True)


def _pool(resource: BilledResource, nodes: NodeCache, pool_label: str) -> str:
    """A claim's volume moves between Nodes, so it is of no pool."""
    if resource.claim or not resource.host:
        return ""
    node, tags = nodes.get(resource.node), resource.host.tags
    if node and (pool := labelled_pool(node, pool_label)):
        return pool.name
    return next((tags[key] for key in (KARPENTER_LABEL, EKS_GROUP_TAG, GROUP_TAG) if key in tags), "")
