"""What the Nodes of a group or a pool mean for each other while a batch is planned. Pure."""

from collections import defaultdict
from collections.abc import Collection

from cloudctl.controllers.retirement.facts import Retirement, Roll
from cloudctl.controllers.retirement.step import BEGIN_SURGE, Step
from cloudctl.controllers.retirement.surge import is_call_in_doubt
from cloudctl.controllers.retirement.waits import Waits


class Rolls:
    def __init__(self, waits: Waits, with_stuck_pods: Collection[str], in_standby: Collection[str]) -> None:
        """`with_stuck_pods` are waits' UIDs, and `in_standby` the members in Standby that have a Node."""
        self._waits = waits
        # A new leader has listed no pods yet. But only they keep a wait whose Node is gone and replaced.
        self._stuck = [
            each
            for each in waits.waits
            if each.is_stalled or each.uid in with_stuck_pods or (each.is_gone and each.replacement)
        ]
        self._in_standby = in_standby
        self._under_way: dict[str, list[str]] = defaultdict(list)
        self._surging: dict[str, list[str]] = defaultdict(list)
        for each in waits.waits:
            self._under_way[each.roll].append(each.node)
            if each.is_surge and each.standby_at is None and not each.is_draining:
                self._surging[each.roll].append(each.instance_id)

    def of(self, it: Retirement) -> Roll:
        name, group, pool = _name_of(it), it.group, str(it.pool)
        stop = self._waits.stops.get(name)
        resting = [each for each in self._in_standby if group and each in group.members]
        lagging = [
            each.instance_id
            for each in self._waits.waits
            if each.roll == name and is_call_in_doubt(each, it.at.now) and not each.is_draining
        ]
        return Roll(
            stop if stop and stop.holds(group, it.settings) else None,
            self._under_way[name],
            [each for each in (*resting, *lagging, *self._surging[name]) if each != it.instance_id],
            [each.node for each in self._stuck if each.pool == pool],
            not group or self._waits.proven.get(name) == group.launching,
        )

    def stalled_elsewhere(self, it: Retirement) -> list[str]:
        """The slots that a repair or maintenance need not wait for, by their Nodes' UIDs."""
        is_urgent = any(each.is_urgent and each.due <= it.at.now for each in it.triggers)
        return [
            each.uid for each in self._stuck if is_urgent and each.is_stalled and each.pool != str(it.pool)
        ]

    def note_start(self, it: Retirement, step: Step) -> None:
        self._under_way[_name_of(it)].append(it.node.name)
        if step.action is BEGIN_SURGE:
            self._surging[_name_of(it)].append(it.instance_id)


def _name_of(it: Retirement) -> str:
    """As `Wait.roll`."""
    return it.group.name if it.group and it.member and not it.node.is_control_plane else str(it.pool)
