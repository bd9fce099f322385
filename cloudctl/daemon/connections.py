"""Builds the clients that the daemon and the read-only commands share."""

import math
from collections.abc import Callable
from functools import cache

import structlog

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import AwsSession, Identity
from cloudctl.config.schema import Config
from cloudctl.controllers.hints import Hints
from cloudctl.controllers.spec import Dependencies
from cloudctl.drain.drainer import Drainer
from cloudctl.groups.reader import Groups
from cloudctl.kube.cluster_info import read_cluster_id
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.events import EventRecorder
from cloudctl.kube.informers import Informers
from cloudctl.kube.nodes import NodeApi
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import CloudctlError
from cloudctl.model.instance import Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import LEGACY_CLUSTER_TAG, clusters_named
from cloudctl.notifications.outbox import Outboxes
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import CLOSED, Gates, WriteGate, closed_gate
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.telemetry import Metrics
from cloudctl.state.history import History
from cloudctl.state.store import StateStore

log = structlog.get_logger()


class Connections:
    def __init__(self, config: Config, transport: Transport, clock: Clock, metrics: Metrics) -> None:
        self.config = config  # as at the start; `live` follows reloads
        self.transport = transport
        self.clock = clock
        self.metrics = metrics
        self.aws = AwsSession(config.aws, metrics, clock)
        self.live = LiveConfig(config, self.aws.region, clock, transport.server_now)
        self.history = History(self.live)  # its unsaved entries outlive a term
        self.outboxes = Outboxes(clock, metrics.notifications)

    @classmethod
    def open(cls, config: Config, cluster: ClusterRef, metrics: Metrics | None = None) -> "Connections":
        clock = Clock()
        return cls(config, Transport(cluster, clock), clock, metrics or Metrics())

    def identity(self) -> Identity:
        identity, expected = self.aws.identity(), self.config.aws.account_id
        if expected and identity.account != expected:
            raise CloudctlError(
                f"the AWS credentials are of account {identity.account}, but aws.accountId is {expected}"
            )
        return identity

    def ec2(self, gates: Gates = CLOSED) -> Ec2:
        limiter = RateLimiter(
            self.config.aws.tag_writes_per_second, self.config.aws.tag_write_burst, self.clock
        )
        return Ec2(self.aws, gates, limiter, self.clock)

    def find_cluster_name(self) -> str:
        """The name from the config, or else from our own instance's tags. Later snapshots carry it."""
        name = self.config.cluster_name
        if self.config.cluster_name_from_instance and not name:
            name, why_not = self.own_cluster_name()
            if why_not:
                log.warning(
                    "no cluster name; set clusterName to find Nodes by name or to retire them", reason=why_not
                )
        self.live.set_cluster_name(name)
        return name

    def dependencies(
        self,
        account: str,
        informers: Informers,
        state: StateStore,
        gates: Gates = CLOSED,
        leader_gate: WriteGate = closed_gate,
        took_over_at: float = -math.inf,
        backlog: Callable[[], int] = lambda: 0,
    ) -> Dependencies:
        """Events pass only `leader_gate`, since no pause stops them."""
        lost = self.metrics.events_dropped.inc
        events = EventRecorder(self.transport, leader_gate, self.config.name, self.clock, lost)
        events.follow(Node.kind, informers.nodes)
        acts = leader_gate is not closed_gate
        ec2 = self.ec2(gates)
        return Dependencies(
            config=self.config,
            live=self.live,
            clock=self.clock,
            metrics=self.metrics,
            transport=self.transport,
            informers=informers,
            node_api=NodeApi(self.transport, gates, self.config.name),
            drainer=Drainer(self.transport, informers.nodes, events, self.live, gates, self.clock, acts),
            events=events,
            history=self.history,
            hints=Hints(),
            state=state,
            gates=gates,
            leader_gate=leader_gate,
            aws=self.aws,
            ec2=ec2,
            groups=Groups(self.aws, ec2, self.clock),
            account=account,
            cluster_id=cache(lambda: read_cluster_id(self.transport)),
            took_over_at=took_over_at,
            backlog=backlog,
        )

    def own_cluster_name(self) -> tuple[str, str]:
        """Reads the tags of the instance that we run on. Returns (name, "") or ("", why there is none)."""
        instance_id = self.aws.own_instance_id()
        if not instance_id:
            return "", "instance metadata names no instance"
        answer = look_up(self.ec2(), {instance_id: ""})[instance_id]
        if isinstance(answer, Unknown):
            raise answer.error
        if isinstance(answer, Missing):
            # This never ends if aws.roleArn is of another account. Raising would make the daemon wait for
            # ever.
            return "", f"EC2 does not know {instance_id} in this account and region"
        tags = answer.tags
        names = clusters_named(tags)
        if len(names) > 1:
            # The two kinds of cluster tag may disagree. As in upstream, the newer kind wins.
            names = clusters_named({key: value for key, value in tags.items() if key != LEGACY_CLUSTER_TAG})
        return (names.pop(), "") if len(names) == 1 else ("", f"{instance_id} has {len(names)} cluster tags")
