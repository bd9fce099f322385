"""Nodes with their instances, pods and budgets. It plays the kubelets and the disruption controller."""

import json
from contextlib import suppress

from cloudctl.sandbox.cluster import STRATEGIC_MERGE_PATCH, ClusterError

LABEL = "node-restriction.kubernetes.io/cloudctl-retire"
RECORD = "cloudctl/retirement"
ADDED = "cloudctl/added"
CLUSTER_TAG = "kubernetes.io/cluster/prod"
GROUP_TAG = "aws:autoscaling:groupName"
EXCLUSION = "node.kubernetes.io/exclude-from-external-load-balancers"
POLL = 15

_ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
_PODS = "/api/v1/namespaces/default/pods"
_BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def config(**retirement):
    return {"clusterName": "prod", "retirement": {"enabled": True, "replacementReadyFor": "0s", **retirement}}


def condition_of(node, kind="Retiring"):
    return next((each for each in node["status"].get("conditions", ()) if each["type"] == kind), {})


class Fleet:
    def __init__(self, cluster, ec2):
        self.cluster, self.ec2 = cluster, ec2
        with suppress(ClusterError):  # an earlier test made it
            account = {"metadata": {"name": "default"}}
            cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", account)

    def add(self, asked=False, name=None, tags=None, labels=None, **options):
        (instance,) = self.ec2.launch(tags={CLUSTER_TAG: "owned"} if tags is None else tags)
        if tags and GROUP_TAG in tags:
            self.ec2.autoscaling.add_member(instance, tags[GROUP_TAG])
            self.ec2.autoscaling.groups[tags[GROUP_TAG]].transition_time = 0
        member = Member(self, name or self.ec2.describe(instance)["private_dns_name"], instance)
        labels = (labels or {}) | ({LABEL: "true"} if asked else {})
        self.cluster.add_node(member.name, self.ec2.provider_id(instance), labels=labels, **options)
        return member

    def add_budget(self, name="web"):
        """It covers every pod, and allows no disruption yet."""
        spec = {"minAvailable": 1, "selector": {}}
        self.cluster.request("POST", _BUDGETS, {"metadata": {"name": name}, "spec": spec})
        self.allow(0, name)

    def allow(self, disruptions, name="web"):
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": disruptions,
            "currentHealthy": 1 + disruptions,
            "desiredHealthy": 1,
            "expectedPods": 1 + disruptions,
        }
        self.cluster.request("PATCH", f"{_BUDGETS}/{name}/status", {"status": status})

    def add_claim(self, name, **volume):
        """A claim, and its PersistentVolume `pv-NAME`. Returns the volume for a pod's spec."""
        size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
        source = volume or {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": f"vol-{name}"}}
        spec = {"capacity": size, **modes, **source}
        self.cluster.request(
            "POST", "/api/v1/persistentvolumes", {"metadata": {"name": f"pv-{name}"}, "spec": spec}
        )
        spec = {"volumeName": f"pv-{name}", "resources": {"requests": size}, **modes}
        claims = "/api/v1/namespaces/default/persistentvolumeclaims"
        self.cluster.request("POST", claims, {"metadata": {"name": name}, "spec": spec})
        return {"name": name, "persistentVolumeClaim": {"claimName": name}}

    def evicted(self):
        pods = self.cluster.request("GET", _PODS)["items"]
        return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}

    def stop_evicted_pods(self):
        for name in self.evicted():
            self.cluster.request("DELETE", f"{_PODS}/{name}?gracePeriodSeconds=0")


class Member:
    def __init__(self, fleet, name, instance):
        self._cluster, self._ec2 = fleet.cluster, fleet.ec2
        self.name, self.instance = name, instance

    @property
    def node(self):
        return self._cluster.node(self.name)

    @property
    def reason(self):
        return condition_of(self.node).get("reason")

    @property
    def message(self):
        return condition_of(self.node)["message"]

    @property
    def annotations(self):
        return self.node["metadata"].get("annotations", {})

    @property
    def asked(self):
        return LABEL in self.node["metadata"].get("labels", {})

    @property
    def record(self):
        return json.loads(self.annotations.get(RECORD, "null"))

    @property
    def cordoned(self):
        return self.node["spec"].get("unschedulable", False)

    @property
    def excluded(self):
        return EXCLUSION in self.node["metadata"].get("labels", {})

    @property
    def version(self):
        return self.node["metadata"]["resourceVersion"]

    @property
    def state(self):
        return self._ec2.state(self.instance)

    @property
    def terminate_calls(self):
        calls = (call for call in self._ec2.calls if call.action == "TerminateInstances")
        return sum(self.instance in call.resource_ids for call in calls)

    @property
    def untouched(self):
        return not (self.reason or self.cordoned or self.excluded or self.annotations or self.terminate_calls)

    @property
    def events(self):
        events = self._cluster.events(self.name)
        return [e["reason"] for e in sorted(events, key=lambda e: int(e["metadata"]["resourceVersion"]))]

    def ask(self, value="true"):
        self._cluster.patch_node(self.name, {"metadata": {"labels": {LABEL: value}}})

    def withdraw(self):
        self.ask(None)

    def annotate(self, key, value):
        self._cluster.patch_node(self.name, {"metadata": {"annotations": {key: value}}})

    def cordon(self, value=True):
        self._cluster.patch_node(self.name, {"spec": {"unschedulable": value}})

    def write_record(self, step, deadline="2999-01-01T00:00:00Z", **fields):
        record = {"version": 1, "instanceId": self.instance, "step": step}
        times = {"startedAt": "2020-01-01T00:00:00Z", "deadline": deadline}
        self.annotate(RECORD, json.dumps(record | times | fields))

    def write_condition(self, reason, message="edited", kind="Retiring"):
        condition = {"type": kind, "status": "True", "reason": reason, "message": message}
        path = f"/api/v1/nodes/{self.name}/status"
        self._cluster.request("PATCH", path, {"status": {"conditions": [condition]}}, STRATEGIC_MERGE_PATCH)

    def attach(self, volume):
        """The VolumeAttachment of a PersistentVolume."""
        spec = {
            "attacher": "ebs.csi.aws.com",
            "nodeName": self.name,
            "source": {"persistentVolumeName": volume},
        }
        self._cluster.request(
            "POST", _ATTACHMENTS, {"metadata": {"name": self._attachment(volume)}, "spec": spec}
        )

    def detach(self, volume):
        self._cluster.request("DELETE", f"{_ATTACHMENTS}/{self._attachment(volume)}")

    def _attachment(self, volume):
        return f"{volume}-on-{self.instance}"

    def add_pod(
        self, name, owner="ReplicaSet", phase="Running", annotations=None, volumes=(), labels=None, **spec
    ):
        reference = {"apiVersion": "apps/v1", "kind": owner, "name": "owner", "uid": "1", "controller": True}
        owners = [reference] if owner else []
        pod = {
            "metadata": {
                "name": name,
                "labels": labels,
                "annotations": annotations,
                "ownerReferences": owners,
            },
            "spec": {
                "nodeName": self.name,
                "automountServiceAccountToken": False,
                "containers": [{"name": "main", "image": "none"}],
                "volumes": list(volumes),
                **spec,
            },
        }
        self._cluster.request("POST", _PODS, pod)
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        if phase:
            self._cluster.request("PATCH", f"{_PODS}/{name}/status", {"status": status})


def poll(leader, times=1):
    return leader.run_for(POLL * times, step=POLL)
