"""What lifecycle needs."""

from cloudctl.controllers.lifecycle.cap import DeletionCap
from cloudctl.controllers.lifecycle.controller import LifecycleController
from cloudctl.controllers.lifecycle.foreign_scan import ForeignNodeScan
from cloudctl.controllers.lifecycle.metrics import LifecycleMetrics
from cloudctl.controllers.lifecycle.other_deleters import check_other_deleters
from cloudctl.controllers.lifecycle.reader import EvidenceReader
from cloudctl.controllers.lifecycle.unmarked import Unmarked
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.kube.cluster_info import read_version
from cloudctl.model.permissions import Access, Iam


def _build(given: Dependencies) -> LifecycleController:
    nodes = given.informers.node_cache
    unmarked = Unmarked(given.state, given.leader_gate)
    scan = ForeignNodeScan(nodes, given.ec2, given.aws, given.account, given.backlog, unmarked)
    return LifecycleController(
        given.config.lifecycle,
        given.informers,
        EvidenceReader(nodes, given.ec2, given.aws, given.account, scan),
        scan,
        given.transport,
        given.node_api,
        given.events,
        given.history,
        given.hints,
        DeletionCap(given.config.lifecycle, given.state, given.gates.destroy),
        LifecycleMetrics(given.metrics),
        given.clock,
    )


LIFECYCLE = Spec(
    name="lifecycle",
    settings=lambda config: config.lifecycle,
    build=_build,
    metrics=LifecycleMetrics,
    iam=lambda config, previous: Iam(reads=["DescribeInstances"]),
    rbac=[Access("patch", "nodes"), Access("delete", "nodes")],
    checks=lambda config, transport: [
        check_other_deleters(transport, config, read_version(transport), transport.server_now())
    ],
)
