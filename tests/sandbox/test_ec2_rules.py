"""EC2's documented behaviour, through boto3, on both backends."""

from datetime import UTC, datetime

import pytest

NOT_FOUND = "InvalidInstanceID.NotFound"
TAG = [{"Key": "team", "Value": "a"}]


def where(name, *values):
    return {"Name": name, "Values": list(values)}


def instances(client, **request):
    pages = client.get_paginator("describe_instances").paginate(**request)
    return {i["InstanceId"]: i for page in pages for r in page["Reservations"] for i in r["Instances"]}


def test_an_instance_is_described_as_it_was_launched(server, client):
    (id_,) = server.launch(
        tags={"k": "<&>\r\n é"}, zone="us-east-1b", public_ip=True, ipv6=True, secondary_ips=2
    )
    truth, seen = server.describe(id_), instances(client, InstanceIds=[id_])[id_]
    (primary,) = seen["NetworkInterfaces"]
    addresses = server.interface_addresses(truth["interfaces"][0])

    assert server.provider_id(id_) == f"aws:///us-east-1b/{id_}"
    assert seen["State"] == {"Code": 16, "Name": "running"}
    assert seen["InstanceType"] == "m5.large"
    assert seen["Tags"] == [{"Key": "k", "Value": "<&>\r\n é"}]
    assert seen["Placement"]["AvailabilityZoneId"] == "use1-az2"
    assert seen["PrivateDnsName"] == f"ip-{truth['private_ip'].replace('.', '-')}.ec2.internal"
    assert (seen["PublicIpAddress"], seen["PublicDnsName"]) == (truth["public_ip"], truth["public_dns_name"])
    assert abs((datetime.now(UTC) - seen["LaunchTime"]).total_seconds()) < 60
    assert [d["Ebs"]["VolumeId"] for d in seen["BlockDeviceMappings"]] == truth["volumes"]
    assert seen["BlockDeviceMappings"][0]["Ebs"]["DeleteOnTermination"] is True
    assert (primary["Status"], primary["Attachment"]["DeleteOnTermination"]) == ("in-use", True)
    assert [a["PrivateIpAddress"] for a in primary["PrivateIpAddresses"]] == addresses["ipv4"]
    assert [a["Primary"] for a in primary["PrivateIpAddresses"]] == [True, False, False]
    assert [a["Ipv6Address"] for a in primary["Ipv6Addresses"]] == addresses["ipv6"] != []


def test_addresses_are_distinct(server):
    ids = server.launch(20, secondary_ips=3) + server.launch(20, zone="us-east-1c", secondary_ips=3)
    interfaces = [server.describe(id_)["interfaces"][0] for id_ in ids]
    assert len({ip for eni in interfaces for ip in server.interface_addresses(eni)["ipv4"]}) == 160


@pytest.mark.parametrize(
    "state", ["pending", "running", "stopping", "stopped", "shutting-down", "terminated"]
)
def test_each_state_shows(server, client, state):
    (id_,) = server.launch()
    server.set_state(id_, state)
    assert instances(client, Filters=[where("instance-state-name", state)])[id_]["State"]["Name"] == state


def test_unknown_ids_fail_the_call_but_not_a_filter(server, client, refused):
    known, expired = server.launch(2)
    server.expire(expired)
    unknown = server.unknown_instance_id()

    with refused(NOT_FOUND) as error:
        client.describe_instances(InstanceIds=[expired, known, unknown])
    assert error["Message"] == f"The instance IDs '{expired}, {unknown}' do not exist"
    assert list(instances(client, Filters=[where("instance-id", known, expired, unknown)])) == [known]


