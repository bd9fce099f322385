"""Whether the daemon could do its job here. A failure hides only the checks that depend on it."""

from collections.abc import Iterator
from contextlib import suppress

from cloudctl.aws.session import AwsSession
from cloudctl.config.schema import Config
from cloudctl.controllers.registry import enabled_controllers
from cloudctl.kube.cluster_info import read_version
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.informers import Informers
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import CloudctlError, Denied
from cloudctl.model.finding import Finding, failed, passed
from cloudctl.model.node import Node
from cloudctl.reports.check.aws import check_aws
from cloudctl.reports.check.cluster import check_access
from cloudctl.reports.warnings import cluster_warnings
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.telemetry import Metrics


def check_config(config: Config, origin: str) -> Finding:
    enabled = enabled_controllers(config)
    names = ", ".join(spec.name for spec in enabled) or "no controller"
    remarks = filter(None, (spec.remark(config) for spec in enabled))
    return passed("config", "; ".join((f"{origin} is valid, and enables {names}", *remarks)))


def check_environment(
    config: Config, cluster: ClusterRef, service_account: tuple[str, str] | None
) -> Iterator[Finding]:
    clock = Clock()
    transport: Transport | None = None
    nodes: list[Node] = []
    try:
        reached = Transport(cluster, clock)
        version = read_version(reached)
        transport = reached
        yield passed("cluster", f"{transport.host}, Kubernetes {version}")
        yield from check_access(transport, config, service_account)
        for spec in enabled_controllers(config):
            yield from spec.checks(config, transport)
        informers = Informers(transport, clock)
        with suppress(Denied):  # the RBAC check reports it
            informers.list_once()
            nodes = informers.node_cache.all()
            yield from cluster_warnings(config, informers, transport)
    except CloudctlError as error:
        yield failed(
            "cluster", str(error), "Name a working kubeconfig with --kubeconfig, and check the network."
        )
    try:
        session = AwsSession(config.aws, Metrics(), clock)
    except CloudctlError as error:
        yield failed("AWS region", str(error), "Set aws.region or AWS_REGION.")
    else:
        yield from check_aws(session, config, transport, nodes, clock)
