"""Plays AWS's part in an interruption: it sends the notice, and then does what the notice foretold."""

import time
from collections.abc import Callable, Sequence

from cloudctl.sandbox import notices
from cloudctl.sandbox.autoscaling import LifecycleAction
from cloudctl.sandbox.ec2 import Ec2Server
from cloudctl.sandbox.sqs import Queue

HOOK_TIMEOUT = 300

_SPOT_REASON = "Server.SpotInstanceTermination: Spot instance termination"


def send_hook_notices(ec2: Ec2Server, queue: Queue) -> None:
    """From now on, each termination hook that a group runs is announced there, as by EventBridge."""

    def send(hook: LifecycleAction) -> None:
        if hook.action != "Launch":
            queue.send(notices.scale_in(hook, time=ec2.now(), region=ec2.region))

    ec2.autoscaling.observers.append(send)


class Interrupter:
    def __init__(self, ec2: Ec2Server, queue: Queue) -> None:
        self.clock: Callable[[], float] = time.monotonic
        self._ec2, self._queue = ec2, queue
        self._origin = notices.SenderOptions(region=ec2.region)
        self._reclaims: dict[str, tuple[float, str]] = {}  # when and why, by instance ID
        # Each takes an instance's ID, and returns what will happen to it.
        self.kinds: dict[str, Callable[..., str]] = {
            "spot": self._spot,
            "scale-in": self._scale_in,
            "rebalance": self._rebalance,
            "health": self._health,
            "capacity-reservation": self._capacity_reservation,
        }

    def step(self) -> None:
        """Terminates the instances whose time is up."""
        with self._ec2.lock:
            for instance, (deadline, reason) in list(self._reclaims.items()):
                if deadline <= self.clock():
                    del self._reclaims[instance]
                    if self._ec2.state(instance) != "terminated":
                        self._ec2.set_state(instance, "terminated", reason)

    def _spot(self, instance: str) -> str:
        self._queue.send(notices.spot(instance, **self._origin))
        return self._reclaim(instance, _SPOT_REASON)

    def _capacity_reservation(self, instance: str) -> str:
        self._queue.send(notices.capacity_reservation(instance, **self._origin))
        return self._reclaim(instance, "")

    def _reclaim(self, instance: str, reason: str) -> str:
        now = self.clock()
        deadline, _ = self._reclaims.setdefault(instance, (now + notices.WARNING_SECONDS, reason))
        return f"will be terminated in {max(0, deadline - now):.0f} s"

    def _scale_in(self, instance: str, hooks: Sequence[str] = ("drain",)) -> str:
        autoscaling = self._ec2.autoscaling
        waiting = {
            each.name: each for each in autoscaling.hooks if each.instance_id == instance and not each.result
        }
        names = list(dict.fromkeys(hooks))
        for name in names:
            hook = waiting.get(name) or autoscaling.begin_termination(
                instance, name=name, timeout=HOOK_TIMEOUT
            )
            self._queue.send(notices.scale_in(hook, **self._origin))
        return f"will be terminated after its lifecycle hooks: {', '.join(waiting | dict.fromkeys(names))}"

    def _rebalance(self, instance: str) -> str:
        self._queue.send(notices.rebalance(instance, **self._origin))
        return "is at risk, and runs on"

    def _health(self, instance: str) -> str:
        self._ec2.schedule_event(instance)
        self._queue.send(notices.health([instance], **self._origin))
        return "has a scheduled retirement, and runs on"
