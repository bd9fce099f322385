"""Sums the history up: a row for each pool and kind of work, and what people did or must see. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from cloudctl.controllers.retirement.triggers.operator import OPERATOR
from cloudctl.state.history import Entry
from cloudctl.state.pause_changes import PAUSE_ACTION, RESUME_ACTION

_FAILURES = ("retirement-failed", "replacement-failed", "interruption-incomplete", "terminate-unregistered")
# How the work on a Node stands after each action.
_RETIREMENT = {
    "retirement-started": "under way",
    "reboot": "under way",
    "surge": "under way",
    "terminate": "retired",
    "retired": "retired",
    "retirement-failed": "failed",
    "retirement-cancelled": "cancelled",
}
_INTERRUPTION = {
    "interruption": "with no outcome",
    "interruption-drained": "drained",
    "interruption-incomplete": "incomplete",
    "interruption-ended": "called off",
}
# These only follow from a retirement or an interruption, if the instance has one.
_SEQUELS = ("delete", "taint", "untaint", "hook-completed")
_STEPS = ("replaced", "replacement-failed", "retirement-continued")
_ALONE = {"delete": "deleted", "taint": "tainted", "untaint": "untainted"}


class Row(NamedTuple):
    pool: str
    kind: str  # "retirement", "interruption", or an action
    cause: str  # the trigger's, the notices' kinds, or the instance's state
    entries: Sequence[Entry]
    outcomes: Counter[str]  # of its Nodes


class Summary(NamedTuple):
    since: str
    pauses: Sequence[Entry]  # with the one that was in force at the start
    # Each of these two is a list of entries that are alike, the newest list last.
    requests: Sequence[Sequence[Entry]]
    failures: Sequence[Sequence[Entry]]
    rows: Sequence[Row]  # by their first entries
    workloads: Counter[str]
    pods_moved: int


def summarise(entries: Sequence[Entry], since: str) -> Summary:
    """It takes the whole history in order, since an earlier entry can tell what a later one is part of."""
    recent = [each for each in entries if each.time >= since]
    pauses = [each for each in entries if each.action in (PAUSE_ACTION, RESUME_ACTION)]
    before = [each for each in pauses if each.time < since]
    in_force = [each for each in before[-1:] if each.action == PAUSE_ACTION]
    # An interruption knows only a pool that labels name, and the Node's deletion may know more.
    pools = {each.instance_id: each.pool for each in reversed(entries) if each.pool}
    workloads: Counter[str] = Counter()
    for each in recent:
        workloads.update(each.workloads)
    return Summary(
        since,
        [*in_force, *pauses[len(before) :]],
        _alike(filter(_is_request, recent), lambda each: (each.action, each.by, each.reason)),
        _alike(
            (each for each in recent if each.action in _FAILURES),
            lambda each: (each.action, pools.get(each.instance_id)),
        ),
        _rows(entries, since, pools),
        workloads,
        workloads.total() + sum(each.other_pods for each in recent),
    )


def _is_request(entry: Entry) -> bool:
    if entry.action == "retirement-started":
        return entry.cause == OPERATOR
    return entry.action == "retirement-continued" or (
        entry.action == "retirement-cancelled" and bool(entry.by)
    )


def _alike(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    lists = defaultdict(list)
    for each in entries:
        lists[key(each)].append(each)
    return sorted(lists.values(), key=lambda alike: alike[-1].time)


def _notices(entries: Iterable[Entry]) -> dict[str, str]:
    """Their kinds, by instance. Several lead to one drain, as a recommendation and its Spot warning do."""
    kinds = defaultdict(set)
    for each in entries:
        if each.action in _INTERRUPTION and each.evidence:
            kinds[each.instance_id].add(each.evidence)
    return {instance_id: ", ".join(sorted(found)) for instance_id, found in kinds.items()}


def _rows(entries: Sequence[Entry], since: str, pools: dict[str, str]) -> list[Row]:
    notices = _notices(entries)
    work: dict[str, tuple[str, str, str]] = {}  # by instance: the kind, the cause and how it stands
    listed: dict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    outcomes: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for each in (each for each in entries if each.instance_id):
        action, instance_id = each.action, each.instance_id
        kind, cause, outcome = work.get(instance_id, ("", "", ""))
        if action in _RETIREMENT or action in _STEPS:
            cause, outcome = (cause, outcome) if kind == "retirement" else ("", "under way")
            work[instance_id] = "retirement", each.cause or cause, _RETIREMENT.get(action, outcome)
        elif action in _INTERRUPTION:
            if not (action == kind == "interruption" and outcome != "called off"):  # a further notice
                outcome = _INTERRUPTION[action]
            work[instance_id] = "interruption", notices.get(instance_id, ""), outcome
        elif action not in _SEQUELS or outcome in ("cancelled", "called off"):
            work.pop(instance_id, None)
        elif action == "delete" and outcome == "under way":  # something else has ended its instance
            work[instance_id] = kind, cause, "retired"
        kind, cause, outcome = work.get(instance_id) or (action, each.evidence, _ALONE.get(action, ""))
        if each.time >= since:
            key = pools.get(instance_id, ""), kind, cause
            listed[key].append(each)
            outcomes[key][instance_id] = outcome
    return [Row(*key, found, Counter(outcomes[key].values())) for key, found in listed.items()]
