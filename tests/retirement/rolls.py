"""What the tests of rolls and repairs share."""

import time

from cloudctl.controllers.retirement.waits import WAITS, Waits
from tests.retirement.fleet import CLUSTER_TAG, GROUP_TAG

NODEGROUP = "eks.amazonaws.com/nodegroup"
CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}
STATE = "/api/v1/namespaces/kube-system/configmaps/cloudctl.state"


def in_pool(name):
    return {"labels": {NODEGROUP: name}}


def in_group(name):
    return {"tags": {CLUSTER_TAG: "owned", GROUP_TAG: name}}


def ended(nodes):
    return [node for node in nodes if node.terminate_calls]


def awaited(leader):
    """The Nodes whose slots wait for a replacement."""
    return sorted(each.node for each in (leader.documents.read(WAITS) or Waits()).waits)


def status(leader, cloudctl):
    leader.publish()
    report = cloudctl("status", "-o", "json").json
    return {each["node"]: each["reason"] for each in report["retiring"]}, "\n".join(report["problems"])


def window_in(hours, lasting=1):
    start, end = (time.gmtime(time.time() + 3600 * each) for each in (hours, hours + lasting))
    return [{"start": time.strftime("%H:%M", start), "end": time.strftime("%H:%M", end)}]


def store_waits(cluster, text):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {WAITS.key: text}}
    body["metadata"] = {"name": "cloudctl.state", "labels": {"cloudctl/state": "state"}}
    path = f"{STATE}?fieldManager=test&force=true"
    cluster.request("PATCH", path, body, "application/apply-patch+yaml")


def stored_waits(cluster):
    return cluster.request("GET", STATE)["data"][WAITS.key]
