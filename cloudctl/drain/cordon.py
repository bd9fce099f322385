"""Takes a Node out of service for new pods and for load balancers, and undoes only what we did ourselves.

Retirement and interruptions can both hold a Node. Each notes its own hold, and the last to let go undoes it.
"""

from typing import NamedTuple

from cloudctl.kube.events import Reporter
from cloudctl.kube.nodes import Edits, NodeApi
from cloudctl.model import added
from cloudctl.model.errors import Denied, Invalid
from cloudctl.model.node import Node

EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"


class Holder(NamedTuple):
    """A controller's keys in `cloudctl/added`."""

    cordon: added.Addition
    exclusion: added.Addition


RETIREMENT = Holder("cordon", "loadBalancerExclusion")
INTERRUPTION = Holder("interruptionCordon", "interruptionExclusion")


def is_held_by(node: Node, holder: Holder) -> bool:
    return added.we_added(node, holder.cordon)


def has_edits_of(node: Node, holder: Holder) -> bool:
    return any(added.we_added(node, each) for each in holder)


def can_cordon(node: Node) -> bool:
    """False if we could not note that the cordon is ours, and so could never undo it."""
    return node.unschedulable or added.can_record(node)


def set_cordon(
    api: NodeApi,
    node: Node,
    holder: Holder,
    cordoned: bool,
    annotations: Edits,
    reporter: Reporter,
    *,
    excludes: bool = True,
) -> Node | None:
    """The cordon, the label, the note that they are ours and `annotations` go in one patch.

    So no crash can part them. If none of the first three changes, it writes nothing and returns None.
    """
    excluded = cordoned and excludes
    try:
        return _patch(api, node, holder, cordoned, excluded, annotations)
    except (Denied, Invalid) as error:
        if not excluded or EXCLUSION_LABEL in node.labels:
            raise
        # A policy on labels must not keep pods on a Node that is going. Any other refusal is raised again.
        patched = _patch(api, node, holder, cordoned, False, annotations)
        message = (
            f"load balancers may go on sending to the Node, since {EXCLUSION_LABEL} was refused: {error}"
        )
    reporter.say(node, "ExclusionRefused", message, warning=True)
    return patched


def _patch(
    api: NodeApi, node: Node, holder: Holder, cordoned: bool, excluded: bool, annotations: Edits
) -> Node | None:
    other = INTERRUPTION if holder == RETIREMENT else RETIREMENT
    notes: dict[added.Addition, bool] = {}

    def changes(key: added.Addition, others_key: added.Addition, is_set: bool, wanted: bool) -> bool:
        is_own, is_others = added.we_added(node, key), added.we_added(node, others_key)
        # What someone else has set is not ours to undo, so it gets no note.
        if is_own != wanted and (is_own or is_others or not is_set):
            notes[key] = wanted
        return not is_set if wanted else is_own and not is_others

    cordon = changes(holder.cordon, other.cordon, node.unschedulable, cordoned)
    label = changes(holder.exclusion, other.exclusion, EXCLUSION_LABEL in node.labels, excluded)
    if not added.can_record(node):
        # We could never undo either. A Node that AWS is taking needs both all the same.
        notes, label = {}, label and holder == INTERRUPTION
    if not (cordon or label or notes):
        return None
    return api.update(
        node,
        labels={EXCLUSION_LABEL: "true" if excluded else None} if label else {},
        annotations={**annotations, **(added.recording(node, notes) if notes else {})},
        unschedulable=cordoned if cordon else None,
        disrupts=cordoned and holder == RETIREMENT,
    )
