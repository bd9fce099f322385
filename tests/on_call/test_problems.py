"""`status` says "well" only if cloudctl can do its job."""

import pytest

from cloudctl.kube.transport import Transport
from tests.on_call.support import OLD, problems

AN_INSTANCE = "i-0123456789abcdef0"
SKIPPED = {
    "k3s": ("k3s://a", {}, {}, "does not name an EC2 instance. A providerID cannot change"),
    "no providerID": ("", {}, {}, "has no providerID yet. Start the kubelets with"),
    "another region": (f"aws:///eu-west-1a/{AN_INSTANCE}", {}, {}, "is not in us-east-1. Set aws.region"),
    "a selector with a typo": (AN_INSTANCE, {}, {"nodeSelector": "pol=web"}, "Correct nodeSelector"),
    "ignored": (AN_INSTANCE, {"cloudctl/ignore": "true"}, {}, "kubectl annotate node NODE cloudctl/ignore-"),
}


@pytest.mark.parametrize(("provider_id", "annotations", "config", "said"), SKIPPED.values(), ids=SKIPPED)
def test_no_node_of_ours(rig, cloudctl, cluster, provider_id, annotations, config, said):
    for name in "ab":
        cluster.add_node(name, provider_id, annotations=annotations)
    leader = rig(config).settle().publish()
    assert cloudctl("status", "--exit-code").status == 3
    (problem,) = problems(cloudctl)
    assert problem.startswith("no Node is ours, so none is looked after. 2 of 2 are skipped like a: ")
    assert said in problem
    assert leader.metric("cloudctl_problems") == 1


def test_the_gauges_follow_the_nodes_and_end_with_the_term(rig, cloudctl, cluster, join):
    def gauges():
        counts = {state: leader.metric("cloudctl_nodes", state=state) for state in ("ours", "skipped")}
        return counts | {"problems": leader.metric("cloudctl_problems")}

    cluster.add_node("a", "k3s://a")
    leader = rig().settle().publish()
    assert gauges() == {"ours": 0, "skipped": 1, "problems": 1}
    join("b"), join("c")
    leader.settle().publish()
    assert gauges() == {"ours": 2, "skipped": 1, "problems": 0}
    assert problems(cloudctl) == []
    leader.term.publisher.step(stopped=True)
    assert gauges() == {"ours": 0, "skipped": 0, "problems": 0}


def test_an_installation_for_volumes_alone_needs_no_node(rig, cloudctl, cluster):
    cluster.add_node("a", "k3s://a")
    off = {"enabled": False}
    rig({"tagging": off, "lifecycle": off, "volumeTagging": {"enabled": True}}).settle().publish()
    assert problems(cloudctl) == []


def test_lifecycle_on_eks(rig, cloudctl, join, monkeypatch):
    def get(transport, path, *more, **options):
        is_version = path == "/version"
        return (
            b'{"gitVersion": "v1.34.3-eks-113cf36"}'
            if is_version
            else real(transport, path, *more, **options)
        )

    real = Transport.get
    monkeypatch.setattr(Transport, "get", get)
    join()
    leader = rig().settle().publish()
    (problem,) = problems(cloudctl)
    assert "this is EKS" in problem
    assert "values-eks.yaml" in problem
    leader.reload({"lifecycle": {"enabled": False}})
    leader.settle().publish()
    assert problems(cloudctl) == []


def test_what_lifecycle_said_before_it_was_switched_off_does_not_come_back(rig, cloudctl, cluster, ec2, join):
    join("ready")
    join("held", state="expired", ready="False")
    leader = rig(OLD).settle()
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    leader.run_for(60).publish()
    assert cloudctl("status", "-o", "json").json["heldCount"] == 1
    assert "keeps failing for held" in problems(cloudctl)[0]
    leader.reload(OLD | {"lifecycle": {"enabled": False}})
    ec2.faults.clear()
    cluster.delete_node("held")
    leader.settle().reload(OLD)
    leader.publish()
    assert cloudctl("status", "-o", "json").json["heldCount"] == 0
    assert problems(cloudctl) == []
