"""Reads by instance ID, in batches. This is the one place that decides that an instance is missing."""

import math
from collections.abc import Callable, Mapping, Sized
from typing import TypeVar

from cloudctl.aws.batches import Call, CallBatch, ZonedResource
from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2, unreadable
from cloudctl.model.errors import ApiError, NotFound, OutOfCalls
from cloudctl.model.instance import Answer, Instance, Missing, Unknown
from cloudctl.runtime.threads import chunks, in_parallel

T = TypeVar("T")

# EC2 may name only one unknown ID in each error, so each costs a call. This limits the calls for one chunk of
# IDs. The instances that are not settled by then are unknown.
MAX_CALLS = 24
# If this many calls have not settled a chunk, EC2 is not naming all the unknown IDs at once. A filtered call
# ignores unknown IDs, so one such call then finds the instances that exist.
FILTER_AFTER_CALLS = 2
# EC2 takes longer the more it returns, so a large batch is read in this many calls at once.
PARALLEL_READS = 10
# With more IDs than those calls hold, each takes up to this many, which spares EC2's request limit.
MAX_IDS_PER_READ = 400


def look_up(ec2: Ec2, zones: Mapping[str, str]) -> dict[str, Answer]:
    """Reads these instances afresh. Each ID maps to its zone, or to "" if that is not known.

    An instance is missing if EC2, asked for its very ID, answers NotFound or leaves it out of a complete
    answer. The number of calls is limited, so put the IDs that matter most first.
    """
    answers: dict[str, Answer] = {}
    calls = CallBatch(ec2.suspects["DescribeInstances"])
    ec2 = ec2.for_large_batch() if _width(zones) > 1 else ec2

    def note(found: list[Instance]) -> None:
        answers.update(
            (each.id, each if each.state else Unknown(unreadable(each))) for each in found if each.id in zones
        )

    def by_id(ids: list[str]) -> None:
        note(ec2.instances_by_id(ids))
        answers.update((each, Missing()) for each in ids if each not in answers)

    def by_filter(ids: list[str]) -> None:
        note(ec2.instances_among(ids))

    def ask(send: Callable[[list[str]], None], batch: list[str], max_calls: int) -> dict[str, ApiError]:
        targets = [ZonedResource(each, zones[each]) for each in batch if each not in answers]
        return calls.run([(Call(send), targets)], ids_per_call=MAX_IDS_PER_READ, max_calls=max_calls)

    def settle(batch: list[str]) -> None:
        failures = ask(by_id, batch, FILTER_AFTER_CALLS)
        if unsettled := [each for each, error in failures.items() if isinstance(error, OutOfCalls)]:
            ask(by_filter, unsettled, 1)
            failures |= ask(by_id, unsettled, MAX_CALLS - FILTER_AFTER_CALLS)
        for instance_id, error in failures.items():
            # A well-formed ID that EC2 calls malformed proves nothing about the instance.
            answers.setdefault(instance_id, Missing() if isinstance(error, NotFound) else Unknown(error))

    size = min(MAX_IDS_PER_READ, max(MAX_FILTER_VALUES, math.ceil(len(zones) / PARALLEL_READS)))
    list(in_parallel(settle, chunks(zones, size), _width(zones)))
    return answers


def read_in_batches(
    ec2: Ec2, subject: str, read: Callable[[list[str]], Mapping[str, T]], zones: Mapping[str, str], size: int
) -> tuple[dict[str, T], dict[str, ApiError]]:
    """Calls `read` for `size` IDs of `zones` at a time. Returns all that it gave, and the errors by ID.

    Refusals are remembered under `subject`, so give the same one for the same read.
    """
    found: dict[str, T] = {}
    errors: dict[str, ApiError] = {}
    calls, request = CallBatch(ec2.suspects[subject]), Call(lambda ids: found.update(read(ids)))

    def settle(batch: list[ZonedResource]) -> dict[str, ApiError]:
        return calls.run([(request, batch)], ids_per_call=size, max_calls=MAX_CALLS)

    for failures in in_parallel(
        settle, chunks(map(ZonedResource, zones, zones.values()), size), _width(zones)
    ):
        errors |= failures
    return found, errors


def _width(ids: Sized) -> int:
    """Calls in turn learn from each other's failures, so a few IDs are not worth reading side by side."""
    return PARALLEL_READS if len(ids) > MAX_IDS_PER_READ else 1
