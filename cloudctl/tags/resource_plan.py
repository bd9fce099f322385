"""The rules for the tags of one resource. Pure."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from cloudctl.model import tag_rules
from cloudctl.model.instance import Kind
from cloudctl.runtime.memory import shared
from cloudctl.tags import marker

# (key, value): what EC2 said when it refused that tag.
Refusals = Mapping[tuple[str, str], str]


class Resource(NamedTuple):
    id: str
    kind: Kind
    tags: Mapping[str, str]
    metadata_tags: bool = False
    zone: str = ""


class TagProblem(NamedTuple):
    """Something left as it is. It becomes an Event with this reason."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class ResourcePlan:
    resource: Resource
    marker_key: str
    wanted: Mapping[str, str]
    write: Mapping[str, str] = field(default_factory=dict)
    remove: tuple[str, ...] = ()
    keep: frozenset[str] = frozenset()  # our keys that stay
    problems: tuple[TagProblem, ...] = ()
    untouchable: bool = False
    # Other installations' markers, whose keys have become ours. They go once our marker lists those keys.
    adopted: tuple[str, ...] = ()
    held: tuple[str, ...] = ()  # keys that would be removed but for a pause
    # Keys whose value only fills a gap or replaces one of ours. The marker records what we write to them.
    yielding: Collection[str] = ()
    yielded: tuple[str, ...] = ()  # those that have another's value, and so are not in `wanted`
    recorded: tuple[str, ...] = ()  # our keys whose present value the marker records
    # What someone has undone since we last saw or wrote it: keys in `write`, and the marker.
    repairs: tuple[str, ...] = ()
    lost_marker: bool = False
    # Our values of the keys that someone has edited while we leave them be, as when they are disputed.
    edited: tuple[tuple[str, str], ...] = ()

    def marker_after(self, written: Iterable[str]) -> str | None:
        written = tuple(written)
        keys = (*self.keep, *written)
        values = {key: self.resource.tags[key] for key in self.recorded if key in keys}
        for key in self.write.keys() & written if values or self.yielding else ():
            values.pop(key, None)
            values.update({key: self.write[key]} if key in self.yielding else {})
        return _marker_for(keys, tuple(values.items()))

    @property
    def changes(self) -> bool:
        return not self.untouchable and (
            bool(self.write or self.remove or self.adopted)
            or self.marker_after(()) != self.resource.tags.get(self.marker_key)
        )

    def tags_after(self) -> dict[str, str]:
        return {
            key: value
            for key, value in {**self.resource.tags, **self.write}.items()
            if key not in self.remove
        }

    def own_tags_after(self) -> dict[str, str]:
        """Those that are ours or as wanted, and the marker."""
        tags = self.resource.tags
        own = {key: value for key, value in self.wanted.items() if tags.get(key) == value}
        own |= {key: tags[key] for key in self.keep} | dict(self.edited) | dict(self.write)
        return own | {self.marker_key: value} if (value := self.marker_after(self.write)) else own


@lru_cache(maxsize=1024)
def _marker_for(keys: tuple[str, ...], recorded: tuple[tuple[str, str], ...]) -> str | None:
    # A cluster tag can come from upstream's --tags. Unclaimed, it is never removed.
    claimed = [key for key in keys if not tag_rules.is_reserved(key)]
    return marker.encode(claimed, (each for each in recorded if each[0] in claimed))


@lru_cache(maxsize=1024)
def _problem_of(key: str, value: str) -> str | None:
    return tag_rules.key_problem(key) or tag_rules.value_problem(value)


