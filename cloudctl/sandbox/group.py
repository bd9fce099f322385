"""A group of instances that keeps its size, as an Auto Scaling group does."""

import time
from collections.abc import Mapping, Sequence

from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.kubelets import Kubelets, Member

GROUP_TAG = "aws:autoscaling:groupName"


class InstanceGroup:
    """It starts full. A change to an attribute holds for later launches."""

    def __init__(
        self,
        ec2: World,
        kubelets: Kubelets,
        name: str,
        size: int,
        *,
        labels: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
        zones: Sequence[str] = (),
        launch_delay: float = 0.0,
    ) -> None:
        self.name, self.size, self.launch_delay = name, size, launch_delay
        self.labels, self.tags = dict(labels), dict(tags)
        self.never_ready = False
        self.members: list[Member] = []
        self._ec2, self._kubelets = ec2, kubelets
        self._zones = zones or [f"{ec2.region}a"]
        self._vacant_since: list[float] = []
        for _ in range(size):
            self._launch()

    def step(self) -> None:
        with self._ec2.lock:
            self.members = [each for each in self.members if self._passes_health_check(each)]
            vacancies = max(0, self.size - len(self.members))
            now = time.monotonic()
            self._vacant_since = (self._vacant_since + [now] * vacancies)[:vacancies]
            while self._vacant_since and now >= self._vacant_since[0] + self.launch_delay:
                self._launch()
                del self._vacant_since[0]

    def scale_in(self, instance: str) -> None:
        """If it is a member, it leaves and is not replaced. The caller ends it."""
        with self._ec2.lock:
            kept = [each for each in self.members if each.instance != instance]
            self.size -= len(self.members) - len(kept)
            self.members = kept

    def _passes_health_check(self, member: Member) -> bool:
        """Auto Scaling asks EC2 and not Kubernetes: it ends a stopped instance, and keeps an unready Node."""
        instance = self._ec2.backend.instance(member.instance)
        if instance and instance.state in ("stopping", "stopped"):
            self._ec2.set_state(instance.id, "terminated")
            return False
        return instance is not None and instance.state in ("pending", "running")

    def _launch(self) -> None:
        with self._ec2.lock:
            used = [self._ec2.describe(each.instance)["zone"] for each in self.members]
            launched = self._kubelets.launch(
                labels=self.labels,
                tags={**self.tags, GROUP_TAG: self.name},
                zone=min(self._zones, key=used.count),
                never_ready=self.never_ready,
            )
            self.members = self.members + launched
