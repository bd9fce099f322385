"""Finds the retiring Nodes that someone deleted while their instances run on. Nothing will replace those."""

from collections.abc import Collection, Mapping, Sequence

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.controllers.retirement.operation import CALL_SETTLES_AFTER
from cloudctl.controllers.retirement.progress import Progress
from cloudctl.controllers.retirement.waits import Wait
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.instance import Instance
from cloudctl.runtime.snapshot import Snapshot


class DeletedNodes:
    def __init__(self, nodes: NodeCache, ec2: Ec2) -> None:
        self._nodes = nodes
        self._ec2 = ec2
        # By the Node's UID: from when a running instance is believed, or None once it is known to end.
        self._believed_from: dict[str, float | None] = {}

    def running_on(
        self, deleted: Mapping[str, Progress], waits: Sequence[Wait], keys: Collection[str], at: Snapshot
    ) -> set[str]:
        """Their UIDs. `deleted` has those that were deleted under this leader's eyes."""
        gone = {each.uid: each.instance_id for each in waits if self._is_gone(each)}
        asked = {each.uid: each.instance_id for each in waits if each.node in keys}
        asked = {uid: asked[uid] for uid in asked.keys() & gone.keys()}
        believed = {uid: self._believed_from[uid] for uid in self._believed_from.keys() & gone.keys()}
        for each in deleted.values():
            if operation := each.operation:
                asked[each.node.uid] = operation.instance_id
                if operation.called is None:
                    believed[each.node.uid] = None if operation.was_called else at.now
            elif each.seen_terminated:
                believed[each.node.uid] = None
        # Otherwise a terminate call may have been made, which EC2 shows only after a while.
        self._believed_from = believed = dict.fromkeys(asked, at.now + CALL_SETTLES_AFTER) | believed
        due = {uid: asked[uid] for uid in asked if (since := believed[uid]) is not None and at.now >= since}
        answers = look_up(self._ec2, dict.fromkeys(due.values(), "")) if due else {}
        running = set()
        for uid, instance_id in due.items():
            if isinstance(answer := answers[instance_id], Instance) and answer.state == "running":
                running.add(uid)
            elif isinstance(answer, Instance):  # "not found" may be false, so it is asked again
                believed[uid] = None
        return running

    def _is_gone(self, wait: Wait) -> bool:
        node = self._nodes.get(wait.node)
        return node is None or node.uid != wait.uid
