"""The running cluster, EC2 and Helm release, and the ways in which the checks change and read them."""

import json
import secrets
import sys
from collections.abc import Callable
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.support.cluster import ScratchCluster
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.cluster import Object
from tests.e2e import network, steps
from tests.e2e.control_plane import FullControlPlane
from tests.e2e.isolation import require_isolated
from tests.e2e.machine import Machine
from tests.e2e.paths import REPOSITORY, WORK
from tests.support.metadata import MetadataServer
from tests.support.receiver import Receiver

CONFIRM_SECONDS = 2
CHART = REPOSITORY / "charts/cloudctl"
_METRICS_PORT = 10268


class Testbed:
    """It stops nothing: all that it starts ends with this process, which is its namespace's first."""

    def __init__(self) -> None:
        network.create_bridge()
        self.ec2 = ScratchEc2("fast")
        self.ec2.start()
        self.queue = self.ec2.sqs.create_queue()
        # Only the instances' tags hold the name, so cloudctl can learn it in no other way.
        tags = {f"kubernetes.io/cluster/e2e-{secrets.token_hex(4)}": "owned"}
        ids = [self.ec2.launch(zone=f"{self.ec2.region}{zone}", tags=tags)[0] for zone in "abcddd"]
        # The API server must know each kubelet's name from the start, so the group has a warm pool.
        self.group = self.ec2.autoscaling.create_group("workers", 1, tags=tags, warm_size=1, max_size=1)
        self.machines = [Machine(self.ec2, each) for each in (*ids, *self.group.states())]
        *self.control_machines, self.young_worker, self.late_worker = self.machines[:4]
        self.busy_worker, self.replacement, self.member, self.next_member = self.machines[4:]

        metadata = {}
        for machine in self.control_machines:
            metadata[machine.address] = MetadataServer(machine.instance_id, machine.zone, self.ec2.region)
            metadata[machine.address].start()
        self._pod_environment = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_ENDPOINT_URL": network.publish(lambda _: self.ec2.port),
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": network.publish(lambda client: metadata[client].port),
        }

        self.control_plane = FullControlPlane([machine.name for machine in self.machines])
        self.control_plane.start()
        self.api = ScratchCluster(self.control_plane)
        self.chart = CHART
        self.image_tag = ""  # the chart's default
        self.more_config: dict[str, Object] = {}
        self.more_values: Object = {}
        self.chat = Receiver(WORK / "webhook-url")
        self.chat.url_file.write_text(f"{network.publish(lambda _: self.chat.port)}/chat\n")

    def helm(self, verb: str, tags: dict[str, str], *flags: str) -> None:
        """Installs or upgrades the standalone release. It is given neither a cluster name nor a region."""
        values = {
            "image": {"pullPolicy": "Never", "tag": self.image_tag},
            "apiServer": {"host": self.control_plane.address, "port": self.control_plane.port},
            "extraEnv": [{"name": name, "value": value} for name, value in self._pod_environment.items()],
            "config": {
                "tagging": {"tags": tags, "fromLabels": {"team": "Team"}},
                "lifecycle": {"monitorPeriod": "1s", "confirmPeriod": f"{CONFIRM_SECONDS}s"},
                "retirement": {"enabled": True, "pollPeriod": "2s"},
                # Twice the defaults, so that on a busy host a new Node still registers while nobody leads.
                "leaderElection": {"leaseDuration": "30s", "renewDeadline": "20s"},
            },
        }
        for section, keys in self.more_config.items():
            values["config"].setdefault(section, {}).update(keys)
        file = WORK / "values.json"
        file.write_text(json.dumps(values | self.more_values))
        files = ("-f", self.chart / "values-standalone.yaml", "-f", file)
        self._client("helm", verb, "cloudctl", self.chart, *files, *flags)

    def on_call(self, *arguments: str) -> str:
        """Runs cloudctl as an engineer who has a kubeconfig and nothing of AWS's."""
        return self._cloudctl(self.control_plane.on_call_kubeconfig(), *arguments)

    def as_admin(self, *arguments: str, source: Path = REPOSITORY) -> str:
        return self._cloudctl(self.control_plane.kubeconfig, *arguments, source=source)

    def _cloudctl(self, kubeconfig: Path, *arguments: str, source: Path = REPOSITORY) -> str:
        environment = {
            "KUBECONFIG": str(kubeconfig),
            "HOME": str(WORK),
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return steps.run(sys.executable, "-m", "cloudctl", *arguments, env=environment, cwd=source)

    def kubectl(self, *arguments: object) -> str:
        return self._client("kubectl", *arguments)

    def wait_for(self, what: str, read: Callable[[], object], wanted: object = True) -> None:
        """Fails at once if a machine stops, since its log then says more than a timeout would."""

        def read_while_running() -> object:
            for machine in self.machines:
                machine.require_running()
            return read()

        steps.wait_for(what, read_while_running, wanted)

    def ready(self, machine: Machine) -> str | None:
        return _ready(self.api.node(machine.name))

    def retiring(self, machine: Machine) -> str:
        """The message of the Node's `Retiring` condition."""
        conditions = self.api.node(machine.name)["status"]["conditions"]
        return next((each["message"] for each in conditions if each["type"] == "Retiring"), "")

    def pod(self, machine: Machine) -> Object | None:
        pods = self.api.request("GET", "/api/v1/namespaces/kube-system/pods")["items"]
        return next((pod for pod in pods if pod["spec"].get("nodeName") == machine.name), None)

    def pod_ready(self, machine: Machine) -> str | None:
        return _ready(self.pod(machine))

    def leader(self) -> Machine | None:
        lease = self.api.request("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloudctl")
        holder = lease["spec"].get("holderIdentity", "").partition("_")[0]
        for machine in self.control_machines:
            if (pod := self.pod(machine)) and pod["metadata"]["name"] == holder:
                return machine
        return None

    def metric(self, machine: Machine, metric: str, **labels: str) -> float | None:
        """Scraped at the pod's IP, as Prometheus would."""
        url = f"http://{self.pod(machine)['status']['podIP']}:{_METRICS_PORT}/metrics"
        try:
            families = text_string_to_metric_families(urllib3.request("GET", url, timeout=10).data.decode())
        except urllib3.exceptions.HTTPError as error:
            raise CloudctlError(f"Cannot scrape {url}: {error}") from error
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if (s.name, s.labels) == (metric, labels)), None)

    def _client(self, program: str, *arguments: object) -> str:
        connection = [f"--kubeconfig={self.control_plane.kubeconfig}", "--namespace=kube-system"]
        return steps.run(find_binaries(program)[program], *connection, *arguments)


def play(scenario: dict[str, Callable[[Testbed], None]]) -> None:
    """Starts a cluster and takes it through the steps. Exits with status 1 if one fails."""
    try:
        require_isolated()
        with steps.step("Start EC2, instance metadata and the control plane"):
            cluster = Testbed()
        try:
            for title, check in scenario.items():
                with steps.step(title):
                    check(cluster)
        except Exception:
            print(cluster.kubectl("get", "nodes,pods", "--output=wide"), file=sys.stderr)
            raise
    except CloudctlError as error:
        sys.exit(f"FAILED: {error}")


def _ready(node_or_pod: Object | None) -> str | None:
    conditions = (node_or_pod or {}).get("status", {}).get("conditions", [])
    return next((condition["status"] for condition in conditions if condition["type"] == "Ready"), None)
