"""The fast backend's Describe items, with the fields and the bulk of EC2's own.

Filling a template takes microseconds, so nothing is cached: 50,000 cached instances would take 300 MB.
"""

from collections.abc import Mapping

from cloudctl.sandbox.ec2 import naming
from cloudctl.sandbox.ec2.answers import state, tag_set, timestamp
from cloudctl.sandbox.ec2.backend import Attachable, StoredInstance
from cloudctl.sandbox.ec2.naming import ACCOUNT_ID

_CREATED = "2025-01-01T00:00:00.000Z"
_NETWORK = "<subnetId>subnet-0a1b2c3d4e5f60718</subnetId><vpcId>vpc-0f1e2d3c4b5a69788</vpcId>"
_GROUPS = """<groupSet>
                <item>
                    <groupId>sg-0123456789abcdef0</groupId>
                    <groupName>kubernetes-nodes</groupName>
                </item>
            </groupSet>"""


def reservation(
    region: str, instance: StoredInstance, attachables: Mapping[str, Attachable], tags: Mapping[str, str]
) -> str:
    launched = timestamp(instance.launched_at)
    metadata_tags = "enabled" if instance.metadata_tags else "disabled"
    public_name = instance.public_ip and naming.public_dns_name(region, instance.public_ip)
    devices = "".join(_block_device(attachables[volume_id], launched) for volume_id in instance.volumes)
    # Newest first: EC2 promises no order, and clients must not lean on one.
    interfaces = "".join(
        interface(region, attachables[i], instance, {}) for i in reversed(instance.interfaces)
    )
    return f"""
<item>
    <reservationId>r-{instance.id[2:]}</reservationId>
    <ownerId>{ACCOUNT_ID}</ownerId>
    <groupSet/>
    <instancesSet>
        <item>
            <instanceId>{instance.id}</instanceId>
            <imageId>{instance.image}</imageId>
            {state("instanceState", instance.state)}
            <privateDnsName>{instance.private_dns_name}</privateDnsName>
            <dnsName>{public_name}</dnsName>
            <reason/>
            <amiLaunchIndex>0</amiLaunchIndex>
            <productCodes/>
            <instanceType>{instance.instance_type}</instanceType>
            <launchTime>{launched}</launchTime>
            <placement>
                <availabilityZone>{instance.zone}</availabilityZone>
                <availabilityZoneId>{naming.zone_id(instance.zone)}</availabilityZoneId>
                <groupName/>
                <tenancy>default</tenancy>
            </placement>
            <monitoring>
                <state>disabled</state>
            </monitoring>
            {_NETWORK if instance.interfaces else ""}
            {_optional("privateIpAddress", instance.private_ip)}
            {_optional("ipAddress", instance.public_ip)}
            <sourceDestCheck>true</sourceDestCheck>
            {_GROUPS}
            <architecture>x86_64</architecture>
            <rootDeviceType>ebs</rootDeviceType>
            <rootDeviceName>/dev/xvda</rootDeviceName>
            <blockDeviceMapping>{devices}</blockDeviceMapping>
            <virtualizationType>hvm</virtualizationType>
            <clientToken>fleet-00000000-0000-4000-8000-{instance.id[-12:]}</clientToken>
            {tag_set(tags)}
            <hypervisor>xen</hypervisor>
            <networkInterfaceSet>{interfaces}</networkInterfaceSet>
            <iamInstanceProfile>
                <arn>arn:{naming.partition(region)}:iam::{ACCOUNT_ID}:instance-profile/kubernetes-nodes</arn>
                <id>AIPASANDBOXNODES00000</id>
            </iamInstanceProfile>
            <ebsOptimized>true</ebsOptimized>
            <enaSupport>true</enaSupport>
            <cpuOptions>
                <coreCount>1</coreCount>
                <threadsPerCore>2</threadsPerCore>
            </cpuOptions>
            <capacityReservationSpecification>
                <capacityReservationPreference>open</capacityReservationPreference>
            </capacityReservationSpecification>
            <hibernationOptions>
                <configured>false</configured>
            </hibernationOptions>
            <enclaveOptions>
                <enabled>false</enabled>
            </enclaveOptions>
            <metadataOptions>
                <state>applied</state>
                <httpTokens>required</httpTokens>
                <httpPutResponseHopLimit>2</httpPutResponseHopLimit>
                <httpEndpoint>enabled</httpEndpoint>
                <httpProtocolIpv6>disabled</httpProtocolIpv6>
                <instanceMetadataTags>{metadata_tags}</instanceMetadataTags>
            </metadataOptions>
            <maintenanceOptions>
                <autoRecovery>default</autoRecovery>
            </maintenanceOptions>
            <bootMode>uefi-preferred</bootMode>
            <currentInstanceBootMode>uefi</currentInstanceBootMode>
            <platformDetails>Linux/UNIX</platformDetails>
            <usageOperation>RunInstances</usageOperation>
            <usageOperationUpdateTime>{launched}</usageOperationUpdateTime>
            <privateDnsNameOptions>
                <hostnameType>{"ip-name" if instance.private_ip else "resource-name"}</hostnameType>
                <enableResourceNameDnsARecord>false</enableResourceNameDnsARecord>
                <enableResourceNameDnsAAAARecord>false</enableResourceNameDnsAAAARecord>
            </privateDnsNameOptions>
            <networkPerformanceOptions>
                <bandwidthWeighting>default</bandwidthWeighting>
            </networkPerformanceOptions>
            <operator>
                <managed>{_boolean(instance.managed)}</managed>
            </operator>
        </item>
    </instancesSet>
</item>"""


