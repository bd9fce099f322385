"""What retirement needs."""

from collections.abc import Iterator
from functools import partial

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.group_calls import GroupCalls
from cloudctl.config.schema import Config
from cloudctl.controllers.retirement.breaker_watch import BreakerReader, BreakerWatch
from cloudctl.controllers.retirement.controller import RetirementController
from cloudctl.controllers.retirement.demands import DEMANDS
from cloudctl.controllers.retirement.full_size import FullSize
from cloudctl.controllers.retirement.iam import iam
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.notes import Stages
from cloudctl.controllers.retirement.progress import ProgressByNode
from cloudctl.controllers.retirement.reader import RetirementReader
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.slots import Slots
from cloudctl.controllers.retirement.start_checks import StartChecks
from cloudctl.controllers.retirement.termination import Terminator
from cloudctl.controllers.retirement.wait_reader import WaitReader
from cloudctl.controllers.retirement.wait_writer import WaitWriter
from cloudctl.controllers.retirement.wakes import RetirementSources
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.controllers.retirement.writer import RetirementWriter
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.drain.rights import DRAIN_RIGHTS
from cloudctl.kube.events import Reporter
from cloudctl.kube.pods import PodApi
from cloudctl.model.finding import Finding, warned
from cloudctl.model.permissions import Access
from cloudctl.runtime.gate import closed_gate


def _build(given: Dependencies) -> RetirementController:
    nodes, watchlist = given.informers.node_cache, Watchlist(given.config.retirement)
    replacements = Replacements(given.state, given.gates.write)
    breakers = BreakerReader(nodes, given.ec2, watchlist, replacements)
    slots, progress, metrics = Slots(), ProgressByNode(), RetirementMetrics(given.metrics)
    reporter = Reporter(given.events, "retirement")
    journal = Journal(reporter, given.history, metrics)
    watch_breakers = partial(BreakerWatch, reader=breakers, gauge=metrics.breakers)
    node_api, pods, drainer, ec2, groups = (
        given.node_api,
        PodApi(given.transport, closed_gate),
        given.drainer,
        given.ec2,
        given.groups,
    )
    calls = GroupCalls(given.aws, given.gates)
    wait_reader = WaitReader(nodes, pods, ec2, calls)
    waits = WaitWriter(given.informers, node_api, pods, ec2, calls, replacements, journal)
    checks = StartChecks(ec2, calls, groups)
    terminator = Terminator(ec2, calls, groups, AutoScaling(given.aws, given.gates.write))
    full_size = FullSize(nodes, given.state, given.gates.write)
    now = given.transport.server_now
    return RetirementController(
        nodes,
        RetirementSources(given, watchlist, slots, progress, replacements, watch_breakers, full_size),
        RetirementReader(
            nodes, node_api, drainer, ec2, watchlist, replacements, breakers, groups, wait_reader, full_size
        ),
        RetirementWriter(
            nodes, node_api, drainer, checks, waits, terminator, progress, reporter, journal, now
        ),
        waits,
        drainer,
        journal,
        slots,
        progress,
        Stages(slots, metrics),
        given.clock,
    )


def _cautions(config: Config) -> Iterator[Finding]:
    if not config.retirement.wait_for_replacement:
        detail = "it is off, so a roll goes on even if no new Node ever joins"
        yield warned(
            "retirement.waitForReplacement", detail, "Remove it, unless the pools are meant to shrink."
        )


RETIREMENT = Spec(
    name="retirement",
    settings=lambda config: config.retirement,
    build=_build,
    metrics=RetirementMetrics,
    iam=iam,
    cautions=_cautions,
    demands=DEMANDS,
    rbac=[
        Access("get", "nodes"),
        Access("patch", "nodes"),
        Access("patch", "nodes/status"),
        *DRAIN_RIGHTS,
    ],
)
