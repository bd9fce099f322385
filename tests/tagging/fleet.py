"""What the tagging tests share."""

from cloudctl.model.node import Node

TEAM = {"team": "core"}
ALL_KINDS = ["instance", "volume", "networkInterface"]
GRACE = 300.0
TEAMS = {
    "payments": {"Cost centre": "0041", "Owner": "{zone}"},
    "Search": {"Cost centre": "0042"},
    "shared": {"Cost centre": "0001"},
}


def config(top=None, **tagging):
    return {"lifecycle": {"enabled": False}, "tagging": {"tags": TEAM, **tagging}, **(top or {})}


def cost_center(**changes):
    lookup = {"table": "teams", "column": "Cost centre"}
    return {"from": "{label:team}", "lookup": lookup, "default": "9999", **changes}


def billing(**changes):
    """A config that looks CostCenter up by the label `team`."""
    rule = {"tags": {"CostCenter": cost_center(**changes)}}
    return config({"tables": {"teams": TEAMS}}, tags={}, rules=[rule])


def dropped(leader):
    return leader.metric(
        "cloudctl_work_items_dropped_total", controller="tagging", reason="instance_not_found"
    )


def complaints(logs):
    return [entry for entry in logs if entry["log_level"] in ("warning", "error")]


def work_off(leader):
    """Like `settle`, but leaves the cache alone."""
    for _ in range(200):
        if not leader.work():
            return
    raise AssertionError("the controller is in a hot loop")


class Fleet:
    """Instances with Nodes. A Node is named after its instance."""

    def __init__(self, cluster, ec2):
        self.cluster = cluster
        self.ec2 = ec2

    def join(self, instance, **node):
        self.cluster.add_node(instance, self.ec2.provider_id(instance), **node)
        return instance

    def one(self, labels=None, annotations=None, **launch):
        return self.join(self.ec2.launch(**launch)[0], labels=labels, annotations=annotations)

    def many(self, count, **launch):
        return [self.join(each) for each in self.ec2.launch(count, **launch)]

    def cache(self, leader, instances):
        """Old Nodes that only the leader's cache holds, until its next `sync`."""
        for each in instances:
            leader.nodes.put(Node(each, uid=each, provider_id=self.ec2.provider_id(each)))

    def label(self, name, **labels):
        self.cluster.patch_node(name, {"metadata": {"labels": labels}})

    def labels(self, name):
        return self.cluster.node(name)["metadata"].get("labels", {})

    def tags(self, resource):
        """Without ownership markers."""
        return {
            key: value for key, value in self.ec2.tags(resource).items() if not key.startswith("cloudctl:")
        }

    def tagged(self, resources):
        return [each for each in resources if self.tags(each) == TEAM]

    def parts(self, instance):
        described = self.ec2.describe(instance)
        return [instance, *described["volumes"], *described["interfaces"]]

    def events(self, name):
        return [(event["reason"], event["message"]) for event in self.cluster.events(name)]
