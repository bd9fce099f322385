"""EC2 with faults that end by the clock, so that a slow run cannot stretch a lie."""

import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from benchmarks.chaos.checker import TERMINATES
from benchmarks.chaos.ledger import Ledger, Timeline
from benchmarks.chaos.schedule import LIFETIME, WRITES, Step
from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.ec2 import DropCall, RecordedCall

# Several, because a call does not say which controller made it.
TRUE_ANSWERS_BETWEEN_LIES = 3
_CODES = {"throttle": "RequestLimitExceeded", "error": "InternalError", "error_after_write": "Unavailable"}


class Cloud(ScratchEc2):
    def __init__(self, ledger: Ledger, timeline: Timeline) -> None:
        super().__init__("fast", latency=0.005)
        self.unjudged: deque[RecordedCall] = deque()
        self.on_terminate: Callable[[RecordedCall], object] | None = None
        self.on_launch: Callable[[str], object] = lambda _: None
        self.queued_bodies: Callable[[], list[str]] = list
        self._expiring: set[str] = set()
        self._dead: deque[str] = deque()  # in the order of their deaths
        self._ledger = ledger
        self._timeline = timeline
        self._spells: list[tuple[float, Step]] = []
        self._lies: dict[str, float] = {}
        self._true_answers: Counter[str] = Counter()
        self._truthful_since = 0.0
        self.calm()

    def launch(self, count: int = 1, **options: Any) -> list[str]:
        with self.lock:
            launched = super().launch(count, **options)
            for instance in launched:
                self.on_launch(instance)
            return launched

    def member_states(self) -> dict[str, str]:
        with self.lock:
            return {each.id: each.state for each in self.autoscaling.members.values()}

    def is_wrong_account(self) -> bool:
        return any(step.kind == "wrong_account" and time.time() < until for until, step in self._spells)

    def denies(self, instance_id: str) -> bool:
        return self.faults.wrong_account or self.faults.empty_answers or instance_id in self._lies

    def set_state(self, instance_id: str, state: str, reason: str = "") -> None:
        with self.lock:
            if state == "terminated" and instance_id not in self._ledger.died_at:
                self._ledger.died_at[instance_id] = time.time()
                self._dead.append(instance_id)
            super().set_state(instance_id, state, reason)

    def expire(self, instance_id: str) -> None:
        """EC2 shows a terminated instance for up to an hour, and the run cuts that short.

        But a hook's message waits while EC2 does not know its instance, so an instance outlasts those.
        """
        self.set_state(instance_id, "terminated")
        self._expiring.add(instance_id)
        self.forget_expired()

    def forget_expired(self) -> None:
        """All that have been dead for a while expire too, so that a long run's EC2 keeps its size."""
        long_ago = time.time() - 4 * LIFETIME * self._ledger.profile.pace
        while self._dead and not self._ledger.lived(self._dead[0], long_ago):
            self._expiring.add(self._dead.popleft())
        queued = "".join(self.queued_bodies())
        with self.lock:
            for instance_id in [each for each in self._expiring if each not in queued]:
                self._expiring.remove(instance_id)
                if self.backend.exists(instance_id):
                    super().expire(instance_id)
                # A member that died in Standby stays listed until then.
                if (member := self.autoscaling.members.get(instance_id)) and member.state == "Standby":
                    self.autoscaling.remove(member)

    def calm(self) -> None:
        with self.lock:
            self._spells, self._lies = [], {}
            self.faults.clear()
            self.faults.before_call, self.faults.after_call = self._before, self._after

    def afflict(self, step: Step) -> None:
        if step.kind == "timeout":
            self.faults.hang(step.detail, seconds=step.seconds, times=1)
        else:
            with self.lock:
                self._spells.append((time.time() + step.seconds, step))

    def deny(self, instance: str, seconds: float) -> None:
        """EC2 does not know an instance that exists: it answers NotFound, or leaves the instance out."""
        with self.lock:
            self._lies[instance] = time.time() + seconds
            self._true_answers.pop(instance, None)
            self.faults.hide(instance)

    def may_deny(self, instance: str) -> bool:
        """Two lies with no true answer between them would be one long lie."""
        return self._true_answers[instance] >= TRUE_ANSWERS_BETWEEN_LIES

    def _active(self, call: RecordedCall) -> dict[str, Step]:
        targets = ("", "*", call.action, "writes" if call.action in WRITES else "")
        return {step.kind: step for until, step in self._spells if call.at < until and step.detail in targets}

    def _before(self, call: RecordedCall) -> None:
        self.unjudged.append(call)
        if hang := self._active(call).get("hang"):
            time.sleep(hang.seconds)
        if self.on_terminate and call.action in TERMINATES and not call.dry_run:
            self.on_terminate(call)
        with self.lock:
            self._switch_faults()
            active = {} if call.is_sts else self._active(call)
            if "drop" in active:
                raise DropCall
            if kind := next((kind for kind in _CODES if kind in active), None):
                self.faults.fail(call.action, _CODES[kind], times=1, after_write=kind == "error_after_write")
            elif "dead_zone" in active and (there := self._in_zone(call, active["dead_zone"].zone)):
                self.faults.fail(call.action, "Unavailable", times=1, resources=there)
                self._timeline.count("exercised: calls into a dead zone")

    def _in_zone(self, call: RecordedCall, letter: str) -> list[str]:
        found = (self.backend.instance(each) or self.backend.attachable(each) for each in call.resource_ids)
        return [each.id for each in found if each and each.zone == self.region + letter]

    def _switch_faults(self) -> None:
        now, faults = time.time(), self.faults
        self._spells = [(until, step) for until, step in self._spells if now < until]
        kinds = {step.kind for _, step in self._spells}
        if faults.wrong_account or faults.empty_answers:
            self._truthful_since = now
        if kinds & {"wrong_account", "empty_answers"}:  # each is a lie about every instance
            self._true_answers.clear()
        faults.wrong_account = "wrong_account" in kinds
        faults.empty_answers = "empty_answers" in kinds
        faults.leave_out_unknown = "leave_out" in kinds
        faults.empty_pages = "empty_pages" in kinds
        faults.name_all_offenders = "one_offender" not in kinds
        faults.slow_termination = "slow_termination" in kinds
        faults.ignore_termination = "ignore_termination" in kinds
        faults.read_lag = 2.0 if "read_lag" in kinds else 0.0
        faults.state_lag = 2.0 if "state_lag" in kinds else 0.0
        for instance in [instance for instance, until in self._lies.items() if until <= now]:
            del self._lies[instance]
            faults.reveal(instance)

    def _after(self, call: RecordedCall) -> None:
        with self.lock:
            if "drop_after_write" in self._active(call):
                raise DropCall
            if call.action != "DescribeInstances" or call.error not in (None, "InvalidInstanceID.NotFound"):
                return
            self._count_temptation(call)
            if call.error is None and call.at > self._truthful_since:
                self._true_answers.update(each for each in call.resource_ids if each not in self._lies)

    def _count_temptation(self, call: RecordedCall) -> None:
        tempting = {
            machine.instance
            for machine in list(self._ledger.machines.values())
            if machine.registered and machine.ready == "Unknown" and machine.provider == "aws"
            if self._ledger.lived(machine.instance, call.at)
        }.intersection(call.resource_ids)
        if tempting and self.faults.wrong_account:
            self._timeline.count("exercised: answers of the wrong account about a silent Node")
        elif (tempting and self.faults.empty_answers) or tempting.intersection(self._lies):
            self._timeline.count("exercised: false answers about a silent Node")
