"""Corrects moto's Describe answers where they differ from EC2's."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from cloudctl.sandbox.ec2.backend import Attachable, Backend, StoredInstance, TagsOf
from cloudctl.sandbox.ec2.naming import INSTANCE, VOLUME, Kind, zone_id

_GONE_WHEN_TERMINATED = ("privateIpAddress", "ipAddress", "subnetId", "vpcId")
_EMPTY_WHEN_TERMINATED = ("privateDnsName", "dnsName", "networkInterfaceSet")


def corrected_items(document: str, kind: Kind, backend: Backend, tags_of: TagsOf) -> str:
    root = fromstring(document.strip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if kind is INSTANCE:
        items = root.findall("reservationSet/item")
        for item in root.findall("reservationSet/item/instancesSet/item"):
            if instance := backend.instance(item.findtext("instanceId", "")):
                _correct_instance(item, instance)
                _set_tags(item, tags_of(instance.id))
    elif kind is VOLUME:
        items = root.findall("volumeSet/item")
        for item in items:
            if volume := backend.attachable(item.findtext("volumeId", "")):
                _correct_volume(item, volume)
                _set_tags(item, tags_of(volume.id))
    else:
        items = root.findall("networkInterfaceSet/item")
        for item in items:
            _set_tags(item, tags_of(item.findtext("networkInterfaceId", "")))
    return "".join(tostring(item, encoding="unicode") for item in items).replace("\r", "&#13;")


def _correct_instance(item: Element, instance: StoredInstance) -> None:
    for placement in item.findall("placement"):
        _replace(placement, "availabilityZoneId").text = zone_id(instance.zone)
    SubElement(_replace(item, "operator"), "managed").text = str(instance.managed).lower()
    if instance.state == "terminated":
        for name in _GONE_WHEN_TERMINATED:
            _remove(item, name)
        for name in _EMPTY_WHEN_TERMINATED:
            _replace(item, name)


def _correct_volume(item: Element, volume: Attachable) -> None:
    for attachment in item.findall("attachmentSet/item"):
        _replace(attachment, "deleteOnTermination").text = str(volume.delete_on_termination).lower()


def _set_tags(item: Element, tags: Mapping[str, str]) -> None:
    if not tags and item.find("networkInterfaceId") is None:
        _remove(item, "tagSet")  # only an interface shows an empty set
        return
    tag_set = _replace(item, "tagSet")
    for key, value in tags.items():
        tag = SubElement(tag_set, "item")
        SubElement(tag, "key").text = key
        SubElement(tag, "value").text = value


def _remove(parent: Element, name: str) -> None:
    for child in parent.findall(name):
        parent.remove(child)


def _replace(parent: Element, name: str) -> Element:
    _remove(parent, name)
    return SubElement(parent, name)
