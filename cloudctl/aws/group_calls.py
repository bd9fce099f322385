"""The Auto Scaling actions that replace a group's member. None is tried twice."""

from collections.abc import Iterator
from typing import Any

from cloudctl.aws.pages import pages
from cloudctl.aws.session import AwsSession
from cloudctl.model.text import printable
from cloudctl.runtime.gate import Gates, WriteGate

_REFRESHING = ("Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress")


class GroupCalls:
    """Throttled means that nothing was written. Invalid is a wrong state, a size limit or no such member."""

    def __init__(self, session: AwsSession, gates: Gates) -> None:
        self._session = session
        self._gates = gates

    def enter_standby(self, group: str, instance_id: str) -> None:
        """The desired size stays, so the group launches another member, even at its maximum."""
        request = {
            "AutoScalingGroupName": group,
            "InstanceIds": [instance_id],
            "ShouldDecrementDesiredCapacity": False,
        }
        self._call("EnterStandby", request, self._gates.destroy)

    def exit_standby(self, group: str, instance_id: str) -> None:
        """This raises the desired size by one."""
        request = {"AutoScalingGroupName": group, "InstanceIds": [instance_id]}
        self._call("ExitStandby", request, self._gates.write)

    def terminate(self, instance_id: str) -> None:
        """It ignores termination protection, so ask EC2 about that first."""
        request = {"InstanceId": instance_id, "ShouldDecrementDesiredCapacity": False}
        self._call("TerminateInstanceInAutoScalingGroup", request, self._gates.destroy)

    def is_refreshing(self, group: str) -> bool:
        newest = next(self._newest_first("DescribeInstanceRefreshes", "InstanceRefreshes", group, 1), None)
        return newest is not None and newest.get("Status") in _REFRESHING

    def last_failed_launch(self, group: str, since: float) -> str:
        """Why the latest launch that failed since then did so. Empty if none did."""
        for each in self._newest_first("DescribeScalingActivities", "Activities", group, 100):
            has_ended = "EndTime" in each
            if each["StartTime"].timestamp() < since:
                # Those still in progress are listed first, however old they are.
                if has_ended:
                    break
                continue
            description = each.get("Description", "")
            if each.get("StatusCode") in ("Failed", "Cancelled") and description.startswith("Launching"):
                return printable(each.get("StatusMessage") or description)[:400]
        return ""

    def _call(self, action: str, request: dict[str, Any], gate: WriteGate | None = None) -> Any:
        return self._session.call("autoscaling", action, request, gate)

    def _newest_first(self, action: str, field: str, group: str, page_size: int) -> Iterator[Any]:
        for page in pages(self._call, action, {"AutoScalingGroupName": group, "MaxRecords": page_size}):
            yield from page.get(field, ())
