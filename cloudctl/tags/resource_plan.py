"""The rules for the tags of one resource. Pure."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from cloudctl.model import tag_rules
from cloudctl.model.instance import Kind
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

    def marker_after(self, written: Iterable[str]) -> str | None:
        return _marker_for((*self.keep, *written))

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


@lru_cache(maxsize=1024)
def _marker_for(keys: tuple[str, ...]) -> str | None:
    # A cluster tag can come from upstream's --tags. Unclaimed, it is never removed.
    return marker.encode(key for key in keys if not tag_rules.is_reserved(key))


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
) -> ResourcePlan:
    """`disputed` keys are neither written nor removed. `adopt` holds the keys of markers to take over."""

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

    ours = {key for key in tags if listed and marker.digest(key) in listed and not tag_rules.is_reserved(key)}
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
        if owner and not (marker.digest(key) in listed and marker_key < owner):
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
        resource, marker_key, wanted, write, remove, frozenset(keep), tuple(left), adopted=adopted
    )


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
