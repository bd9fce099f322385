"""Plays the kubelet: runs an installed release's container as a process, from the objects that Helm made."""

import signal
import time
from contextlib import contextmanager

import urllib3

from cloudctl.sandbox.control_plane import free_port
from tests.support import forked

NAMESPACE = "nodes"
# Puts the service account's files where a test can write them.
_PRELUDE = """
import os, pathlib, cloudctl.kube.credentials
cloudctl.kube.credentials.SERVICE_ACCOUNT = pathlib.Path(os.environ["HOME"])
"""


def on_loopback(values):
    """Tests run side by side, so each daemon gets a port of its own."""
    metrics = {"bindAddress": f"127.0.0.1:{free_port()}"}
    return values | {"hostNetwork": True, "config": values.get("config", {}) | {"metrics": metrics}}


class Pod:
    name = "cloudctl-abcde"
    user = f"system:serviceaccount:{NAMESPACE}:cloudctl"

    def __init__(self, control_plane, cluster, directory):
        self._control_plane = control_plane
        self._cluster = cluster
        self._directory = directory
        self._log = directory / "log"
        self.config_file = str(directory / "config.yaml")
        self._refused_to_commands = []
        self._earlier_requests = len(control_plane.requests(self.user))

    @contextmanager
    def running(self, environment):
        """Yields once the probes pass. Afterwards it must stop cleanly, with no request refused."""
        (workload,) = [
            item
            for kind in ("daemonsets", "deployments")
            for item in self._cluster.request("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/{kind}")["items"]
        ]
        self._spec = workload["spec"]["template"]["spec"]
        (self._container,) = self._spec["containers"]
        self.token = self._cluster.service_account_token(NAMESPACE, self._spec["serviceAccountName"])
        (self._directory / "token").write_text(self.token)
        (self._directory / "ca.crt").write_bytes(self._control_plane.certificate.read_bytes())
        self.sync_config()
        self._mount = self._container["volumeMounts"][0]["mountPath"]
        fields = {"metadata.name": self.name, "metadata.namespace": NAMESPACE}
        self._environment = environment | {
            "HOME": str(self._directory),
            "KUBECONFIG": "",
            "KUBERNETES_SERVICE_HOST": self._control_plane.address,
            "KUBERNETES_SERVICE_PORT": str(self._control_plane.port),
            **{e["name"]: fields[e["valueFrom"]["fieldRef"]["fieldPath"]] for e in self._container["env"]},
        }
        arguments = self._localized(self._container["args"])
        self._process = forked.Forked(arguments, self._environment, self._log, self._log, _PRELUDE)
        try:
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                self.wait_for(lambda probe=probe: self._passes(self._container[probe]["httpGet"]))
            yield self
            self._process.signal(signal.SIGTERM)
            assert self._process.wait(self._spec["terminationGracePeriodSeconds"]) == 0, self.log
            refused = [request for request in self.requests() if request.code in (401, 403)]
            assert [each for each in refused if each not in self._refused_to_commands] == []
        finally:
            self._process.kill()

    def exec(self, *arguments):
        """As `kubectl exec POD -- cloudctl ...`. A command may ask for more than the daemon may have."""
        started = time.time()
        result = forked.run(self._localized(arguments), self._environment, _PRELUDE)
        self._refused_to_commands += (each for each in self.requests() if each.received >= started)
        return result

    def _localized(self, arguments):
        return [each.replace(self._mount, str(self._directory)) for each in arguments]

    def sync_config(self):
        name = self._spec["volumes"][0]["configMap"]["name"]
        config_map = self._cluster.request("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}")
        for file, text in config_map["data"].items():
            (self._directory / file).write_text(text)

    @property
    def log(self):
        return self._log.read_text()

    def requests(self):
        return self._control_plane.requests(self.user)[self._earlier_requests :]

    def get(self, path, host="127.0.0.1"):
        port = self._container["ports"][0]["containerPort"]
        return urllib3.request("GET", f"http://{host}:{port}{path}", retries=False, timeout=10)

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert self._process.running, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.1)

    def _passes(self, probe):
        try:
            return self.get(probe["path"], probe["host"]).status == 200
        except urllib3.exceptions.HTTPError:
            return False
