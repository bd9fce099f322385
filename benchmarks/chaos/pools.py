"""The sandbox's Auto Scaling groups, their owner and an autoscaler, and the invariant on their sizes."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from benchmarks.chaos import settings
from benchmarks.chaos.checker import SIZES, Violation
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.notices import HOOK_TIMEOUT
from benchmarks.chaos.schedule import Step
from cloudctl.sandbox.autoscaling import StoredGroup
from cloudctl.sandbox.autoscaling.group import GROUP_TAG
from cloudctl.sandbox.cluster import Object
from cloudctl.sandbox.guests import Flaw

# The sandbox's kubelets run on the instances that have this tag. The fleet plays the others.
KUBELET_TAG = "Kubelet"
# The minimum, the desired size and the maximum.
SHAPES = {
    settings.WORKERS: (5, 6, 9),
    settings.API: (2, 2, 2),
    settings.PINNED: (1, 1, 2),
    settings.STATEFUL: (0, 3, 6),
    settings.BATCH: (1, 1, 1),
    settings.K3S: (2, 2, 2),
    settings.CONTROL_PLANE: (settings.CONTROL_PLANE_SIZE,) * 3,
}
SCALE_OUT_AFTER = 4.0
# A Node may join between the daemon's last look and its call, which the run may hold back.
JOIN_RACE = 4.0


class Pools:
    def __init__(self, fleet: Fleet, cloud: Cloud, ledger: Ledger, timeline: Timeline) -> None:
        self._fleet, self._cloud, self._ledger, self._timeline = fleet, cloud, ledger, timeline
        self.groups: dict[str, StoredGroup] = {}
        self._owned = {name: desired for name, (_, desired, _) in SHAPES.items()}  # as their owner set them
        self._launched: deque[Machine] = deque()  # by any thread
        self._awaited: list[Machine] = []  # until the watch shows their Nodes
        self._sick: Machine | None = None
        self._crowded_since: float | None = None
        self._images = 1
        self.actions: dict[str, Callable[[Step], object]] = {
            "roll": self._roll,
            "repair": self._repair,
            "shrink": lambda _: self._autoscale(-1),
        }

    def fill(self) -> None:
        cloud = self._cloud
        cloud.on_launch = self._on_launch
        for name, (minimum, desired, maximum) in SHAPES.items():
            self.groups[name] = cloud.autoscaling.create_group(
                name,
                desired,
                tags={settings.CLUSTER_TAG: "owned"} | ({} if name == settings.K3S else {KUBELET_TAG: ""}),
                min_size=minimum,
                max_size=maximum,
                zones=[cloud.region + letter for letter in "abc"],
                labels={settings.CONTROL_PLANE_LABEL: ""} if name == settings.CONTROL_PLANE else {},
                health_check_delay=2.0,
            )
        for hook in (settings.OUR_HOOK, settings.OTHER_HOOK):
            cloud.autoscaling.put_hook(settings.WORKERS, hook, HOOK_TIMEOUT)
        self._enrol()

    def follow(self, nodes: Mapping[str, Object], has_pending_pods: bool) -> Iterator[Violation]:
        self._enrol()
        for machine in [each for each in self._awaited if each.node in nodes]:
            self._awaited.remove(machine)
            self._ledger.nodeless_until[machine.instance], machine.registered = time.time() + JOIN_RACE, True
        self._follow_pending(has_pending_pods)
        yield from self._judge_sizes()

    def state_of(self, machine: Machine) -> str:
        return self.groups[machine.group].states().get(machine.instance, "")

    def serving(self, name: str) -> list[Machine]:
        """Those in service that nothing has befallen, oldest first."""
        ledger = self._ledger
        return [
            each
            for each in ledger.living(name)
            if each.registered and each.ready == "True" and self.state_of(each) == "InService"
            if not ledger.must_retire(each.instance) and each.instance not in ledger.noticed_at
        ]

    def is_whole(self, name: str) -> bool:
        group = self.groups[name]
        return len(self.serving(name)) == len(self._ledger.living(name)) == group.desired

    def resize(self, name: str, change: int) -> None:
        with self._cloud.lock:
            self.groups[name].desired += change
            self._owned[name] += change
        self._timeline.note(f"the owner of {name} changes its size by {change:+}")

    def publish(self, name: str, flaw: Flaw = "") -> None:
        """With `outdatedAfter` that asks for every member. Without, only a failed replacement must go."""
        with self._cloud.lock:
            self._images += 1
            self.groups[name].publish_image(f"v{self._images}", flaw)
            self._ledger.published_at[name] = time.time()
            for machine in self._ledger.living(name):
                if machine.flaw or not self._ledger.profile.is_least:
                    self._ledger.asked_at.setdefault(machine.instance, time.time())
        self._timeline.note(f"{name} gets image v{self._images} {flaw}")
        self._timeline.count(f"churn: image that is {flaw or 'good'}")

    def returned(self, name: str = "") -> list[str]:
        """The instances that have left Standby, once for each time. That makes a group one larger."""
        with self._cloud.lock:
            activities = [each for each in self._cloud.autoscaling.activities if each.action == "ExitStandby"]
        return [each.instance_id for each in activities if name in ("", each.group)]

    def unsettled(self, withdrawals: Collection[str]) -> Iterator[Violation]:
        """`withdrawals` are the instances whose withdrawal the history names."""
        ledger = self._ledger
        for instance in set(self.returned()).difference(withdrawals):
            yield Violation(SIZES, f"{instance} made its group larger, and the history names no withdrawal")
        for name, group in self.groups.items():
            for instance, state in group.states().items():
                # A dead member stays listed in Standby, and its hook may be left to time out.
                if state != "InService" and instance not in ledger.died_at:
                    yield Violation(SIZES, f"{name} has {instance} in {state}")
            if (usable := sum(not each.flaw for each in self.serving(name))) != group.desired:
                yield Violation(SIZES, f"{name} has {usable} usable Nodes, and should have {group.desired}")

    def _judge_sizes(self) -> Iterator[Violation]:
        with self._cloud.lock:
            drifts = {
                name: group.desired - self._owned[name] - len(self.returned(name))
                for name, group in self.groups.items()
            }
        for name, drift in drifts.items():
            if drift:
                yield Violation(SIZES, f"the size of {name} is {drift:+} from what its owner set")

    def _on_launch(self, instance: str) -> None:
        if group := self._cloud.tags(instance).get(GROUP_TAG):
            facts = self._cloud.describe(instance)
            flaw = self._cloud.images[facts["image"]].flaw
            ready = "False" if flaw == "never-ready" else "True"
            name = facts["private_dns_name"]
            machine = Machine(name, instance, None, ready, False, group=group, flaw=flaw)
            # Any thread may launch, and the watch may see the Node first. So the ledger gets it at once, in a
            # copy, which disturbs no loop.
            self._ledger.machines = self._ledger.machines | {next(self._ledger.numbers): machine}
            self._launched.append(machine)

    def _enrol(self) -> None:
        while self._launched:
            machine = self._launched.popleft()
            if machine.group == settings.K3S:
                self._fleet.join_as_k3s(machine)
            else:
                self._awaited.append(machine)
                self._ledger.nodeless_until[machine.instance] = float("inf")
            self._timeline.note(f"{machine.group} has launched {machine.node}, {machine.instance}")

    def _follow_pending(self, has_pending_pods: bool) -> None:
        """The autoscaler adds a worker when pods have found no room, and no Node is on its way."""
        is_coming = any(not each.registered for each in self._ledger.living(settings.WORKERS))
        if is_coming or not has_pending_pods:
            self._crowded_since = None
        elif self._crowded_since is None:
            self._crowded_since = time.time()
        elif time.time() > self._crowded_since + SCALE_OUT_AFTER:
            self._crowded_since = None
            self._autoscale(+1)

    def _autoscale(self, change: int) -> None:
        group = self.groups[settings.WORKERS]
        with self._cloud.lock:
            if group.min_size <= group.desired + change < group.max_size:
                self.resize(settings.WORKERS, change)
                self._timeline.count(f"churn: autoscaler {change:+}")

    def _roll(self, step: Step) -> None:
        """The operator keeps that many requests open, so that a slow roll builds no backlog."""
        ledger = self._ledger
        open_now = sum(ledger.must_retire(each.instance) for each in ledger.living(settings.WORKERS))
        for machine in self.serving(settings.WORKERS)[: max(0, int(step.detail) - open_now)]:
            self._fleet.retire(machine)

    def _repair(self, step: Step) -> None:
        """One at a time, since two sick workers would trip their pool's breaker for good."""
        candidates = self.serving(settings.WORKERS)
        if not candidates or (self._sick and self._sick.instance not in self._ledger.died_at):
            return
        self._sick = machine = candidates[-1]
        self._ledger.asked_at[machine.instance] = time.time()
        self._ledger.repairs.add(machine.instance)
        self._timeline.note(f"{machine.node} needs a repair")
        causes: dict[str, Callable[[], object]] = {
            "maintenance": partial(self._cloud.schedule_event, machine.instance),
            "status_check": partial(self._cloud.impaired.setdefault, machine.instance, {"system"}),
            "condition": partial(self._fleet.deadlock, machine),
        }
        with self._cloud.lock:
            causes[step.detail]()
