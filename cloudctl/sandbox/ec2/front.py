"""The layer in front of a backend. In order: injected faults, syntax, IAM, DryRun, the action."""

from collections.abc import Callable

from cloudctl.sandbox.ec2 import answers, guest_calls, iam, naming, reads, template_reads, writes
from cloudctl.sandbox.ec2.calls import RecordedCall
from cloudctl.sandbox.ec2.errors import Ec2Error, not_found, unauthorized
from cloudctl.sandbox.ec2.faults import Failure
from cloudctl.sandbox.ec2.neighbours import Neighbours, injected_error
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.sts import Sts
from cloudctl.sandbox.ec2.validation import validate
from cloudctl.sandbox.ec2.view import View
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError

_ACTIONS: dict[str, Callable[[World, Query], str]] = {
    "CreateTags": writes.create_tags,
    "DeleteTags": writes.delete_tags,
    "DescribeInstanceAttribute": guest_calls.describe_instance_attribute,
    "DescribeInstances": reads.describe_instances,
    "DescribeInstanceStatus": reads.describe_instance_status,
    "DescribeInstanceTopology": reads.describe_instance_topology,
    "DescribeLaunchTemplates": template_reads.describe_templates,
    "DescribeLaunchTemplateVersions": template_reads.describe_versions,
    "DescribeNetworkInterfaces": reads.describe_network_interfaces,
    "DescribeTags": reads.describe_tags,
    "DescribeVolumes": reads.describe_volumes,
    "GetConsoleOutput": guest_calls.get_console_output,
    "RebootInstances": guest_calls.reboot_instances,
    "TerminateInstances": writes.terminate_instances,
}


class Front:
    def __init__(self, world: World, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._world = world
        self._sts = Sts(world.faults)

    def answer(self, query: Query, call: RecordedCall) -> HttpResponse:
        self._world.faults.hold_if_hanging(call)
        failure = self._world.faults.failure_for(call)
        if failure and not failure.after_write:
            raise self._injected_error(failure, query)
        response = self._answer_ec2(query) if query.service == "ec2" else self._answer_other(query)
        if failure:
            raise self._injected_error(failure, query)
        return response

    @property
    def _account_id(self) -> str:
        return naming.OTHER_ACCOUNT_ID if self._world.faults.wrong_account else naming.ACCOUNT_ID

    def _answer_other(self, query: Query) -> HttpResponse:
        if query.service != "sts":
            return self._neighbours.answer(query)
        return answers.sts_answer(query.action, self._sts.answer(query, self._account_id))

    def _answer_ec2(self, query: Query) -> HttpResponse:
        action = _ACTIONS.get(query.action)
        if (
            query.action == "DescribeInstanceAttribute"
            and query.params.get("Attribute") not in guest_calls.ATTRIBUTES
        ):
            action = None
        if action:
            validate(query)
        with self._world.lock:
            self._authorize(query)
            self._protect_managed(query)
            if query.dry_run:
                raise Ec2Error("DryRunOperation")
            if action is None:
                return self._pass_through(query)
            content = action(self._world, query)
        return answers.ec2_answer(query.action, content)

    def _pass_through(self, query: Query) -> HttpResponse:
        if "LaunchTemplate" in query.action:  # moto would keep it where no Describe call looks
            raise Ec2Error(
                "InvalidAction", "The sandbox's templates change only by `cloudctl sandbox image`."
            )
        backend = self._world.backend
        if query.values("InstanceId"):
            View(self._world, query).require_explicit_ids()
        known = set(backend.ids(naming.INSTANCE))
        response = backend.pass_through(query.params)
        self._world.lag.note_launch(set(backend.ids(naming.INSTANCE)) - known)
        return response

    def _authorize(self, query: Query) -> None:
        policy = self._world.faults.enforced_policy
        if policy is None:
            return
        action, context = f"ec2:{query.action}", iam.request_context(query.region, query.tags)
        is_list = query.action.startswith("Describe") and query.action != "DescribeInstanceAttribute"
        if is_list or not query.explicit_ids:
            if not policy.allows(action, "*", context):
                raise unauthorized(query.action, "*")
            return
        view = View(self._world, query)
        for resource_id in query.explicit_ids:
            arn = naming.arn(query.region, self._account_id, resource_id)
            tags = self._world.backend.tags(resource_id) if view.sees(resource_id) else {}
            if not policy.allows(action, arn, context | iam.resource_context(tags)):
                raise unauthorized(query.action, arn)

    def _protect_managed(self, query: Query) -> None:
        """AWS's own policy on such an instance denies this, whatever the caller's allows."""
        for instance_id in query.explicit_ids if query.action == "TerminateInstances" else ():
            if (instance := self._world.backend.instance(instance_id)) and instance.managed:
                arn = naming.arn(query.region, self._account_id, instance_id)
                raise unauthorized(query.action, arn, "with an explicit deny in a resource-based policy")

    def _injected_error(self, failure: Failure, query: Query) -> ServiceError:
        """Worded as EC2 would, where its wording names resources."""
        if query.service in ("sqs", "autoscaling"):
            return injected_error(query.service, failure.code)
        blamed = [i for i in query.named_ids if failure.resources is None or i in failure.resources]
        for kind in naming.KINDS.values():
            alike = [resource_id for resource_id in blamed if naming.kind_of(resource_id) is kind]
            if alike and failure.code == kind.not_found_code:
                return not_found(kind, alike, self._world.faults.name_all_offenders)
        if failure.code == "UnauthorizedOperation" and blamed and not query.action.startswith("Describe"):
            return unauthorized(query.action, naming.arn(query.region, self._account_id, blamed[0]))
        return Ec2Error(failure.code)
