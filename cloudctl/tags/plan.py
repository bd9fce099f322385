"""The plan for one key of a tagger's queue: an instance with its attachments, or a volume. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from cloudctl.kube.events import Subject
from cloudctl.model.errors import ApiError
from cloudctl.tags.known_tags import KnownTags
from cloudctl.tags.marker import Markers
from cloudctl.tags.recent_writes import LastWrite
from cloudctl.tags.resource_plan import Refusals, Resource, ResourcePlan, TagProblem, plan_resource
from cloudctl.tags.rules import Computed, UnknownValue, WantedTag

T = TypeVar("T")

# "wait" and "drop" are for a resource that EC2 does not show, while its owner is young and once it is old.
Verdict = Literal["apply", "leave", "wait", "drop", "unknown"]


class WriteHistory(NamedTuple):
    """What a tagger remembers of its earlier writes, by resource ID."""

    refusals: Mapping[str, Refusals] = {}
    last_writes: Mapping[str, LastWrite] = {}
    held_after_takeover: bool = False
    known: Mapping[str, KnownTags] = {}

    def known_on(self, resource: Resource) -> Mapping[str, str]:
        """Nothing if the read may be from before our write, which would look like someone's edit."""
        if (known := self.known.get(resource.id)) is None:
            return {}
        write = self.last_writes.get(resource.id)
        return {} if write and not known.were_seen and write.is_absent_from(resource.tags) else known.tags

    def is_missed_by(self, plans: Iterable[ResourcePlan]) -> bool:
        writes = self.last_writes
        return any(
            self.held_after_takeover
            or (each.resource.id in writes and writes[each.resource.id].is_missed_by(each))
            for each in plans
        )


class MergedTags(NamedTuple):
    """What the objects that name one resource ask of it."""

    wanted: Mapping[str, WantedTag] = {}
    # They disagree on these keys, which are therefore neither written nor removed.
    disputed: frozenset[str] = frozenset()
    # As in `Computed`.
    yielding: frozenset[str] = frozenset()
    unknown: Mapping[str, UnknownValue] = {}

    @classmethod
    def of(cls, asked: Sequence[Computed], undecided: frozenset[str]) -> "MergedTags":
        first, *others = (each.wanted for each in asked)
        if not others and not undecided:
            return cls(first, yielding=asked[0].yielding, unknown=asked[0].unknown)
        agreed = {
            key: tag
            for key, tag in first.items()
            if key not in undecided and all(key in each and each[key].value == tag.value for each in others)
        }
        return cls(
            agreed,
            frozenset(first).union(*others).difference(agreed, undecided),
            frozenset(agreed).intersection(*(each.yielding for each in asked)),
            # An Event goes to every owner, so it must not show one tenant's value to another.
            {
                key: miss
                for key, miss in asked[0].unknown.items()
                if key not in undecided and all(each.unknown.get(key) == miss for each in asked)
            },
        )

    @property
    def values(self) -> dict[str, str]:
        return {key: tag.value for key, tag in self.wanted.items()}


@dataclass(frozen=True, slots=True)
class TagPlan:
    key: str
    # The Nodes or claims that ask for the tags. They get the Events.
    owners: tuple[Subject, ...]
    # How much longer "not found" means "not yet".
    grace_left: float
    verdict: Verdict
    reason: str
    resources: tuple[ResourcePlan, ...] = ()
    problems: tuple[TagProblem, ...] = ()
    # Why something could not be read. What could be read is planned all the same.
    error: ApiError | None = None
    # Attachments that EC2 does not show yet.
    unseen: tuple[str, ...] = ()
    # EC2's answer may be from before an earlier write, so the plan must not be applied.
    is_stale: bool = False
    # What is wanted on each kind of resource, with where each value came from.
    wanted: Mapping[str, MergedTags] = field(default_factory=dict)
    # Edits of the owners' labels, by owner's name.
    labels: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    # The name of a Node that asks for no tags but could be the instance, which is therefore left.
    left_for: str = ""

    @property
    def changes(self) -> bool:
        return bool(self.labels) or any(each.changes for each in self.resources)


def plan_asked(
    resource: Resource, asked: MergedTags, markers: Markers, history: WriteHistory, undecided: frozenset[str]
) -> ResourcePlan:
    return plan_resource(
        resource,
        asked.values,
        markers.own,
        asked.disputed | undecided,
        history.refusals.get(resource.id, {}),
        markers.adopted,
        asked.yielding,
        history.known_on(resource),
    )


def unknown_problems(asked: Iterable[MergedTags]) -> list[TagProblem]:
    keys: dict[UnknownValue, set[str]] = {}
    for each in asked:
        for key, miss in each.unknown.items():
            keys.setdefault(miss, set()).add(key)
    return [
        TagProblem("TagValueUnknown", f"{miss}, so tags {sorted(lacking)} get at most a default")
        for miss, lacking in keys.items()
    ]


def undecided_problems(keys: frozenset[str]) -> list[TagProblem]:
    message = f"tags {sorted(keys)} are left: they need the cluster's name, which is not known yet"
    return [TagProblem("TagNotWritten", message)] if keys else []


def grouped_by_tags(asked: Iterable[tuple[T, Computed]]) -> list[T]:
    """Only resources that get the same tags can share a call, so they are queued side by side."""
    groups: dict[frozenset[tuple[str, str]], list[T]] = {}
    for item, (wanted, *_) in asked:
        groups.setdefault(frozenset((key, tag.value) for key, tag in wanted.items()), []).append(item)
    return [item for group in groups.values() for item in group]
