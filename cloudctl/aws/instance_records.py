"""Turns the items of EC2's XML into our values."""

from collections.abc import Iterable
from datetime import datetime
from xml.etree.ElementTree import Element

from botocore.parsers import ResponseParserError
from botocore.utils import parse_timestamp

from cloudctl.model.instance import Instance, Interface, Volume
from cloudctl.runtime.memory import shared

_EMPTY = Element("empty")


def instances_of(reservation: Element) -> list[Instance]:
    if len(lists := reservation.findall("instancesSet")) != 1:
        raise ResponseParserError("a reservation in the answer has no instancesSet, or several")
    return [_instance_or_stateless(each) for each in lists[0]]


def _instance_or_stateless(item: Element) -> Instance:
    """An instance with no state counts as unknown. An error would make the whole call's so."""
    try:
        return instance_of(item)
    except (ResponseParserError, ValueError) as error:
        return Instance(_required(item, "instanceId"), state="", state_reason=str(error))


def instance_of(item: Element) -> Instance:
    text, placement, why = item.findtext, _part(item, "placement"), _part(item, "stateReason")
    disks = [disk for mapping in _part(item, "blockDeviceMapping") for disk in mapping.findall("ebs")]
    interfaces = map(_interface_of, _part(item, "networkInterfaceSet"))
    return Instance(
        id=_required(item, "instanceId"),
        state=shared(_part(item, "instanceState").findtext("name", "")),
        state_reason=why.findtext("message") or why.findtext("code", ""),
        is_managed=_part(item, "operator").findtext("managed") == "true",
        zone=shared(placement.findtext("availabilityZone", "")),
        zone_id=shared(placement.findtext("availabilityZoneId", "")),
        type=shared(text("instanceType", "")),
        image=shared(text("imageId", "")),
        launched=launched.timestamp() if (launched := _time(item, "launchTime")) else 0.0,
        tags=_tags_of(item),
        metadata_tags=_part(item, "metadataOptions").findtext("instanceMetadataTags") == "enabled",
        private_ip=text("privateIpAddress", ""),
        private_dns_name=text("privateDnsName", ""),
        public_ip=text("ipAddress", ""),
        public_dns_name=text("dnsName", ""),
        interfaces=tuple(sorted(interfaces, key=lambda each: (each.device_index, each.card_index, each.id))),
        volumes=tuple(_required(disk, "volumeId") for disk in disks),
        own_volumes=tuple(_required(disk, "volumeId") for disk in disks if _dies_with_instance(disk)),
    )


def volume_of(item: Element) -> Volume:
    return Volume(
        id=_required(item, "volumeId"),
        state=item.findtext("status", ""),
        zone=item.findtext("availabilityZone", ""),
        size=int(item.findtext("size", 0)),
        tags=_tags_of(item),
    )


def interface_tags_of(item: Element) -> tuple[str, dict[str, str]]:
    return _required(item, "networkInterfaceId"), _tags_of(item)


def _interface_of(item: Element) -> Interface:
    attachment = _part(item, "attachment")
    ipv4 = _addresses(_part(item, "privateIpAddressesSet"), "privateIpAddress", "primary")
    ipv6 = _addresses(_part(item, "ipv6AddressesSet"), "ipv6Address", "isPrimaryIpv6")
    return Interface(
        id=item.findtext("networkInterfaceId", ""),
        # One with no attachment sorts last, and is not taken for the primary.
        device_index=int(attachment.findtext("deviceIndex", 1 << 16)),
        card_index=int(attachment.findtext("networkCardIndex", 0)),
        in_use=item.findtext("status") == "in-use",
        delete_on_termination=_dies_with_instance(attachment),
        ipv4=tuple(ipv4),
        ipv6=tuple(ipv6),
        primary_addresses=tuple(address for address, is_primary in (ipv4 | ipv6).items() if is_primary),
        attached=attached.timestamp() if (attached := _time(attachment, "attachTime")) else 0.0,
    )


def _addresses(listed: Iterable[Element], field: str, primary_flag: str) -> dict[str, bool]:
    return {
        address: each.findtext(primary_flag) == "true" for each in listed if (address := each.findtext(field))
    }


def _tags_of(item: Element) -> dict[str, str]:
    tags = {shared(tag.findtext("key")): shared(tag.findtext("value", "")) for tag in _part(item, "tagSet")}
    if None in tags:
        raise ResponseParserError("a tag in the answer has no key")
    return tags


def _dies_with_instance(attachment: Element) -> bool:
    return attachment.findtext("deleteOnTermination") == "true"


def _part(item: Element, name: str) -> Element:
    return _EMPTY if (found := item.find(name)) is None else found


def _required(item: Element, name: str) -> str:
    if not (text := item.findtext(name)):
        raise ResponseParserError(f"an item in the answer has no {name}")
    return text


def _time(item: Element, name: str) -> datetime | None:
    """botocore's own parser guesses at the format, which is slow. So it gets only the unusual ones."""
    if (text := item.findtext(name)) is None:
        return None
    return datetime.fromisoformat(text) if text.endswith("Z") else parse_timestamp(text)
