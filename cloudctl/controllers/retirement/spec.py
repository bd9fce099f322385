"""What retirement needs."""

from collections.abc import Iterator
from functools import partial

from cloudctl.config.schema import Config
from cloudctl.controllers.retirement.breaker_watch import BreakerReader, BreakerWatch
from cloudctl.controllers.retirement.controller import RetirementController
from cloudctl.controllers.retirement.demands import DEMANDS
from cloudctl.controllers.retirement.journal import Journal
from cloudctl.controllers.retirement.metrics import RetirementMetrics
from cloudctl.controllers.retirement.progress import ProgressByNode
from cloudctl.controllers.retirement.reader import RetirementReader
from cloudctl.controllers.retirement.replacements import Replacements
from cloudctl.controllers.retirement.slots import Slots
from cloudctl.controllers.retirement.wakes import RetirementSources
from cloudctl.controllers.retirement.watchlist import Watchlist
from cloudctl.controllers.retirement.writer import RetirementWriter
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.drain.rights import DRAIN_RIGHTS
from cloudctl.kube.events import Reporter
from cloudctl.model.finding import Finding, warned
from cloudctl.model.permissions import Access, Ec2Write, Iam


def _build(given: Dependencies) -> RetirementController:
    nodes, watchlist = given.informers.node_cache, Watchlist(given.config.retirement)
    replacements = Replacements(given.state, given.gates.write)
    breakers = BreakerReader(nodes, given.ec2, watchlist, replacements)
    slots, progress, metrics = Slots(), ProgressByNode(), RetirementMetrics(given.metrics)
    reporter = Reporter(given.events, "retirement")
    journal = Journal(reporter, given.history, metrics)
    watch_breakers = partial(BreakerWatch, reader=breakers, gauge=metrics.breakers)
    apis = nodes, given.node_api, given.drainer, given.ec2
    return RetirementController(
        nodes,
        RetirementSources(given, watchlist, slots, progress, replacements, watch_breakers),
        RetirementReader(*apis, watchlist, replacements, breakers),
        RetirementWriter(*apis, replacements, progress, reporter, journal, given.transport.server_now),
        given.drainer,
        journal,
        slots,
        progress,
        given.clock,
    )


def _cautions(config: Config) -> Iterator[Finding]:
    if not config.retirement.wait_for_replacement:
        detail = "it is off, so a roll goes on even if no new Node ever joins"
        yield warned(
            "retirement.waitForReplacement", detail, "Remove it, unless the pools are meant to shrink."
        )


def _iam(config: Config, previous: Config | None) -> Iam:
    events = ["DescribeInstanceStatus"] if config.retirement.reads_health else []
    terminate = Ec2Write(
        "TerminateInstances", "Retire", ["instance"], lambda instance, _: {"InstanceIds": [instance.id]}
    )
    return Iam(["DescribeInstances", *events], [terminate])


RETIREMENT = Spec(
    name="retirement",
    settings=lambda config: config.retirement,
    build=_build,
    metrics=RetirementMetrics,
    iam=_iam,
    cautions=_cautions,
    demands=DEMANDS,
    rbac=[
        Access("get", "nodes"),
        Access("patch", "nodes"),
        Access("patch", "nodes/status"),
        *DRAIN_RIGHTS,
    ],
)