def test_filters_combine_and_take_wildcards(server, client):
    (first,) = server.launch(tags={"kubernetes.io/cluster/a": "owned"})
    (second,) = server.launch(tags={"other": "x"})
    name, ip = server.describe(second)["private_dns_name"], server.describe(second)["private_ip"]

    assert set(instances(client, Filters=[where("instance-id", "i-*")])) == {first, second}
    assert list(instances(client, Filters=[where("tag-key", "kubernetes.io/cluster/?")])) == [first]
    assert list(instances(client, Filters=[where("tag:other", "x")])) == [second]
    assert list(instances(client, Filters=[where("private-dns-name", name)])) == [second]
    assert list(instances(client, Filters=[where("private-ip-address", ip)])) == [second]
    assert not instances(client, Filters=[where("private-ip-address", ip), where("instance-id", first)])


def test_requests_beyond_the_limits_are_refused(server, client, refused):
    (id_,) = server.launch()
    assert instances(client, Filters=[where("instance-id", *[id_] * 200)])
    with refused("FilterLimitExceeded"):
        client.describe_instances(Filters=[where("instance-id", *[id_] * 200), where("tag-key", "a")])
    client.create_tags(Resources=[id_] * 1000, Tags=TAG)
    with refused("InvalidParameterValue"):
        client.create_tags(Resources=[id_] * 1001, Tags=TAG)
    with refused("InvalidParameterValue"):
        client.describe_instance_status(InstanceIds=[id_] * 101)
    with refused("InvalidParameterValue"):
        client.describe_tags(MaxResults=1001)
    with refused("InvalidParameterCombination"):
        client.describe_instances(InstanceIds=[id_], MaxResults=5)
    with refused("InvalidPaginationToken"):
        client.describe_tags(NextToken="nonsense")
    with refused("InvalidParameterValue"):
        client.describe_tags(Filters=[where("colour", "red")])


def test_malformed_ids(client, refused):
    with refused("InvalidInstanceID.Malformed"):
        client.describe_instances(InstanceIds=["i-FakeNodeXYZ"])
    with refused("InvalidID"):
        client.create_tags(Resources=["i-FakeNodeXYZ"], Tags=TAG)


def test_pages_cover_everything_once(server, client):
    ids = server.launch(110, tags={f"key{n}": "v" for n in range(10)})
    first = client.describe_tags()
    rest = client.describe_tags(NextToken=first["NextToken"])

    assert (len(first["Tags"]), len(rest["Tags"]), "NextToken" in rest) == (1000, 100, False)
    assert len({(tag["ResourceId"], tag["Key"]) for tag in first["Tags"] + rest["Tags"]}) == 1100
    for id_ in ids:
        server.remove_tags(id_, *server.tags(id_))
    assert set(instances(client, MaxResults=105)) == set(ids)
    assert server.count("DescribeInstances") == 2


def test_managed_instances_are_hidden_from_lists(server, client):
    (id_,) = server.launch(managed=True, tags={"a": "b"})
    by_filter = {"Filters": [where("instance-id", id_)]}

    assert not instances(client, **by_filter)
    assert not client.describe_tags()["Tags"]
    assert instances(client, IncludeManagedResources=True, **by_filter)[id_]["Operator"]["Managed"] is True
    assert id_ in instances(client, InstanceIds=[id_])


def test_another_region_sees_nothing(server, connect, refused):
    ids = server.launch()
    with refused(NOT_FOUND):
        connect(server, region="eu-west-1").describe_instances(InstanceIds=ids)


def test_one_call_tags_instances_volumes_and_interfaces(server, client):
    id_, _ = server.launch(2)
    volume, interface = server.attach_volume(id_, False), server.attach_interface(id_, False)
    client.create_tags(Resources=[id_, volume, interface], Tags=TAG)
    attached = [where("attachment.instance-id", id_)]
    volumes = {v["VolumeId"]: v for v in client.describe_volumes(Filters=attached)["Volumes"]}
    interfaces = client.describe_network_interfaces(Filters=attached)["NetworkInterfaces"]

    assert set(volumes) == set(server.describe(id_)["volumes"])
    assert volumes[volume]["Tags"] == TAG
    assert {v: volumes[v]["Attachments"][0]["DeleteOnTermination"] for v in volumes} == {
        v: v != volume for v in volumes
    }
    assert {i["Attachment"]["DeviceIndex"]: i["TagSet"] for i in interfaces} == {0: [], 1: TAG}
    found = client.describe_tags(Filters=[where("resource-type", "volume"), where("key", "te*")])["Tags"]
    assert found == [{"ResourceId": volume, "ResourceType": "volume", "Key": "team", "Value": "a"}]

    server.detach(volume)
    server.detach(interface)
    assert len(client.describe_volumes(Filters=attached)["Volumes"]) == 1
    assert len(client.describe_network_interfaces(Filters=attached)["NetworkInterfaces"]) == 1


