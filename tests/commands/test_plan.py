import random
import time

import pytest

from cloudctl.model.node import RETIRE_LABEL
from cloudctl.sandbox.daemon_process import wait_for
from tests.retirement.fleet import EXCLUSION

UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}
SHUTDOWN = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
OLD = {"nodeEventualConsistencyGracePeriod": "0s"}
TAGS = {"tagging": {"tags": {"team": "core"}}}
EVERYTHING = {
    **OLD,
    "clusterName": "c",
    "tagging": {"tags": {"team": "core"}, "toLabels": {"Name": "name"}, "resources": ["instance", "volume"]},
    "lifecycle": {"confirmPeriod": "0s", "monitorPeriod": "200ms"},
    "initialization": {"enabled": True},
    "retirement": {"enabled": True, "pollPeriod": "200ms"},
}


def test_shows_a_diff_with_reasons_and_a_summary(cloudctl, cluster, join):
    join("new")
    join("drifted", tags={"team": "[red]x\x7f"})
    join("dead", state="terminated", ready="Unknown")
    join("gone", state="expired", ready="Unknown")
    cluster.add_node("fargate", "aws:///us-east-1a/abc/fargate-ip-10-0-1-5.ec2.internal")
    result = cloudctl("plan", config=OLD | TAGS)
    for expected in (
        "tagging: new + instance tag team = 'core'",
        r"tagging: drifted ~ instance tag team = '[red]x\x7f' -> 'core'",
        "lifecycle: dead - Node # the Node is not Ready, and its instance is terminated",
        "the daemon first waits for that to last 30s (confirmPeriod)",
        "lifecycle: fargate # the Node is a Fargate pod",
        "Plan: 2 to tag, 2 to delete; 4 skipped.",
    ):
        assert expected in result.words
    assert (result.status, result.err) == (0, "")
    assert max(map(len, result.out.splitlines())) <= 80


def test_json_and_the_exit_code(cloudctl, cluster, join):
    _, instance = join("a")
    cluster.add_node("b")
    result = cloudctl("plan", "-o", "json", "--exit-code", config={**TAGS, "lifecycle": {"enabled": False}})
    (change,) = result.json["changes"]
    assert result.status == 3
    assert (
        change.items()
        >= {"node": "a", "controller": "tagging", "action": "tag", "resourceId": instance}.items()
    )
    assert change["set"] == {"team": "core"}
    assert result.json["skipped"] == [
        {"node": "b", "controller": "tagging", "reason": "the Node has no providerID yet"}
    ]
    assert cloudctl("plan", "--exit-code", config={}).status == 0


def test_a_large_fleet_is_grouped_even_when_each_value_differs(cloudctl, join):
    for number in range(60):
        join(f"n{number:02}", labels={"host": f"h{number}"})
    result = cloudctl("plan", config={"tagging": {"fromLabels": {"host": "Host"}}})
    assert "tagging: n00, n01, n02 and 57 more + instance tag Host = ..." in result.words
    assert len(result.out.splitlines()) < 10


@pytest.mark.parametrize("action", ["*", "DescribeInstances"])
def test_a_plan_that_ec2_left_incomplete_is_a_failure_and_not_a_clean_bill(cloudctl, ec2, join, action):
    join()
    ec2.faults.fail(action, "UnauthorizedOperation")
    result = cloudctl("plan", "--exit-code", config=TAGS)
    assert result.status == 1
    assert "UnauthorizedOperation" in result.err


def observe(cluster, ec2, resources):
    """Whatever a controller could change, in a shape that a plan's entries can be applied to."""
    nodes = {
        node["metadata"]["name"]: {
            "labels": node["metadata"].get("labels", {}),
            "taints": {taint["key"] for taint in node["spec"].get("taints", [])},
            "providerID": node["spec"].get("providerID", ""),
            "addresses": node["status"].get("addresses", []),
            "cordoned": node["spec"].get("unschedulable", False),
        }
        for node in cluster.nodes()
    }
    tags = {
        each: {k: v for k, v in ec2.tags(each).items() if not k.startswith("cloudctl:")} for each in resources
    }
    return nodes, tags


def apply(changes, nodes, tags):
    for change in sorted(changes, key=lambda each: each["action"] == "delete"):
        action, node = change["action"], nodes.get(change["node"])
        if action in ("tag", "untag"):
            after = tags[change["resourceId"]] | change["set"]
            tags[change["resourceId"]] = {k: v for k, v in after.items() if k not in change["remove"]}
        elif action == "delete":
            del nodes[change["node"]]
        elif action == "taint":
            node["taints"].add(SHUTDOWN["key"])
        elif action == "untaint":
            node["taints"].remove(SHUTDOWN["key"])
        elif action == "begin":
            node["cordoned"] = True
            node["labels"] |= {EXCLUSION: "true"}
        elif action != "report":
            node["labels"] = {
                k: v for k, v in (node["labels"] | change.get("labels", {})).items() if v is not None
            }
            node.update((field, change[field]) for field in ("addresses", "providerID") if field in change)
            if action == "initialize":
                node["taints"].remove(UNINITIALIZED["key"])
    return nodes, tags


