"""Which Nodes are ours to act on. Every controller asks here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.model.provider_id import ProviderId, Skip, parse_provider_id, zone_in_region
from cloudctl.model.selector import Selector

IGNORED = Skip("ignored", f"the Node has the annotation {IGNORE_ANNOTATION}")
NOT_SELECTED = Skip("not_selected", "the Node does not match nodeSelector")


def same_metadata(old: Node | None, new: Node | None) -> bool:
    """True for most changes, such as heartbeats. The Node is then in scope or out of it as before."""
    if old is None or new is None:
        return False
    return (old.provider_id, old.labels, old.annotations) == (new.provider_id, new.labels, new.annotations)


@dataclass(frozen=True)
class Scope:
    selector: Selector
    region: str
    cluster_name: str
    grace_period: float
    seeks_cluster_name: bool = False  # from the instance that we run on, which may take a while
    # The selectors that narrow `selector`, by the name of the controller that has one.
    narrowers: Mapping[str, Selector] = field(default_factory=dict, hash=False)
    narrowed_for: str = ""

    def for_controller(self, name: str) -> "Scope":
        """The same object, if that changes nothing."""
        name = name if name in self.narrowers else ""
        return self if name == self.narrowed_for else replace(self, narrowed_for=name)

    def selects(self, node: Node) -> bool:
        """Whether the Node's labels are right, whatever else may leave it out."""
        return self.selector.matches(node.labels) and not self._is_narrowed_out(node)

    def _is_narrowed_out(self, node: Node) -> bool:
        return bool(self.narrowed_for) and not self.narrowers[self.narrowed_for].matches(node.labels)

    def instance_of(self, node: Node) -> ProviderId | Skip:
        if node.is_ignored:
            return IGNORED
        if not self.selector.matches(node.labels):
            return NOT_SELECTED
        if self._is_narrowed_out(node):
            return Skip(NOT_SELECTED.code, f"the Node does not match {self.narrowed_for}.nodeSelector")
        parsed = parse_provider_id(node.provider_id)
        if isinstance(parsed, ProviderId) and parsed.zone and not zone_in_region(parsed.zone, self.region):
            return Skip("other_region", f"zone {parsed.zone[:64]!r} is not in {self.region}")
        return parsed

    def covers(self, node: Node) -> bool:
        return isinstance(self.instance_of(node), ProviderId)

    def covered(self, nodes: Iterable[Node]) -> list[tuple[Node, ProviderId]]:
        return [(node, named) for node in nodes if isinstance(named := self.instance_of(node), ProviderId)]

    def left_out(self, nodes: Iterable[Node]) -> dict[str, Skip]:
        """Why each of the other Nodes is not covered, by its name."""
        return {node.name: skip for node in nodes if isinstance(skip := self.instance_of(node), Skip)}