@pytest.mark.parametrize(
    ("missing", "code"),
    [
        ("i-0123456789abcdef0", NOT_FOUND),
        ("vol-0123456789abcdef0", "InvalidVolume.NotFound"),
        ("eni-01234567", "InvalidNetworkInterfaceID.NotFound"),
    ],
)
@pytest.mark.parametrize("action", ["create_tags", "delete_tags"])
def test_one_missing_resource_fails_a_tag_call(server, client, refused, action, missing, code):
    (id_,) = server.launch(tags={"team": "old"})
    with refused(code) as error:
        getattr(client, action)(Resources=[id_, missing], Tags=[{"Key": "team"}])
    assert missing in error["Message"]
    assert server.tags(id_) == {"team": "old"}


@pytest.mark.parametrize(
    ("key", "value"), [("k" * 128, ""), ("k", "v" * 257), ("aws:x", ""), ("AWS:x", ""), ("", "v")]
)
def test_invalid_tags_are_refused(server, client, refused, key, value):
    with refused("InvalidParameterValue"):
        client.create_tags(Resources=server.launch(), Tags=[{"Key": key, "Value": value}])


def test_fifty_tags_fit_besides_those_of_aws(server, client, refused):
    (id_,) = server.launch(tags={"aws:autoscaling:groupName": "x"} | {f"k{n}": "" for n in range(49)})
    client.create_tags(
        Resources=[id_], Tags=[{"Key": "k" * 127, "Value": "é" * 256}, {"Key": "k0", "Value": "x"}]
    )
    with refused("TagLimitExceeded"):
        client.create_tags(Resources=[id_], Tags=TAG)
    assert len(server.tags(id_)) == 51


def test_metadata_tags_restrict_only_the_instances_keys(server, client, refused):
    (id_,) = server.launch(metadata_tags=True)
    slash = [{"Key": "example.com/team", "Value": "a"}]
    client.create_tags(Resources=server.describe(id_)["volumes"], Tags=slash)
    client.create_tags(Resources=[id_], Tags=[{"Key": "a+-=.,_:@", "Value": "any / value"}])
    with refused("InvalidParameterValue"):
        client.create_tags(Resources=[id_], Tags=slash)
    assert instances(client)[id_]["MetadataOptions"]["InstanceMetadataTags"] == "enabled"


@pytest.mark.parametrize(
    ("tags", "left"),
    [
        ([], {"aws:x"}),
        ([{"Key": "a"}], {"aws:x", "empty"}),
        ([{"Key": "a", "Value": "1"}], {"aws:x", "empty"}),
        ([{"Key": "a", "Value": "2"}, {"Key": "A"}], {"aws:x", "a", "empty"}),
        ([{"Key": "a", "Value": ""}, {"Key": "empty", "Value": ""}], {"aws:x", "a"}),
    ],
)
def test_what_delete_tags_deletes(server, client, tags, left):
    (id_,) = server.launch(tags={"aws:x": "1", "a": "1", "empty": ""})
    client.delete_tags(Resources=[id_], Tags=tags)
    assert set(server.tags(id_)) == left


