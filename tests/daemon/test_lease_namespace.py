"""The pod runs in one cluster, and its kubeconfig may name another."""

import pytest

from cloudctl.sandbox.daemon_process import wait_for
from tests.commands.conftest import cloudctl, config_file  # noqa: F401

IN_A_POD = {"POD_NAMESPACE": "hosting"}
REFUSAL = "leaderElection.namespace must be set, since this pod is in hosting and uses a kubeconfig"


def leases(cluster):
    found = cluster.request("GET", "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name=hosted")
    return [each["metadata"]["namespace"] for each in found["items"]]


def test_with_a_kubeconfig_outside_kube_system_it_refuses_to_guess(cluster, daemon):
    process = daemon({"name": "hosted"}, environment=IN_A_POD)
    wait_for(lambda: not process.running or leases(cluster), "either outcome")
    assert leases(cluster) == []
    assert process.wait() == 2
    assert REFUSAL in process.output()


def test_check_says_so_too(cloudctl, monkeypatch):  # noqa: F811
    monkeypatch.setenv("POD_NAMESPACE", "hosting")
    result = cloudctl("check", config={})
    assert result.status == 1
    assert REFUSAL in result.words


@pytest.mark.parametrize(
    ("election", "place"),
    [
        pytest.param({"namespace": "default"}, "default", id="the key is set"),
        pytest.param({"enabled": False}, "hosting", id="with no election there is nobody to disagree with"),
    ],
)
def test_check_looks_where_the_daemon_would(cloudctl, identity, monkeypatch, election, place):  # noqa: F811
    monkeypatch.setenv("POD_NAMESPACE", "hosting")
    monkeypatch.setenv("KUBECONFIG", str(identity([])))
    words = cloudctl("check", config={"leaderElection": election}).words
    assert f"get configmaps cloudctl.pause in {place}: denied" in words


def test_a_namespace_in_the_config_is_never_replaced(cluster, daemon):
    process = daemon({"name": "hosted", "leaderElection": {"namespace": "absent"}}, environment=IN_A_POD)
    wait_for(lambda: "absent" in process.get("/readyz")[1], "the missing namespace to be named")
    assert leases(cluster) == []
