"""Every Node of the cluster, by name and by the instance that it names."""

from collections.abc import Collection

from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.possible_nodes import PossibleNode, possible_nodes
from cloudctl.model.provider_id import ProviderId, parse_provider_id
from cloudctl.runtime.cache import Cache


def named_instance(node: Node) -> str | None:
    parsed = parse_provider_id(node.provider_id)
    return parsed.instance_id if isinstance(parsed, ProviderId) else None


class NodeCache(Cache[Node]):
    def __init__(self) -> None:
        super().__init__(named_instance)

    def possible_nodes(self, instances: Collection[Instance]) -> dict[str, list[PossibleNode]]:
        """This walks every Node, so ask once for a batch, and only about instances that no Node claims."""
        return possible_nodes(instances, self.all()) if instances else {}