def plan_resource(
    resource: Resource,
    wanted: Mapping[str, str],
    marker_key: str,
    disputed: Collection[str] = (),
    refusals: Mapping[tuple[str, str], str] = {},
    adopt: Collection[str] = (),
    yielding: Collection[str] = (),
    known: Mapping[str, str] = {},
) -> ResourcePlan:
    """`disputed` keys are neither written nor removed. `adopt` holds the keys of markers to take over.

    `known` has our tags and our marker as we last saw or wrote them, if we have.
    """

    def untouched(reason: str, why: str) -> ResourcePlan:
        problems = (TagProblem(reason, f"{resource.id} is left as it is: {why}"),)
        return ResourcePlan(resource, marker_key, wanted, problems=problems, untouchable=True)

    tags = resource.tags
    others = {key: marker.decode(tags[key]) for key in sorted(filter(marker.is_marker, tags))}
    listed = others.pop(marker_key, frozenset())
    if listed is None:
        return untouched("MarkerUnreadable", f"its tag {marker_key} is malformed or of a newer version")
    adopted = tuple(name for name in others if name in adopt and others[name] is not None)
    listed = listed.union(*(others.pop(name) or () for name in adopted))

    ours = _claimed(tags, listed)
    if lost_marker := marker_key in known and marker_key not in tags:
        # If another installation has adopted our keys, it was right to remove our marker.
        was_listed = marker.decode(known[marker_key]) or frozenset()
        unchanged = (key for key in _claimed(tags, was_listed) if tags[key] == known.get(key))
        ours.update(key for key in unchanged if not _other_owner(key, others))
        listed |= was_listed
    yielded = tuple(
        key
        for key in sorted(yielding)
        if key in wanted
        and tags.get(key, "").strip()
        and tags[key] != wanted[key]
        and (key not in ours or known.get(key, tags[key]) != tags[key])
    )
    if yielded:
        ours.difference_update(yielded)
        wanted = {key: value for key, value in wanted.items() if key not in yielded}
    stale = ours.difference(wanted, disputed)
    # A stale key that another installation lists too is forgotten, not removed.
    remove = tuple(sorted(key for key in stale if not _other_owner(key, others)))
    keep = ours - stale

    # The marker takes a place too.
    used = sum(not tag_rules.is_aws_key(key) for key in {*tags, marker_key}) - len(remove)
    if adopted and keep and used > tag_rules.MAX_TAGS:
        why = f"it has no room for our marker beside {adopted[0]}, which adopting needs for a moment"
        return untouched("TagNotWritten", why)
    write: dict[str, str] = {}
    left: list[TagProblem] = []
    for key, value in sorted(wanted.items()):
        owner = _other_owner(key, others, might=key in tags and tags[key] != value and key not in ours)
        # Two installations that see a new Node together both claim the key. The lowest marker key keeps it.
        if owner and not (marker.digest(key) in listed and marker_key < owner and not lost_marker):
            keep.discard(key)
            left.append(_owned_by_other(resource, key, owner, marker_key, others[owner] is not None))
        elif tags.get(key) != value:
            needed = used + (key not in tags)
            if rule := _problem_of(key, value):
                # It holds for every resource, so it names none and makes one Event.
                left.append(TagProblem("TagNotWritten", f"tag {key!r} is not written: {rule}"))
            elif rule := _broken_rule(resource, key, needed) or refusals.get((key, value)):
                left.append(tag_not_written(resource, key, rule))
            else:
                write[key], used = value, needed
    return ResourcePlan(
        resource,
        marker_key,
        wanted,
        write,
        remove,
        shared(frozenset(keep)),
        tuple(left),
        adopted=adopted,
        yielding=yielding,
        yielded=yielded,
        recorded=tuple(key for key in ours if marker.records_value(listed, key)),
        repairs=tuple(key for key in write if key in known and known[key] != tags.get(key)),
        lost_marker=lost_marker,
        edited=tuple(
            (key, known[key])
            for key in keep
            if key in known and tags[key] not in (known[key], wanted.get(key))
        ),
    )


def _claimed(tags: Mapping[str, str], listed: Collection[str]) -> set[str]:
    if not listed:
        return set()
    return {key for key in tags if marker.claims(listed, key, tags[key]) and not tag_rules.is_reserved(key)}


def tag_not_written(resource: Resource, key: str, rule: str) -> TagProblem:
    return TagProblem("TagNotWritten", f"tag {key!r} is not written to {resource.id}: {rule}")


def _owned_by_other(resource: Resource, key: str, owner: str, marker_key: str, readable: bool) -> TagProblem:
    fix = (
        marker.advice_on_conflict(owner, marker_key)
        if readable
        else "That marker is malformed or of a newer version"
    )
    return TagProblem("TagOwnedByOther", f"tag {key!r} on {resource.id} is left to {owner}. {fix}")


def _other_owner(key: str, others: Mapping[str, frozenset[str] | None], might: bool = False) -> str | None:
    """The first marker that lists the key. With `might`, one that we cannot read counts as listing it."""
    for name, listed in others.items():
        if might if listed is None else marker.digest(key) in listed:
            return name
    return None


def _broken_rule(resource: Resource, key: str, tags_needed: int) -> str | None:
    if tags_needed > tag_rules.MAX_TAGS:
        return f"a resource may have at most {tag_rules.MAX_TAGS} tags, the ownership marker included"
    return tag_rules.metadata_key_problem(key) if resource.metadata_tags else None


def without_removals(plan: ResourcePlan) -> ResourcePlan:
    """For a pause. Our marker goes on listing the keys, so that they can be removed afterwards."""
    held = replace(plan, remove=(), adopted=(), keep=plan.keep.union(plan.remove), held=plan.remove)
    # Emptying the marker would take a removal too.
    return replace(held, untouchable=held.untouchable or held.marker_after(held.write) is None)
