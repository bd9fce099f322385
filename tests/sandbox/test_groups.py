"""Auto Scaling's groups, through a real client."""

from base64 import b64decode

import pytest

from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.autoscaling import StoredOverride
from cloudctl.sandbox.autoscaling.hooks import LAUNCHING
from cloudctl.sandbox.interrupter import send_hook_notices
from cloudctl.sandbox.launch_templates import LaunchData
from tests.support.clock import FakeClock

NAMED = {"AutoScalingGroupName": "workers"}


@pytest.fixture(scope="module")
def _running_server():
    with ScratchEc2("fast") as server:
        yield server


class Caller:
    def __init__(self, server, api):
        self.api, self.clock, self._server = api, FakeClock(), server
        server.follow(self.clock)

    def wait(self, seconds=1):
        self._server.autoscaling.step()
        self.clock.advance(seconds)
        self._server.autoscaling.step()

    def group(self, name="workers"):
        (group,) = self.api.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
        return group

    def states(self):
        return [each["LifecycleState"] for each in self.group()["Instances"]]

    def activities(self):
        return self.api.describe_scaling_activities(**NAMED)["Activities"]

    def enter(self, *ids, decrement=False):
        return self.api.enter_standby(**NAMED, InstanceIds=ids, ShouldDecrementDesiredCapacity=decrement)

    def leave(self, *ids):
        self.api.exit_standby(**NAMED, InstanceIds=ids)

    def terminate(self, id_, decrement=False):
        self.api.terminate_instance_in_auto_scaling_group(
            InstanceId=id_, ShouldDecrementDesiredCapacity=decrement
        )

    def resize(self, size):
        self.api.set_desired_capacity(**NAMED, DesiredCapacity=size)

    def complete(self, id_, hook, result="CONTINUE"):
        self.api.complete_lifecycle_action(
            **NAMED, InstanceId=id_, LifecycleHookName=hook, LifecycleActionResult=result
        )


@pytest.fixture
def aws(server, connect):
    return Caller(server, connect(server, "autoscaling"))


@pytest.fixture
def group(server, aws):
    return server.autoscaling.create_group("workers", 1, max_size=2, tags={"team": "a"})


@pytest.fixture
def old(group):
    return group.members[0].instance


def newest(server, group):
    return server.describe(group.members[-1].instance)


class TestDescribing:
    def test_a_group_names_its_version_as_it_was_given_and_a_member_by_number(self, server, aws, group, old):
        described = aws.group()
        (instance,) = described["Instances"]
        assert described["LaunchTemplate"]["Version"] == "$Latest"
        assert instance["LaunchTemplate"] == described["LaunchTemplate"] | {"Version": "1"}
        assert instance["HealthStatus"] == "Healthy"
        assert (
            aws.api.describe_auto_scaling_instances()["AutoScalingInstances"][0]["HealthStatus"] == "HEALTHY"
        )
        assert server.tags(old) == {
            "team": "a",
            "aws:autoscaling:groupName": "workers",
            "aws:ec2launchtemplate:id": group.template.id,
            "aws:ec2launchtemplate:version": "1",
        }

    def test_what_stands_in_a_rolls_way(self, aws, group):
        assert aws.api.describe_instance_refreshes(**NAMED)["InstanceRefreshes"] == []
        group.suspended, group.refresh = {"Launch"}, "InProgress"
        group.load_balancers, group.target_groups, group.traffic_sources = ["a"], ["arn:b"], ["arn:c"]
        described = aws.group()
        assert described["SuspendedProcesses"] == [{"ProcessName": "Launch"}]
        assert described["LoadBalancerNames"] == ["a"]
        assert described["TargetGroupARNs"] == ["arn:b"]
        assert [each["Type"] for each in described["TrafficSources"]] == ["elb", "elbv2", "vpc-lattice"]
        assert aws.api.describe_instance_refreshes(**NAMED)["InstanceRefreshes"][0]["Status"] == "InProgress"

    @pytest.mark.parametrize(
        ("name", "value", "found"),
        [
            ("tag-key", "team", ["other", "workers"]),
            ("tag:team", "a", ["workers"]),
            ("tag-value", "b", ["other"]),
        ],
    )
    def test_filters(self, server, aws, group, name, value, found):
        server.autoscaling.create_group("other", 0, tags={"team": "b"})
        server.autoscaling.create_group("untagged", 0)
        answer = aws.api.describe_auto_scaling_groups(Filters=[{"Name": name, "Values": [value]}])
        assert [each["AutoScalingGroupName"] for each in answer["AutoScalingGroups"]] == found

    @pytest.mark.parametrize(("short_pages", "sizes"), [(0, [100, 2]), (2, [0, 1, 100, 1])])
    def test_pages(self, server, aws, short_pages, sizes):
        for number in range(102):
            server.autoscaling.create_group(f"group-{number}", 0)
        server.autoscaling.short_pages = short_pages
        pages = aws.api.get_paginator("describe_auto_scaling_groups").paginate(MaxRecords=100)
        assert [len(page["AutoScalingGroups"]) for page in pages] == sizes

    @pytest.mark.parametrize(
        "fields",
        [
            {"MaxRecords": 101},
            {"AutoScalingGroupNames": ["a"] * 51},
            {"Filters": [{"Name": "key", "Values": ["a"]}]},
        ],
        ids=["a large page", "many names", "another call's filter"],
    )
    def test_bad_requests(self, aws, refused, fields):
        with refused("ValidationError"):
            aws.api.describe_auto_scaling_groups(**fields)


