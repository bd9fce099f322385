"""Reads what EC2 holds for a batch of instances. The workers, the audit and the previews share it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import look_up, read_in_batches
from cloudctl.controllers.tagging.intent import TagIntent, intent_for, wanted_tags
from cloudctl.controllers.tagging.memory import TaggingMemory
from cloudctl.controllers.tagging.plan import InstanceFacts
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import KINDS, Answer, Instance, Kind
from cloudctl.model.provider_id import Skip
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.tags.engine import TagEngine
from cloudctl.tags.marker import Markers
from cloudctl.tags.plan import WriteHistory, grouped_by_tags
from cloudctl.tags.resource_plan import Resource

_ATTACHED_BY: dict[Kind, str] = {
    "volume": "block-device-mapping.volume-id",
    "networkInterface": "network-interface.network-interface-id",
}


class TagsRead(NamedTuple):
    """By instance ID. An instance that is skipped has no facts."""

    intents: Mapping[str, TagIntent | Skip]
    facts: Mapping[str, InstanceFacts]
    markers: Markers
    history: WriteHistory


class _Attachments(NamedTuple):
    read: list[Resource]
    unseen: list[str]
    errors: list[ApiError]


class TagReader:
    def __init__(
        self,
        nodes: NodeCache,
        ec2: Ec2,
        cluster_id: Callable[[], str],
        memory: TaggingMemory,
        engine: TagEngine,
    ) -> None:
        self._nodes = nodes
        self._ec2 = ec2
        self._cluster_id = cluster_id
        self._memory = memory
        self._engine = engine

    def markers(self, at: Snapshot) -> Markers:
        return Markers.of(at.config.name, at.config.tagging.adopt_from, self._cluster_id())

    def node_instances(self, at: Snapshot) -> list[str]:
        return [
            each for each in self._nodes.claimed() if any(map(at.scope.covers, self._nodes.claiming(each)))
        ]

    def in_writing_order(self, at: Snapshot) -> list[str]:
        """The newest Node is the likeliest to lack its tags, so it comes first, with all that share them."""
        settings = at.config.tagging
        covered = sorted(at.scope.covered(self._nodes.all()), key=lambda each: -each[0].created)
        asked = (
            (named.instance_id, wanted_tags(node, named, settings.resources[0], at.scope, settings))
            for node, named in covered
        )
        return list(dict.fromkeys(grouped_by_tags(asked)))

    def intent(self, instance_id: str, at: Snapshot) -> TagIntent | Skip:
        return intent_for(instance_id, self._nodes.claiming(instance_id), at.scope, at.config.tagging)

    def read(self, instance_ids: Iterable[str], at: Snapshot) -> TagsRead:
        intents = {each: self.intent(each, at) for each in instance_ids}
        wanted = {each: intent for each, intent in intents.items() if isinstance(intent, TagIntent)}
        if not wanted:
            return TagsRead(intents, {}, Markers(""), WriteHistory())
        markers = self.markers(at)
        answers = look_up(self._ec2, {each: intent.zone for each, intent in wanted.items()})
        attached = self._read_attachments(answers, at.config.tagging.resources)
        resource_ids = [*answers, *(each.id for found in attached.values() for each in found.read)]
        node_deleted = self._memory.with_node_deleted(answers, since=at.monotonic - at.scope.grace_period)
        unclaimed = [
            answer
            for each, answer in answers.items()
            if isinstance(answer, Instance) and not answer.is_ending and not wanted[each].nodes
        ]
        possible = self._nodes.possible_nodes(unclaimed)
        facts = {
            each: InstanceFacts(
                answers[each],
                tuple(read),
                tuple(unseen),
                errors[-1] if errors else None,
                each in node_deleted,
                possible.get(each, ()),
            )
            for each, (read, unseen, errors) in attached.items()
        }
        return TagsRead(intents, facts, markers, self._engine.history(resource_ids, at))

    def search_for_markers(self, at: Snapshot) -> None:
        """Finds the resources with our marker that neither a Node nor `tagging.resources` leads to."""
        settings = at.config.tagging
        unlisted = [kind for kind in _ATTACHED_BY if kind not in settings.resources]
        kinds = KINDS if settings.untag_on_node_delete else unlisted
        self._memory.note_marked(self._ec2.resources_with_key(self.markers(at).own, kinds) if kinds else {})

    def orphans(self, accounted_for: Collection[str], at: Snapshot) -> list[str]:
        """Instances that no providerID names and that carry our marker, themselves or on an attachment."""
        if not at.config.tagging.untag_on_node_delete:
            return []
        strays = {each: kind for each, kind in self._memory.marked().items() if each not in accounted_for}
        instances = {each for each, kind in strays.items() if kind == "instance"}
        for kind, field in _ATTACHED_BY.items():
            attachments = [each for each in strays if strays[each] == kind]
            instances.update(each.id for each in self._ec2.instances_matching(field, attachments))
        return sorted(each for each in instances if not self._nodes.claiming(each))

    def _read_attachments(
        self, answers: Mapping[str, Answer], kinds: Sequence[Kind]
    ) -> dict[str, _Attachments]:
        """A kind that is no longer in `kinds` is read only where our marker was found on it."""
        marked = self._memory.marked()
        live = [each for each in answers.values() if isinstance(each, Instance) and not each.is_ending]
        zones = {each.id: each.zone for each in live}
        attached = {each: _Attachments([], [], []) for each in answers}
        for kind in _ATTACHED_BY:
            needed = {
                instance.id: ids
                for instance in live
                if (
                    ids := [
                        each for each in instance.own_attachments(kind) if kind in kinds or each in marked
                    ]
                )
            }
            read, owners = partial(self._ec2.attachment_tags, kind), {each: zones[each] for each in needed}
            tags, failed = read_in_batches(self._ec2, kind, read, owners, MAX_FILTER_VALUES)
            for instance_id, ids in needed.items():
                found, zone = attached[instance_id], zones[instance_id]
                if error := failed.get(instance_id):
                    found.errors.append(error)
                    continue
                found.read.extend(Resource(each, kind, tags[each], zone=zone) for each in ids if each in tags)
                found.unseen.extend(each for each in ids if each not in tags)
        return attached
