"""The cluster as it is now, behind a gate that lets no write through."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import call
from typing import Any

import structlog

from cloudctl.config.schema import Config
from cloudctl.controllers.spec import Spec
from cloudctl.daemon.connections import Connections
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.informers import Informers
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import Denied
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.preview import Meter, Preview, preview
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import in_parallel
from cloudctl.state.discovery import installations
from cloudctl.state.documents import Documents
from cloudctl.state.pause import read_pause, read_paused_times, with_pause
from cloudctl.state.store import StateStore

log = structlog.get_logger()


class ClusterView:
    """The Nodes, once `list_what_is_missing` has listed them. It needs no AWS."""

    def __init__(self, cluster: ClusterRef, meter: Meter) -> None:
        self.meter = meter
        self.clock = Clock()
        self.transport = Transport(cluster, self.clock)
        self.informers = Informers(self.transport, self.clock)
        self._found: dict[str, Documents | None] = {}
        self.nodes = self.informers.node_cache

    def documents(self, config: Config) -> Documents | None:
        """The state of the installation with this config. None if several could be meant."""
        if config.name not in self._found:
            found = installations(self.transport, config.name, config.leader_election.namespace or None)
            self._found[config.name] = (
                Documents(self.transport, next(iter(found))) if len(found) == 1 else None
            )
        return self._found[config.name]

    def list_what_is_missing(self) -> None:
        with self.meter("Listing", None):
            self.informers.list_once()


class FleetView:
    """The cluster together with its AWS account, and with the installation's pause and other state."""

    def __init__(self, config: Config, cluster: ClusterView, no_aws: str = "") -> None:
        """`no_aws` says why AWS cannot be used. Every call to it then fails with that."""
        connections = Connections(config, cluster.transport, cluster.clock, Metrics())
        self.cluster = cluster
        self.live = connections.live
        self.no_aws = no_aws
        if no_aws:
            connections.aws.switch_off(no_aws)

        def connect() -> str:
            if no_aws:
                return ""
            account = connections.identity().account
            connections.find_cluster_name()
            connections.aws.prepare("ec2")
            return account

        # Making the AWS clients takes CPU, and the list mostly waits.
        with cluster.meter("Listing", None):
            _, account = in_parallel(call, [cluster.informers.list_once, connect])
        store, now = StateStore(cluster.documents(config), quiet=True), cluster.transport.server_now()
        try:
            pause, spans = read_pause(store.read, now)[1], read_paused_times(store.read)
        except Denied as error:
            # Whoever may list Nodes can ask what a config would do, also before anything is installed.
            log.warning("this takes no account of a pause or other stored state", error=str(error))
            store, pause, spans = StateStore(None), None, ()
        self.given = connections.dependencies(account or "", cluster.informers, store)
        self.live.set_pause(pause, with_pause(spans, pause, now))

    def previews(self, specs: Sequence[Spec], only_about: str | None = None) -> Iterator[Preview[Any]]:
        # One controller can use what another reads, so all are built before the first plans.
        controllers = {spec.name: spec.build(self.given) for spec in specs}
        self.cluster.list_what_is_missing()  # building a controller can add informers
        for name, controller in controllers.items():
            at = replace(self.live.snapshot(), only_about=only_about)
            yield preview(name, controller, at, self.cluster.meter)
