import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

from benchmarks.support.audit import AuditedControlPlane
from benchmarks.support.cluster import ScratchCluster
from benchmarks.support.proxy import TcpProxy
from cloudctl.sandbox.cluster import ClusterError
from cloudctl.sandbox.daemon_process import wait_for

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def listening_addresses(pid):
    sockets = {os.path.realpath(fd).rpartition("/")[2] for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def get(plane, token, path, port=None, **options):
    http = urllib3.PoolManager(ca_certs=str(plane.certificate), retries=False, timeout=10)
    url = f"https://127.0.0.1:{port or plane.port}{path}"
    return http.request("GET", url, headers={"Authorization": f"Bearer {token}"}, **options)


@pytest.fixture(scope="module")
def plane():
    plane = AuditedControlPlane()
    with ThreadPoolExecutor(1) as pool:  # the children must outlive the thread that asked for them
        pool.submit(plane.start).result()
    pids = plane.pids
    yield plane
    plane.stop()
    assert not any(map(is_running, pids.values()))
    assert not plane.directory.exists()


@pytest.fixture
def admin(plane):
    admin = ScratchCluster(plane)
    admin.clear()
    return admin


def test_it_listens_only_on_loopback_and_apart_from_the_terminal(plane):
    assert set(plane.pids) == {"etcd", "kube-apiserver"}
    for pid in plane.pids.values():
        assert listening_addresses(pid) == {"0100007F"}
        assert os.getsid(pid) != os.getsid(0)


def test_it_plays_the_kubelet(admin):
    admin.add_node(
        "a", "aws:///us-east-1a/i-01234567", ready=None, taints=[{"key": "x", "effect": "NoSchedule"}]
    )
    admin.patch_node("a", {"status": {"conditions": [{"type": "Other", "status": "True"}]}}, "status")
    admin.set_ready("a", "Unknown")
    admin.heartbeat("a")

    conditions = admin.node("a")["status"]["conditions"]
    assert {c["type"]: c["status"] for c in conditions} == {"Other": "True", "Ready": "Unknown"}
    assert admin.taints("a") == ["x", "node.kubernetes.io/not-ready"]
    with pytest.raises(ClusterError) as caught:
        admin.add_node("a")
    assert caught.value.status == 409
    admin.delete_node("a")
    assert admin.node("a") is None


def test_clear_removes_what_tests_leave(admin):
    default = "/api/v1/namespaces/default"
    admin.add_node("held", finalizers=["example.com/hold"])
    admin.request("POST", LEASES, {"metadata": {"name": "cloudctl"}})
    admin.request(
        "POST",
        f"{default}/events",
        {"metadata": {"name": "e"}, "involvedObject": {"kind": "Node", "name": "held"}},
    )
    admin.request("POST", f"{default}/serviceaccounts", {"metadata": {"name": "pods"}})
    spec = {"nodeName": "held", "serviceAccountName": "pods", "containers": [{"name": "c", "image": "i"}]}
    admin.request(
        "POST",
        f"{default}/pods",
        {"metadata": {"name": "p", "finalizers": ["example.com/hold"]}, "spec": spec},
    )
    assert (len(admin.events("held")), admin.events("other")) == (1, [])
    wait_for(lambda: len(admin.request("GET", LEASES)["items"]) == 2, "the API server's own Lease")

    admin.clear()
    assert admin.nodes() == admin.events() == admin.request("GET", f"{default}/pods")["items"] == []
    (lease,) = admin.request("GET", LEASES)["items"]
    assert lease["metadata"]["name"].startswith("apiserver-")


def test_rbac_is_on_and_the_audit_log_tells_who_asked(plane, admin):
    admin.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "nobody"}})
    started = time.time()
    assert get(plane, admin.service_account_token("default", "nobody"), "/api/v1/nodes").status == 403
    assert get(plane, plane.daemon_token, "/api/v1/nodes/absent/status").status == 404

    (request,) = wait_for(lambda: [r for r in plane.requests("cloudctl") if r.name == "absent"], "the log")
    assert request.verb == "get"
    assert request.resource == "nodes"
    assert request.subresource == "status"
    assert request.code == 404
    assert started <= request.received <= time.time()
    assert {r.user for r in plane.requests()} == {"cloudctl", "system:serviceaccount:default:nobody"}


def test_the_certificate_is_valid_through_a_proxy(plane):
    with TcpProxy(plane.port) as proxy:
        assert get(plane, plane.daemon_token, "/api/v1/nodes", proxy.port).status == 200


def test_a_restart_keeps_the_port_and_the_data_despite_an_open_watch(plane, admin):
    admin.add_node("kept")
    watch = get(plane, plane.daemon_token, "/api/v1/nodes?watch=true", preload_content=False)
    before = plane.pids["kube-apiserver"]
    plane.stop_api_server()
    plane.start_api_server()
    watch.close()
    assert not is_running(before)
    assert admin.node("kept")


def test_children_die_when_their_parent_is_killed(tmp_path):
    script = (
        "import pathlib, shutil, sys; from cloudctl.sandbox.process import Child\n"
        "print(Child([shutil.which('sleep'), '600'], pathlib.Path(sys.argv[1])).pid, flush=True)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "log"], **pipes) as parent:
        pid = int(parent.stdout.readline())
        wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n", "the program to start")
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    wait_for(lambda: not is_running(pid), "the child to die")
