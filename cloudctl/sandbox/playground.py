"""A local cluster with a few Nodes, for people to try their own config on."""

import json
import random
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cloudctl.config.schema import Config, MetricsConfig, ServiceEndpoints
from cloudctl.config.source import ConfigSource
from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.autoscaling import StoredGroup
from cloudctl.sandbox.binaries import find_binaries
from cloudctl.sandbox.cluster import ClusterAdmin
from cloudctl.sandbox.control_plane import ControlPlane
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.ec2 import Ec2Server
from cloudctl.sandbox.ec2.calls import RecordedCall
from cloudctl.sandbox.interrupter import Interrupter, send_hook_notices
from cloudctl.sandbox.kubelets import Kubelets
from cloudctl.sandbox.reactor import Reactor
from cloudctl.sandbox.remote_server import RemoteServer
from cloudctl.sandbox.workload_controllers import PROGRAMS, WorkloadControllers

# The config says which region to start, so it is first read before the queue has a port.
_UNSTARTED_QUEUE = f"http://127.0.0.1/{Ec2Server.account_id}/interruptions"
_STARTER_CONFIG = {
    "clusterName": "sandbox",
    "tagging": {"tags": {"environment": "sandbox"}, "fromLabels": {"team": "Team"}},
    "interruptions": {"enabled": True, "queueUrl": _UNSTARTED_QUEUE},
}
_MAY_SEND = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage"}
_TEAMS = ("payments", "payments", "search")
_GROUP = "workers"
_HEALTH_CHECK_SECONDS = 2


class Mischief(NamedTuple):
    lag: float = 0.0
    throttle_share: float = 0.0
    error_share: float = 0.0


class GroupOptions(NamedTuple):
    size: int = 0
    launch_delay: float = 0.0
    boot_time: float = 0.0


class Playground(NamedTuple):
    environment: dict[str, str]
    queue_url: str
    kubectl_folder: Path | None  # if PATH has no kubectl


class LocalSource(ConfigSource):
    """A user's config, with its endpoints, queue, role, account and port replaced by the sandbox's."""

    queue_url = _UNSTARTED_QUEUE

    def read(self) -> bytes:
        return super().read() if self.path else json.dumps(_STARTER_CONFIG).encode()

    def parse(self, data: bytes) -> Config:
        config = super().parse(data)
        local = {
            "endpoint_url": "",
            "service_endpoints": ServiceEndpoints(),
            "role_arn": "",
            "source_arn": "",
        }
        aws = config.aws.model_copy(
            update={**local, "account_id": config.aws.account_id and Ec2Server.account_id}
        )
        metrics = MetricsConfig.model_validate({"bindAddress": "127.0.0.1:0"})
        interruptions = config.interruptions.model_copy(update={"queue_url": self.queue_url})
        return config.model_copy(update={"aws": aws, "metrics": metrics, "interruptions": interruptions})


@contextmanager
def playground(config: Config, mischief: Mischief, group_options: GroupOptions) -> Iterator[Playground]:
    kubectl_folder = None
    if not shutil.which("kubectl"):
        with suppress(CloudctlError):
            kubectl_folder = find_binaries("kubectl")["kubectl"].parent
    with ExitStack() as stack:
        has_controllers = _find_programs()
        plane = stack.enter_context(ControlPlane())
        controllers = WorkloadControllers(plane)
        if has_controllers:
            stack.enter_context(controllers)
        ec2 = stack.enter_context(Ec2Server(region=config.aws.region or "us-east-1"))
        _misbehave(ec2, mischief)
        cluster = ClusterAdmin(plane)
        kubelets = Kubelets(cluster, ec2, config.cluster_name or "sandbox")
        ec2.autoscaling.group_tags[_GROUP] = {kubelets.cluster_tag: "owned"}
        reactor = Reactor(cluster, kubelets, _warn)
        reactor.observers.append(lambda _: _warn_if_exited(controllers))
        group = _populate(ec2, kubelets, group_options)
        queue = ec2.sqs.create_queue()
        queue.attributes["Policy"] = json.dumps({"Statement": [_MAY_SEND]})
        interrupter = Interrupter(ec2, queue)
        send_hook_notices(ec2, queue)
        reactor.timers.append(interrupter.step)
        wait_for(lambda: not reactor.step(), "the first Nodes to join", interval=0)
        kubelets.boot_time = group_options.boot_time
        stack.enter_context(reactor)
        ec2.side_door = RemoteServer(cluster, ec2, kubelets, group, interrupter).answer
        yield Playground(
            {"KUBECONFIG": str(plane.kubeconfig), **ec2.environment()}, queue.url, kubectl_folder
        )


def _find_programs() -> bool:
    """Whether there is a scheduler. Someone who brings their own API server may have none."""
    try:
        # One package holds three of these, so asking for all at once fetches it once.
        find_binaries("etcd", "kube-apiserver", *PROGRAMS)
    except CloudctlError as error:
        find_binaries("etcd", "kube-apiserver")
        _warn(f"no pod will be created or scheduled. {error}")
        return False
    return True


def _populate(ec2: Ec2Server, kubelets: Kubelets, options: GroupOptions) -> StoredGroup | None:
    if not options.size:
        for team in _TEAMS:
            kubelets.launch(labels={"team": team})
        return None
    return ec2.autoscaling.create_group(
        _GROUP, options.size, launch_delay=options.launch_delay, health_check_delay=_HEALTH_CHECK_SECONDS
    )


def _warn_if_exited(controllers: WorkloadControllers) -> None:
    try:
        controllers.check()
    except CloudctlError as error:
        _warn(error)


def _warn(problem: object) -> None:
    _say_once(f"warning: {problem}")


@lru_cache(maxsize=256)
def _say_once(line: str) -> None:
    print(line, file=sys.stderr)


def _misbehave(ec2: Ec2Server, mischief: Mischief) -> None:
    def roll(call: RecordedCall) -> None:
        if call.service != "ec2":
            return
        luck = random.random()
        if luck < mischief.throttle_share:
            ec2.faults.throttle(call.action, times=1)
        elif luck < mischief.throttle_share + mischief.error_share:
            ec2.faults.fail(call.action, "InternalError", times=1)

    ec2.faults.launch_lag = ec2.faults.read_lag = mischief.lag
    ec2.faults.before_call = roll
