"""The daemon as a process, started by upstream's flags alone, on an instance of the cluster."""

import random

import pytest

from cloudctl.sandbox.daemon_process import DaemonProcess, wait_for
from tests.config.test_upstream_flags import HELM_CHART, KOPS, KOPS_CONF
from tests.initialization.support import CLUSTER_TAG, addresses, labels, waiting
from tests.support.metadata import MetadataServer


@pytest.mark.parametrize(
    ("flags", "own_tags", "first_family"),
    [
        pytest.param(HELM_CHART, {"KubernetesCluster": "prod"}, "ipv4", id="helm"),
        pytest.param(KOPS, CLUSTER_TAG | {"KubernetesCluster": "older"}, "ipv6", id="kops"),
    ],
)
def test_region_and_cluster_come_from_its_own_instance(
    control_plane, cluster, ec2, register, tmp_path, monkeypatch, flags, own_tags, first_family
):
    (own,) = ec2.launch(tags=own_tags)
    (instance,) = ec2.launch(tags=CLUSTER_TAG, ipv6=True)
    facts = ec2.describe(instance)
    name = facts["private_dns_name"]
    register(name)
    (tmp_path / "cloud.conf").write_text(KOPS_CONF)
    monkeypatch.chdir(tmp_path)
    # No flag chooses the port, so each run takes a loopback address of its own.
    address = "127." + ".".join(map(str, random.SystemRandom().sample(range(1, 255), 3)))
    left_out = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED")

    with MetadataServer(own, f"{ec2.region}a", ec2.region) as metadata:
        environment = {key: value for key, value in ec2.environment().items() if key not in left_out} | {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url,
            "KUBECONFIG": str(control_plane.daemon_kubeconfig),
        }
        with DaemonProcess([*flags, f"--bind-address={address}"], environment, tmp_path / "log") as process:
            assert process.wait_for_log("using AWS")["region"] == ec2.region
            assert process.wait_for_log("leading")["clusterName"] == "prod"
            wait_for(lambda: not waiting(cluster), "the taint to go")
            assert process.terminate() == 0

    assert cluster.node(name)["spec"]["providerID"] == ec2.provider_id(instance)
    assert labels(cluster, name)["topology.kubernetes.io/region"] == ec2.region
    first_ip = ec2.interface_addresses(facts["interfaces"][0])[first_family][0]
    assert addresses(cluster, name)[0] == ("InternalIP", first_ip)
