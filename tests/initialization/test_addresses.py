"""Answers that the sandbox's EC2 never gives."""

from xml.etree.ElementTree import fromstring

import pytest

from cloudctl.aws.instance_records import instance_of
from cloudctl.controllers.initialization.addresses import node_addresses
from cloudctl.model.node import PROVIDED_IP_ANNOTATION, Address, Node


def interface(index, status, ipv4, ipv6, primary_ipv6=None):
    def listed(addresses, field, flag, primary):
        return "".join(
            f"<item><{field}>{ip}</{field}><{flag}>{str(ip == primary).lower()}</{flag}></item>"
            for ip in addresses
        )

    ipv4 = listed(ipv4, "privateIpAddress", "primary", min(ipv4, default=None))
    return f"""<item>
        <attachment><deviceIndex>{index}</deviceIndex></attachment><status>{status}</status>
        <privateIpAddressesSet>{ipv4}</privateIpAddressesSet>
        <ipv6AddressesSet>{listed(ipv6, "ipv6Address", "isPrimaryIpv6", primary_ipv6)}</ipv6AddressesSet>
    </item>"""


def instance_with(interfaces):
    listed = f"<networkInterfaceSet>{''.join(interfaces)}</networkInterfaceSet>"
    return instance_of(fromstring(f"<item><instanceId>i-0123abcd</instanceId>{listed}</item>"))


def test_only_interfaces_in_use_count_with_the_primary_ipv4_first_and_one_ipv6_each():
    interfaces = [
        interface(2, "in-use", ["10.0.2.1"], ["2001:DB8:0:0::21"]),
        interface(1, "detaching", ["10.0.1.1"], ["2001:db8::11"]),
        interface(0, "in-use", ["10.0.0.2", "10.0.0.1"], ["2001:db8::2", "2001:db8::1"]),
    ]
    instance = instance_with(interfaces)
    found = node_addresses(Node("a", "1"), instance, ["ipv6", "ipv4"])
    assert [each.address for each in found] == [
        "2001:db8::2",
        "2001:db8::21",
        "10.0.0.1",
        "10.0.0.2",
        "10.0.2.1",
    ]


A, B, C = "2001:db8::a", "2001:db8::b", "2001:db8::c"


@pytest.mark.parametrize("order", [[A, B, C], [C, B, A]], ids=["abc", "cba"])
@pytest.mark.parametrize(
    ("primary", "on_node", "provided", "chosen"),
    [
        pytest.param(B, None, None, B, id="the primary address"),
        pytest.param(B, A, None, B, id="the primary address, even if the Node has another"),
        pytest.param(None, B, None, B, id="with no primary, the one that the Node has"),
        pytest.param(A, A, B, B, id="above all, the one that the kubelet asks for"),
    ],
)
def test_the_ipv6_address_does_not_depend_on_ec2s_order(order, primary, on_node, provided, chosen):
    instance = instance_with([interface(0, "in-use", [], order, primary)])
    node = Node(
        "a",
        "1",
        addresses=(Address("InternalIP", on_node),) if on_node else (),
        annotations={PROVIDED_IP_ANNOTATION: provided} if provided else {},
    )
    assert node_addresses(node, instance, ["ipv6"]) == (Address("InternalIP", chosen),)
