import json

import pytest
from pydantic import ValidationError

from cloudctl.config.schema import Config

DEFAULTS = """
name: cloudctl
clusterName: ""
clusterNameFromInstance: false
nodeSelector: ""
nodeEventualConsistencyGracePeriod: 5m
aws: {region: "", accountId: "", roleArn: "", externalId: "", sourceArn: "", endpointUrl: "",
      serviceEndpoints: {ec2: "", sts: ""}, tagWritesPerSecond: 5, tagWriteBurst: 50}
tagging: {enabled: true, tags: {}, fromLabels: {}, fromAnnotations: {}, toLabels: {}, resources: [instance],
          untagOnNodeDelete: false, removeAll: false, adoptFrom: [], auditPeriod: 10m}
lifecycle: {enabled: true, monitorPeriod: 5s, confirmPeriod: 30s, maxMissingDeletions: 20%,
            outOfServiceTaint: false}
initialization: {enabled: false, nodeIPFamilies: [ipv4], refreshPeriod: 5m}
retirement: {enabled: false, scheduledEvents: false, notReadyAfter: null, pollPeriod: 15s, maxConcurrent: 1,
             drainTimeout: 15m, terminateTimeout: 10m}
leaderElection: {enabled: true, namespace: "", leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s}
metrics: {bindAddress: ":10268"}
log: {level: info, format: auto}
"""
RESERVED = [
    "aws:x",
    "AWS:x",
    "kubernetes.io/cluster/prod",
    "KubernetesCluster",
    "eks:nodegroup-name",
    "karpenter.sh/nodepool",
    "karpenter.k8s.aws/ec2nodeclass",
    "cloudctl:a:b",
]


def tagging(**keys):
    return json.dumps({"tagging": keys})


def test_published_names_and_defaults(load):
    assert load(DEFAULTS) == load() == Config()


def test_is_frozen():
    with pytest.raises(ValidationError, match="frozen"):
        Config().tagging.enabled = False


def test_selector_follows_its_text():
    config = Config.model_validate({"nodeSelector": "pool=web"})
    assert config.selector.matches({"pool": "web"})
    assert not config.model_copy(update={"node_selector": "pool=db"}).selector.matches({"pool": "web"})


@pytest.mark.parametrize(
    ("cap", "nodes", "limit"),
    [("20%", 0, 0), ("20%", 1, 1), ("20%", 11, 3), ("7%", 100, 7), ("0.5%", 400, 2), ("0%", 9, 0), (3, 9, 3)],
)
def test_missing_deletion_limit(cap, nodes, limit):
    config = Config.model_validate({"lifecycle": {"maxMissingDeletions": cap}})
    assert config.lifecycle.missing_deletion_limit(nodes) == limit


@pytest.mark.parametrize(
    ("address", "parts"),
    [(":10268", ("", 10268)), ("127.0.0.1:0", ("127.0.0.1", 0)), ("[::1]:9", ("::1", 9))],
)
def test_metrics_address(address, parts):
    metrics = Config.model_validate({"metrics": {"bindAddress": address}}).metrics
    assert (metrics.host, metrics.port) == parts


@pytest.mark.parametrize("key", RESERVED)
def test_reserved_keys_may_be_read_but_not_written(load, refusal, key):
    assert "reserved" in refusal(tagging(tags={key: "v"}))
    assert "reserved" in refusal(tagging(fromLabels={"a": key}))
    assert "reserved" in refusal(tagging(fromAnnotations={"a": key}))
    assert load(tagging(toLabels={key: "a"})).tagging.to_labels == {key: "a"}


@pytest.mark.parametrize(
    "label",
    [
        "node-role.kubernetes.io/etcd",
        "node-restriction.kubernetes.io/cloudctl-retire",
        "team.node-restriction.kubernetes.io/a",
        "k8s.io/cloud-provider-aws",
    ],
)
def test_protected_labels_may_be_read_but_not_written(load, refusal, label):
    assert refusal(tagging(toLabels={"T": label})).startswith("config.yaml:1: tagging.toLabels.T: ")
    assert load(tagging(fromLabels={label: "T"})).tagging.wanted_keys == {"T"}


@pytest.mark.parametrize("length", [1, 2, 7])
def test_a_loop_is_refused_and_a_chain_is_not(load, refusal, length):
    to_labels = {f"T{n}": f"l{n}" for n in range(length)}
    chain = {f"l{n}": f"T{n + 1}" for n in range(length)}
    assert load(tagging(toLabels=to_labels, fromLabels=chain)).tagging.from_labels == chain
    message = refusal(tagging(toLabels=to_labels, fromLabels=chain | {f"l{length - 1}": "T0"}))
    assert message.count("loops with fromLabels (tag T0 -> label l0 -> ") == 1


def test_room_is_kept_for_the_marker(load, refusal):
    tags = {f"k{n}": "" for n in range(49)}
    assert len(load(tagging(tags=tags, fromLabels={"a": "k0"})).tagging.wanted_keys) == 49
    assert "50 tag keys" in refusal(tagging(tags=tags, fromLabels={"a": "other"}))


