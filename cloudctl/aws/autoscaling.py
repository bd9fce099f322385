"""The Auto Scaling actions that we call."""

from collections.abc import Collection

from cloudctl.aws.session import AwsSession
from cloudctl.model.errors import NotFound
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.threads import chunks

MAX_INSTANCES = 50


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

    def hook_timeouts(self, group: str) -> dict[str, float]:
        answer = self._session.call("autoscaling", "DescribeLifecycleHooks", {"AutoScalingGroupName": group})
        return {
            each.get("LifecycleHookName", ""): each["HeartbeatTimeout"]
            for each in answer.get("LifecycleHooks", ())
            if each.get("HeartbeatTimeout")
        }

    def leaving(self, instance_ids: Collection[str]) -> set[str]:
        """Those that their group is taking out of service. While a hook waits, EC2 shows them as running."""
        found = set()
        for ids in chunks(instance_ids, MAX_INSTANCES):
            request = {"InstanceIds": ids, "MaxRecords": MAX_INSTANCES}
            answer = self._session.call("autoscaling", "DescribeAutoScalingInstances", request)
            for each in answer.get("AutoScalingInstances", ()):
                if each.get("LifecycleState", "").startswith(("Terminat", "Warmed")):
                    found.add(each.get("InstanceId", ""))
        return found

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
