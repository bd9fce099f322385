"""What the controller for instances with no Node needs."""

from collections.abc import Iterator

from cloudctl.aws.group_calls import GroupCalls
from cloudctl.aws.group_reads import GroupReads
from cloudctl.aws.session import AwsSession
from cloudctl.config.schema import Config
from cloudctl.config.section import MINUTE
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.controllers.unregistered.controller import UnregisteredController
from cloudctl.controllers.unregistered.metrics import UnregisteredMetrics
from cloudctl.controllers.unregistered.reader import ScanReader
from cloudctl.controllers.unregistered.settings import is_group_named
from cloudctl.controllers.unregistered.terminator import InstanceTerminator
from cloudctl.controllers.unregistered.witness import Witness
from cloudctl.groups.iam import ANY_GROUP, READ_CONSOLES, RESOLVE_IMAGES, TEMPLATE_READS
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, Denied
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.model.permissions import Grant, Iam
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX
from cloudctl.runtime.clock import Clock

# A healthy instance can take this long to join.
SHORTEST_SAFE_WAIT = 5 * MINUTE


def _build(given: Dependencies) -> UnregisteredController:
    informers, ec2, state = given.informers, given.ec2, given.state
    witness = Witness(informers.nodes, given.clock)
    reader = ScanReader(informers, ec2, GroupReads(given.aws, given.clock), given.groups, state, witness)
    calls = GroupCalls(given.aws, given.gates)
    terminator = InstanceTerminator(informers, reader, witness, ec2, calls, state, given.history, given.gates)
    return UnregisteredController(reader, witness, terminator, UnregisteredMetrics(given.metrics))


def _iam(config: Config, previous: Config | None) -> Iam:
    reads, group_reads = ["DescribeInstances", "DescribeTags"], ["DescribeAutoScalingGroups"]
    if not config.unregistered.terminate_in:
        return Iam(reads, grants=[Grant("FindUnregistered", "autoscaling", group_reads)])
    terminate = ["TerminateInstanceInAutoScalingGroup"]
    grants = [
        Grant("FindUnregistered", "autoscaling", [*group_reads, "DescribeLaunchConfigurations"]),
        Grant("TerminateUnregistered", "autoscaling", terminate, ANY_GROUP, needs_cluster_tag=True),
        RESOLVE_IMAGES,
    ]
    return Iam([*reads, "DescribeInstanceAttribute", *TEMPLATE_READS], [READ_CONSOLES], grants)


def _cautions(config: Config) -> Iterator[Finding]:
    settings = config.unregistered
    if settings.terminate_in and settings.after < SHORTEST_SAFE_WAIT:
        detail = f"it is {format_duration(settings.after)}, so an instance that still boots may be terminated"
        yield warned("unregistered.after", detail, "Set it well above the time that your Nodes take to join.")


def _check_groups(config: Config, session: AwsSession) -> Iterator[Finding]:
    if not (cluster := config.cluster_name):
        return
    name, tag = "unregistered: Auto Scaling groups", CLUSTER_TAG_PREFIX + cluster
    try:
        groups = GroupReads(session, Clock()).of_cluster(cluster)
    except ApiError as error:
        fix = "Check that Auto Scaling can be reached from here, and try again."
        if isinstance(error, Denied):
            fix = "Attach the policy that `cloudctl iam-policy` prints for this config."
        yield failed(name, str(error), fix)
        return
    tagged, settings = [each for each, group in groups.items() if tag in group.tags], config.unregistered
    listed = sum(map(settings.terminates_in, tagged))
    yield passed(name, f"with the cluster's tag: {len(tagged):,}; of those in terminateIn: {listed:,}")
    for pattern in settings.terminate_in:
        if not any(is_group_named(each, pattern) for each in tagged):
            yield warned(
                "unregistered.terminateIn",
                f"{pattern} names no group that has the tag {tag}",
                "Correct it, or tag the group: the policy of `cloudctl iam-policy` allows no other.",
            )


UNREGISTERED = Spec(
    name="unregistered",
    settings=lambda config: config.unregistered,
    build=_build,
    metrics=UnregisteredMetrics,
    iam=_iam,
    cautions=_cautions,
    aws_checks=_check_groups,
    explains="instance",
)
