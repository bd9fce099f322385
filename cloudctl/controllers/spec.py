"""How a controller declares itself. The daemon, the commands and the chart's roles all follow from this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.session import AwsSession
from cloudctl.config.schema import Config
from cloudctl.config.section import ControllerSection
from cloudctl.controllers.hints import Hints
from cloudctl.controllers.unserved import Demands
from cloudctl.drain.drainer import Drainer
from cloudctl.groups.reader import Groups
from cloudctl.kube.events import EventRecorder
from cloudctl.kube.informers import Informers
from cloudctl.kube.nodes import NodeApi
from cloudctl.kube.transport import Transport
from cloudctl.model.finding import Finding
from cloudctl.model.permissions import Access, Iam
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.controller import Controller
from cloudctl.runtime.gate import Gates, WriteGate
from cloudctl.runtime.snapshot import LiveConfig
from cloudctl.runtime.telemetry import Metrics
from cloudctl.state.history import History
from cloudctl.state.store import StateStore


@dataclass(frozen=True)
class Dependencies:
    """What `Spec.build` picks a controller's constructor arguments from. Every write passes the gate."""

    config: Config  # for the settings that need a restart; the others come with each snapshot
    live: LiveConfig  # only for a source's own writes; a batch has its snapshot
    clock: Clock
    metrics: Metrics
    transport: Transport
    informers: Informers
    node_api: NodeApi
    drainer: Drainer
    events: EventRecorder
    history: History
    hints: Hints
    state: StateStore
    gates: Gates
    leader_gate: WriteGate  # no pause closes it, so it is only for the daemon's own state
    aws: AwsSession
    ec2: Ec2
    groups: Groups
    account: str
    cluster_id: Callable[[], str]  # asks the API server the first time
    # When this process took the Lease from another, on the monotonic clock. Minus infinity if it did not.
    took_over_at: float
    backlog: Callable[[], int]  # the keys that all controllers have yet to finish


@dataclass(frozen=True)
class Spec:
    name: str  # also the key of its section in the config, and the name of its queue
    settings: Callable[[Config], ControllerSection]
    build: Callable[[Dependencies], Controller[Any, Any]]
    # Registers its metrics. A standby exports them too, and so does a process with the controller off.
    metrics: Callable[[Metrics], object] = lambda metrics: None
    # The AWS actions that a config needs. It may be given an earlier config too, whose work needs undoing.
    iam: Callable[[Config, Config | None], Iam] = lambda config, previous: Iam()
    # Its cluster-wide rights, beyond those that the daemon always has. They are data, so that the chart can
    # follow them. `rbac_if_set` has those that are needed only while a key of its section is not empty.
    rbac: Sequence[Access] = ()
    rbac_if_set: Mapping[str, Sequence[Access]] = field(default_factory=dict)
    # What `check` says of the config alone, and what it finds in the cluster.
    remark: Callable[[Config], str] = lambda config: ""
    checks: Callable[[Config, Transport], Iterable[Finding]] = lambda config, transport: ()
    # What `check` finds in AWS, beyond the EC2 actions of `iam`.
    aws_checks: Callable[[Config, AwsSession], Iterable[Finding]] = lambda config, session: ()
    # Risks that the config takes. `check` and `plan` show them, and the daemon does not.
    cautions: Callable[[Config], Iterable[Finding]] = lambda config: ()
    # Settings that match nothing in the cluster. `check` and `plan` show them.
    warnings: Callable[[Config, Informers], Iterable[Finding]] = lambda config, informers: ()
    # What Nodes can ask of it. `check`, `plan`, `explain` and `status` say when that is in vain.
    demands: Demands | None = None
    # The kind of object that its decisions are about, as `explain` takes it.
    explains: str = "node"
    # Whether the other controllers act on what this one writes to Nodes, so that previews must start with it.
    previews_first: bool = False

    def is_enabled(self, config: Config) -> bool:
        return self.settings(config).enabled
