"""What the commands show to someone on call."""

import pytest

from tests.on_call.support import OLD
from tests.retirement.fleet import config, poll

UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}
RULES = {
    "rules": [
        {
            "nodeSelector": "a",
            "tags": {"Team": {"from": ["{label:team}"], "map": {"a": "1"}}, "N": "{cluster}"},
        }
    ]
}


@pytest.fixture
def no_aws(cloudctl, monkeypatch):
    def forget():
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION"):
            monkeypatch.delenv(name)

    return forget


def findings(result):
    return {
        each["check"]: f"{each['status']}: {each['detail']}. {each['fix']}"
        for each in result.json["checks"]
        if each["status"] != "ok"
    }


def test_status_is_one_screen_that_says_what_waits_and_why(rig, cloudctl, ec2, join, fleet, no_aws):
    nodes = [fleet.add(asked=True) for _ in range(12)]
    for node in nodes:
        node.add_pod(f"on-{node.instance}")
    for number in range(12):
        join(f"ghost-{number}", state="expired", ready="False")
    ec2.faults.fail("CreateTags", "UnauthorizedOperation")
    poll(rig(config() | OLD | {"tagging": {"tags": {"a": "b"}}}), 3).publish()
    no_aws()
    result = cloudctl("status", "--exit-code")
    print(result.out)
    assert (
        result.status,
        len(result.out.splitlines()) <= 30,
        max(map(len, result.out.splitlines())) <= 80,
    ) == (3, True, True)
    for expected in (
        "kube-system/cloudctl: 1 problem",
        "tagging: keeps failing for",
        "Held: 12 Nodes ghost-0, ghost-1 and 10 more EC2 does not know the instance, but its kubelet",
        "Retiring: 12 Nodes",
        "Draining: waiting for pod default/on-",
        "Queued: an operator asked; waiting, because maxConcurrent is 1",
    ):
        assert expected in result.words
    report = cloudctl("status", "-o", "json").json
    assert (report["leader"], report["paused"], len(report["held"]), set(report["retiring"][0])) == (
        "rig",
        None,
        12,
        {"node", "reason"},
    )


def test_an_old_status_is_called_stale(rig, cloudctl):
    leader = rig()
    leader.clock.advance(-200)
    leader.publish()
    report = cloudctl("status", "-o", "json").json
    assert (report["leader"], report["problems"], "this is from 3m" in report["stale"]) == (
        None,
        ["nobody leads"],
        True,
    )


def test_a_lone_installation_is_found_and_among_several_none_is_guessed(rig, cloudctl):
    rig({"name": "blue"}).publish()
    assert cloudctl("status", "-o", "json").json["name"] == "blue"
    rig({"name": "green"}).publish()
    for command in (["status"], ["pause"], ["history"], ["plan", "--from-cluster"]):
        result = cloudctl(*command)
        assert (result.status, "kube-system/blue, kube-system/green. Choose with --name" in result.err) == (
            2,
            True,
        )
    assert cloudctl("status", "--name", "green", "-o", "json").json["leader"] == "rig"
    assert cloudctl("status", "--namespace", "../x").status == 2


@pytest.mark.ec2("moto")  # it gives the reasons of its own accord
def test_the_history_tells_a_spot_loss_from_a_terminate_call(rig, cloudctl, cluster, ec2, join, no_aws):
    (_, spot), _ = join("spot", ready="Unknown"), join("ended", state="terminated", ready="Unknown")
    join("stopped", state="stopped", ready="Unknown")
    ec2.set_state(spot, "terminated", "Server.SpotInstanceTermination: Spot instance termination")
    rig().settle().publish()
    cluster.request("DELETE", "/api/v1/namespaces/default/events")
    no_aws()
    entries = {each["node"]: each for each in cloudctl("history", "-o", "json").json["entries"]}
    assert {name: (each["action"], each["stateReason"].split(":")[0]) for name, each in entries.items()} == {
        "spot": ("delete", "Server.SpotInstanceTermination"),
        "ended": ("delete", "Client.UserInitiatedShutdown"),
        "stopped": ("taint", "Client.UserInitiatedShutdown"),
    }
    for command in (["history", "spot"], ["history", spot], ["explain", "spot"], ["explain", spot]):
        words = cloudctl(*command).words
        assert ("EC2: Server.SpotInstanceTermination" in words, "ended" in words) == (True, False)
    assert "has nothing about other" in cloudctl("history", "other").out


def test_a_retirement_is_in_the_history(rig, cloudctl, fleet):
    node = fleet.add(asked=True)
    poll(rig(config()), 3).publish()
    actions = [each["action"] for each in cloudctl("history", node.name, "-o", "json").json["entries"]]
    assert actions == ["retirement-started", "terminate", "retired"]


def test_a_pause_shows_in_plan_and_explain(rig, cloudctl, join):
    join("dead", state="terminated", ready="Unknown")
    join("new")
    tags = {"tagging": {"tags": {"a": "b"}}}
    leader = rig().publish().pause(reason="[bold]why\x1b[2J")
    words = cloudctl("plan", config=tags).words
    assert "Paused: deletions, retirements and removals, since 20" in words
    assert (
        "it is not deleted, since cloudctl is paused" in words,
        "Plan: 1 to tag;" in words,
        "[bold]why [2J" in words,
    ) == (True, True, True)
    assert "Guards that keep it paused:" in cloudctl("explain", "dead", config=tags).words
    leader.pause(all_=True)
    report = cloudctl("plan", "-o", "json", config=tags).json
    assert (report["changes"], report["paused"]["all"], report["paused"]["reason"]) == (
        [],
        True,
        "[bold]why [2J",
    )


