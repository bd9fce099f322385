"""Reads EC2 on a timer of its own, so that no cordon or eviction waits for it."""

import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.model.instance import Answer, Instance
from cloudctl.runtime.snapshot import Snapshot

# An answer is used for this long, and a failure or a "not found" for this long.
FRESH_FOR, FAILURE_FRESH_FOR = 20.0, 4.0
KEPT_FOR = 120.0


class _Reading(NamedTuple):
    answer: Answer
    renew_at: float


class InstanceReader:
    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._lock = threading.Lock()
        self._readings: dict[str, _Reading] = {}
        self._wanted: dict[str, str] = {}

    def answers(
        self, zones: Mapping[str, str], for_state: Collection[str], at: Snapshot
    ) -> Mapping[str, Answer]:
        """The latest answers. For an instance with none, `read` then asks EC2.

        An instance's state changes, and its cluster does not. So only those in `for_state` are read often.
        """
        if at.is_preview:
            return look_up(self._ec2, zones)
        with self._lock:
            known = {each: self._readings[each] for each in zones if each in self._readings}
            fresh = {each for each, reading in known.items() if at.monotonic < reading.renew_at}
            fresh |= {
                each for each in known if each not in for_state and isinstance(known[each].answer, Instance)
            }
            self._wanted.update((each, zone) for each, zone in zones.items() if each not in fresh)
        return {each: reading.answer for each, reading in known.items()}

    def forget(self, instance_id: str) -> None:
        with self._lock:
            self._readings.pop(instance_id, None)

    def read(self, at: Snapshot) -> list[str]:
        """Returns the instances that have a new answer."""
        with self._lock:
            wanted = dict(self._wanted)
            oldest = at.monotonic - KEPT_FOR
            self._readings = {each: kept for each, kept in self._readings.items() if kept.renew_at > oldest}
        answers = look_up(self._ec2, wanted) if wanted else {}
        with self._lock:
            for each, answer in answers.items():
                lasts = FRESH_FOR if isinstance(answer, Instance) else FAILURE_FRESH_FOR
                self._readings[each] = _Reading(answer, at.monotonic + lasts)
                self._wanted.pop(each, None)
        return list(answers)
