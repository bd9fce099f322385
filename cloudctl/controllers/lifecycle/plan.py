"""The rules for keeping, tainting and deleting a Node. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, cast, get_args

from cloudctl.controllers import foreign
from cloudctl.controllers.account_check import AccountCheck
from cloudctl.controllers.lifecycle.gone import NOT_KNOWN, is_gone, signs_of_life
from cloudctl.controllers.lifecycle.settings import LifecycleConfig
from cloudctl.model import added
from cloudctl.model.decision import Guard
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import CloudctlError
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Answer, Instance, Missing, Unknown
from cloudctl.model.node import Node, Taint
from cloudctl.model.pause import PAUSED
from cloudctl.model.provider_id import ProviderId
from cloudctl.model.scope import Scope
from cloudctl.model.timestamps import format_time

SHUTDOWN = Taint("node.cloudprovider.kubernetes.io/shutdown", "NoSchedule")
OUT_OF_SERVICE = Taint("node.kubernetes.io/out-of-service", "NoExecute", "nodeshutdown")

Evidence = Literal["terminated", "not_found"]
# These guards can keep a Node indefinitely, so they are reported. The others soon end by themselves.
Hold = Literal[
    "kubelet_reporting",
    "foreign_instance",
    "control_plane",
    "wrong_account",
    "no_ready_nodes",
    "cap",
    "paused",
]
# Whether EC2 has shown the instance. It is "awaited" if the Node stopped being Ready before its look.
Sighting = Literal["shown", "foreign", "awaited", "none"]

_FOREIGN = Guard(
    "foreign_instance",
    f"{NOT_KNOWN}, but neither did it while the Node was Ready, so it may be in another account",
)


@dataclass(frozen=True)
class GuardInputs:
    """What is known beyond the Node and its instance, for a Node that `may_be_gone`."""

    account: AccountCheck | Unknown = field(default_factory=AccountCheck)
    missing_for: float = 0.0
    deletions_left: int | CloudctlError = 0  # or why the count cannot be read
    sighting: Sighting = "none"


@dataclass(frozen=True)
class LifecyclePlan:
    reason: str
    add: tuple[Taint, ...] = ()
    remove: tuple[Taint, ...] = ()
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    delete: Evidence | None = None
    held: Hold | None = None
    # Whether this answer counts towards confirmPeriod. One that does not starts the period again.
    confirms: bool = False
    error: Exception | None = None
    # Every guard that keeps the Node. The first gives the reason.
    guards: tuple[Guard, ...] = ()
    # For the history: the instance's state, why EC2 says that it is so, and its Auto Scaling group.
    evidence: str = ""
    state_reason: str = ""
    group: str = ""

    @property
    def edits(self) -> bool:
        return bool(self.add or self.remove or self.annotations)


class NodeEvidence(NamedTuple):
    node: Node
    named: ProviderId
    answer: Answer | None = None  # None for a Ready Node, since EC2 is not asked about it
    missing_for: float = 0.0
    # An earlier delete, which may have landed, has been counted against the cap.
    counted: bool = False
    sighting: Sighting = "none"


class BatchEvidence(NamedTuple):
    nodes: Sequence[NodeEvidence]
    account: AccountCheck | Unknown
    deletions_left: int | CloudctlError
    account_id: str = ""


class NodePlan(NamedTuple):
    node: Node
    instance_id: str
    plan: LifecyclePlan
    counted: bool = False


def plan_batch(
    seen: BatchEvidence, scope: Scope, settings: LifecycleConfig, now: float, is_paused: bool
) -> dict[str, NodePlan]:
    """By Node name. The Nodes share the cap on deletions, and get it in the order of their names."""
    plans, left = {}, seen.deletions_left
    for each in sorted(seen.nodes, key=lambda each: each.node.name):
        node, named, answer, missing_for, counted, sighting = each
        if answer is None:
            plan = plan_ready(node)
        else:
            inputs = GuardInputs(seen.account, missing_for, 1 if counted else left, sighting)
            plan = plan_not_ready(node, named, answer, inputs, scope, settings, now)
            if plan.delete == "not_found" and not counted and isinstance(left, int):
                left -= 1
        if isinstance(answer, Instance):
            group = answer.tags.get(GROUP_TAG, "")
            plan = replace(plan, evidence=answer.state, state_reason=answer.state_reason, group=group)
        plan = _with_mark(_under_pause(plan) if is_paused else plan, each, seen.account_id, now)
        plans[node.name] = NodePlan(node, named.instance_id, plan, counted)
    return plans


def _with_mark(plan: LifecyclePlan, seen: NodeEvidence, account: str, now: float) -> LifecyclePlan:
    node, reason = seen.node, plan.reason
    if seen.sighting == "foreign" and node.is_ready:
        reason = f"the Node is Ready and old, but account {account} does not know its instance"
    if seen.sighting == "foreign" and not foreign.is_marked(node):
        mark = foreign.mark(seen.named.instance_id, account, now)
    elif seen.sighting == "shown" and foreign.can_unmark(node) and not plan.delete:
        mark, reason = None, f"{reason}; EC2 now shows the instance"
    else:
        return replace(plan, reason=reason)
    return replace(plan, reason=reason, annotations={**plan.annotations, foreign.ANNOTATION: mark})


def _under_pause(plan: LifecyclePlan) -> LifecyclePlan:
    """The out-of-service taint evicts pods, so it waits too. The shutdown taint only keeps new ones away."""
    add = tuple(each for each in plan.add if each.key != OUT_OF_SERVICE.key)
    if not plan.delete and add == plan.add:
        return plan
    reason = (
        f"{plan.reason}; it is not {'deleted' if plan.delete else 'tainted out of service'}, since {PAUSED}"
    )
    guards = (*plan.guards, Guard("paused", reason))
    return replace(plan, reason=reason, add=add, annotations={}, delete=None, held="paused", guards=guards)


def plan_ready(node: Node) -> LifecyclePlan:
    ours = [SHUTDOWN]
    annotations: Mapping[str, str | None] = {}
    if added.we_added(node, "outOfServiceTaint"):
        ours.append(OUT_OF_SERVICE)
        annotations = added.recording(node, {"outOfServiceTaint": False})
    remove = tuple(taint for taint in node.taints if any(taint[:2] == each[:2] for each in ours))
    return LifecyclePlan("the Node is Ready", remove=remove, annotations=annotations)


def may_be_gone(node: Node, answer: Answer, scope: Scope, now: float) -> bool:
    return isinstance(answer, Missing) and not any(_guards_from_node(node, scope, now))


def plan_not_ready(
    node: Node,
    named: ProviderId,
    answer: Answer,
    inputs: GuardInputs,
    scope: Scope,
    settings: LifecycleConfig,
    now: float,
) -> LifecyclePlan:
    """`now` is from before EC2 was read."""
    if isinstance(answer, Unknown):
        return LifecyclePlan(f"EC2 gave no answer: {answer.error}", error=answer.error)
    if isinstance(answer, Instance):
        return _plan_found(node, answer, scope, settings, now)
    guards = (
        *_guards_from_node(node, scope, now),
        *_guards_from_inputs(node, named, inputs, scope, settings),
    )
    return _plan_missing(guards, settings)


def _plan_found(
    node: Node, instance: Instance, scope: Scope, settings: LifecycleConfig, now: float
) -> LifecyclePlan:
    reason = f"the Node is not Ready, and its instance is {instance.state}"
    add = [SHUTDOWN] if instance.state == "stopped" and not node.has_taint(SHUTDOWN.key) else []
    annotations: Mapping[str, str | None] = {}
    is_off = instance.state in ("stopped", "terminated")
    if is_off and settings.out_of_service_taint and not node.has_taint(OUT_OF_SERVICE.key):
        if added.can_record(node):
            add.append(OUT_OF_SERVICE._replace(time_added=format_time(now)))
            annotations = added.recording(node, {"outOfServiceTaint": True})
        else:
            reason += (
                "; it is not tainted out of service, because its cloudctl/added annotation is unreadable"
            )
    delete = is_gone(node, instance, scope, now) and not node.deleting
    if node.deleting:
        reason += "; it is already being deleted, and waits for a finalizer"
    return LifecyclePlan(reason, tuple(add), annotations=annotations, delete="terminated" if delete else None)


def _plan_missing(guards: tuple[Guard, ...], settings: LifecycleConfig) -> LifecyclePlan:
    if not guards:
        period = format_duration(settings.confirm_period)
        reason = f"the Node's kubelet is silent, and EC2 has not known its instance throughout {period}"
        return LifecyclePlan(reason, delete="not_found", confirms=True)
    first = guards[0]
    return LifecyclePlan(
        first.reason,
        held=cast(Hold, first.name) if first.name in get_args(Hold) else None,
        confirms=first.name in ("confirm_period", "cap"),
        error=first.error,
        guards=guards,
    )


def _guards_from_node(node: Node, scope: Scope, now: float) -> Iterator[Guard]:
    if node.deleting:
        yield Guard("finalizer", "the Node is already being deleted, and waits for a finalizer")
    yield from signs_of_life(node, scope, now)
    if foreign.is_marked(node):
        yield _FOREIGN
    if node.is_control_plane:
        yield Guard(
            "control_plane", f"{NOT_KNOWN}, but a control-plane or etcd Node is deleted only on 'terminated'"
        )


def _guards_from_inputs(
    node: Node, named: ProviderId, inputs: GuardInputs, scope: Scope, settings: LifecycleConfig
) -> Iterator[Guard]:
    if inputs.sighting == "foreign" and not foreign.is_marked(node):
        yield _FOREIGN
    elif inputs.sighting == "awaited":
        yield Guard("first_look", f"{NOT_KNOWN}, and has not shown it since the Node was Ready")
    check = inputs.account
    if isinstance(check, Unknown):
        yield Guard("account_unknown", f"cannot check the account: {check.error}", check.error)
    elif check.mostly_unseen:
        yield Guard(
            "wrong_account",
            f"{NOT_KNOWN}, but it cannot see those of most Ready Nodes either. "
            f"Are account {check.account} and region {scope.region} right?",
        )
    elif not check.sampled and not (check.account_confirmed and named.zone):
        yield Guard(
            "no_ready_nodes",
            f"{NOT_KNOWN}, but no Ready Node can show that account and region are right. "
            "That takes a matching aws.accountId, and a zone in the providerID",
        )
    if inputs.missing_for < settings.confirm_period:
        yield Guard(
            "confirm_period", f"{NOT_KNOWN}; that must last for {format_duration(settings.confirm_period)}"
        )
    if isinstance(inputs.deletions_left, CloudctlError):
        yield Guard("cap", f"{NOT_KNOWN}, but earlier deletions cannot be counted: {inputs.deletions_left}")
    elif inputs.deletions_left <= 0:
        yield Guard(
            "cap", f"{NOT_KNOWN}, but maxMissingDeletions ({settings.max_missing_deletions}) is reached"
        )