class TestLaunching:
    @pytest.mark.parametrize(
        ("version", "image"), [("$Latest", "v3"), ("$Default", "v2"), (None, "v2"), ("1", "v1")]
    )
    def test_the_groups_version_decides(self, server, aws, group, version, image):
        group.template.default = group.publish_image("v2")
        group.publish_image("v3")
        group.version = version
        aws.resize(2)
        assert aws.group()["LaunchTemplate"].get("Version") == version
        assert newest(server, group)["image"] == server.add_image(image)

    def test_an_alias_is_resolved_at_each_launch(self, server, aws, group):
        group.template.publish(image="resolve:ssm:/golden")
        server.parameters["/golden"] = server.add_image("v9")
        aws.resize(2)
        aws.wait()
        assert newest(server, group)["image"] == server.add_image("v9")

    def test_overrides_take_turns(self, server, aws):
        arm = server.create_template("arm", image="ami-0000000a", instance_type="m7g.large")
        overrides = [StoredOverride("c5.large", "ami-0000000b"), StoredOverride(template=arm, version="1")]
        server.autoscaling.create_group("workers", 2, overrides=overrides)
        described = aws.group()
        policy = described["MixedInstancesPolicy"]["LaunchTemplate"]
        assert "LaunchTemplate" not in described
        assert policy["LaunchTemplateSpecification"]["LaunchTemplateName"] == "workers"
        assert policy["Overrides"][0] == {"InstanceType": "c5.large", "ImageId": "ami-0000000b"}
        assert policy["Overrides"][1]["LaunchTemplateSpecification"]["LaunchTemplateId"] == arm.id
        assert [each["InstanceType"] for each in described["Instances"]] == ["c5.large", "m7g.large"]
        assert [each["ImageId"] for each in described["Instances"]] == ["ami-0000000b", "ami-0000000a"]

    def test_a_launch_configuration(self, server, aws):
        server.autoscaling.configurations["old"] = LaunchData("ami-0000000a", user_data="join")
        group = server.autoscaling.create_group("workers", 1, configuration="old")
        (configuration,) = aws.api.describe_launch_configurations()["LaunchConfigurations"]
        assert b64decode(configuration["UserData"]) == b"join"
        assert aws.group()["LaunchConfigurationName"] == "old"
        assert aws.group()["Instances"][0]["LaunchConfigurationName"] == "old"
        assert newest(server, group)["image"] == configuration["ImageId"]
        assert list(server.tags(group.members[0].instance)) == ["aws:autoscaling:groupName"]

    def test_a_launch_is_stamped_by_the_clock(self, server, aws, group, client):
        aws.wait(3600)
        aws.resize(2)
        aws.wait(0)
        answer = client.describe_instances(InstanceIds=[group.members[1].instance])
        assert answer["Reservations"][0]["Instances"][0]["LaunchTime"].timestamp() == aws.clock.now()

    @pytest.mark.parametrize("cause", ["capacity", "version 7"])
    def test_a_failed_launch_shows_only_as_an_activity_and_is_tried_again(self, aws, group, cause):
        group.launch_error, group.version = ("no capacity", "1") if cause == "capacity" else ("", "7")
        aws.resize(2)
        aws.wait(59)
        (activity,) = aws.activities()
        assert activity["StatusCode"] == "Failed"
        assert cause in activity["StatusMessage"]
        assert aws.states() == ["InService"]
        group.launch_error, group.version = "", "1"
        aws.wait()
        aws.wait()
        assert [each["StatusCode"] for each in aws.activities()] == ["Successful", "Failed"]

    def test_a_day_of_failures_suspends_launches(self, aws, group):
        group.launch_error = "no capacity"
        aws.resize(2)
        aws.wait(24 * 3600)
        assert group.suspended == {"Launch"}

    @pytest.mark.parametrize(("result", "state"), [("CONTINUE", "InService"), ("ABANDON", "Terminating")])
    def test_a_launch_hook_holds_a_new_member(self, server, aws, group, result, state):
        server.autoscaling.put_hook("workers", "prepare", transition=LAUNCHING)
        aws.resize(2)
        aws.wait()
        assert aws.states() == ["InService", "Pending:Wait"]
        aws.complete(group.members[1].instance, "prepare", result)
        assert aws.states()[1] == state

    def test_a_warm_instance_is_listed_apart_and_keeps_its_image(self, server, aws, group):
        group.warm_size = 1
        (warm,) = aws.api.describe_warm_pool(**NAMED)["Instances"]
        assert warm["LifecycleState"] == "Warmed:Stopped"
        assert server.state(warm["InstanceId"]) == "stopped"
        assert aws.states() == ["InService"]
        assert aws.group()["WarmPoolConfiguration"]["MinSize"] == 1
        group.publish_image("v2")
        aws.resize(2)
        aws.wait()
        assert newest(server, group)["id"] == warm["InstanceId"]
        assert newest(server, group)["state"] == "running"
        assert newest(server, group)["image"] == server.add_image("v1")
        assert aws.api.describe_warm_pool(**NAMED)["Instances"][0]["ImageId"] == server.add_image("v2")


