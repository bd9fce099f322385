import gc
import json
import os
import random
import secrets
from contextlib import ExitStack
from functools import cache, partial
from itertools import count

import pytest
import structlog
from structlog.testing import capture_logs

from benchmarks.support.cluster import ScratchCluster
from benchmarks.support.ec2 import ScratchEc2
from benchmarks.support.storage import ScratchStorage
from cloudctl.model.errors import ConfigError
from cloudctl.sandbox.binaries import kubernetes_release
from cloudctl.sandbox.daemon_process import DaemonProcess, isolated_environment, wait_for
from tests.support.direct_aws import answer_directly
from tests.support.direct_kube import speak_directly
from tests.support.forked import ForkedDaemon
from tests.support.lean_control_plane import LeanControlPlane
from tests.support.order import spread_the_waits
from tests.support.rig import Rig
from tests.support.shortcuts import reuse_connections, save_cpu
from tests.support.webhook import webhook  # noqa: F401
from tests.support.writes import Writes

save_cpu()


@cache  # each new one would need a TLS handshake
def _admin_of(control_plane):
    admin = ScratchCluster(control_plane)
    speak_directly(admin._http, control_plane.url)
    return admin


def pytest_configure():
    try:
        kubernetes_release()
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from error


def pytest_report_header():
    return f"kubernetes: {os.environ.get('KUBEBUILDER_ASSETS') or kubernetes_release()}"


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """On a fresh checkout, workers that went through the files in one order would each compile them all."""
    report = yield
    if isinstance(collector, pytest.Directory) and hasattr(collector.config, "workerinput"):
        random.Random(collector.config.workerinput["workerid"]).shuffle(report.result)
    return report


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items[:] = spread_the_waits(sorted(items, key=lambda item: item.path))


def pytest_collection_finish():
    gc.freeze()  # what is loaded stays, so no collection need walk it


def pytest_sessionfinish():
    gc.freeze()  # or pytest would walk every object five times as it exits


@pytest.fixture(autouse=True)
def _nothing_real(monkeypatch):
    """No test can reach a real account, cluster or metadata address, even by leaving a setting out."""
    for name in os.environ.keys() - isolated_environment({}).keys() - {"KUBEBUILDER_ASSETS"}:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "KUBECONFIG": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def control_plane():
    with LeanControlPlane() as plane:
        yield plane


@pytest.fixture
def _writes(control_plane, monkeypatch):
    """Empties the cluster, and counts the writes from then on."""
    control_plane.start_api_server()  # a failed test may have left it stopped
    _admin_of(control_plane).clear()
    return Writes(monkeypatch)


@pytest.fixture
def cluster(control_plane, _writes):
    return _admin_of(control_plane)


def _allows(cluster, account, rule, namespace):
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "namespace": namespace,
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "name": rule.get("resourceNames", [""])[0],
        "verb": rule["verbs"][0],
    }
    review = {"spec": {"user": f"system:serviceaccount:default:{account}", "resourceAttributes": attributes}}
    answer = cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer["status"]["allowed"]


@pytest.fixture
def identity(control_plane, cluster):
    """`identity(rules)` is the kubeconfig of someone with just these rights."""

    def make(rules, namespace=None):
        name, rbac = f"someone-{secrets.token_hex(4)}", "/apis/rbac.authorization.k8s.io/v1"
        path, kind = (
            (f"{rbac}/namespaces/{namespace}/role", "Role")
            if namespace
            else (f"{rbac}/clusterrole", "ClusterRole")
        )
        cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
        cluster.request("POST", f"{path}s", {"metadata": {"name": name}, "rules": rules})
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        binding = {"metadata": {"name": name}, "roleRef": {"kind": kind, "name": name}, "subjects": [subject]}
        cluster.request("POST", f"{path}bindings", binding)
        for rule in rules[:1]:  # the API server learns of new rights a moment later
            wait_for(partial(_allows, cluster, name, rule, namespace), "the rights", interval=0.01)
        return control_plane.write_kubeconfig(cluster.service_account_token("default", name))

    return make


@pytest.fixture
def storage(cluster):
    admin = ScratchStorage(cluster)
    yield admin
    admin.clear()


@pytest.fixture(scope="session")
def _ec2_servers():
    with ExitStack() as stack:
        servers = {}

        def server(backend):
            if backend not in servers:
                servers[backend] = stack.enter_context(ScratchEc2(backend))
            return servers[backend]

        yield server


@pytest.fixture
def ec2(request, _ec2_servers, _nothing_real, monkeypatch):
    """The fast backend behind the sandbox's layer. `@pytest.mark.ec2("moto")` or `("bare")` picks moto."""
    marker = request.node.get_closest_marker("ec2")
    server = _ec2_servers(marker.args[0] if marker else "fast")
    server.reset()
    for name, value in server.environment().items():
        monkeypatch.setenv(name, value)
    yield server
    server.faults.clear()


@pytest.fixture
def logs():
    """What the code in this process logs, as dicts with `event` and `log_level`."""
    structlog.reset_defaults()
    with capture_logs() as entries:
        yield entries


@pytest.fixture
def _reused_connections(control_plane, ec2, monkeypatch):
    reuse_connections(control_plane, monkeypatch)
    answer_directly(ec2, monkeypatch)


@pytest.fixture
def rig(control_plane, cluster, ec2, logs, _reused_connections, _writes):
    """`rig(config)` starts the controllers in this process, to be stepped by hand on a fake clock."""
    yield lambda config=None, **options: Rig(control_plane, _writes, config or {}, **options)
    assert [entry for entry in logs if entry.get("exc_info")] == []


@pytest.fixture
def daemon(control_plane, cluster, ec2, tmp_path):
    """`daemon(config)` starts `cloudctl run` as a process. Its file is `process.config_file`.

    The process is forked from one that has done the imports, and runs the code in `prelude` first. With
    `forked=False` it is `python -m cloudctl`.
    """
    numbers = count()

    def start(config=None, *arguments, kubeconfig=None, environment=None, forked=True, **options):
        path = tmp_path / f"daemon-{next(numbers)}.yaml"
        path.write_text(json.dumps({"metrics": {"bindAddress": "127.0.0.1:0"}, **(config or {})}))
        local = ec2.environment() | {"KUBECONFIG": str(kubeconfig or control_plane.daemon_kubeconfig)}
        local = {name: value for name, value in (local | (environment or {})).items() if value is not None}
        kind = ForkedDaemon if forked else DaemonProcess
        process = kind(["--config", str(path), *arguments], local, path.with_suffix(".log"), **options)
        process.config_file = path
        stack.callback(lambda: print(process.output()))
        return stack.enter_context(process)

    with ExitStack() as stack:
        yield start
