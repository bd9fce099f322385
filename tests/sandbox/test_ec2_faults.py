"""The switches and the record of calls, on both backends."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ConnectionClosedError, ReadTimeoutError

from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.ec2 import DropCall

NOT_FOUND = "InvalidInstanceID.NotFound"
DENIED = "UnauthorizedOperation"
TAG = [{"Key": "team", "Value": "a"}]


def allow(action, resource="*", **condition):
    return {
        "Statement": [{"Effect": "Allow", "Action": action, "Resource": resource, "Condition": condition}]
    }


def test_calls_are_recorded_and_helpers_are_not(server, client, refused):
    (id_,) = server.launch()
    server.set_tags(id_, {"a": "b"})
    unknown, started = server.unknown_instance_id(), time.time()
    client.describe_tags(Filters=[{"Name": "resource-id", "Values": [id_]}])
    with refused(NOT_FOUND):
        client.delete_tags(Resources=[unknown], Tags=[{"Key": "a"}])

    assert [(call.action, call.resource_ids, call.tags, call.error) for call in server.calls] == [
        ("DescribeTags", (id_,), {}, None),
        ("DeleteTags", (unknown,), {"a": None}, NOT_FOUND),
    ]
    assert started <= server.calls[0].at <= time.time()
    assert (server.count(), server.count("DeleteTags"), server.writes()) == (2, 1, server.calls[1:])


def test_reset_forgets_everything(server, client):
    server.launch(tags={"a": "b"})
    client.describe_tags()
    server.faults.throttle()
    server.reset()
    assert not server.calls
    assert not client.describe_instances()["Reservations"]


def test_an_instance_can_be_describable_before_it_is_taggable(server, client, refused):
    ids = server.launch()
    server.faults.hide(ids[0])
    with refused(NOT_FOUND):
        client.describe_instances(InstanceIds=ids)
    server.faults.hide(ids[0], from_describe=False)
    client.describe_instances(InstanceIds=ids)
    with refused(NOT_FOUND):
        client.create_tags(Resources=ids, Tags=TAG)
    server.faults.reveal(ids[0])
    client.create_tags(Resources=ids, Tags=TAG)


def test_launch_lag_hides_only_new_instances_and_only_for_a_while(server, client, refused):
    old = server.launch()
    server.faults.launch_lag = 60
    new = server.launch()
    client.create_tags(Resources=old, Tags=TAG)
    with refused(NOT_FOUND):
        client.create_tags(Resources=new, Tags=TAG)
    server.faults.launch_lag = 0.05
    time.sleep(0.06)
    client.create_tags(Resources=new, Tags=TAG)


def test_read_lag_shows_earlier_tags(server, client):
    (id_,) = server.launch(tags={"team": "old"})

    def seen():
        instance = client.describe_instances()["Reservations"][0]["Instances"][0]
        return instance["Tags"][0]["Value"], client.describe_tags()["Tags"][0]["Value"]

    server.faults.read_lag = 60
    server.set_tags(id_, {"team": "between"})
    client.create_tags(Resources=[id_], Tags=TAG)
    assert (seen(), server.tags(id_)) == (("old", "old"), {"team": "a"})
    server.faults.read_lag = 0.05
    time.sleep(0.06)
    assert seen() == ("a", "a")


def test_a_throttle_runs_out_and_spares_sts(server, client, connect, refused):
    server.faults.throttle(times=2)
    connect(server, "sts").get_caller_identity()
    for _ in range(2):
        with refused("RequestLimitExceeded") as error:
            client.describe_tags()
    assert error["HTTPStatusCode"] == 503
    client.describe_tags()


def test_sts_can_be_failed_by_name(server, connect, refused):
    server.faults.fail("GetCallerIdentity", "ExpiredToken")
    with refused("ExpiredToken"):
        connect(server, "sts").get_caller_identity()


def test_a_failure_can_be_limited_to_resources_or_a_key(server, client, refused):
    good, bad = server.launch(2)
    server.faults.fail("CreateTags", NOT_FOUND, resources=[bad])
    server.faults.fail("CreateTags", "InvalidParameterValue", tag_key="odd")
    with refused(NOT_FOUND) as error:
        client.create_tags(Resources=[good, bad], Tags=TAG)
    assert error["Message"] == f"The instance ID '{bad}' does not exist"
    with refused("InvalidParameterValue"):
        client.create_tags(Resources=[good], Tags=[{"Key": "odd", "Value": ""}])
    assert server.tags(good) == {}
    client.create_tags(Resources=[good], Tags=TAG)


def test_a_failed_write_can_have_landed(server, client, refused):
    ids = server.launch()
    server.faults.fail("CreateTags", "InternalError", after_write=True)
    with refused("InternalError"):
        client.create_tags(Resources=ids, Tags=TAG)
    assert server.tags(ids[0]) == {"team": "a"}


def test_a_hung_call_blocks_no_other_and_lands_when_cleared(server, client, connect):
    ids = server.launch()
    server.faults.hang("CreateTags", seconds=60)
    with pytest.raises(ReadTimeoutError):
        connect(server, timeout=0.2).create_tags(Resources=ids, Tags=TAG)
    wait_for(lambda: server.count("CreateTags"), "the call to arrive")
    assert not client.describe_tags()["Tags"]
    server.faults.clear()
    assert wait_for(lambda: server.tags(ids[0]), "the call to land", timeout=30) == {"team": "a"}


def test_empty_answers(server, client):
    ids = [*server.launch(tags={"a": "b"}), server.unknown_instance_id()]
    server.faults.empty_answers = True
    assert client.describe_instances(InstanceIds=ids)["Reservations"] == []
    assert client.describe_tags()["Tags"] == client.describe_volumes()["Volumes"] == []


def test_empty_pages_still_lead_to_everything(server, client):
    ids = server.launch(9, tags={"a": "b"})
    server.faults.empty_pages = True
    pages = [page["Tags"] for page in client.get_paginator("describe_tags").paginate()]
    assert [len(page) for page in pages] == [0, 1, 0, 2, 0, 4, 0, 2]
    assert sorted(tag["ResourceId"] for page in pages for tag in page) == sorted(ids)


def test_not_found_can_name_only_the_first(server, client, refused):
    unknown = [server.unknown_instance_id(), server.unknown_instance_id()]
    server.faults.name_all_offenders = False
    with refused(NOT_FOUND) as error:
        client.describe_instances(InstanceIds=unknown)
    assert error["Message"] == f"The instance ID '{unknown[0]}' does not exist"


def test_a_wrong_account_sees_nothing(server, client, connect, refused):
    ids = server.launch(tags={"a": "b"})
    server.faults.wrong_account = True
    with refused(NOT_FOUND):
        client.terminate_instances(InstanceIds=ids)
    assert not client.describe_tags()["Tags"]
    assert connect(server, "sts").get_caller_identity()["Account"] != server.account_id


@pytest.mark.parametrize(
    ("switch", "state"), [("slow_termination", "shutting-down"), ("ignore_termination", "running")]
)
def test_termination_can_stall(server, client, switch, state):
    ids = server.launch()
    setattr(server.faults, switch, True)
    client.terminate_instances(InstanceIds=ids)
    assert server.state(ids[0]) == state


def test_hooks_run_around_the_write_and_can_drop_it(server, client):
    (id_,) = server.launch()
    seen = []
    server.faults.before_call = server.faults.after_call = lambda call: seen.append(server.tags(id_))
    client.create_tags(Resources=[id_], Tags=TAG)
    assert seen == [{}, {"team": "a"}]

    def drop(call):
        raise DropCall

    server.faults.before_call = drop
    with pytest.raises(ConnectionClosedError):
        client.delete_tags(Resources=[id_])
    assert (server.tags(id_), server.calls[-1].error) == ({"team": "a"}, "Dropped")


def test_concurrent_writes_all_land(server, client):
    ids = server.launch(3)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: client.create_tags(Resources=ids, Tags=[{"Key": f"k{n}"}]), range(40)))
    assert [len(server.tags(id_)) for id_ in ids] == [40, 40, 40]


def test_a_policy_is_judged_per_resource_and_before_existence(server, client, refused):
    (id_,) = server.launch()
    server.faults.policy = allow("ec2:*Tags", "arn:aws:ec2:us-east-1:*:instance/*")
    client.create_tags(Resources=[id_], Tags=TAG)
    with refused(DENIED):
        client.create_tags(Resources=[id_, *server.describe(id_)["volumes"]], Tags=TAG)
    with refused(DENIED):
        client.describe_tags()  # Describe actions take no resources
    with refused(DENIED):
        client.terminate_instances(InstanceIds=[server.unknown_instance_id()], DryRun=True)


def test_for_all_values_passes_a_request_with_no_tags_unless_null_forbids_it(server, client, refused):
    ids = server.launch()
    keys = {"ForAllValues:StringLike": {"aws:TagKeys": ["te*"]}}
    server.faults.policy = allow("ec2:DeleteTags", **keys)
    client.delete_tags(Resources=ids)
    server.faults.policy = allow("ec2:DeleteTags", Null={"aws:TagKeys": "false"}, **keys)
    client.delete_tags(Resources=ids, Tags=TAG)
    for tags in ([], [*TAG, {"Key": "other"}]):
        with refused(DENIED):
            client.delete_tags(Resources=ids, Tags=tags)


@pytest.mark.parametrize(
    ("condition", "allowed"),
    [
        ({"StringEquals": {"aws:ResourceTag/owner": "us"}}, True),
        ({"StringEquals": {"aws:ResourceTag/owner": "u*"}}, False),
        ({"StringLike": {"aws:ResourceTag/absent": "*"}}, False),
        ({"StringNotLike": {"aws:ResourceTag/absent": "*"}}, True),
        ({"Null": {"aws:ResourceTag/owner": "true"}}, False),
        ({"ForAllValues:StringNotLike": {"aws:TagKeys": ["t*"]}}, False),
        ({"StringEquals": {"aws:RequestedRegion": "us-east-1"}}, True),
        ({"StringEquals": {"aws:RequestedRegion": "eu-west-1"}}, False),
    ],
)
def test_policy_conditions(server, client, refused, condition, allowed):
    server.faults.policy = allow("ec2:CreateTags", **condition)
    with refused("DryRunOperation" if allowed else DENIED):
        client.create_tags(Resources=server.launch(tags={"owner": "us"}), Tags=TAG, DryRun=True)


def test_a_policy_that_is_not_understood_is_refused(server):
    with pytest.raises(ValueError, match="ArnLike"):
        server.faults.policy = allow("ec2:*", ArnLike={"aws:TagKeys": "x"})
    with pytest.raises(ValueError, match="aws:TagKey"):
        server.faults.policy = allow("ec2:*", Null={"aws:TagKey": "false"})


def described(client, **request):
    return [
        each for group in client.describe_instances(**request)["Reservations"] for each in group["Instances"]
    ]


def test_an_expired_instance_is_not_found_or_else_left_out(server, client, refused):
    alive, expired = ids = server.launch(2)
    server.expire(expired)
    with refused("InvalidInstanceID.NotFound"):
        described(client, InstanceIds=ids)
    server.faults.leave_out_unknown = True
    assert [each["InstanceId"] for each in described(client, InstanceIds=ids)] == [alive]
    assert described(client, InstanceIds=[expired]) == []
    with refused("InvalidInstanceID.NotFound"):
        client.create_tags(Resources=ids, Tags=TAG)


def test_state_lags_in_answers_and_in_filters(server, client):
    ids = server.launch()
    server.faults.state_lag = 3600
    client.terminate_instances(InstanceIds=ids)
    running = [{"Name": "instance-state-name", "Values": ["running"]}]
    assert [each["State"] for each in described(client, Filters=running)] == [{"Code": 16, "Name": "running"}]
    server.faults.state_lag = 0
    assert [each["State"]["Name"] for each in described(client, InstanceIds=ids)] == ["terminated"]


def test_nested_lists_can_come_in_another_order(server, client):
    def addresses():
        (instance,) = described(client)
        return instance["NetworkInterfaces"][0]["PrivateIpAddresses"]

    server.launch(secondary_ips=2)
    before = addresses()
    server.faults.reverse_lists = True
    assert (addresses(), len(before)) == (before[::-1], 3)