def test_termination_is_idempotent_and_takes_what_the_instance_owns(server, client):
    (id_,) = server.launch()
    kept_volume, kept_interface = server.attach_volume(id_, False), server.attach_interface(id_, False)
    changes = [client.terminate_instances(InstanceIds=[id_])["TerminatingInstances"][0] for _ in range(2)]
    seen = instances(client, InstanceIds=[id_])[id_]

    assert [change["CurrentState"]["Name"] for change in changes] == ["shutting-down", "terminated"]
    assert (seen["PrivateDnsName"], seen["NetworkInterfaces"], seen["BlockDeviceMappings"]) == ("", [], [])
    assert "PrivateIpAddress" not in seen
    assert [(v["VolumeId"], v["State"]) for v in client.describe_volumes()["Volumes"]] == [
        (kept_volume, "available")
    ]
    (interface,) = client.describe_network_interfaces()["NetworkInterfaces"]
    assert (interface["NetworkInterfaceId"], interface["Status"]) == (kept_interface, "available")
    with pytest.raises(ValueError, match="final"):
        server.set_state(id_, "running")


def test_status_shows_events_and_by_default_only_running_instances(server, client):
    due, stopped = server.launch(2)
    when = datetime(2030, 1, 2, tzinfo=UTC)
    server.schedule_event(due, "instance-stop", not_before=when)
    server.set_state(stopped, "stopped")

    (status,) = client.describe_instance_status(InstanceIds=[due, stopped])["InstanceStatuses"]
    assert [(event["Code"], event["NotBefore"]) for event in status["Events"]] == [("instance-stop", when)]
    assert len(client.describe_instance_status(IncludeAllInstances=True)["InstanceStatuses"]) == 2
    assert not client.describe_instance_status(Filters=[where("event.code", "system-*")])["InstanceStatuses"]


def test_topology_knows_only_some_instances(server, client):
    placed, other = server.launch(2)
    server.set_topology(placed, ["nn-1", "nn-2"])
    (found,) = client.describe_instance_topology(InstanceIds=[placed, other])["Instances"]
    assert (found["InstanceId"], found["NetworkNodes"], found["ZoneId"]) == (
        placed,
        ["nn-1", "nn-2"],
        "use1-az1",
    )


def test_a_dry_run_always_raises_and_changes_nothing(server, client, refused):
    (id_,) = server.launch()
    requests = {
        "create_tags": {"Resources": [id_, server.unknown_instance_id()], "Tags": TAG},
        "delete_tags": {"Resources": [id_], "Tags": TAG},
        "terminate_instances": {"InstanceIds": [id_]},
    }
    for name in (
        "instances",
        "instance_status",
        "instance_topology",
        "tags",
        "volumes",
        "network_interfaces",
    ):
        requests[f"describe_{name}"] = {}
    for action, request in requests.items():
        with refused("DryRunOperation"):
            getattr(client, action)(DryRun=True, **request)
    assert (server.tags(id_), server.state(id_), server.writes()) == ({}, "running", [])


def test_an_assumed_role_has_its_own_key_and_identity(server, connect):
    role = f"arn:aws:iam::{server.account_id}:role/path/tagger"
    key = connect(server, "sts").assume_role(RoleArn=role, RoleSessionName="one")["Credentials"][
        "AccessKeyId"
    ]
    identity = connect(server, "sts", access_key=key).get_caller_identity()

    assert identity["Arn"] == f"arn:aws:sts::{server.account_id}:assumed-role/tagger/one"
    assert [call.access_key for call in server.calls] == ["sandbox", key]
    assert server.count() == 0


@pytest.mark.parametrize("dry_run", [False, True])
def test_nobody_may_terminate_a_managed_instance(server, client, refused, dry_run):
    (id_,) = server.launch()
    server.set_managed(id_)
    with refused("UnauthorizedOperation"):
        client.terminate_instances(InstanceIds=[id_], DryRun=dry_run)
    (instance,) = client.describe_instances(InstanceIds=[id_])["Reservations"][0]["Instances"]
    assert instance["Operator"]["Managed"] is True
    assert instance["State"]["Name"] == "running"
