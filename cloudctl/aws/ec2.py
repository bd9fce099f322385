"""The EC2 actions that we call, each made safe from the ways in which it can be misread."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Self

from cloudctl.aws.batches import RefusedResources
from cloudctl.aws.errors import DRY_RUN_ALLOWED
from cloudctl.aws.listings import RECORDS
from cloudctl.aws.pages import pages
from cloudctl.aws.service_model import ACTIONS
from cloudctl.aws.session import AwsSession
from cloudctl.model.errors import ApiError, Invalid, Unavailable
from cloudctl.model.instance import Health, Instance, Kind, ScheduledEvent, Volume
from cloudctl.model.text import printable
from cloudctl.runtime.backoff import retry_transient
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import Gates
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.threads import chunks

MAX_FILTER_VALUES = 200
MAX_TAG_RESOURCES = 1000
MAX_STATUS_IDS = 100
TAGS_PER_PAGE = 1000
# EC2 has a token bucket for each action: 50 calls and then 10 a second, or twice that with a filter.
# We aim to take at most four fifths of one. Small reads never wait, so large ones make room for them.
READ_BURST = 40
READS_PER_SECOND = 8
LARGE_READ = 100  # IDs

RESOURCE_TYPES: dict[Kind, str] = {
    "instance": "instance",
    "volume": "volume",
    "networkInterface": "network-interface",
}
LIVE_STATES = ("pending", "running", "stopping", "stopped")
MAINTENANCE = (
    "instance-reboot",
    "instance-retirement",
    "instance-stop",
    "system-maintenance",
    "system-reboot",
)
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def _some(values: Collection[str]) -> list[str]:
    """To EC2 an empty list means "all": all instances to Describe, and all tags to DeleteTags."""
    if not values:
        raise ValueError("an empty list would mean everything to EC2")
    return list(values)


def exact_filter(name: str, values: Collection[str]) -> dict[str, Any]:
    return {"Name": name, "Values": [re.sub(r"([*?\\])", r"\\\1", value) for value in _some(values)]}


def _required(item: Mapping[str, Any], name: str) -> str:
    if not item.get(name):
        raise Unavailable(f"an item in EC2's answer has no {name}")
    return str(item[name])


def _health_of(status: Mapping[str, Any]) -> Health:
    events = (
        ScheduledEvent(each["Code"], f"{start:%Y-%m-%dT%H:%MZ}", start.timestamp())
        if (start := each.get("NotBefore"))
        else ScheduledEvent(each["Code"], "an unknown time")
        for each in status.get("Events", ())
        # Finished events stay listed for a week.
        if each.get("Code") in MAINTENANCE
        and not each.get("Description", "").startswith(("[Completed]", "[Canceled]"))
    )
    checks = (status.get(each, {}).get("Status", "") for each in ("SystemStatus", "InstanceStatus"))
    return Health(min(events, key=lambda each: each.starts or 0.0, default=None), *checks)


def unreadable(stateless: Instance) -> Unavailable:
    why = stateless.state_reason or "it has no state"
    return Unavailable(f"cannot read EC2's answer for {stateless.id}: {why}")


class Ec2:
    def __init__(self, session: AwsSession, gates: Gates, tag_limiter: RateLimiter, clock: Clock) -> None:
        self._session = session
        self._gates = gates
        self._tag_limiter = tag_limiter
        self._clock = clock
        self._retries_reads = True
        self._paces_small_reads = False
        self._read_limiters = {
            (action, share): RateLimiter(share * READS_PER_SECOND, share * READ_BURST, clock)
            for action in ACTIONS
            if action.startswith("Describe")
            for share in (1, 2)
        }
        self.suspects: defaultdict[str, RefusedResources] = defaultdict(
            RefusedResources
        )  # by what was asked for
        self._onlookers: list[Callable[[list[Instance]], None]] = []

    def on_shown(self, handler: Callable[[list[Instance]], None]) -> None:
        """It is told of the instances in each answer, on the thread that asked. It must not block."""
        self._onlookers.append(handler)

    def without_retries(self) -> Self:
        """The same client, for a reader that must see every failure."""
        client = copy(self)
        client._retries_reads = False
        return client

    def for_large_batch(self) -> Self:
        """The same client, for a batch whose small calls could together use up the request limit."""
        client = copy(self)
        client._paces_small_reads = True
        return client

    def instances_by_id(self, ids: Collection[str]) -> list[Instance]:
        """An unknown ID fails the call with NotFound, or is left out. `inventory.look_up` reads both."""
        return self._instances(InstanceIds=_some(ids))

    def instances_matching(self, field: str, values: Collection[str]) -> list[Instance]:
        """Absence from the answer proves nothing. It raises rather than leave out an unreadable match."""
        found = self._filtered(field, values)
        if unread := next((each for each in found if not each.state), None):
            raise unreadable(unread)
        return found

    def instances_among(self, ids: Collection[str]) -> list[Instance]:
        """Unknown IDs are ignored, so absence from the answer proves nothing."""
        return self._filtered("instance-id", ids)

    def _filtered(self, field: str, values: Collection[str]) -> list[Instance]:
        return [
            instance
            for chunk in chunks(values, MAX_FILTER_VALUES)
            for instance in self._instances(
                Filters=[exact_filter(field, chunk)], IncludeManagedResources=True
            )
        ]

    def attachment_tags(self, kind: Kind, instance_ids: Collection[str]) -> dict[str, dict[str, str]]:
        """Unlike DescribeTags, this tells a resource with no tags from one that EC2 does not show yet."""
        filters = [exact_filter("attachment.instance-id", instance_ids)]
        action = "DescribeVolumes" if kind == "volume" else "DescribeNetworkInterfaces"
        listed = self._list(action, Filters=filters, IncludeManagedResources=True)
        return {each.id: each.tags for each in listed} if kind == "volume" else dict(listed)

    def volumes(self, ids: Collection[str]) -> dict[str, Volume]:
        """Those that EC2 shows. By filter, since among explicit IDs each unknown one would cost a call."""
        filters = [exact_filter("volume-id", ids)]
        listed = self._list("DescribeVolumes", Filters=filters, IncludeManagedResources=True)
        return {volume.id: volume for volume in listed}

    def resources_with_key(self, key: str, kinds: Collection[Kind]) -> dict[str, Kind]:
        kind_of = {RESOURCE_TYPES[kind]: kind for kind in kinds}
        filters = [exact_filter("key", [key]), exact_filter("resource-type", kind_of)]
        tagged = self._list("DescribeTags", "Tags", Filters=filters, MaxResults=TAGS_PER_PAGE)
        return {
            _required(each, "ResourceId"): kind
            for each in tagged
            if (kind := kind_of.get(_required(each, "ResourceType")))
        }

    def instances_tagged(self, key: str, value: str | None) -> set[str]:
        """The IDs of those with that tag, in any state. With no `value`, any will do."""
        filters = [exact_filter("key", [key]), exact_filter("resource-type", ["instance"])]
        filters += [] if value is None else [exact_filter("value", [value])]
        tagged = self._list("DescribeTags", "Tags", Filters=filters, MaxResults=TAGS_PER_PAGE)
        return {_required(each, "ResourceId") for each in tagged}

    def topology(self, ids: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The network nodes above each instance that has any, from the top down."""
        listed = self._list("DescribeInstanceTopology", "Instances", InstanceIds=_some(ids))
        return {_required(each, "InstanceId"): tuple(each.get("NetworkNodes", ())) for each in listed}

    def health(self, ids: Collection[str]) -> dict[str, Health]:
        """One that EC2 leaves out of its answer is left out here too."""
        return self._health(InstanceIds=_some(ids), IncludeAllInstances=True)

    def all_scheduled_events(self) -> dict[str, ScheduledEvent]:
        found = self._health_matching("event.code", MAINTENANCE)
        return {instance_id: each.event for instance_id, each in found.items() if each.event}

    def all_impaired(self) -> set[str]:
        """Filters are ANDed, so each check takes a call of its own."""
        checks = ("system-status.status", "instance-status.status")
        return {instance_id for each in checks for instance_id in self._health_matching(each, ["impaired"])}

    def create_tags(self, ids: Collection[str], tags: Mapping[str, str]) -> None:
        self._write_tags("CreateTags", ids, [{"Key": key, "Value": tags[key]} for key in _some(tags)])

    def delete_tags(self, ids: Collection[str], keys: Collection[str]) -> None:
        self._write_tags("DeleteTags", ids, [{"Key": key} for key in _some(keys)])

    def terminate(self, instance_id: str) -> None:
        """One ID, since a call that fails for one instance still terminates the others. One attempt."""
        self._session.call("ec2", "TerminateInstances", {"InstanceIds": [instance_id]}, self._gates.destroy)

    def is_termination_protected(self, instance_id: str) -> bool:
        request = {"InstanceId": instance_id, "Attribute": "disableApiTermination"}
        answer = self._read("DescribeInstanceAttribute", request)
        if (value := answer.get("DisableApiTermination", {}).get("Value")) is None:
            raise Unavailable(f"EC2's answer does not say whether {instance_id} has termination protection")
        return bool(value)

    def reboot(self, instance_id: str) -> None:
        """One attempt, since a second would reboot it again."""
        self._session.call("ec2", "RebootInstances", {"InstanceIds": [instance_id]}, self._gates.destroy)

    def console_tail(self, instance_id: str, characters: int = 300) -> str:
        """The end of its console output, as one line. It can be empty for minutes, and can hold secrets."""
        try:
            answer = self._read("GetConsoleOutput", {"InstanceId": instance_id, "Latest": True})
        except Invalid:  # only Nitro instances have the latest output
            answer = self._read("GetConsoleOutput", {"InstanceId": instance_id})
        words = _TERMINAL_CODES.sub("", answer.get("Output", "")).split()  # botocore has decoded it
        return printable(" ".join(words))[-characters:]

    def try_dry(self, action: str, request: Mapping[str, Any]) -> None:
        """Returns if IAM allows the call, and raises Denied if not. Nothing is changed."""
        try:
            self._read(action, {**request, "DryRun": True})
        except Invalid as error:
            if error.code != DRY_RUN_ALLOWED:
                raise

    def probe(self) -> None:
        """A call that is made only to see whether EC2 answers, which the session takes note of."""
        # While any zone is down, a call that names no ID can fail.
        request = {"InstanceIds": ["i-00000000"], "DryRun": True}
        with suppress(ApiError):
            self._session.call("ec2", "DescribeInstances", request)

    def _write_tags(self, action: str, ids: Collection[str], tags: list[dict[str, str]]) -> None:
        request = {"Resources": _some(ids), "Tags": tags}
        gate = self._gates.destroy if action == "DeleteTags" else self._gates.write

        def attempt() -> None:
            self._tag_limiter.wait(gate)
            self._session.call("ec2", action, request, gate)

        retry_transient(attempt, self._clock)

    def _instances(self, **request: Any) -> list[Instance]:
        found = [each for reservation in self._list("DescribeInstances", **request) for each in reservation]
        for handler in self._onlookers:
            handler(found)
        return found

    def _health_matching(self, field: str, values: Collection[str]) -> dict[str, Health]:
        return self._health(
            Filters=[exact_filter(field, values)], MaxResults=1000, IncludeManagedResources=True
        )

    def _health(self, **request: Any) -> dict[str, Health]:
        listed = self._list("DescribeInstanceStatus", "InstanceStatuses", **request)
        return {_required(each, "InstanceId"): _health_of(each) for each in listed}

    def _list(self, action: str, field: str = RECORDS, /, **request: Any) -> Iterator[Any]:
        for page in pages(self._read, action, request):
            # Absence can count as missing, so an answer that was not decoded must not pass for empty.
            yield from page[field] if field == RECORDS else page.get(field, ())

    def _read(self, action: str, request: dict[str, Any]) -> Any:
        filters = request.get("Filters", ())
        named = len(request.get("InstanceIds", ())) + sum(len(each["Values"]) for each in filters)

        def attempt() -> Any:
            limiter = self._read_limiters.get((action, 2 if filters else 1))  # none for a write's dry run
            if limiter and (self._paces_small_reads or named >= LARGE_READ or "NextToken" in request):
                limiter.wait()
            elif limiter:
                limiter.take_at_once()
            return self._session.call("ec2", action, request)

        return retry_transient(attempt, self._clock) if self._retries_reads else attempt()
