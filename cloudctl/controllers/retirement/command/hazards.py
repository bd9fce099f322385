"""What protects the Nodes that an operator is about to ask for, and what their drains would lose."""

from collections.abc import Sequence
from typing import NamedTuple

from cloudctl.drain.lookups import Lookups
from cloudctl.drain.protection import losses, protections
from cloudctl.model.errors import ApiError
from cloudctl.model.node import Node
from cloudctl.runtime.threads import in_parallel

# With more Nodes than this, their pods come from the API server's cache, to spare etcd.
FEW_NODES = 10
LINES_OF_A_KIND = 10


class Hazards(NamedTuple):
    protected: Sequence[str] = ()
    lost: Sequence[str] = ()
    error: str = ""

    def lines(self, force: bool) -> list[str]:
        lines = [f"unknown: its pods cannot be checked from here: {self.error}"] if self.error else []
        for kind, found in (("forced past" if force else "protected", self.protected), ("lost", self.lost)):
            lines += (f"{kind}: {each}" for each in found[:LINES_OF_A_KIND])
            if more := found[LINES_OF_A_KIND:]:
                lines.append(f"{kind}: {len(more):,} more")
        return lines


def hazards_of(nodes: Sequence[Node], lookups: Lookups) -> dict[str, Hazards]:
    """By Node name. The daemon checks for itself, so a read that fails here stops nothing."""

    def read(node: Node) -> Hazards:
        try:
            pods, volumes, found = lookups.contents(node, cached=len(nodes) > FEW_NODES, all_claims=True)
        except ApiError as error:
            return Hazards([*map(str, protections(node, (), {}))], error=str(error))
        return Hazards([*map(str, found)], [*losses(pods, volumes)])

    return {node.name: each for node, each in zip(nodes, in_parallel(read, nodes), strict=True)}
