"""Sends tag changes, with one call for all the resources that need the same change."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from cloudctl.aws.batches import Call, CallBatch, ZonedResource
from cloudctl.aws.ec2 import MAX_TAG_RESOURCES, Ec2
from cloudctl.model.errors import ApiError
from cloudctl.tags.resource_plan import Resource

# Resources with values of their own take a call each. After this many, the worker turns to the queue again.
MAX_CALLS = 25


class TagEdit(NamedTuple):
    """Either tags to write or keys to remove."""

    write: tuple[tuple[str, str], ...] = ()
    remove: tuple[str, ...] = ()
    # Of the tags to write, without the marker.
    key_count: int = 1


def send_changes(
    ec2: Ec2,
    changes: Iterable[tuple[Resource, TagEdit]],
    on_sent: Callable[[list[str]], object],
    on_landed: Callable[[list[str]], object],
) -> dict[str, ApiError]:
    """Returns the error of each resource that did not get its change.

    The callbacks get the IDs of each call: `on_sent` however it ended, and `on_landed` if it succeeded.
    """

    def send(change: TagEdit, ids: list[str]) -> None:
        try:
            if change.remove:
                ec2.delete_tags(ids, change.remove)
            else:
                ec2.create_tags(ids, dict(change.write))
        finally:
            on_sent(ids)
        on_landed(ids)

    groups: defaultdict[TagEdit, list[ZonedResource]] = defaultdict(list)
    for resource, change in changes:
        groups[change].append(ZonedResource(resource.id, resource.zone, resource.kind))
    work = [
        (Call(partial(send, change), change, change.key_count > 1), targets)
        for change, targets in groups.items()
    ]
    calls = CallBatch(ec2.suspects["tag writes"], writes=True)
    return calls.run(work, ids_per_call=MAX_TAG_RESOURCES, max_calls=MAX_CALLS)
