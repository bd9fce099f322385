"""What only one backend, or one option of the server, does."""

import pytest
import urllib3

from benchmarks.support.ec2 import ScratchEc2

TAG = [{"Key": "team", "Value": "a"}]


def run_instance(client, **options):
    answer = client.run_instances(ImageId="ami-12345678", MinCount=1, MaxCount=1, **options)
    return answer["Instances"][0]["InstanceId"]


def test_the_layer_holds_for_instances_made_through_moto(connect, refused):
    with ScratchEc2("moto") as server:
        client = connect(server)
        id_ = run_instance(client, MetadataOptions={"InstanceMetadataTags": "enabled"})
        client.stop_instances(InstanceIds=[id_])
        by_moto_filter = [{"Name": "image-id", "Values": ["ami-12345678"]}]
        (instance,) = client.describe_instances(Filters=by_moto_filter)["Reservations"][0]["Instances"]

        assert server.state(id_) == instance["State"]["Name"] == "stopped"
        assert instance["NetworkInterfaces"][0]["Attachment"]["DeleteOnTermination"] is True
        with refused("InvalidParameterValue"):
            client.create_tags(Resources=[id_], Tags=[{"Key": "a/b", "Value": ""}])
        client.create_tags(Resources=[instance["VpcId"]], Tags=TAG)
        assert client.describe_vpcs(VpcIds=[instance["VpcId"]])["Vpcs"][0]["Tags"] == TAG
        with refused("InvalidVpcID.NotFound"):
            client.describe_vpcs(VpcIds=["vpc-12345678"])
        with refused("InvalidAction"):
            client.describe_ipams()

        protected = run_instance(client)
        client.modify_instance_attribute(InstanceId=protected, DisableApiTermination={"Value": True})
        with refused("OperationNotPermitted"):
            client.terminate_instances(InstanceIds=[protected, id_])
        assert (server.state(protected), server.state(id_)) == ("running", "terminated")

        server.faults.launch_lag = 60
        with refused("InvalidInstanceID.NotFound"):
            client.create_tags(Resources=[run_instance(client)], Tags=TAG)


def test_bare_moto_has_no_layer_and_shares_nothing(connect):
    with ScratchEc2("bare") as server, ScratchEc2("bare") as other:
        (id_,) = server.launch()
        connect(server).create_tags(Resources=[id_, server.unknown_instance_id()], Tags=TAG)
        assert (server.tags(id_), server.count("CreateTags")) == ({"team": "a"}, 1)
        assert not connect(other).describe_instances()["Reservations"]


@pytest.mark.parametrize("options", [{"ipv4": False}, {"zone": "us-east-1-nyc-9z"}])
def test_moto_refuses_what_it_cannot_launch(options):
    with pytest.raises(ValueError, match="fast backend"):
        ScratchEc2("moto").launch(**options)


def test_an_ipv6_only_instance_is_named_after_its_id(connect):
    with ScratchEc2("fast", region="us-west-2") as server:
        (id_,) = server.launch(ipv4=False, zone="us-west-2-lax-1a")
        (instance,) = connect(server).describe_instances()["Reservations"][0]["Instances"]
    assert instance["PrivateDnsName"] == f"{id_}.us-west-2.compute.internal"
    assert instance["Placement"]["AvailabilityZoneId"] == "usw2-lax1-az1"
    assert "PrivateIpAddress" not in instance
    assert len(instance["NetworkInterfaces"][0]["Ipv6Addresses"]) == 1


def test_fast_answers_are_of_a_realistic_size():
    with ScratchEc2("fast") as server:
        server.launch(1500)
        answer = urllib3.request("POST", server.url, body="Action=DescribeInstances").data
    assert answer.count(b"<reservationId>") == 1000
    assert 5000 < len(answer) / 1000 < 7000


def test_a_token_bucket_empties_and_refills(connect, refused):
    with ScratchEc2("fast", token_buckets=True) as server:
        client = connect(server)
        server.buckets.clock = lambda: 0
        client.describe_instance_topology()
        server.buckets.clock = lambda: 0.9
        with refused("RequestLimitExceeded"):
            client.describe_instance_topology()
        client.describe_tags()
        server.buckets.clock = lambda: 1.1
        client.describe_instance_topology()


def test_latency_holds_each_call(connect):
    with ScratchEc2("fast", latency=0.02) as server:
        client = connect(server)
        client.describe_tags()
        client.describe_tags()
    assert server.calls[1].at - server.calls[0].at >= 0.02
