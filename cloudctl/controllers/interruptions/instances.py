"""Reads of an instance. They have a timer of their own, so that no worker waits for AWS."""

import threading
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.model.errors import ApiError, OutOfCalls
from cloudctl.model.instance import Answer, Instance, Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.backoff import Backoff
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.snapshot import Snapshot

# An answer is used for this long, and a failure for this long.
FRESH_FOR, FAILURE_FRESH_FOR = 20.0, 4.0
# An instance that EC2 does not know can cost a call of its own, and anyone's message can name one.
NOT_FOUND_BACKOFF = Backoff(first=4.0, limit=60.0)
KEPT_FOR = 120.0


class InstanceQuery(NamedTuple):
    """The instance's tags are always read. They do not change, so alone they are read seldom."""

    zone: str = ""
    of_state: bool = False
    # These two are for an instance with no Node. The groups' tags are read only if it has lost its own.
    of_cache: bool = False
    groups: Collection[str] = ()


class InstanceReading(NamedTuple):
    answer: Answer
    # Whether the Node cache was found to be current, so that no Node can lose pods with the instance.
    is_cache_current: bool | None = None
    our_groups: Collection[str] = ()


class _Kept(NamedTuple):
    reading: InstanceReading
    renew_at: float
    misses: int = 0


class InstanceReader:
    def __init__(self, ec2: Ec2, autoscaling: AutoScaling, informer: Informer[Node]) -> None:
        self._informer = informer
        self._ec2 = ec2
        self._autoscaling = autoscaling
        self._lock = threading.Lock()
        self._kept: dict[str, _Kept] = {}
        self._wanted: dict[str, InstanceQuery] = {}

    def latest(self, questions: Mapping[str, InstanceQuery], at: Snapshot) -> Mapping[str, InstanceReading]:
        """What is known now. For the rest, and for what is old, `read` then asks AWS."""
        if at.is_preview:
            return self._ask(questions, at)
        with self._lock:
            for each, question in questions.items():
                if (kept := self._kept.get(each)) is None or _is_due(kept, question, at.monotonic):
                    self._wanted[each] = question
            return {each: self._hand_out(each, at) for each in questions if each in self._kept}

    def _hand_out(self, instance_id: str, at: Snapshot) -> InstanceReading:
        """The watch can die at any moment, so each finding that the cache is current is used once."""
        reading = self._kept[instance_id].reading
        if not reading.is_cache_current or (
            isinstance(reading.answer, Instance) and reading.answer.is_ending
        ):
            return reading
        spent = reading._replace(is_cache_current=False)
        self._kept[instance_id] = _Kept(spent, at.monotonic + FAILURE_FRESH_FOR)
        return spent if self._informer.problem else reading

    def forget(self, instance_id: str) -> None:
        with self._lock:
            self._kept.pop(instance_id, None)

    def read(self, at: Snapshot) -> list[str]:
        """Returns the instances that have a new reading."""
        with self._lock:
            wanted = dict(self._wanted)
            oldest = at.monotonic - KEPT_FOR
            self._kept = {each: kept for each, kept in self._kept.items() if kept.renew_at > oldest}
        readings = self._ask(wanted, at) if wanted else {}
        with self._lock:
            for each, reading in readings.items():
                misses = self._kept[each].misses if each in self._kept else 0
                self._kept[each] = _keep(reading, misses, at.monotonic)
                self._wanted.pop(each, None)
        return list(readings)

    def _ask(self, questions: Mapping[str, InstanceQuery], at: Snapshot) -> dict[str, InstanceReading]:
        name, is_current = at.scope.cluster_name, cache(self._informer.is_current)
        is_our_group = cache(lambda group: name in clusters_named(self._autoscaling.tags(group)))

        def reading_of(answer: Answer, question: InstanceQuery) -> InstanceReading:
            if not (question.of_cache and isinstance(answer, Instance)):
                return InstanceReading(answer)
            clusters = clusters_named(answer.tags)
            if not answer.is_ending:
                return InstanceReading(answer, is_current() if name in clusters else None)
            try:
                return InstanceReading(
                    answer, True, () if clusters else set(filter(is_our_group, question.groups))
                )
            except ApiError as error:
                return InstanceReading(Unknown(error))

        answers = look_up(self._ec2, {each: question.zone for each, question in questions.items()})
        return {each: reading_of(answer, questions[each]) for each, answer in answers.items()}


def _is_due(kept: _Kept, question: InstanceQuery, now: float) -> bool:
    may_change = question.of_state or not isinstance(kept.reading.answer, Instance)
    return now >= kept.renew_at and (may_change or (question.of_cache and not kept.reading.is_cache_current))


def _keep(reading: InstanceReading, misses: int, now: float) -> _Kept:
    answer = reading.answer
    if isinstance(answer, Missing) or (isinstance(answer, Unknown) and isinstance(answer.error, OutOfCalls)):
        return _Kept(reading, now + NOT_FOUND_BACKOFF.delay(misses), misses + 1)
    is_whole = isinstance(answer, Instance) and reading.is_cache_current is not False
    return _Kept(reading, now + (FRESH_FOR if is_whole else FAILURE_FRESH_FOR))
