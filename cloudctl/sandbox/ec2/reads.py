"""The Describe calls. Each returns the content of its answer."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar
from xml.etree import ElementTree

from cloudctl.sandbox.ec2 import naming
from cloudctl.sandbox.ec2.answers import state, text, timestamp
from cloudctl.sandbox.ec2.backend import Attachable, StoredInstance
from cloudctl.sandbox.ec2.filters import Field, FilterSet, is_literal
from cloudctl.sandbox.ec2.naming import INSTANCE, INTERFACE, VOLUME, Kind
from cloudctl.sandbox.ec2.paging import Pager, PageSizes
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.view import View
from cloudctl.sandbox.ec2.world import World

Resource = TypeVar("Resource", StoredInstance, Attachable)
_Tag = tuple[str, str, str]  # resource ID, key, value

_INSTANCE_FIELDS: dict[str, Field[StoredInstance]] = {
    "availability-zone": lambda instance: [instance.zone],
    "block-device-mapping.volume-id": lambda instance: instance.volumes,
    "instance-id": lambda instance: [instance.id],
    "instance-state-name": lambda instance: [instance.state],
    "instance-type": lambda instance: [instance.instance_type],
    "network-interface.network-interface-id": lambda instance: instance.interfaces,
    "private-dns-name": lambda instance: [instance.private_dns_name],
    "private-ip-address": lambda instance: [instance.private_ip],
}
_ATTACHMENT_FIELDS: dict[str, Field[Attachable]] = {
    "attachment.delete-on-termination": lambda item: (
        [str(item.delete_on_termination).lower()] if item.instance_id else []
    ),
    "attachment.instance-id": lambda item: [item.instance_id] if item.instance_id else [],
}
_TAG_FIELDS: dict[str, Field[_Tag]] = {
    "resource-id": lambda tag: [tag[0]],
    "resource-type": lambda tag: [naming.resource_type(tag[0])],
    "key": lambda tag: [tag[1]],
    "value": lambda tag: [tag[2]],
}
_TOPOLOGY_PAGES = PageSizes(least=1, most=100, default=20)


class _Listing:
    """One page of one Describe call."""

    def __init__(self, world: World, query: Query, sizes: PageSizes | None = None) -> None:
        self._world = world
        self._query = query
        self._is_empty = world.faults.empty_answers
        self.view = View(world, query)
        self.pager = Pager(
            query,
            sizes or PageSizes(),
            world.faults.empty_pages and not self._is_empty,
            world.faults.endless_pages,
        )
        leaves_out = world.faults.leave_out_unknown and query.action == "DescribeInstances"
        if not (self._is_empty or leaves_out):
            self.view.require_explicit_ids()

    def literal_filter(self, name: str) -> list[str] | None:
        """That filter's values, unless it has wildcards: a few lookups then replace a scan."""
        values = dict(self._query.filters).get(name)
        return values if values is not None and all(map(is_literal, values)) else None

    def visible_ids(self, id_filter: str, everything: Callable[[], Iterable[str]]) -> Iterator[str]:
        """In order, from where the last page ended."""
        if self._is_empty:
            return iter(())
        named = self._query.explicit_ids or self.literal_filter(id_filter)
        ids = sorted(everything() if named is None else set(named))
        return filter(self.view.sees, ids[bisect_left(ids, self.pager.after[0]) :])

    def page(
        self, resources: Iterable[Resource], selector: FilterSet[Resource]
    ) -> tuple[list[Resource], str]:
        return self.pager.take(filter(selector.matches, resources), lambda resource: (resource.id, ""))

    def instances(self) -> Iterator[StoredInstance]:
        backend = self._world.backend
        ids = self.visible_ids("instance-id", lambda: backend.ids(INSTANCE))
        for instance in filter(None, map(backend.instance, ids)):
            stale = self._world.lag.stale_state(instance.id)
            yield replace(instance, state=stale) if stale else instance


