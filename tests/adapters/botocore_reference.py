"""What each answer in `LISTINGS` means, read by botocore's own parser and its whole description of EC2."""

from functools import cache

import botocore.session
from botocore.parsers import create_parser

from cloudctl.model.instance import Instance, Interface, Volume


@cache
def output_shape(action):
    return _model().operation_model(action).output_shape


def parse(action, body):
    return create_parser("ec2").parse({"status_code": 200, "headers": {}, "body": body}, output_shape(action))


def records(action, body):
    listing, record_of = READERS[action]
    return [record_of(each) for each in parse(action, body).get(listing, ())]


@cache
def _model():
    return botocore.session.Session().get_service_model("ec2")


def _tags(tags):
    return {tag["Key"]: tag.get("Value", "") for tag in tags or ()}


def _instance(answer):
    placement, why = answer.get("Placement", {}), answer.get("StateReason", {})
    disks = [mapping["Ebs"] for mapping in answer.get("BlockDeviceMappings", ()) if "Ebs" in mapping]
    interfaces = map(_interface, answer.get("NetworkInterfaces", ()))
    return Instance(
        id=answer["InstanceId"],
        state=answer.get("State", {}).get("Name", ""),
        state_reason=why.get("Message") or why.get("Code", ""),
        zone=placement.get("AvailabilityZone", ""),
        zone_id=placement.get("AvailabilityZoneId", ""),
        type=answer.get("InstanceType", ""),
        image=answer.get("ImageId", ""),
        is_managed=answer.get("Operator", {}).get("Managed", False),
        launched=answer["LaunchTime"].timestamp() if "LaunchTime" in answer else 0.0,
        tags=_tags(answer.get("Tags")),
        metadata_tags=answer.get("MetadataOptions", {}).get("InstanceMetadataTags") == "enabled",
        private_ip=answer.get("PrivateIpAddress", ""),
        private_dns_name=answer.get("PrivateDnsName", ""),
        public_ip=answer.get("PublicIpAddress", ""),
        public_dns_name=answer.get("PublicDnsName", ""),
        interfaces=tuple(sorted(interfaces, key=lambda each: (each.device_index, each.card_index, each.id))),
        volumes=tuple(disk["VolumeId"] for disk in disks),
        own_volumes=tuple(disk["VolumeId"] for disk in disks if disk.get("DeleteOnTermination")),
    )


def _interface(answer):
    def addresses(listing, field, flag):
        return {each[field]: each.get(flag, False) for each in answer.get(listing, ()) if each.get(field)}

    attachment = answer.get("Attachment", {})
    ipv4 = addresses("PrivateIpAddresses", "PrivateIpAddress", "Primary")
    ipv6 = addresses("Ipv6Addresses", "Ipv6Address", "IsPrimaryIpv6")
    return Interface(
        id=answer.get("NetworkInterfaceId", ""),
        device_index=attachment.get("DeviceIndex", 1 << 16),
        card_index=attachment.get("NetworkCardIndex", 0),
        in_use=answer.get("Status") == "in-use",
        delete_on_termination=attachment.get("DeleteOnTermination", False),
        ipv4=tuple(ipv4),
        ipv6=tuple(ipv6),
        primary_addresses=tuple(address for address, is_primary in (ipv4 | ipv6).items() if is_primary),
        attached=attachment["AttachTime"].timestamp() if "AttachTime" in attachment else 0.0,
    )


def _volume(answer):
    state, zone = answer.get("State", ""), answer.get("AvailabilityZone", "")
    return Volume(answer["VolumeId"], state, zone, answer.get("Size", 0), _tags(answer.get("Tags")))


READERS = {
    "DescribeInstances": ("Reservations", lambda each: list(map(_instance, each["Instances"]))),
    "DescribeNetworkInterfaces": (
        "NetworkInterfaces",
        lambda each: (each["NetworkInterfaceId"], _tags(each.get("TagSet"))),
    ),
    "DescribeVolumes": ("Volumes", _volume),
}
