"""The switches that make EC2 misbehave."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from cloudctl.sandbox.ec2.calls import RecordedCall
from cloudctl.sandbox.ec2.iam import Policy


@dataclass
class _Rule:
    action: str
    times: int | None
    resources: frozenset[str] | None
    tag_key: str | None

    def applies_to(self, call: RecordedCall) -> bool:
        return (
            (self.times is None or self.times > 0)
            and (self.action == call.action or (self.action == "*" and call.service == "ec2"))
            and (self.resources is None or not self.resources.isdisjoint(call.resource_ids))
            and (self.tag_key is None or self.tag_key in call.tags)
        )


@dataclass
class Failure(_Rule):
    code: str
    after_write: bool


@dataclass
class _Hang(_Rule):
    seconds: float
    ended: threading.Event


R = TypeVar("R", bound=_Rule)


class Faults:
    __slots__ = (  # so that a misspelt switch is an error
        "_failures",
        "_hangs",
        "_lock",
        "after_call",
        "before_call",
        "empty_answers",
        "empty_pages",
        "endless_pages",
        "enforced_policy",
        "hidden_from_describe",
        "hidden_from_tagging",
        "ignore_termination",
        "launch_lag",
        "leave_out_unknown",
        "name_all_offenders",
        "read_lag",
        "required_external_id",
        "reverse_lists",
        "slow_termination",
        "state_lag",
        "wrong_account",
    )

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hangs: list[_Hang] = []
        self.clear()

    def clear(self) -> None:
        """Back to a healthy EC2. Calls that hang go on at once."""
        # Instances launched while this is set are not found for this many seconds.
        self.launch_lag = 0.0
        # Tag changes made while this is set take this many seconds to show in reads.
        self.read_lag = 0.0
        # Changes of state made while this is set take this many seconds to show in DescribeInstances.
        self.state_lag = 0.0
        # DescribeInstances leaves an unknown ID out of a 200, and does not answer NotFound. EC2 does either
        # for an instance that has expired or is another account's.
        self.leave_out_unknown = False
        # DescribeInstances gives every list, nested ones too, in the opposite order.
        self.reverse_lists = False
        # Every page has a NextToken: "same" for one that repeats, "new" for one that never does.
        self.endless_pages: Literal["same", "new"] | None = None
        # Every Describe answers 200 with nothing in it.
        self.empty_answers = False
        # Describes come in short and empty pages.
        self.empty_pages = False
        # If False, a NotFound names only the first unknown ID.
        self.name_all_offenders = True
        # Every resource is unknown, and STS names another account.
        self.wrong_account = False
        # Every role's trust policy checks sts:ExternalId for this value.
        self.required_external_id = ""
        # TerminateInstances leaves the instance shutting-down.
        self.slow_termination = False
        # TerminateInstances succeeds and does nothing.
        self.ignore_termination = False
        # Run on the call's own thread: on arrival, and after it took effect but before it is answered.
        self.before_call: Callable[[RecordedCall], object] | None = None
        self.after_call: Callable[[RecordedCall], object] | None = None
        self.enforced_policy: Policy | None = None
        self.hidden_from_describe: set[str] = set()
        self.hidden_from_tagging: set[str] = set()
        with self._lock:
            for hang in self._hangs:
                hang.ended.set()
            self._hangs = []
            self._failures: list[Failure] = []

    @property
    def policy(self) -> Mapping[str, Any] | None:
        """An IAM policy document that every call but STS's must pass. One with unknown parts raises."""
        return self.enforced_policy.document if self.enforced_policy else None

    @policy.setter
    def policy(self, document: Mapping[str, Any] | None) -> None:
        self.enforced_policy = None if document is None else Policy(document)

    def hide(self, resource_id: str, from_describe: bool = True, from_tagging: bool = True) -> None:
        for hidden, wanted in (
            (self.hidden_from_describe, from_describe),
            (self.hidden_from_tagging, from_tagging),
        ):
            if wanted:
                hidden.add(resource_id)
            else:
                hidden.discard(resource_id)

    def reveal(self, resource_id: str) -> None:
        self.hide(resource_id, from_describe=False, from_tagging=False)

    def fail(
        self,
        action: str,
        code: str,
        *,
        times: int | None = None,
        resources: Iterable[str] | None = None,
        tag_key: str | None = None,
        after_write: bool = False,
    ) -> None:
        """Answers matching calls with an error. "*" is every EC2 action, and none of another service."""
        with self._lock:
            self._failures.append(Failure(action, times, _id_set(resources), tag_key, code, after_write))

    def throttle(self, action: str = "*", times: int | None = None) -> None:
        self.fail(action, "RequestLimitExceeded", times=times)

    def hang(
        self,
        action: str = "*",
        *,
        seconds: float,
        times: int | None = None,
        resources: Iterable[str] | None = None,
    ) -> None:
        """Holds matching calls. Each then takes effect, even if its client has given up."""
        with self._lock:
            self._hangs.append(_Hang(action, times, _id_set(resources), None, seconds, threading.Event()))

    def hold_if_hanging(self, call: RecordedCall) -> None:
        if hang := self._use_first(self._hangs, call):
            hang.ended.wait(min(hang.seconds, threading.TIMEOUT_MAX))

    def failure_for(self, call: RecordedCall) -> Failure | None:
        return self._use_first(self._failures, call)

    def _use_first(self, rules: list[R], call: RecordedCall) -> R | None:
        with self._lock:
            rule = next((rule for rule in rules if rule.applies_to(call)), None)
            if rule and rule.times is not None:
                rule.times -= 1
            return rule


def _id_set(resources: Iterable[str] | None) -> frozenset[str] | None:
    if resources is None:
        return None
    return frozenset([resources] if isinstance(resources, str) else resources)