def describe_instances(world: World, query: Query) -> str:
    def interface_ips(instance: StoredInstance) -> list[str]:
        interfaces = filter(None, map(world.backend.attachable, instance.interfaces))
        return [ip for interface in interfaces for ip in interface.ipv4]

    def ipv6_addresses(instance: StoredInstance) -> list[str]:
        interfaces = filter(None, map(world.backend.attachable, instance.interfaces))
        return [ip for interface in interfaces for ip in interface.ipv6]

    listing = _Listing(world, query)
    fields: Mapping[str, Field[StoredInstance]] = {
        **_INSTANCE_FIELDS,
        "network-interface.addresses.private-ip-address": interface_ips,
        "network-interface.ipv6-addresses.ipv6-address": ipv6_addresses,
    }
    selector = FilterSet(query.filters, fields, lambda instance: listing.view.tags(instance.id))
    page, token = listing.page(listing.instances(), selector)
    items = world.backend.render(INSTANCE, [item.id for item in page], listing.view.tags, selector.unknown)
    reservations = f"<reservationSet>{items}</reservationSet>"
    reasons = {each.id: world.state_reasons[each.id] for each in page if each.id in world.state_reasons}
    if world.faults.state_lag or world.faults.reverse_lists or reasons:
        states = {each.id: each.state for each in page}
        reservations = _edited(reservations, states, reasons, world.faults.reverse_lists)
    return reservations + token


def _edited(
    reservations: str, states: Mapping[str, str], reasons: Mapping[str, str], reverse_lists: bool
) -> str:
    """A backend renders the true state with the usual reason, and lists in its own order."""
    root = ElementTree.fromstring(reservations)
    for item in root.findall("item/instancesSet/item"):
        instance_id = item.findtext("instanceId", "")
        for shown in item.findall("instanceState"):
            shown[:] = ElementTree.fromstring(state("instanceState", states[instance_id]))[:]
        if reason := reasons.get(instance_id):
            item[:] = [each for each in item if each.tag != "stateReason"]
            fields = f"<code>{text(reason.partition(':')[0])}</code><message>{text(reason)}</message>"
            item.append(ElementTree.fromstring(f"<stateReason>{fields}</stateReason>"))
    for listing in root.findall(".//item/..") if reverse_lists else ():
        listing[:] = listing[::-1]
    return ElementTree.tostring(root, encoding="unicode").replace("\r", "&#13;")


def describe_volumes(world: World, query: Query) -> str:
    return _describe_attachables(world, query, VOLUME, "volumeSet")


def describe_network_interfaces(world: World, query: Query) -> str:
    return _describe_attachables(world, query, INTERFACE, "networkInterfaceSet")


def _describe_attachables(world: World, query: Query, kind: Kind, element: str) -> str:
    backend, listing = world.backend, _Listing(world, query)

    def candidates() -> Iterable[str]:
        owner_ids = listing.literal_filter("attachment.instance-id")
        if owner_ids is None:
            return backend.ids(kind)
        owners = filter(None, map(backend.instance, set(owner_ids)))
        return [resource_id for owner in owners for resource_id in (*owner.volumes, *owner.interfaces)]

    id_filter = f"{kind.resource_type}-id"
    fields: Mapping[str, Field[Attachable]] = {**_ATTACHMENT_FIELDS, id_filter: lambda item: [item.id]}
    selector = FilterSet(query.filters, fields, lambda item: listing.view.tags(item.id))
    ids = (i for i in listing.visible_ids(id_filter, candidates) if naming.kind_of(i) is kind)
    page, token = listing.page(filter(None, map(backend.attachable, ids)), selector)
    items = backend.render(kind, [item.id for item in page], listing.view.tags, selector.unknown)
    return f"<{element}>{items}</{element}>{token}"


