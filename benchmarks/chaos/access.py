"""The daemons' identity. RBAC authorizes it, so a starting API server answers it with 403."""

import time

from benchmarks.support.cluster import ScratchCluster
from cloudctl.sandbox.control_plane import ControlPlane

DAEMON_USER = "system:serviceaccount:kube-system:cloudctl"
# A real server's caches can take this long to fill. The local one has too little in them, so the run helps.
FORBIDDEN_FOR = 2.5
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"


def admit_daemons(cluster: ScratchCluster) -> str:
    """Returns their token. They may do anything, so that no missing right covers for a guard."""
    account = {"metadata": {"name": "cloudctl"}}
    cluster.request("POST", "/api/v1/namespaces/kube-system/serviceaccounts", account)
    _bind(cluster)
    return cluster.service_account_token("kube-system", "cloudctl")


def restart_api_server(plane: ControlPlane, cluster: ScratchCluster, down_for: float) -> None:
    cluster.request("DELETE", f"{_BINDINGS}/cloudctl")
    plane.stop_api_server()
    time.sleep(down_for)
    plane.start_api_server()
    time.sleep(FORBIDDEN_FOR)
    _bind(cluster)


def _bind(cluster: ScratchCluster) -> None:
    binding = {
        "metadata": {"name": "cloudctl"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": DAEMON_USER}],
    }
    cluster.request("POST", _BINDINGS, binding)
