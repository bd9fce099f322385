"""The one rule for "this instance has no Node": no Node at all could be it. Pure.

A Node that cloudctl skips still runs pods, so every Node counts. So does one whose providerID names another
instance: a new machine can take over a dead Node's name, and a providerID cannot change.
"""

import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from cloudctl.model.instance import Instance
from cloudctl.model.node import PROVIDED_IP_ANNOTATION, Node

Sign: TypeAlias = Literal["providerID", "name", "address"]
_STRONGEST_FIRST: tuple[Sign, ...] = ("providerID", "name", "address")

# Other providers wrap the ID in their own way, so it is looked for anywhere in a providerID.
_INSTANCE_ID = re.compile(r"i-[0-9a-f]{8,}")


class PossibleNode(NamedTuple):
    node: Node
    sign: Sign


def possible_nodes(instances: Iterable[Instance], nodes: Iterable[Node]) -> dict[str, list[PossibleNode]]:
    """The Nodes that could be each instance, by its ID, the likeliest first. With no entry, it has no Node.

    `nodes` must be all of the cluster's. They are walked once, and only the instances are indexed, so ask
    about a whole batch in one call.
    """
    # Private names and addresses repeat between VPCs, so several instances can share a clue.
    by_clue: dict[str, list[str]] = {}
    for instance in instances:
        for clue in _clues_of(instance):
            by_clue.setdefault(clue, []).append(instance.id)
    found: dict[str, dict[str, PossibleNode]] = {}
    for node in nodes:
        for clue, sign in _clues_on(node):
            for instance_id in by_clue.get(clue, ()):
                found.setdefault(instance_id, {}).setdefault(node.name, PossibleNode(node, sign))
    return {instance_id: sorted(each.values(), key=_rank) for instance_id, each in found.items()}


def clues_only(node: Node) -> Node:
    """A small copy, on which `possible_nodes` finds the same."""
    provided = {key: value for key, value in node.annotations.items() if key == PROVIDED_IP_ANNOTATION}
    return Node(node.name, "", provider_id=node.provider_id, addresses=node.addresses, annotations=provided)


def could_be(instance_id: str, possible: Sequence[PossibleNode]) -> str:
    """For people: why the instance is not taken to have no Node."""
    (node, sign), *others = possible
    more = f" (as could {len(others):,} more)" if others else ""
    return f"Node {node.name} could be {instance_id}, by its {sign}{more}"


def host_name(name: str) -> str:
    return name.partition(".")[0]


def host_names(instance: Instance) -> set[str]:
    """An instance that has ended has no private DNS name."""
    return {instance.id, host_name(instance.private_dns_name)} - {""}


def is_named_after(node: Node, instance: Instance) -> bool:
    """A kubelet can forge its providerID and addresses, but its certificate fixes the Node's name."""
    return host_name(node.name) in host_names(instance)


def has_address_of(node: Node, instance: Instance) -> bool:
    """Whether an InternalIP of the Node is on one of the instance's interfaces."""
    own = _private_ips(instance)
    return any(each.type == "InternalIP" and _canonical(each.address) in own for each in node.addresses)


def _private_ips(instance: Instance) -> set[str]:
    on_interfaces = (ip for interface in instance.interfaces for ip in (*interface.ipv4, *interface.ipv6))
    return {instance.private_ip, *map(_canonical, on_interfaces)} - {""}


def _clues_of(instance: Instance) -> set[str]:
    # The operating system can name itself by its address even where EC2's name for it is the ID.
    by_address = instance.private_ip and f"ip-{instance.private_ip.replace('.', '-')}"
    public = instance.public_ip, host_name(instance.public_dns_name)
    return {*host_names(instance), by_address, *_private_ips(instance), *public} - {""}


def _clues_on(node: Node) -> Iterator[tuple[str, Sign]]:
    """The strongest come first."""
    for instance_id in _INSTANCE_ID.findall(node.provider_id):
        yield instance_id, "providerID"
    yield host_name(node.name), "name"
    yield node.name, "name"  # it may be an IP address
    for kind, address in node.addresses:
        yield _canonical(address) if kind.endswith("IP") else host_name(address).lower(), "address"
    # A Node that waits for a cloud provider may have no address but the one that its kubelet asks for.
    if provided := node.annotations.get(PROVIDED_IP_ANNOTATION):
        for address in provided.split(","):
            yield _canonical(address.strip()), "address"


def _canonical(address: str) -> str:
    """An IPv6 address has many spellings. `ipaddress` is too slow to run on every Node."""
    if ":" not in address:
        return address
    try:
        return socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, address))
    except (OSError, ValueError):
        return address


def _rank(possible: PossibleNode) -> tuple[int, str]:
    return _STRONGEST_FIRST.index(possible.sign), possible.node.name