def test_explain_without_aws_shows_what_the_cluster_knows_and_marks_the_rest(
    rig, cloudctl, ec2, join, no_aws
):
    join("a", ready="False", labels={"team": "web"})
    rig(config(scheduledEvents=True) | {"tagging": {"fromLabels": {"team": "Team"}}}).publish()
    no_aws()
    ec2.clear_calls()
    for options in (["--from-cluster"], []):
        result = cloudctl("explain", "a", *options)
        assert (result.status, ec2.calls) == (0, [])
        assert "Ready False since 20" in result.words
        for expected in (
            "KubeletNotReady",
            "Instance not asked",
            "no AWS credentials",
            "lifecycle: unknown: it depends on EC2",
        ):
            assert expected in result.words
        assert ("Team web ? label team" in result.words) == bool(options)


def test_explain_gives_ec2s_status_checks_if_it_may_read_them(cloudctl, ec2, join):
    _, instance = join("a", ready="Unknown")
    ec2.impaired[instance] = {"system"}
    assert "Checks system impaired, instance ok" in cloudctl("explain", "a").words
    ec2.faults.fail("DescribeInstanceStatus", "UnauthorizedOperation")
    result = cloudctl("explain", "a", "-o", "json")
    assert (result.status, result.json["statusChecks"]) == (0, None)


def test_explain_marks_what_was_about_an_earlier_node_of_the_name(rig, cloudctl, join):
    join("a", state="terminated", ready="Unknown")
    leader = rig().settle()
    join("a", state="stopped", ready="Unknown")
    leader.settle().publish()
    report = cloudctl("explain", "a", "-o", "json").json
    assert {each["reason"]: each["former"] for each in report["events"]} == {
        "DeletingNode": True,
        "NodeTainted": False,
    }
    assert [(each["action"], each["former"]) for each in report["history"]] == [
        ("delete", True),
        ("taint", False),
    ]
    assert "DeletingNode (cloudctl), of an earlier one with this name" in cloudctl("explain", "a").words


@pytest.mark.parametrize("command", [["check"], ["explain", "a"]])
def test_requests_that_have_no_effect_are_pointed_out(cloudctl, join, command):
    join("a", labels={"cloudctl/ignore": "true"})
    assert "none is known to have retirement on" in cloudctl("retire", "a").err
    words = cloudctl(*command, config={}).words
    assert "a has cloudctl/ignore as a label, which does nothing. It must be an annotation" in words
    assert "a is asked to retire, but retirement is off" in words
    assert "asked to retire, but" not in cloudctl(*command, config=config()).words


def test_retire_warns_only_if_no_daemon_would_act(rig, cloudctl, join):
    join("a")
    leader = rig(config()).publish()
    assert cloudctl("retire", "a").err == ""
    leader.pause()
    assert "is paused, so nothing happens" in cloudctl("retire", "a").err


def test_check_names_the_real_cause_when_no_node_is_ready(cloudctl, join):
    settings = {"clusterName": "c", "tagging": {"tags": {"a": "b"}}}
    assert "has no Node yet" in findings(cloudctl("check", "-o", "json", config=settings))["Nodes' instances"]
    join(ready="False")
    (finding,) = findings(cloudctl("check", "-o", "json", config=settings)).values()
    assert ("no selected Node is Ready yet" in finding, "providerID" in finding) == (True, False)


def test_check_says_that_initialization_needs_a_cluster_name(cloudctl, join):
    join()
    settings = {"initialization": {"enabled": True}}
    assert findings(cloudctl("check", "-o", "json", config=settings))["initialization"].startswith(
        "warning: with no cluster name"
    )
    name, _ = join(with_provider_id=False, taints=[UNINITIALIZED])
    assert (
        f"{name} is not, so it keeps its taint"
        in findings(cloudctl("check", "-o", "json", config=settings))["initialization"]
    )
    assert findings(cloudctl("check", "-o", "json", config=settings | {"clusterName": "c"})) == {}


@pytest.mark.parametrize("command", [["check"], ["plan"], ["explain", "a"], ["coverage"], ["iam-policy"]])
def test_the_three_ways_to_give_a_config_agree(rig, cloudctl, config_file, join, command):
    join("a", labels={"a": "", "team": "a"})
    settings = config(notReadyAfter="1h30m") | {
        "clusterName": "c",
        "tagging": RULES,
        "aws": {"region": "us-east-1"},
    }
    rig(settings).publish()
    values = ["--values", config_file({"config": settings | {"clusterName": "x"}}, "1.yaml")]
    values += ["--values", config_file({"config": {"clusterName": "c"}}, "2.yaml")]

    def result(*options, **given):
        report = cloudctl(*command, "-o", "json", *options, **given).json
        report["checks"] = report.get("checks", [None])[1:]  # the first names where the config came from
        return {key: value for key, value in report.items() if key not in ("time", "ageSeconds")}

    assert result(config=settings) == result("--from-cluster") == result(*values)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["plan", "--from-cluster"], 1, "no leader has published its config"),
        (["plan", "--from-cluster", "--config", "x"], 2, "only one of"),
        (["plan", "--name", "x"], 2, "--name goes with --from-cluster"),
        (["history"], 1, "no daemon keeps a history"),
        (["pause", "--for", "2"], 2, "has no unit"),
        (["pause", "--for", "0s"], 2, "must be over 0s"),
        (["pause", "--for", "9999h"], 2, "at most a year"),
    ],
)
def test_mistakes(cloudctl, arguments, status, message):
    result = cloudctl(*arguments)
    assert (result.status, message in " ".join(result.err.split())) == (status, True)


def test_status_of_a_mistyped_name_points_at_the_name(rig, cloudctl):
    rig({}).publish()
    result = cloudctl("status", "--name", "clodctl", "--exit-code")
    assert (result.status, "Check --name and --namespace" in result.words) == (3, True)
