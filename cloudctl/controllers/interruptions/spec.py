"""What interruptions needs."""

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.sqs import Sqs
from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.burst import CordonBurst
from cloudctl.controllers.interruptions.controller import InterruptionsController
from cloudctl.controllers.interruptions.demands import DEMANDS
from cloudctl.controllers.interruptions.hooks.calls import EndedHooks
from cloudctl.controllers.interruptions.hooks.completions import Completions
from cloudctl.controllers.interruptions.hooks.definitions import HookDefinitions
from cloudctl.controllers.interruptions.hooks.heartbeats import Heartbeats
from cloudctl.controllers.interruptions.hooks.left import LeftHooks
from cloudctl.controllers.interruptions.intake.checks import check_queue
from cloudctl.controllers.interruptions.intake.controller import IntakeController
from cloudctl.controllers.interruptions.intake.inbox import Inbox
from cloudctl.controllers.interruptions.membership import MembershipReader
from cloudctl.controllers.interruptions.metrics import InterruptionMetrics
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.outcomes import Outcomes
from cloudctl.controllers.interruptions.reader import InterruptionReader
from cloudctl.controllers.interruptions.wakes import InterruptionSources
from cloudctl.controllers.interruptions.writer import InterruptionWriter
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.drain.rights import DRAIN_RIGHTS
from cloudctl.kube.events import Reporter
from cloudctl.model.errors import WriteRefused
from cloudctl.model.permissions import Access, Grant, Iam
from cloudctl.runtime.gate import closed_gate


def _build(given: Dependencies) -> InterruptionsController:
    clock, live, write_gate = given.clock, given.live, given.gates.write

    def gate() -> None:
        """The sources write outside any batch, where the driver cannot stop them after a reload."""
        if not live.snapshot().config.interruptions.enabled:
            raise WriteRefused("interruptions has been switched off")
        write_gate()

    metrics, reporter = InterruptionMetrics(given.metrics), Reporter(given.events, "interruptions")
    nodes = InterruptedNodes(given.informers.node_cache, given.node_api, reporter)
    given.informers.nodes.subscribe(nodes.on_change)
    inbox, burst = Inbox(metrics.notices), CordonBurst(clock)
    outcomes = Outcomes(reporter, given.history, metrics.drains)

    groups = AutoScaling(given.aws, gate)
    definitions, ended = HookDefinitions(groups, clock), EndedHooks(clock)
    is_dry_run = given.leader_gate is closed_gate
    heartbeats = Heartbeats(given.aws, gate, inbox, ended, definitions, given.state, clock, is_dry_run)
    completions = Completions(groups, ended, clock)

    reader = InterruptionReader(given, groups, nodes, inbox, ended, MembershipReader(groups, definitions))
    writer = InterruptionWriter(nodes, inbox, completions, outcomes, reporter, given.history)
    wakes = InterruptionSources(given, nodes, inbox, reader, ended, heartbeats, completions, outcomes)
    sqs = Sqs(given.aws, given.config.interruptions.queue_url, gate)
    intake = IntakeController(
        given, sqs, inbox, nodes, MembershipReader(groups, definitions), burst, metrics, wakes
    )
    return InterruptionsController(
        given, intake, burst, inbox, wakes, reader, writer, completions, LeftHooks(definitions), outcomes
    )


def _iam(config: Config, previous: Config | None) -> Iam:
    region, account, name = config.interruptions.queue
    hook_calls = ["CompleteLifecycleAction", "RecordLifecycleActionHeartbeat"]
    reads = ["DescribeLifecycleHooks", "DescribeAutoScalingInstances", "DescribeTags"]
    groups = "autoScalingGroup:*:autoScalingGroupName/*"
    return Iam(
        reads=["DescribeInstances"],
        grants=[
            # DeleteMessage allows the batch call too. Only `check` reads the attributes.
            Grant(
                "Notices",
                "sqs",
                ["ReceiveMessage", "DeleteMessage", "GetQueueAttributes"],
                name,
                account,
                region,
            ),
            Grant("Hooks", "autoscaling", hook_calls, groups, needs_cluster_tag=True),
            Grant("ReadGroups", "autoscaling", reads),
        ],
    )


INTERRUPTIONS = Spec(
    name="interruptions",
    settings=lambda config: config.interruptions,
    build=_build,
    metrics=InterruptionMetrics,
    iam=_iam,
    aws_checks=check_queue,
    demands=DEMANDS,
    rbac=[Access("get", "nodes"), Access("patch", "nodes"), *DRAIN_RIGHTS],
    rbac_if_set={"deleteAtDeadline": [Access("delete", "pods")]},
)