class TestStandby:
    def test_it_takes_a_moment_and_launches_another_even_at_the_maximum(self, aws, group, old):
        group.min_size = group.max_size = 1
        assert aws.enter(old)["Activities"][0]["StatusCode"] == "InProgress"
        assert aws.states() == ["EnteringStandby", "Pending"]
        aws.wait()
        assert aws.states() == ["Standby", "InService"]
        assert aws.group()["DesiredCapacity"] == 1

    def test_a_decrement_launches_none_and_heeds_the_minimum(self, aws, group, old, refused):
        group.min_size = 1
        with refused("ValidationError"):
            aws.enter(old, decrement=True)
        group.min_size = 0
        aws.enter(old, decrement=True)
        aws.wait()
        assert aws.states() == ["Standby"]

    def test_a_repeat_is_refused(self, aws, old, refused):
        aws.enter(old)
        for _ in range(2):
            with refused("ValidationError"):
                aws.enter(old)
            aws.wait()

    def test_one_stranger_refuses_the_whole_call(self, server, aws, old, refused):
        with refused("ValidationError"):
            aws.enter(old, *server.launch())
        assert aws.states() == ["InService"]

    def test_a_call_takes_20(self, server, aws, refused):
        ids = list(server.autoscaling.create_group("workers", 21).states())
        with refused("ValidationError"):
            aws.enter(*ids)
        assert len(aws.enter(*ids[:20])["Activities"]) == 20

    def test_leaving_raises_the_desired_size_and_runs_no_hook(self, server, aws, group, old):
        aws.enter(old)
        aws.wait()
        server.autoscaling.put_hook("workers", "prepare", transition=LAUNCHING)
        aws.leave(old)
        assert aws.states() == ["Pending", "InService"]
        aws.wait()
        assert aws.states() == ["InService", "InService"]
        assert group.desired == 2

    @pytest.mark.parametrize(("setting", "value"), [("max_size", 1), ("suspended", {"Launch"})])
    def test_leaving_can_be_refused(self, aws, group, old, refused, setting, value):
        aws.enter(old)
        aws.wait()
        setattr(group, setting, value)
        with refused("ValidationError"):
            aws.leave(old)
        assert aws.states() == ["Standby", "InService"]

    def test_nothing_replaces_it_while_launch_is_suspended(self, aws, group, old):
        group.suspended.add("Launch")
        aws.enter(old)
        aws.wait(600)
        assert aws.states() == ["Standby"]

    def test_a_dead_instance_stays_listed_as_healthy(self, server, aws, old):
        aws.enter(old)
        server.set_state(old, "terminated")
        aws.wait(3600)
        aws.wait(3600)
        assert aws.states() == ["Standby", "InService"]
        assert aws.group()["Instances"][0]["HealthStatus"] == "Healthy"