def describe_tags(world: World, query: Query) -> str:
    listing = _Listing(world, query)
    selector = FilterSet(query.filters, _TAG_FIELDS, lambda tag: {tag[1]: tag[2]})
    selector.refuse_unknown()

    def candidates() -> Iterable[str]:
        """A search for tags on volumes must not walk those of every instance."""
        types, tagged = listing.literal_filter("resource-type"), world.backend.tagged_ids()
        if types is None or INSTANCE.resource_type in types:
            return tagged
        return [each for each in tagged if not each.startswith(f"{INSTANCE.prefix}-")]

    tags = (
        (resource_id, key, value)
        for resource_id in listing.visible_ids("resource-id", candidates)
        for key, value in sorted(listing.view.tags(resource_id).items())
    )
    page, token = listing.pager.take(filter(selector.matches, tags), lambda tag: (tag[0], tag[1]))
    items = "".join(
        f"<item><resourceId>{resource_id}</resourceId>"
        f"<resourceType>{naming.resource_type(resource_id)}</resourceType>"
        f"<key>{text(key)}</key><value>{text(value)}</value></item>"
        for resource_id, key, value in page
    )
    return f"<tagSet>{items}</tagSet>{token}"


def describe_instance_status(world: World, query: Query) -> str:
    listing = _Listing(world, query)
    fields: Mapping[str, Field[StoredInstance]] = {
        "availability-zone": _INSTANCE_FIELDS["availability-zone"],
        "instance-state-name": _INSTANCE_FIELDS["instance-state-name"],
        **{f"{name}-status.status": partial(_check_result, world, name) for name in ("system", "instance")},
        "event.code": lambda instance: [event.code for event in world.scheduled_events.get(instance.id, ())],
    }
    selector = FilterSet(query.filters, fields)
    selector.refuse_unknown()
    shows_all = query.flag("IncludeAllInstances")
    page, token = listing.page(
        (i for i in listing.instances() if shows_all or i.state == "running"), selector
    )
    items = "".join(_status(world, instance) for instance in page)
    return f"<instanceStatusSet>{items}</instanceStatusSet>{token}"


def _check_result(world: World, name: str, instance: StoredInstance) -> list[str]:
    return (
        ["impaired" if name in world.impaired.get(instance.id, ()) else "ok"]
        if instance.state == "running"
        else []
    )


def _status(world: World, instance: StoredInstance) -> str:
    events = "".join(
        f"<item><instanceEventId>{event.id}</instanceEventId><code>{text(event.code)}</code>"
        f"<description>{text(event.description)}</description>"
        f"<notBefore>{timestamp(event.not_before)}</notBefore></item>"
        for event in world.scheduled_events.get(instance.id, ())
    )

    def check(name: str) -> str:
        if instance.state != "running":
            return "<status>not-applicable</status>"
        status, result = (
            ("impaired", "failed") if name in world.impaired.get(instance.id, ()) else ("ok", "passed")
        )
        detail = f"<item><name>reachability</name><status>{result}</status></item>"
        return f"<status>{status}</status><details>{detail}</details>"

    return (
        f"<item><instanceId>{instance.id}</instanceId><availabilityZone>{instance.zone}</availabilityZone>"
        f"{events and f'<eventsSet>{events}</eventsSet>'}{state('instanceState', instance.state)}"
        f"<systemStatus>{check('system')}</systemStatus>"
        f"<instanceStatus>{check('instance')}</instanceStatus></item>"
    )


def describe_instance_topology(world: World, query: Query) -> str:
    listing = _Listing(world, query, _TOPOLOGY_PAGES)
    selector = FilterSet(
        query.filters, {name: _INSTANCE_FIELDS[name] for name in ("availability-zone", "instance-type")}
    )
    selector.refuse_unknown()
    placed = (i for i in listing.instances() if i.state == "running" and world.topology.get(i.id))
    page, token = listing.page(placed, selector)
    return f"<instanceSet>{''.join(_topology(i, world.topology[i.id]) for i in page)}</instanceSet>{token}"


def _topology(instance: StoredInstance, network_nodes: list[str]) -> str:
    nodes = "".join(f"<item>{text(node)}</item>" for node in network_nodes)
    return (
        f"<item><instanceId>{instance.id}</instanceId><instanceType>{instance.instance_type}</instanceType>"
        f"<networkNodeSet>{nodes}</networkNodeSet><availabilityZone>{instance.zone}</availabilityZone>"
        f"<zoneId>{naming.zone_id(instance.zone)}</zoneId></item>"
    )