@pytest.mark.parametrize(
    "text",
    [
        "nodeEventualConsistencyGracePeriod: 0s",
        "lifecycle: {confirmPeriod: 0s}",
        "lifecycle: {maxMissingDeletions: 0}",
        "{clusterName: prod, retirement: {enabled: true}}",
        "{clusterNameFromInstance: true, retirement: {enabled: true}}",
        "aws: {region: us-gov-west-1, roleArn: 'arn:aws-us-gov:iam::123456789012:role/a/b'}",
        "aws: {region: eusc-de-east-1, endpointUrl: 'http://[::1]:5000/'}",
        "tagging: {adoptFrom: [old, 'cloudctl:old:0123456789ab']}",
        tagging(tags={"k" * 127: "v" * 256}),
    ],
    ids=lambda text: text[:50],
)
def test_accepted_edges(load, text):
    assert load(text) != Config()


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ("name: My_App", "name", "DNS label"),
        ("name: cloud-controller-manager", "name", "belongs to cloud-provider-aws"),
        ("clusterName: kubernetes.io/cluster/prod", "clusterName", "Leave out"),
        ("nodeSelector: a in b", "nodeSelector", "not a requirement"),
        ("aws: {accountId: 12345678901}", "aws.accountId", "12 digits"),
        ("aws: {region: us-east-1a}", "aws.region", "not a region"),
        ("aws: {roleArn: cloudctl}", "aws.roleArn", "arn:aws:iam"),
        ("aws: {externalId: agreed}", "aws.externalId", "Set roleArn"),
        ("aws: {externalId: 'a b'}", "aws.externalId", "not an external ID"),
        ("tagging: {adoptFrom: ['cloudctl:old']}", "tagging.adoptFrom[0]", "nor a marker's key"),
        ("tagging: {adoptFrom: ['*']}", "tagging.adoptFrom[0]", "nor a marker's key"),
        ("aws: {endpointUrl: 'localhost:5000'}", "aws.endpointUrl", "not a URL"),
        ("aws: {serviceEndpoints: {ec2: 'http://a:b'}}", "aws.serviceEndpoints.ec2", "not a URL"),
        ("aws: {tagWritesPerSecond: 0}", "aws.tagWritesPerSecond", "more than 0"),
        ("aws: {tagWritesPerSecond: 1e999}", "aws.tagWritesPerSecond", "not a number"),
        ("aws: {tagWriteBurst: 1.5}", "aws.tagWriteBurst", "whole number"),
        ("tagging: {enabled: maybe}", "tagging.enabled", "true or false"),
        ("tagging: {resources: []}", "tagging.resources", "empty"),
        ("tagging: {resources: [instance, volumes]}", "tagging.resources[1]", "volume or networkInterface"),
        ("tagging: {auditPeriod: 0s}", "tagging.auditPeriod", "longer than 0s"),
        ("tagging: {tags: {' ': a}}", "tagging.tags.' '", "empty"),
        (tagging(tags={"a": "v" * 257}), "tagging.tags.a", "256"),
        (tagging(tags={"a": "two\nlines"}), "tagging.tags.a", "line break"),
        (tagging(fromLabels={"a": "k" * 128}), "tagging.fromLabels.a", "127"),
        (tagging(fromLabels={"a b": "T"}), "tagging.fromLabels.a b", "label key"),
        (tagging(fromAnnotations={"a b": "T"}), "tagging.fromAnnotations.a b", "annotation key"),
        (tagging(toLabels={"T": "a b"}), "tagging.toLabels.T", "label key"),
        (tagging(toLabels={"T": "a", "U": "a"}), "tagging.toLabels.U", "target of toLabels.T"),
        (tagging(fromLabels={"a": "T"}, fromAnnotations={"b": "T"}), "tagging.fromAnnotations.b", "target"),
        ("lifecycle: {maxMissingDeletions: 120%}", "lifecycle.maxMissingDeletions", "100%"),
        ("lifecycle: {maxMissingDeletions: 0.2}", "lifecycle.maxMissingDeletions", "20%"),
        ("lifecycle: {maxMissingDeletions: -1}", "lifecycle.maxMissingDeletions", "count"),
        ("initialization: {nodeIPFamilies: [ipv4, ipv4]}", "initialization.nodeIPFamilies", "twice"),
        ("retirement: {enabled: true}", "retirement.enabled", "Set clusterName"),
        ("retirement: {nodeSelector: 'a b'}", "retirement.nodeSelector", "not a requirement"),
        ("interruptions: {nodeSelector: 'a,'}", "interruptions.nodeSelector", "comma"),
        ("retirement: {maxConcurrent: 0}", "retirement.maxConcurrent", "at least 1"),
        ("retirement: {notReadyAfter: 0s}", "retirement.notReadyAfter", "longer than 0s"),
        ("leaderElection: {renewDeadline: 15s}", "leaderElection.renewDeadline", "raise leaseDuration"),
        ("leaderElection: {retryPeriod: 10s}", "leaderElection.retryPeriod", "raise renewDeadline"),
        ("metrics: {bindAddress: 10268}", "metrics.bindAddress", ":10268"),
        ("metrics: {bindAddress: ':65536'}", "metrics.bindAddress", "host and port"),
        ("log: {level: warn}", "log.level", "debug, info, warning or error"),
    ],
    ids=lambda text: text[:40],
)
def test_refused_with_key_and_cause(refusal, text, key, cause):
    message = refusal(text)
    assert message.startswith(f"config.yaml:1: {key}: ")
    assert cause in message