def random_config(chance):
    def some(mapping):
        return {key: value for key, value in mapping.items() if chance.random() < 0.6}

    return {
        **OLD,
        "clusterName": "c",
        "nodeSelector": chance.choice(["", "", "team!=b"]),
        "tagging": {
            "tags": {"base": "1", **some({"env": chance.choice("xy"), "Team": "none"})},
            "fromLabels": some({"team": "Team", "topology.kubernetes.io/zone": "Zone"}),
            "toLabels": some({"Name": "name", "env": "env"}),
            "resources": chance.sample(["instance", "volume", "networkInterface"], chance.randint(1, 3)),
            "untagOnNodeDelete": chance.random() < 0.5,
        },
        "lifecycle": {"confirmPeriod": "0s", "maxMissingDeletions": chance.choice([0, 1, "100%"])},
    }


@pytest.mark.parametrize("seed", range(12))
def test_what_plan_lists_is_what_the_daemon_then_does(seed, cloudctl, rig, cluster, ec2, join):
    chance = random.Random(seed)

    def add(**options):
        tags = {key: chance.choice("xy") for key in ("Name", "env") if chance.random() < 0.4}
        return join(
            tags=tags, labels={"team": chance.choice("ab")} if chance.random() < 0.7 else {}, **options
        )

    # An earlier config leaves tags and markers behind, and then the cluster moves on.
    fleet = dict(add() for _ in range(10))
    rig(random_config(chance)).settle()
    for name, instance in fleet.items():
        fate = chance.choice(
            ["none", "none", "deleted", "stopped", "terminated", "expired", "ignored", "back", "retire"]
        )
        if fate == "deleted":
            cluster.delete_node(name)
        elif fate == "ignored":
            cluster.patch_node(name, {"metadata": {"annotations": {"cloudctl/ignore": "true"}}})
        elif fate == "back":
            cluster.patch_node(name, {"spec": {"taints": [SHUTDOWN]}})
        elif fate == "retire":
            cluster.patch_node(name, {"metadata": {"labels": {RETIRE_LABEL: "true"}}})
        elif fate != "none":
            ec2.expire(instance) if fate == "expired" else ec2.set_state(instance, fate)
            cluster.set_ready(name, "Unknown")
        if fate == "expired":
            fleet[name] = None
    fleet |= (add(taints=[UNINITIALIZED], with_provider_id=chance.random() < 0.5) for _ in range(2))
    described = [ec2.describe(each) for each in fleet.values() if each]
    resources = [each for one in described for each in (one["id"], *one["volumes"], *one["interfaces"])]
    # The plan lists a retirement's next step, and the delay keeps the daemon from going further.
    retirement = {"enabled": True, "loadBalancerDelay": "1h"}
    config = random_config(chance) | {"initialization": {"enabled": True}, "retirement": retirement}

    changes = cloudctl("plan", "-o", "json", config=config).json["changes"]
    assert changes
    expected = apply(changes, *observe(cluster, ec2, resources))
    # Two controllers that write one Node conflict, and the loser plans again after a backoff.
    rig(config).run_for(4, step=0.5).audit()
    assert observe(cluster, ec2, resources) == expected

    # A retirement goes on by steps, and a new process has its own cap; all else is finished.
    left = cloudctl("plan", "-o", "json", config=config).json["changes"]
    capped = config["lifecycle"]["maxMissingDeletions"] == 1
    assert [
        each
        for each in left
        if each["controller"] != "retirement" and not (capped and each["action"] == "delete")
    ] == []


def test_the_commands_and_the_dry_run_send_no_write(cloudctl, daemon, control_plane, cluster, ec2, join):
    name, _ = join(tags={"Name": "web"}, labels={RETIRE_LABEL: "true"})
    join(taints=[UNINITIALIZED, SHUTDOWN])
    join(state="terminated", ready="Unknown")
    join(state="stopped", ready="Unknown")
    join(state="expired", ready="False")
    since, before = time.time(), cluster.nodes()
    for command in (["plan"], ["explain", name], ["coverage"], ["check"], ["iam-policy"]):
        assert cloudctl(*command, config=EVERYTHING).status == 0

    process = daemon(EVERYTHING, "--dry-run")
    actions = {"tag", "label", "initialize", "refresh", "delete", "taint", "untaint", "begin"}
    wait_for(
        lambda: {each["action"] for each in process.logs("dry run: would change")} == actions, "every action"
    )
    wait_for(lambda: process.metric("workqueue_adds_total", name="lifecycle") > 15, "several more rounds")
    said = [
        (each["node"], each["action"], str(each["diff"])) for each in process.logs("dry run: would change")
    ]
    assert len(said) == len(set(said))
    assert process.metric("cloudctl_node_deletions_held") == 1
    assert process.terminate() == 0

    requests = [each for each in control_plane.requests("cloudctl") if each.received >= since]
    # An access review is a POST that stores nothing.
    real = [each for each in requests if each.resource != "selfsubjectaccessreviews" and not each.is_dry_run]
    assert {each.verb for each in real} == {"get", "list", "watch"}
    assert cluster.request("GET", "/api/v1/configmaps?labelSelector=cloudctl/state")["items"] == []
    assert (ec2.writes(), cluster.nodes(), cluster.events()) == ([], before, [])
