"""Reads of an instance. They have a timer of their own, so that no cordon or eviction waits for AWS."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import clusters_named
from cloudctl.runtime.informer import Informer
from cloudctl.runtime.snapshot import Snapshot

# An answer is used for this long, and a failure or a "not found" for this long.
FRESH_FOR, FAILURE_FRESH_FOR = 20.0, 4.0
KEPT_FOR = 120.0


class InstanceQuery(NamedTuple):
    """The instance's tags are always read. They do not change, so alone they are read seldom."""

    zone: str = ""
    of_state: bool = False
    of_group: bool = False
    of_cache: bool = False


class InstanceReading(NamedTuple):
    answer: Answer
    # Whether its group is taking it out of service. None if that was not asked.
    is_leaving: bool | ApiError | None = None
    # Whether the Node cache was found to be current, so that an instance with no Node there has none.
    is_cache_current: bool | None = None


class InstanceReader:
    def __init__(self, ec2: Ec2, autoscaling: AutoScaling, informer: Informer[Node]) -> None:
        self._informer = informer
        self._ec2 = ec2
        self._autoscaling = autoscaling
        self._lock = threading.Lock()
        self._readings: dict[str, tuple[InstanceReading, float]] = {}  # each with the time to renew it
        self._wanted: dict[str, InstanceQuery] = {}

    def latest(self, questions: Mapping[str, InstanceQuery], at: Snapshot) -> Mapping[str, InstanceReading]:
        """What is known now. For the rest, and for what is old, `read` then asks AWS."""
        if at.is_preview:
            return self._ask(questions, at)
        with self._lock:
            for each, question in questions.items():
                reading, renew_at = self._readings.get(each, (None, 0.0))
                may_change = question.of_state or not (reading and isinstance(reading.answer, Instance))
                may_change |= question.of_cache and not (reading and reading.is_cache_current)
                if reading is None or (may_change and at.monotonic >= renew_at):
                    self._wanted[each] = question
            return {each: self._hand_out(each, at) for each in questions if each in self._readings}

    def _hand_out(self, instance_id: str, at: Snapshot) -> InstanceReading:
        """The watch can die at any moment, so each finding that the cache is current is used once."""
        reading, _ = self._readings[instance_id]
        if not reading.is_cache_current:
            return reading
        spent = reading._replace(is_cache_current=False)
        self._readings[instance_id] = spent, at.monotonic + FAILURE_FRESH_FOR
        return spent if self._informer.problem else reading

    def forget(self, instance_id: str) -> None:
        with self._lock:
            self._readings.pop(instance_id, None)

    def read(self, at: Snapshot) -> list[str]:
        """Returns the instances that have a new reading."""
        with self._lock:
            wanted = dict(self._wanted)
            oldest = at.monotonic - KEPT_FOR
            self._readings = {each: kept for each, kept in self._readings.items() if kept[1] > oldest}
        readings = self._ask(wanted, at) if wanted else {}
        with self._lock:
            for each, reading in readings.items():
                is_whole = isinstance(reading.answer, Instance) and reading.is_cache_current is not False
                lasts = FRESH_FOR if is_whole else FAILURE_FRESH_FOR
                self._readings[each] = reading, at.monotonic + lasts
                self._wanted.pop(each, None)
        return list(readings)

    def _ask(self, questions: Mapping[str, InstanceQuery], at: Snapshot) -> dict[str, InstanceReading]:
        answers = look_up(self._ec2, {each: question.zone for each, question in questions.items()})
        running = (
            each.id for each in answers.values() if isinstance(each, Instance) and each.state == "running"
        )
        asked = [each for each in running if questions[each].of_group]
        groups: Mapping[str, bool | ApiError]
        try:
            leaving = self._autoscaling.leaving(asked)
            groups = {each: each in leaving for each in asked}
        except ApiError as error:
            groups = dict.fromkeys(asked, error)
        nodeless = [
            each.id
            for each in answers.values()
            if isinstance(each, Instance)
            and questions[each.id].of_cache
            and at.scope.cluster_name in clusters_named(each.tags)
        ]
        current = dict.fromkeys(nodeless, self._informer.is_current()) if nodeless else {}
        return {
            each: InstanceReading(answer, groups.get(each), current.get(each))
            for each, answer in answers.items()
        }
