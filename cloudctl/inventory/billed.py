"""A resource on the bill, and whose it is. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from cloudctl.model.instance import Answer, Ec2Record, Instance, Kind, Volume
from cloudctl.model.possible_nodes import Sign
from cloudctl.model.tag_rules import CNI_CLUSTER_TAG, clusters_named


def clusters_of(record: Ec2Record) -> set[str]:
    return (clusters_named(record.tags) | {record.tags.get(CNI_CLUSTER_TAG, "")}) - {""}


@dataclass(frozen=True, slots=True)
class BilledResource:
    kind: Kind
    record: Ec2Record
    host: Instance | None = None  # itself, or the cluster's instance that it is attached to
    node: str = ""
    guessed_by: Sign | None = None  # set if that Node only could be the instance
    claim: str = ""  # pvc/NAMESPACE/NAME, or pv/NAME for a PersistentVolume that is not bound
    is_ignored: bool = False  # by an annotation on a PersistentVolume that names it

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def tags(self) -> Mapping[str, str]:
        return self.record.tags

    @property
    def size(self) -> int | None:
        """In GiB."""
        return self.record.size if isinstance(self.record, Volume) else None

    @property
    def instance_id(self) -> str:
        """Itself, or what it is attached to, which need not be the cluster's."""
        if self.host:
            return self.host.id
        return self.record.id if isinstance(self.record, Instance) else self.record.instance_id

    @property
    def outlives_instance(self) -> bool:
        host = self.host
        return host is not None and self.kind != "instance" and self.id not in host.own_attachments(self.kind)

    @property
    def could_have_claim(self) -> bool:
        return self.kind == "volume" and bool(self.claim or not self.host or self.outlives_instance)

    @property
    def has_claim(self) -> bool:
        return self.claim.startswith("pvc/")

    @property
    def is_orphan(self) -> bool:
        return not self.node and not self.has_claim


@dataclass
class Inventory:
    cluster_name: str = ""
    resources: list[BilledResource] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # why, and how many
    errors: list[str] = field(default_factory=list)
    # What EC2 said of each instance that a Node names, by its ID; and again of those whose Node is Ready.
    answers: dict[str, Answer] = field(default_factory=dict)
    of_ready_nodes: list[Answer] = field(default_factory=list)
