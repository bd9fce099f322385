"""The rule for "this instance has no Node"."""

from dataclasses import replace

import pytest

from cloudctl.model.instance import Instance, Interface
from cloudctl.model.node import PROVIDED_IP_ANNOTATION, Address, Node
from cloudctl.model.possible_nodes import could_be, has_address_of, is_named_after, possible_nodes

ID, OTHER_ID = "i-0123456789abcdef0", "i-0fedcba9876543210"
DNS_NAME = "ip-10-0-1-5.ec2.internal"
INSTANCE = Instance(
    ID,
    "running",
    private_ip="10.0.1.5",
    private_dns_name=DNS_NAME,
    public_ip="203.0.113.7",
    public_dns_name="ec2-203-0-113-7.compute-1.amazonaws.com",
    interfaces=(
        Interface("eni-1", ipv4=("10.0.1.5",), ipv6=("2001:db8::5",)),
        Interface("eni-2", ipv4=("10.0.2.9",)),
    ),
)
ANOTHER = f"aws:///us-east-1a/{OTHER_ID}"


def node(name="worker", provider_id="", annotations=None, **addresses):
    listed = tuple(Address(*each) for each in addresses.items())
    return Node(name, name, provider_id=provider_id, annotations=annotations or {}, addresses=listed)


def signs(instance, *nodes):
    return [each.sign for each in possible_nodes([instance], nodes).get(instance.id, ())]


ROWS = {
    "the usual providerID": (node(provider_id=f"aws:///us-east-1a/{ID}"), "providerID"),
    "another region's zone": (node(provider_id=f"aws:///eu-west-1a/{ID}"), "providerID"),
    "the ID in another provider's form": (node(provider_id=f"k3s://{ID}.corp"), "providerID"),
    "a providerID that has only a part of the ID": (node(provider_id=f"aws:///us-east-1a/{ID[:10]}"), None),
    "k3s, with the private DNS name": (node(DNS_NAME, f"k3s://{DNS_NAME}"), "name"),
    "the short host name": (node("ip-10-0-1-5"), "name"),
    "another domain": (node("ip-10-0-1-5.corp.example"), "name"),
    "the ID as a name": (node(ID), "name"),
    "the ID with a domain": (node(f"{ID}.us-west-2.compute.internal"), "name"),
    "the IP as a name": (node("10.0.1.5"), "name"),
    "a name that only starts alike": (node("ip-10-0-1-50.ec2.internal"), None),
    "ignored": (node(DNS_NAME, annotations={"cloudctl/ignore": "true"}), "name"),
    "the primary IP": (node(InternalIP="10.0.1.5"), "address"),
    "a second interface's IP": (node(InternalIP="10.0.2.9"), "address"),
    "the public IP": (node(ExternalIP="203.0.113.7"), "address"),
    "IPv6, spelt another way": (node(InternalIP="2001:DB8:0:0:0:0:0:5"), "address"),
    "the host name as an address": (node(Hostname="IP-10-0-1-5"), "address"),
    "the public DNS name": (node(ExternalDNS=INSTANCE.public_dns_name), "address"),
    "only the kubelet's --node-ip": (node(annotations={PROVIDED_IP_ANNOTATION: "::1, 10.0.1.5"}), "address"),
    "another instance's providerID, and the name": (node(DNS_NAME, ANOTHER), "name"),
    "another instance's providerID, and the IP": (node("a", ANOTHER, InternalIP="10.0.1.5"), "address"),
    "another instance altogether": (node("ip-10-0-1-6", ANOTHER, InternalIP="10.0.1.6"), None),
    "addresses that are none": (node(InternalIP=":\0", ExternalIP="1:2", Hostname=""), None),
    "every sign at once": (node(DNS_NAME, f"aws:///{ID}", InternalIP="10.0.1.5"), "providerID"),
}


@pytest.mark.parametrize(("candidate", "sign"), ROWS.values(), ids=ROWS)
def test_whether_a_node_could_be_the_instance(candidate, sign):
    assert signs(INSTANCE, candidate) == ([sign] if sign else [])


def test_a_host_may_be_named_by_its_address_where_ec2_names_it_by_its_id():
    instance = replace(INSTANCE, private_dns_name=f"{ID}.ec2.internal")
    assert signs(instance, node("ip-10-0-1-5")) == ["name"]


def test_what_an_instance_lacks_matches_nothing():
    blank = node("ip-", annotations={PROVIDED_IP_ANNOTATION: ","}, InternalIP="", Hostname=".")
    assert signs(Instance(ID, "terminated"), blank) == []


def test_the_likeliest_node_is_named():
    found = possible_nodes([INSTANCE], [node("a", InternalIP="10.0.1.5"), node(DNS_NAME)])
    assert could_be(ID, found[ID]) == f"Node {DNS_NAME} could be {ID}, by its name (as could 1 more)"


def test_one_walk_serves_instances_that_share_an_address():
    twins = [INSTANCE, replace(INSTANCE, id=OTHER_ID)]
    assert set(possible_nodes(twins, iter([node(InternalIP="10.0.1.5")]))) == {ID, OTHER_ID}


def test_proof_that_a_node_is_the_instance_takes_more_than_a_doubt():
    assert is_named_after(node("ip-10-0-1-5.corp.example"), INSTANCE)
    assert not is_named_after(node(Hostname=DNS_NAME), INSTANCE)
    assert has_address_of(node(InternalIP="10.0.2.9"), INSTANCE)
    assert not has_address_of(node(ExternalIP="10.0.2.9"), INSTANCE)
    assert not has_address_of(node(InternalIP="203.0.113.7"), INSTANCE)
