"""What interruptions needs."""

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.sqs import Sqs
from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.checks import check_queue
from cloudctl.controllers.interruptions.controller import InterruptionsController
from cloudctl.controllers.interruptions.demands import DEMANDS
from cloudctl.controllers.interruptions.hooks import Hooks
from cloudctl.controllers.interruptions.inbox import Inbox
from cloudctl.controllers.interruptions.instances import InstanceReader
from cloudctl.controllers.interruptions.metrics import InterruptionMetrics
from cloudctl.controllers.interruptions.nodes import InterruptedNodes
from cloudctl.controllers.interruptions.reader import InterruptionReader
from cloudctl.controllers.interruptions.reading import QueueHealth
from cloudctl.controllers.interruptions.steps import InterruptionWriter
from cloudctl.controllers.interruptions.wakes import InterruptionSources
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.kube.events import Reporter
from cloudctl.model.errors import WriteRefused
from cloudctl.model.permissions import Access, Grant, Iam


def _build(given: Dependencies) -> InterruptionsController:
    cache, clock, metrics = given.informers.node_cache, given.clock, InterruptionMetrics(given.metrics)
    reporter = Reporter(given.events, "interruptions")
    nodes = InterruptedNodes(cache, given.node_api, reporter)
    given.informers.nodes.subscribe(nodes.on_change)

    def gate() -> None:
        """The sources write outside any batch, where the driver cannot stop them after a reload."""
        if not given.live.snapshot().config.interruptions.enabled:
            raise WriteRefused("interruptions has been switched off")
        given.gates.write()

    autoscaling = AutoScaling(given.aws, gate)
    inbox, instances = Inbox(metrics.notices), InstanceReader(given.ec2, autoscaling, given.informers.nodes)
    hooks = Hooks(autoscaling, clock)
    sqs = Sqs(given.aws, given.config.interruptions.queue_url, gate)
    health = QueueHealth(metrics.queue_failing)
    # The credentials may have been another account's at the start, and a deleted notice does not come again.
    _, queue_account, _ = given.config.interruptions.queue
    accounts = {given.account, queue_account}
    wakes = InterruptionSources(
        given.informers, sqs, inbox, health, hooks, instances, given.hints, accounts, clock
    )
    steps = InterruptionWriter(
        nodes, given.transport, given.gates, inbox, hooks, reporter, given.history, metrics
    )
    reader = InterruptionReader(cache, nodes, given.pods, inbox, hooks, instances)
    return InterruptionsController(cache, nodes, inbox, hooks, wakes, reader, steps, clock)


def _iam(config: Config, previous: Config | None) -> Iam:
    region, account, name = config.interruptions.queue
    hook_calls = ["CompleteLifecycleAction", "RecordLifecycleActionHeartbeat"]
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
            Grant("ReadGroups", "autoscaling", ["DescribeLifecycleHooks", "DescribeAutoScalingInstances"]),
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
    rbac=[
        Access("get", "nodes"),
        Access("patch", "nodes"),
        Access("list", "pods"),
        Access("create", "pods/eviction"),
    ],
    rbac_if_set={"deleteAtDeadline": [Access("delete", "pods")]},
)
