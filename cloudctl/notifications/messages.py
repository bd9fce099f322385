"""Turns news into the body of a request. Pure."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from cloudctl.model.durations import format_duration
from cloudctl.model.text import printable
from cloudctl.model.timestamps import format_time
from cloudctl.notifications.news import FAILURES, News, ProblemChange
from cloudctl.notifications.wording import ACTIONS, PROBLEMS, STATUS, Wording
from cloudctl.state.discovery import DEFAULT_NAME
from cloudctl.state.history import Entry

MAX_PARAGRAPHS = 8
NAMES_SHOWN = 3
_PAUSES = ("pause", "resume")


class Sender(NamedTuple):
    cluster: str
    flags: str = ""  # those that lead a command to this installation

    def command(self, command: str, node: str) -> str:
        is_whole = node or "{node}" not in command
        return f"cloudctl {command.format(node=node) if is_whole else STATUS}{self.flags}"


def sender_of(cluster: str, name: str, namespace: str) -> Sender:
    is_usual = (name, namespace) == (DEFAULT_NAME, "kube-system")
    return Sender(cluster, "" if is_usual else f" --name {name} --namespace {namespace}")


def as_json(news: Sequence[News], sender: Sender) -> dict[str, Any]:
    return {
        "cluster": sender.cluster,
        "entries": [msgspec.to_builtins(each) for each in news if isinstance(each, Entry)],
        "problems": [
            {
                "id": each.key,
                "kind": each.problem.kind,
                "state": "began" if each.ended is None else "ended",
                "since": format_time(each.problem.since),
                "text": each.problem.text,
                "node": each.problem.node,
                "pool": each.problem.pool,
                "next": sender.command(_wording(each).command, each.problem.node),
            }
            for each in news
            if isinstance(each, ProblemChange)
        ],
    }


class _Item(NamedTuple):
    wording: Wording
    text: str
    node: str
    instance_id: str
    pool: str
    is_urgent: bool


def as_slack(news: Sequence[News], sender: Sender) -> dict[str, Any]:
    items = _items(news)
    groups = _grouped(items, lambda each: (each.wording, each.pool))
    if len(groups) > MAX_PARAGRAPHS:
        groups = _grouped(items, lambda each: each.wording)
    groups.sort(key=lambda group: not group[0].is_urgent)
    paragraphs = [_paragraph(group, sender) for group in groups[:MAX_PARAGRAPHS]]
    if rest := sum(map(len, groups[MAX_PARAGRAPHS:])):
        commands = (sender.command(each, "") for each in (STATUS, "history --since 1h"))
        paragraphs.append("And {:,} more. See `{}` and `{}`".format(rest, *commands))
    return {"text": "\n\n".join(paragraphs)}


def _items(news: Sequence[News]) -> list[_Item]:
    """Of a problem, only the last word counts. A failure's problem says all that its entry would."""
    changes = {each.key: each for each in news if isinstance(each, ProblemChange)}.values()
    troubled = {(_wording(each), each.problem.node) for each in changes if each.ended is None}
    entries = [each for each in news if isinstance(each, Entry)]
    pauses = [each for each in entries if each.action in _PAUSES]
    entries = [
        each
        for each in entries
        if each.action not in _PAUSES and (ACTIONS.get(each.action), each.node) not in troubled
    ]
    return [*map(_of_problem, changes), *map(_of_entry, (*pauses[-2:], *entries))]


def _of_problem(change: ProblemChange) -> _Item:
    problem, wording = change.problem, _wording(change)
    if change.ended is None:
        return _Item(wording, problem.text, problem.node, "", problem.pool, True)
    lasted = format_duration(round(max(0.0, change.ended - problem.since)))
    text = f"It lasted {lasted}, and was: {problem.text}"
    return _Item(Wording(f"resolved: {wording.title}"), text, problem.node, "", problem.pool, False)


def _of_entry(entry: Entry) -> _Item:
    text = entry.reason + (f" (EC2: {entry.state_reason})" if entry.state_reason else "")
    text += f" (by {entry.by})" if entry.by and entry.action in _PAUSES else ""
    wording = ACTIONS.get(entry.action, Wording(entry.action))
    instance_id = "" if entry.node and entry.instance_id in text else entry.instance_id
    return _Item(wording, text, entry.node, instance_id, entry.pool, entry.action in FAILURES)


def _wording(change: ProblemChange) -> Wording:
    return PROBLEMS.get(change.problem.kind, Wording(change.problem.kind, STATUS))


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for each in items:
        groups.setdefault(key(each), []).append(each)
    return list(groups.values())


def _paragraph(group: Sequence[_Item], sender: Sender) -> str:
    first, wording = group[0], group[0].wording
    names = _some(each.node or each.instance_id for each in group)
    if len(group) == 1:
        title, texts = wording.title, [first.text]
        names += f" ({first.instance_id})" if first.node and first.instance_id else ""
    elif name := first.node or first.instance_id:
        title, texts = f"{wording.title} ({len(group):,} times)", [f"The first, {name}: {first.text}"]
    else:
        title = f"{wording.title} ({len(group):,} times)"
        texts = [f"{each.pool}: {each.text}" if each.pool else each.text for each in group[:NAMES_SHOWN]]
    where = " in ".join(filter(None, (names, _some(each.pool for each in group))))
    lines = [f"{':warning: ' * first.is_urgent}*{_as_text(f'{sender.cluster}: {title}')}*"]
    lines += map(_as_text, filter(None, (where, *texts)))
    if wording.command:
        command = _as_text(sender.command(wording.command, first.node))
        lines.append(f"{wording.advice} Next: `{command}`".lstrip())
    return "\n".join(lines)


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, names)))
    rest = len(distinct) - NAMES_SHOWN
    return ", ".join(distinct[:NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def _as_text(text: str) -> str:
    """Slack reads mentions in angle brackets, and links a URL. Others that take its format read more."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(
        r"(?<![A-Za-z0-9])@|@(?=everyone|here)|\](?=\()|:(?=//)", "\\g<0>\N{ZERO WIDTH SPACE}", text
    )
