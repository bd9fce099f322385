import csv
import io

import pytest

OLD = {"nodeEventualConsistencyGracePeriod": "0s"}
TAGGING = {"tags": {"env": "prod", "Team": "none"}, "fromLabels": {"team": "Team"}}


def test_explain_gives_each_tag_with_its_source_and_owner(cloudctl, rig, cluster, join):
    _, instance = join("a", tags={"env": "prod"}, labels={"team": "old"})
    rig({"tagging": TAGGING}).settle()
    cluster.patch_node("a", {"metadata": {"labels": {"team": "new"}}})
    words = cloudctl("explain", "a", config={"tagging": TAGGING}).words
    for expected in (
        "within the grace period of 5m",
        "Instance running, m5.large, us-east-1a",
        "Team new old label team, ours",
        "env prod prod tags, not ours",
        "tagging: tag: the config asks for these tags ~ instance tag Team = 'old' -> 'new'",
        "lifecycle: no change: the Node is Ready",
    ):
        assert expected in words
    report = cloudctl("explain", "a", "-o", "json", config={"tagging": TAGGING}).json
    assert (report["instance"]["id"], report["young"], report["guards"]) == (instance, True, [])


def test_explain_lists_every_guard_that_holds_a_node(cloudctl, join):
    join("a", state="expired", ready="False", labels={"node-role.kubernetes.io/control-plane": ""})
    config = {"lifecycle": {"maxMissingDeletions": 0}}
    guards = [each["guard"] for each in cloudctl("explain", "a", "-o", "json", config=config).json["guards"]]
    assert guards == ["grace_period", "kubelet_reporting", "control_plane", "no_ready_nodes", "cap"]
    assert "Guards that keep it grace_period:" in cloudctl("explain", "a", config=config).words


def test_explain_counts_the_other_nodes_against_the_cap(cloudctl, join):
    join("ready")
    for name in "ab":
        join(name, state="expired", ready="Unknown")
    config = {**OLD, "lifecycle": {"maxMissingDeletions": 1}}
    assert "lifecycle: delete:" in cloudctl("explain", "a", config=config).words
    assert "cap: EC2 does not know the instance" in cloudctl("explain", "b", config=config).words


def test_explain_says_why_a_node_is_gone_without_asking_aws(cloudctl, rig, ec2, join):
    _, instance = join("dead", state="terminated", ready="Unknown")
    join("alive")
    rig().settle()
    ec2.clear_calls()
    result = cloudctl("explain", "dead")
    assert (result.status, ec2.calls) == (0, [])
    assert "Node dead is gone" in result.words
    assert (
        f"DeletingNode (cloudctl) {instance}: the Node is not Ready, and its instance is terminated"
        in result.words
    )
    for name, hint in (
        ("alve", "Did you mean alive?"),
        ("a,reason=x\\", "there is no Node"),
        ("", "there is no Node"),
    ):
        result = cloudctl("explain", name)
        assert result.status == 1
        assert hint in result.err


def test_an_event_cannot_write_to_the_terminal(cloudctl, cluster):
    event = {
        "metadata": {"name": "e"},
        "involvedObject": {"kind": "Node", "name": "a"},
        "message": "\x1b[2J[/x]\n",
    }
    cluster.request("POST", "/api/v1/namespaces/default/events", event)
    assert r"\x1b[2J[/x]\n" in cloudctl("explain", "a").out


def test_coverage_counts_each_key_on_each_kind(cloudctl, cluster, ec2, join):
    instances = [
        join(name, tags=tags)[1] for name, tags in (("a", {"env": "prod"}), ("b", {"env": "dev"}), ("c", {}))
    ]
    ec2.set_tags(ec2.describe(instances[0])["volumes"][0], {"env": "prod"})
    ec2.attach_volume(instances[0], delete_on_termination=False)
    cluster.add_node("k3s", "k3s://k3s")
    config = {"tagging": {"tags": {"env": "prod"}, "resources": ["instance", "volume", "networkInterface"]}}
    words = cloudctl("coverage", config=config).words
    assert "instance env 33.3% 1 1 1 volume env 33.3% 1 0 2 networkInterface env 0% 0 0 3" in words
    assert f"b {instances[1]} env (differs)" in words
    assert "Not counted: 1 Node" in words
    report = cloudctl("coverage", "-o", "json", config=config).json
    assert (len(report["gaps"]), report["notCounted"][0]["node"]) == (7, "k3s")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@x", "'@x"),
        (" =1", "' =1"),
        ('a,"b";=1', 'a,"b";=1'),
    ],
)
def test_in_csv_a_value_stays_text(cloudctl, join, value, cell):
    _, instance = join("a", tags={value: "=2"})
    result = cloudctl("coverage", "-o", "csv", config={"tagging": {"tags": {value.strip(): value}}})
    (row,) = csv.DictReader(io.StringIO(result.out))
    assert (row["node"], row["resource"], row["wanted"]) == ("a", instance, cell)
    assert not any(each.startswith(tuple("=+-@")) for each in row.values())


def test_coverage_does_not_pass_off_an_outage_or_an_empty_config_as_a_result(cloudctl, ec2, join):
    join()
    assert cloudctl("coverage", config={}).status == 2
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    result = cloudctl("coverage", config={"tagging": TAGGING})
    assert result.status == 1
    assert "incomplete" in result.err


def test_explain_takes_kubectls_name_and_knows_an_instances_node(cloudctl, join):
    _, instance = join("a")
    assert cloudctl("explain", "node/a", "-o", "json").json["node"] == "a"
    assert cloudctl("explain", instance, "-o", "json").json["node"] == "a"


def test_explain_gives_one_heading_for_all_of_a_nodes_resources(cloudctl, join):
    join("a")
    config = {"tagging": {"tags": {"env": "prod"}, "resources": ["instance", "volume"]}}
    words = cloudctl("explain", "a", config=config).words
    assert "these tags + instance tag env = 'prod' + volume tag env = 'prod' lifecycle:" in words


def test_what_could_not_be_read_is_not_shown_as_absent_or_as_no_change(cloudctl, ec2, join):
    join("a")
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    words = cloudctl("explain", "a", config={"tagging": TAGGING}).words
    assert "env prod ? tags" in words
    assert "tagging: unknown:" in words
    assert "Incomplete plan:" in cloudctl("plan", config={"tagging": TAGGING}).words


def test_coverage_says_when_it_leaves_reasons_out(cloudctl, cluster):
    for name in "abcdef":
        cluster.add_node(name, f"k3s://{name}")
    words = cloudctl("coverage", config={"tagging": TAGGING}).words
    not_counted = words.partition(" Left out, which")[0]
    assert (words.count("1 Node: providerID"), not_counted.endswith("-o json lists them all")) == (5, True)


def test_explain_says_when_a_ready_node_names_a_terminated_instance(cloudctl, join):
    reused, instance = join(state="terminated")
    dead, _ = join(state="terminated", ready="Unknown")
    warning = f"Warning the Node is Ready, but its instance {instance} is terminated."
    assert warning in cloudctl("explain", reused, config={}).words
    assert cloudctl("explain", dead, "-o", "json", config={}).json["warnings"] == []
