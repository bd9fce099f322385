"""Reads of an instance. They have a timer of their own, so that no cordon or eviction waits for AWS."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from cloudctl.aws.autoscaling import AutoScaling
from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import Answer, Instance
from cloudctl.runtime.snapshot import Snapshot

# An answer is used for this long, and a failure or a "not found" for this long.
FRESH_FOR, FAILURE_FRESH_FOR = 20.0, 4.0
KEPT_FOR = 120.0


class Question(NamedTuple):
    """The instance's tags are always read. They do not change, so alone they are read seldom."""

    zone: str = ""
    of_state: bool = False
    of_group: bool = False


class Reading(NamedTuple):
    answer: Answer
    # Whether its group is taking it out of service. None if that was not asked.
    is_leaving: bool | ApiError | None = None


class InstanceReader:
    def __init__(self, ec2: Ec2, autoscaling: AutoScaling) -> None:
        self._ec2 = ec2
        self._autoscaling = autoscaling
        self._lock = threading.Lock()
        self._readings: dict[str, tuple[Reading, float]] = {}  # each with the time to renew it
        self._wanted: dict[str, Question] = {}

    def latest(self, questions: Mapping[str, Question], at: Snapshot) -> Mapping[str, Reading]:
        """What is known now. For the rest, and for what is old, `read` then asks AWS."""
        if at.is_preview:
            return self._ask(questions)
        with self._lock:
            for each, question in questions.items():
                reading, renew_at = self._readings.get(each, (None, 0.0))
                may_change = question.of_state or not (reading and isinstance(reading.answer, Instance))
                if reading is None or (may_change and at.monotonic >= renew_at):
                    self._wanted[each] = question
            return {each: self._readings[each][0] for each in questions if each in self._readings}

    def forget(self, instance_id: str) -> None:
        with self._lock:
            self._readings.pop(instance_id, None)

    def read(self, at: Snapshot) -> list[str]:
        """Returns the instances that have a new reading."""
        with self._lock:
            wanted = dict(self._wanted)
            oldest = at.monotonic - KEPT_FOR
            self._readings = {each: kept for each, kept in self._readings.items() if kept[1] > oldest}
        readings = self._ask(wanted) if wanted else {}
        with self._lock:
            for each, reading in readings.items():
                lasts = FRESH_FOR if isinstance(reading.answer, Instance) else FAILURE_FRESH_FOR
                self._readings[each] = reading, at.monotonic + lasts
                self._wanted.pop(each, None)
        return list(readings)

    def _ask(self, questions: Mapping[str, Question]) -> dict[str, Reading]:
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
        return {each: Reading(answer, groups.get(each)) for each, answer in answers.items()}
