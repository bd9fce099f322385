"""Looks for another controller that deletes Nodes, since our guards cannot stop it."""

from cloudctl.config.schema import Config
from cloudctl.kube.cluster_info import is_eks, read_version
from cloudctl.kube.events import DELETING_NODE, events_about
from cloudctl.kube.lease import LeaseApi
from cloudctl.kube.transport import READ_TIMEOUT, Transport
from cloudctl.model.errors import Denied
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.model.notes import Notes
from cloudctl.model.problem import Problem, ProblemKind
from cloudctl.runtime.controller import HasNotes
from cloudctl.runtime.queue import WorkQueue
from cloudctl.runtime.snapshot import LiveConfig, Snapshot
from cloudctl.runtime.sources import Timer

UPSTREAM_LEASE = "cloud-controller-manager"
# The holder stamps the Lease by its own clock, which may differ from ours, so this is generous.
LEASE_FRESH_FOR = 120.0
_CHECK = "other lifecycle controllers"
_ON_EKS = failed(
    _CHECK,
    "this is EKS, where AWS's own lifecycle controller always runs and knows none of our guards",
    "Set lifecycle.enabled to false, as values-eks.yaml does. Retirement works without it.",
)


class EksCheck(Timer, HasNotes):
    """Outside Helm, nothing else would stop lifecycle from being left on there."""

    def __init__(self, queue: WorkQueue, live: LiveConfig, transport: Transport) -> None:
        super().__init__(queue, live, 24 * 3600.0, self._read)
        self._transport = transport
        self._is_eks = False

    def notes(self) -> Notes:
        problem = Problem(ProblemKind.ON_EKS, f"{_ON_EKS.detail}. {_ON_EKS.fix}")
        return Notes(problems=[problem] if self._is_eks else [])

    def _read(self, at: Snapshot) -> list[str]:
        self._is_eks = is_eks(read_version(self._transport))
        return []


def check_other_deleters(transport: Transport, config: Config, version: str, now: float) -> Finding:
    if is_eks(version):
        return _ON_EKS
    try:
        lease = LeaseApi(transport, "kube-system", UPSTREAM_LEASE, READ_TIMEOUT).read()
        deleters = {event.component for event in events_about(transport, "Node", reason=DELETING_NODE)}
    except Denied:
        # The daemon's own ServiceAccount has no need of these rights, so their absence is no fault.
        return passed(
            _CHECK, "not looked for: that takes reading Leases in kube-system and Events in default"
        )
    signs = [
        f"{name} has lately deleted a Node"
        for name in sorted(deleters)
        if "lifecycle" in name and name != config.name
    ]
    if lease and lease.holder and now - lease.renewed < LEASE_FRESH_FOR:
        signs.append(f"{lease.holder} holds the Lease {UPSTREAM_LEASE}")
    if not signs:
        return passed(_CHECK, "none seems to be running")
    fix = (
        "Our guards do not bind it. Run it with -cloud-node-lifecycle in --controllers, if it is not already."
    )
    return warned(_CHECK, f"one may be running: {'; '.join(signs)}", fix)