def volume(resource: Attachable, tags: Mapping[str, str]) -> str:
    attachment = f"""
        <item>
            <volumeId>{resource.id}</volumeId>
            <instanceId>{resource.instance_id}</instanceId>
            <device>{_device_name(resource)}</device>
            <status>attached</status>
            <attachTime>{_CREATED}</attachTime>
            <deleteOnTermination>{_boolean(resource.delete_on_termination)}</deleteOnTermination>
        </item>"""
    return f"""
<item>
    <volumeId>{resource.id}</volumeId>
    <size>{resource.size}</size>
    <snapshotId>snap-0123456789abcdef0</snapshotId>
    <availabilityZone>{resource.zone}</availabilityZone>
    <status>{"in-use" if resource.instance_id else "available"}</status>
    <createTime>{_CREATED}</createTime>
    <attachmentSet>{attachment if resource.instance_id else ""}</attachmentSet>
    {tag_set(tags)}
    <volumeType>gp3</volumeType>
    <iops>3000</iops>
    <throughput>125</throughput>
    <encrypted>false</encrypted>
    <multiAttachEnabled>false</multiAttachEnabled>
</item>"""


def interface(
    region: str, resource: Attachable, owner: StoredInstance | None, tags: Mapping[str, str]
) -> str:
    """One shape serves DescribeNetworkInterfaces and DescribeInstances, whose clients skip extra fields."""
    association = _association(region, owner.public_ip) if owner and resource.device_index == 0 else ""
    addresses = "".join(
        f"<item>{_address(region, ip)}<primary>{_boolean(n == 0)}</primary>{'' if n else association}</item>"
        for n, ip in enumerate(resource.ipv4)
    )
    ipv6_addresses = "".join(f"<item><ipv6Address>{ip}</ipv6Address></item>" for ip in resource.ipv6)
    attachment = f"""<attachment>
                <attachmentId>eni-attach-{resource.id[4:]}</attachmentId>
                <instanceId>{resource.instance_id}</instanceId>
                <deviceIndex>{resource.device_index}</deviceIndex>
                <status>attached</status>
                <attachTime>{timestamp(resource.attached_at)}</attachTime>
                <deleteOnTermination>{_boolean(resource.delete_on_termination)}</deleteOnTermination>
                <networkCardIndex>0</networkCardIndex>
            </attachment>"""
    return f"""
        <item>
            <networkInterfaceId>{resource.id}</networkInterfaceId>
            {_NETWORK}
            <availabilityZone>{resource.zone}</availabilityZone>
            <description/>
            <ownerId>{ACCOUNT_ID}</ownerId>
            <status>{"in-use" if owner else "available"}</status>
            <macAddress>0a:00:00:00:{resource.id[-4:-2]}:{resource.id[-2:]}</macAddress>
            {_address(region, resource.ipv4[0]) if resource.ipv4 else ""}
            <sourceDestCheck>true</sourceDestCheck>
            {_GROUPS}
            {attachment if owner else ""}
            {association}
            {tag_set(tags) or "<tagSet/>"}
            <privateIpAddressesSet>{addresses}</privateIpAddressesSet>
            <ipv6AddressesSet>{ipv6_addresses}</ipv6AddressesSet>
            <interfaceType>interface</interfaceType>
        </item>"""


def _block_device(resource: Attachable, attached: str) -> str:
    return f"""
                <item>
                    <deviceName>{_device_name(resource)}</deviceName>
                    <ebs>
                        <volumeId>{resource.id}</volumeId>
                        <status>attached</status>
                        <attachTime>{attached}</attachTime>
                        <deleteOnTermination>{_boolean(resource.delete_on_termination)}</deleteOnTermination>
                    </ebs>
                </item>"""


def _device_name(resource: Attachable) -> str:
    round_, letter = divmod(resource.device_index, 26)
    return f"/dev/xvd{chr(ord('a') + round_) if round_ else ''}{chr(ord('a') + letter)}"


def _address(region: str, ip: str) -> str:
    name = naming.ip_dns_name(region, ip)
    return f"<privateIpAddress>{ip}</privateIpAddress><privateDnsName>{name}</privateDnsName>"


def _association(region: str, public_ip: str) -> str:
    return public_ip and (
        f"<association><publicIp>{public_ip}</publicIp><ipOwnerId>amazon</ipOwnerId>"
        f"<publicDnsName>{naming.public_dns_name(region, public_ip)}</publicDnsName></association>"
    )


def _optional(element: str, value: str) -> str:
    return value and f"<{element}>{value}</{element}>"


def _boolean(value: bool) -> str:
    return "true" if value else "false"