class TestTerminating:
    @pytest.mark.parametrize(("decrement", "states"), [(False, ["InService"]), (True, [])])
    def test_it_takes_a_moment_and_ignores_protection(self, server, aws, old, decrement, states):
        server.set_protected(old)
        aws.terminate(old, decrement)
        assert aws.states()[0] == "Terminating"
        assert server.state(old) == "running"
        aws.wait()
        assert server.state(old) == "terminated"
        assert aws.states() == states

    def test_it_waits_on_each_hook_and_announces_it(self, server, aws, old):
        send_hook_notices(server, queue := server.sqs.create_queue())
        for hook in ("drain", "ship-logs"):
            server.autoscaling.put_hook("workers", hook)
        aws.terminate(old)
        aws.wait()
        assert [old in body for body in queue.bodies()] == [True, True]
        aws.complete(old, "drain")
        assert aws.states() == ["Terminating:Wait", "InService"]
        aws.complete(old, "ship-logs")
        assert server.state(old) == "terminated"

    def test_one_scale_ins_hook_holds_no_other_member(self, server, aws, old):
        server.autoscaling.begin_termination(server.launch()[0], name="ship-logs")
        aws.terminate(old)
        aws.wait()
        assert server.state(old) == "terminated"

    @pytest.mark.parametrize(("fires", "state"), [(True, "running"), (False, "terminated")])
    def test_a_hook_may_or_may_not_fire_in_standby(self, server, aws, group, old, fires, state):
        server.autoscaling.put_hook("workers", "drain")
        server.autoscaling.hooks_fire_in_standby = fires
        aws.enter(old)
        aws.wait()
        aws.terminate(old)
        aws.wait()
        assert server.state(old) == state
        assert len(group.members) == 1

    @pytest.mark.parametrize(
        ("state", "code"),
        [
            ("EnteringStandby", "ScalingActivityInProgress"),
            ("Pending", "ScalingActivityInProgress"),
            ("Terminating:Wait", "ValidationError"),
            ("Warmed:Stopped", "ValidationError"),
        ],
    )
    def test_a_wrong_state_is_refused(self, server, aws, old, refused, state, code):
        server.autoscaling.add_member(old, state=state)
        with refused(code):
            aws.terminate(old)

    def test_a_stranger_and_a_size_limit_are_refused(self, server, aws, group, old, refused):
        group.min_size = 1
        with refused("ValidationError"):
            aws.terminate(*server.launch())
        with refused("ValidationError"):
            aws.terminate(old, decrement=True)
        with refused("ValidationError"):
            aws.resize(3)
        assert aws.states() == ["InService"]

    def test_an_end_through_ec2_is_noticed_later(self, aws, group, old, client):
        client.terminate_instances(InstanceIds=[old])
        aws.wait(29)
        assert aws.states() == ["InService"]
        aws.wait()
        assert aws.states() == ["Terminating", "Pending"]
        assert aws.group()["Instances"][0]["HealthStatus"] == "Unhealthy"

    @pytest.mark.parametrize("process", ["HealthCheck", "ReplaceUnhealthy", "Terminate"])
    def test_a_suspended_process_keeps_a_stopped_member(self, server, aws, group, old, process):
        group.suspended.add(process)
        server.set_state(old, "stopped")
        aws.wait(3600)
        assert aws.states() == ["InService"]

    def test_a_scale_in_takes_the_older_version_and_spares_standby(self, aws, group, old):
        aws.enter(old)
        aws.wait()
        group.publish_image("v2")
        aws.resize(2)
        aws.wait()
        aws.resize(1)
        assert aws.states() == ["Standby", "Terminating", "InService"]


def test_a_write_is_judged_by_the_groups_arn_and_tags(server, aws, group, old, refused):
    server.faults.policy = {
        "Statement": {
            "Effect": "Allow",
            "Action": "autoscaling:*",
            "Resource": aws.group()["AutoScalingGroupARN"],
            "Condition": {"StringEquals": {"aws:ResourceTag/team": "a"}},
        }
    }
    group.tags["team"] = "b"  # the instance still has team=a
    for call in (aws.enter, aws.leave, aws.terminate):
        with refused("AccessDenied"):
            call(old)
    group.tags["team"] = "a"
    with refused("AccessDenied"):
        aws.group()
    aws.terminate(old)
    aws.wait()
    with refused("AccessDenied"):  # it is in no group now
        aws.terminate(old)


def test_the_writes_are_recorded_and_can_fail(server, aws, old, refused):
    server.faults.fail("EnterStandby", "ResourceContention", resources=[old], after_write=True)
    with refused("ResourceContention") as error:
        aws.enter(old)
    assert error["HTTPStatusCode"] == 500
    assert [(call.action, call.resource_ids) for call in server.writes()] == [("EnterStandby", (old,))]
    assert aws.states()[0] == "EnteringStandby"
