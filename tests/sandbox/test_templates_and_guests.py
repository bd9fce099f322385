"""Launch templates, reboots, console output and attributes, on both backends."""

from base64 import b64decode

import pytest

ALIAS = "resolve:ssm:/golden"


@pytest.fixture
def template(server):
    template = server.create_template("workers", image="ami-0000000a", user_data="join", tags={"a": "b"})
    template.default = template.publish(instance_type="c5.large")
    template.publish(image=ALIAS, description="latest")
    server.parameters["/golden"] = "ami-0000000b"
    return template


@pytest.fixture
def versions(client):
    return lambda **fields: client.describe_launch_template_versions(**fields)["LaunchTemplateVersions"]


def allow(*actions, **more):
    return {"Statement": {"Effect": "Allow", "Action": list(actions), "Resource": "*", **more}}


def instance_of(client, id_):
    return client.describe_instances(InstanceIds=[id_])["Reservations"][0]["Instances"][0]


def test_a_template_tells_its_default_and_latest_versions(server, template, client, refused):
    server.create_template("other")
    (found,) = client.describe_launch_templates(LaunchTemplateIds=[template.id])["LaunchTemplates"]
    assert found["DefaultVersionNumber"] == 2
    assert found["LatestVersionNumber"] == 3
    with refused("InvalidLaunchTemplateId.NotFound"):
        client.describe_launch_templates(LaunchTemplateIds=[template.id, "lt-00000000"])
    with refused("InvalidLaunchTemplateName.NotFoundException"):
        client.describe_launch_templates(LaunchTemplateNames=["nobody"])


@pytest.mark.parametrize(
    ("fields", "numbers"),
    [
        ({}, [3, 2, 1]),
        ({"Versions": ["1", "$Latest"]}, [3, 1]),
        ({"Versions": ["$Default"]}, [2]),
        ({"MinVersion": "2", "MaxVersion": "2"}, [2]),
    ],
)
def test_versions_are_chosen(template, versions, fields, numbers):
    assert [each["VersionNumber"] for each in versions(LaunchTemplateId=template.id, **fields)] == numbers


def test_a_version_has_its_data(template, versions):
    (version,) = versions(LaunchTemplateName="workers", Versions=["2"])
    data = version["LaunchTemplateData"]
    assert version["DefaultVersion"] is True
    assert data["ImageId"] == "ami-0000000a"
    assert data["InstanceType"] == "c5.large"
    assert b64decode(data["UserData"]) == b"join"
    assert data["TagSpecifications"][0]["Tags"] == [{"Key": "a", "Value": "b"}]


def test_a_deleted_version_fails_the_whole_call_and_its_number_is_not_reused(template, versions, refused):
    template.delete_version(3)
    with refused("InvalidLaunchTemplateId.VersionNotFound"):
        versions(LaunchTemplateId=template.id, Versions=["1", "3"])
    assert template.publish() == 4


def test_the_whole_account_comes_in_pages_of_200(server, template, client):
    for number in range(200):
        server.create_template(f"other-{number}")
    pages = client.get_paginator("describe_launch_template_versions").paginate(
        Versions=["$Latest", "$Default"]
    )
    assert [len(page["LaunchTemplateVersions"]) for page in pages] == [200, 2]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "MissingParameter"),
        ({"Versions": ["1"]}, "MissingParameter"),
        ({"Versions": ["$Latest"], "MaxResults": 201}, "InvalidParameterValue"),
        ({"Versions": ["$Latest"], "ResolveAlias": True}, "InvalidParameterCombination"),
        ({"LaunchTemplateName": "workers", "ResolveAlias": True}, "InvalidParameterCombination"),
        ({"Versions": ["$Latest"], "DryRun": True}, "DryRunOperation"),
    ],
)
def test_bad_requests_for_versions(template, versions, refused, fields, code):
    with refused(code):
        versions(**fields)


def test_an_alias_is_resolved_on_request_with_the_callers_rights(server, template, versions, refused):
    def image(**fields):
        return versions(LaunchTemplateId=template.id, Versions=["3"], **fields)[0]["LaunchTemplateData"][
            "ImageId"
        ]

    server.faults.policy = allow("ec2:DescribeLaunchTemplateVersions")
    assert image() == ALIAS
    with refused("SsmAccessDenied"):
        image(ResolveAlias=True)
    server.faults.policy = allow("ec2:DescribeLaunchTemplateVersions", "ssm:GetParameters")
    assert image(ResolveAlias=True) == "ami-0000000b"


def test_a_member_shows_what_it_was_launched_with(server, template, client):
    ((_, id_),) = server.autoscaling.create_group("workers", 1, template=template).members
    user_data = client.describe_instance_attribute(InstanceId=id_, Attribute="userData")["UserData"]
    assert b64decode(user_data["Value"]) == b"join"
    assert instance_of(client, id_)["ImageId"] == "ami-0000000b"
    assert instance_of(client, id_)["InstanceType"] == "c5.large"


def test_only_the_primary_interface_remembers_the_first_launch(server, client):
    server.now = lambda: 1_000_000
    (id_,) = server.launch()
    server.now = lambda: 2_000_000
    for state in ("stopped", "running"):
        server.set_state(id_, state)
    instance = instance_of(client, id_)
    assert instance["LaunchTime"].timestamp() == 2_000_000
    assert instance["NetworkInterfaces"][0]["Attachment"]["AttachTime"].timestamp() == 1_000_000


@pytest.mark.parametrize("protected", [False, True])
def test_termination_protection_can_be_read(server, client, protected):
    (id_,) = server.launch()
    server.set_protected(id_, protected)
    answer = client.describe_instance_attribute(InstanceId=id_, Attribute="disableApiTermination")
    assert answer["DisableApiTermination"] == {"Value": protected}


def test_each_call_reboots_again_and_the_state_stays(server, client, refused):
    running, ended, stopped = server.launch(3)
    server.set_state(ended, "terminated")
    server.set_state(stopped, "stopped")
    for _ in range(2):
        client.reboot_instances(InstanceIds=[running, ended])
    with refused("IncorrectState"):
        client.reboot_instances(InstanceIds=[running, stopped])
    assert server.guests[running].reboots == 2
    assert server.guests[ended].reboots == 0
    assert server.state(running) == "running"


def test_console_output_is_absent_at_first(server, client):
    (id_,) = server.launch()
    assert "Output" not in client.get_console_output(InstanceId=id_)
    server.guests[id_].console = "panic <1>\n"
    assert client.get_console_output(InstanceId=id_)["Output"] == "panic <1>\n"  # the client decodes it


@pytest.mark.parametrize(
    "call",
    [
        lambda client, id_, **more: client.reboot_instances(InstanceIds=[id_], **more),
        lambda client, id_, **more: client.get_console_output(InstanceId=id_, **more),
        lambda client, id_, **more: client.describe_instance_attribute(
            InstanceId=id_, Attribute="userData", **more
        ),
    ],
    ids=["reboot", "console", "attribute"],
)
def test_a_call_is_judged_by_the_instances_tags(server, client, refused, call):
    (ours,), (theirs,) = server.launch(tags={"team": "a"}), server.launch()
    with refused("InvalidInstanceID.NotFound"):
        call(client, server.unknown_instance_id())
    server.faults.policy = allow("ec2:*", Condition={"StringEquals": {"aws:ResourceTag/team": "a"}})
    with refused("DryRunOperation"):
        call(client, ours, DryRun=True)
    with refused("UnauthorizedOperation"):
        call(client, theirs)
    assert server.guests[ours].reboots == 0
