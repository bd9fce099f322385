"""Hands calls to SQS and Auto Scaling, under the same IAM policy as EC2's and with their own errors."""

from collections.abc import Mapping

from cloudctl.sandbox.autoscaling import AutoScalingService
from cloudctl.sandbox.autoscaling import actions as autoscaling_actions
from cloudctl.sandbox.ec2 import iam
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.faults import Faults
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError
from cloudctl.sandbox.sqs import SqsService
from cloudctl.sandbox.sqs import protocol as sqs_protocol

_THROTTLES = {"sqs": "RequestThrottled", "autoscaling": "Throttling"}


class Neighbours:
    def __init__(self, sqs: SqsService, autoscaling: AutoScalingService, faults: Faults) -> None:
        self._sqs = sqs
        self._autoscaling = autoscaling
        self._faults = faults

    def answer(self, query: Query) -> HttpResponse:
        if query.service == "sqs":
            fields = sqs_protocol.parameters_of(query.request)
            return sqs_protocol.answer(
                self._sqs.answer(
                    query.action, fields, lambda right, arn: self._authorize(query, right, arn, {})
                )
            )
        right = f"autoscaling:{query.action}"
        if query.action.startswith("Describe"):
            self._authorize(query, right, "*", {})
        else:
            group = self._group_of(query)
            tags = self._autoscaling.group_tags.get(group, {})
            self._authorize(query, right, self._autoscaling.arn_of(group), tags)
        return autoscaling_actions.answer(self._autoscaling, query.action, query.params)

    def _group_of(self, query: Query) -> str:
        """An instance that is in no group has no group's tags, so a policy that asks for them denies it."""
        if query.action != "TerminateInstanceInAutoScalingGroup":
            return query.params.get("AutoScalingGroupName", "")
        member = self._autoscaling.members.get(query.params.get("InstanceId", ""))
        return member.group if member else ""

    def _authorize(self, query: Query, right: str, arn: str, tags: Mapping[str, str]) -> None:
        policy = self._faults.enforced_policy
        context = iam.request_context(query.region, ()) | iam.resource_context(tags, query.service)
        if policy and not policy.allows(right, arn, context):
            raise ServiceError(
                "AccessDenied",
                f"The caller is not authorized to perform: {right} on resource: {arn} "
                f"because no identity-based policy allows the {right} action",
                403,
            )


def injected_error(service: str, code: str) -> ServiceError:
    """`Faults.throttle` asks for EC2's code, and each service has its own."""
    if code == "RequestLimitExceeded":
        return ServiceError(_THROTTLES[service], "Rate exceeded")
    return Ec2Error(code)
