"""A group: its settings, and how it keeps its size."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from cloudctl.sandbox.autoscaling.members import COUNTED, StoredMember
from cloudctl.sandbox.guests import Flaw, Guest, Member
from cloudctl.sandbox.launch_templates import LaunchData, StoredTemplate, resolve_image
from cloudctl.sandbox.service_error import ServiceError

if TYPE_CHECKING:
    from cloudctl.sandbox.autoscaling.service import AutoScalingService

GROUP_TAG = "aws:autoscaling:groupName"

_RETRY_SECONDS = 60
_SUSPENSION_SECONDS = 24 * 3600


class StoredOverride(NamedTuple):
    """One choice of a MixedInstancesPolicy. What it leaves empty is the group's."""

    instance_type: str = ""
    image: str = ""
    template: StoredTemplate | None = None
    version: str | None = "$Latest"


@dataclass(eq=False)
class StoredGroup:
    """Any setting may be changed at any time. With no template or configuration, it never acts by itself."""

    service: "AutoScalingService" = field(repr=False)
    name: str
    desired: int = 0
    _: KW_ONLY
    min_size: int = 0
    max_size: int = 1000
    zones: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # for the Nodes of later launches

    template: StoredTemplate | None = None
    version: str | None = "$Latest"
    # Unless this is None, the template stands under a MixedInstancesPolicy. Launches take these in turn.
    overrides: Sequence[StoredOverride] | None = None
    configuration: str = ""  # a launch configuration's name, which wins over the template

    suspended: set[str] = field(default_factory=set)
    load_balancers: Sequence[str] = ()
    target_groups: Sequence[str] = ()
    traffic_sources: Sequence[str] = ()  # ARNs of VPC Lattice, which show only in TrafficSources
    warm_size: int | None = None  # how many stopped instances the warm pool keeps, if there is one
    refresh: str = ""  # the status of an instance refresh, which replaces nothing
    launch_error: str = ""  # while it is set, each launch fails with it

    # Seconds until a vacancy is filled, that a member is Pending, EnteringStandby or Terminating, and until
    # an instance that no longer runs is noticed.
    launch_delay: float = 0.0
    transition_time: float = 1.0
    health_check_delay: float = 30.0

    def __post_init__(self) -> None:
        self.listed: dict[str, StoredMember] = {}  # in any state, oldest first
        self.zones = self.zones or [f"{self.service.ec2.region}a"]
        self.created_at = self.service.ec2.now()
        self._vacant_since: list[float] = []
        self._failing_since: float | None = None
        self._retry_at = float("-inf")
        self._launches = 0

    @property
    def tags(self) -> dict[str, str]:
        """Each goes on the instances that it launches."""
        return self.service.group_tags.setdefault(self.name, {})

    @property
    def members(self) -> list[Member]:
        """Those that count towards the desired size, oldest first."""
        with self.service.lock:
            return [Member(each.node_name, each.id) for each in self._counted()]

    def states(self) -> dict[str, str]:
        """Every LifecycleState by instance ID, also those of Standby and of the warm pool."""
        with self.service.lock:
            return {each.id: each.state for each in self.listed.values()}

    def publish_image(self, name: str, flaw: Flaw = "") -> int:
        """Gives its template a new latest version with that image, and returns the number."""
        if not self.template:
            raise ValueError(f"{self.name} has no launch template.")
        with self.service.lock:
            return self.template.publish(image=self.service.ec2.add_image(name, flaw))

    def park(self, instance_id: str) -> None:
        """Scales in by returning that member to the warm pool. The next launch takes it, with its Node."""
        with self.service.lock:
            self.warm_size = self.warm_size or 0
            self.desired -= 1
            self.service.begin(self.listed[instance_id], "ReturnToWarmPool")

    def fill(self) -> None:
        """The first members are in service at once."""
        for member in self._launch(self.desired):
            member.state = "InService"
        self._fill_warm_pool()

    def step(self) -> None:
        if not (self.template or self.configuration):
            return
        now = self.service.clock()
        self._check_health(now)
        vacancies = self.desired - len(self._counted())
        for _ in range(0 if "Terminate" in self.suspended else -vacancies):
            if member := self._first_to_go():
                self.service.begin(member, "Terminate")
        self._vacant_since = (self._vacant_since + [now] * vacancies)[: max(0, vacancies)]
        if "Launch" not in self.suspended and now >= self._retry_at:
            try:
                self._fill_vacancies(now)
            except ServiceError as error:
                self._note_failure(error.message, now)

    def _counted(self) -> list[StoredMember]:
        return [each for each in self.listed.values() if each.state in COUNTED]

    def _warmed(self) -> list[StoredMember]:
        return [each for each in self.listed.values() if each.state == "Warmed:Stopped"]

    def _check_health(self, now: float) -> None:
        """It asks EC2 and not Kubernetes, so an unready Node is kept. A member in Standby is not checked."""
        if "HealthCheck" in self.suspended:
            return
        replaces = self.suspended.isdisjoint(("ReplaceUnhealthy", "Terminate"))
        for member in [each for each in self.listed.values() if each.state == "InService"]:
            instance = self.service.ec2.backend.instance(member.id)
            if instance and instance.state in ("pending", "running"):
                member.down_since = None
            elif member.down_since is None:
                member.down_since = now
            if member.down_since is not None and now >= member.down_since + self.health_check_delay:
                member.healthy = False
            if replaces and not member.healthy:
                self.service.begin(member, "Terminate")

    def _first_to_go(self) -> StoredMember | None:
        """Of the fullest zone, and there of the oldest version."""
        serving = [each for each in self.listed.values() if each.state == "InService"]
        zones = Counter(each.zone for each in serving)
        return min(serving, key=lambda each: (-zones[each.zone], each.version), default=None)

    def _fill_vacancies(self, now: float) -> None:
        if due := sum(now >= since + self.launch_delay for since in self._vacant_since):
            for member in self._launch(due):
                self.service.begin(member, "Launch")
            del self._vacant_since[:due]
            self._failing_since = None
        self._fill_warm_pool()

    def _note_failure(self, message: str, now: float) -> None:
        activity = self.service.record(self.name, f"Launching a new EC2 instance.  Status Reason: {message}")
        activity.status, activity.message, activity.ended_at = "Failed", message, activity.started_at
        self._retry_at = now + _RETRY_SECONDS
        if self._failing_since is None:
            self._failing_since = now
        elif now >= self._failing_since + _SUSPENSION_SECONDS:
            self.suspended.add("Launch")
            self._failing_since = None

    def _fill_warm_pool(self) -> None:
        for n in range(self.warm_size - len(self._warmed()) if self.warm_size else 0):
            member = self._launch_new(self.zones[n % len(self.zones)])
            self.service.ec2.set_state(member.id, "stopped")
            member.state = "Warmed:Stopped"

    def _launch(self, count: int) -> Iterator[StoredMember]:
        """From the warm pool first, whose instances keep their image."""
        zones, warmed = Counter(each.zone for each in self._counted()), self._warmed()
        for _ in range(count):
            member = self._start_one_of(warmed) or self._launch_new(min(self.zones, key=zones.__getitem__))
            zones[member.zone] += 1
            yield member

    def _start_one_of(self, warmed: list[StoredMember]) -> StoredMember | None:
        while warmed:
            member = warmed.pop(0)
            if (instance := self.service.ec2.backend.instance(member.id)) and instance.state != "terminated":
                self.service.ec2.set_state(member.id, "running")
                return member
            self.service.remove(member)
        return None

    def _launch_new(self, zone: str) -> StoredMember:
        if self.launch_error:
            raise ServiceError("ValidationError", self.launch_error)
        ec2, (data, template, version) = self.service.ec2, self._next_launch()
        tags = {**data.tags, **self.tags, GROUP_TAG: self.name}
        if template:
            tags |= {"aws:ec2launchtemplate:id": template.id, "aws:ec2launchtemplate:version": str(version)}
        image = resolve_image(data.image, ec2.parameters)
        (instance_id,) = ec2.launch(tags=tags, zone=zone, instance_type=data.instance_type, image=image)
        ec2.guests[instance_id] = Guest(data.user_data, dict(self.labels))
        self._launches += 1
        member = self.service.enlist(instance_id, self.name, "Pending")
        member.template, member.version, member.configuration = template, version, self.configuration
        return member

    def _next_launch(self) -> tuple[LaunchData, StoredTemplate | None, int]:
        if self.configuration or not self.template:
            if self.configuration not in self.service.configurations:
                raise ServiceError(
                    "ValidationError", f"There is no launch configuration {self.configuration}."
                )
            return self.service.configurations[self.configuration], None, 0
        choice = self.overrides[self._launches % len(self.overrides)] if self.overrides else StoredOverride()
        template = choice.template or self.template
        if template.id not in self.service.ec2.templates:
            raise ServiceError("ValidationError", f"The launch template {template.id} does not exist.")
        number = template.resolve(choice.version if choice.template else self.version)
        data = template.versions[number]
        image, instance_type = choice.image or data.image, choice.instance_type or data.instance_type
        return replace(data, image=image, instance_type=instance_type), template, number
