"""The Auto Scaling actions that we call."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cloudctl.aws.session import AwsSession
from cloudctl.model.errors import NotFound, Unavailable
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.threads import chunks

TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"
MAX_RECORDS = 50
MAX_PAGES = 100


class HookTimeouts(NamedTuple):
    heartbeat: float
    overall: float  # no heartbeat prolongs the wait beyond this


class AutoScaling:
    """A lifecycle action is named by its instance and never by a token, which could be another instance's."""

    def __init__(self, session: AwsSession, gate: WriteGate) -> None:
        self._session = session
        self._gate = gate

    def heartbeat(self, group: str, hook: str, instance_id: str) -> bool:
        """False if the action is over."""
        return self._act("RecordLifecycleActionHeartbeat", group, hook, instance_id)

    def complete(self, group: str, hook: str, instance_id: str) -> bool:
        """False if the action was over already."""
        return self._act(
            "CompleteLifecycleAction", group, hook, instance_id, LifecycleActionResult="CONTINUE"
        )

    def termination_hooks(self, group: str) -> dict[str, HookTimeouts]:
        answer = self._session.call("autoscaling", "DescribeLifecycleHooks", {"AutoScalingGroupName": group})
        return {
            each.get("LifecycleHookName", ""): HookTimeouts(timeout, each.get("GlobalTimeout") or math.inf)
            for each in answer.get("LifecycleHooks", ())
            if each.get("LifecycleTransition") == TERMINATING and (timeout := each.get("HeartbeatTimeout"))
        }

    def lifecycle_states(self, instance_ids: Collection[str]) -> dict[str, str]:
        """An instance that is in no group is left out."""
        return {
            each.get("InstanceId", ""): each["LifecycleState"]
            for ids in chunks(instance_ids, MAX_RECORDS)
            for each in self._list("DescribeAutoScalingInstances", "AutoScalingInstances", InstanceIds=ids)
            if each.get("LifecycleState")
        }

    def tags(self, group: str) -> dict[str, str]:
        listed = self._list(
            "DescribeTags", "Tags", Filters=[{"Name": "auto-scaling-group", "Values": [group]}]
        )
        return {each.get("Key", ""): each.get("Value", "") for each in listed}

    def _list(self, action: str, field: str, **request: Any) -> Iterator[dict[str, Any]]:
        """A page can be short or empty, and still not be the last."""
        token: dict[str, str] = {}
        for _ in range(MAX_PAGES):
            answer = self._session.call(
                "autoscaling", action, {**request, "MaxRecords": MAX_RECORDS, **token}
            )
            yield from answer.get(field, ())
            if not answer.get("NextToken"):
                return
            token = {"NextToken": answer["NextToken"]}
        raise Unavailable(f"{action}: the list has not ended after {MAX_PAGES} pages")

    def _act(self, action: str, group: str, hook: str, instance_id: str, **more: str) -> bool:
        request = {
            "AutoScalingGroupName": group,
            "LifecycleHookName": hook,
            "InstanceId": instance_id,
            **more,
        }
        try:
            self._session.call("autoscaling", action, request, self._gate)
        except NotFound:
            return False
        return True
