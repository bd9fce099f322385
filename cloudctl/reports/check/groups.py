"""Checks of the Auto Scaling groups that retirement works through. Their writes have no dry run."""

from collections.abc import Iterator, Mapping, Sequence

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_reads import GroupReads
from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import AwsSession
from cloudctl.controllers.retirement.iam import GROUP_READS
from cloudctl.groups.reader import Groups
from cloudctl.model.errors import ApiError, Denied
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.model.group import GROUP_TAG, Group
from cloudctl.model.instance import Instance
from cloudctl.model.node import Node
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.snapshot import Snapshot

_GROUPS = "Auto Scaling groups"
_SCAN = "DescribeAutoScalingGroups"


def check_groups(
    session: AwsSession, ec2: Ec2, nodes: Sequence[Node], at: Snapshot, clock: Clock
) -> Iterator[Finding]:
    tag = CLUSTER_TAG_PREFIX + at.scope.cluster_name
    try:
        groups = Groups(session, ec2, clock).scan(at)
        others = _other_groups(groups, tag, ec2, nodes, at)
        untagged = sorted(GroupReads(session, clock).named(others))
    except ApiError as error:
        yield _refusal(_SCAN, error)
        return
    yield passed(f"IAM autoscaling:{_SCAN}", "allowed")
    for action in (each for each in GROUP_READS if each != _SCAN and groups):
        is_general = action == "DescribeLaunchConfigurations"
        try:
            session.call("autoscaling", action, {} if is_general else {"AutoScalingGroupName": min(groups)})
        except ApiError as error:
            yield _refusal(action, error)
        else:
            yield passed(f"IAM autoscaling:{action}", "allowed")
    if missing := sorted(others.difference(untagged)):
        yield warned(
            "Nodes' groups",
            f"Auto Scaling does not show the groups that their instances' tags name: {_some(missing)}",
            "Check that Auto Scaling's endpoint is of EC2's account and region. Until then none is retired.",
        )
    if untagged:
        yield warned(
            _GROUPS,
            f"Nodes are in groups that lack the tag {tag}: {_some(untagged)}",
            "Tag those groups. Without it, the policy of `cloudctl iam-policy` lets no member be replaced.",
        )
    elif groups:
        yield passed(_GROUPS, f"with the cluster's tag: {len(groups):,}. Their writes cannot be tried")
    if unread := sorted(name for name, each in groups.items() if each.launch_problem and each.members):
        yield warned(
            "launch templates",
            f"it is not known what these would launch: {_some(unread)}. {groups[unread[0]].launch_problem}",
            "No Node of theirs counts as outdated. An SSM parameter of your own needs ssm:GetParameters.",
        )


def _other_groups(
    groups: Mapping[str, Group], tag: str, ec2: Ec2, nodes: Sequence[Node], at: Snapshot
) -> set[str]:
    """Those that the Nodes' instances name, and that the scan did not find with the tag."""
    placed = {each for group in groups.values() if tag in group.tags for each in group.members}
    others = dict(named for _, named in at.scope.covered(nodes) if named.instance_id not in placed)
    instances = (each for each in look_up(ec2, others).values() if isinstance(each, Instance))
    names = {each.tags.get(GROUP_TAG, "") for each in instances if not each.is_ending} - {""}
    return {name for name in names if name not in groups or tag not in groups[name].tags}


def _refusal(action: str, error: ApiError) -> Finding:
    fix = "Check that Auto Scaling can be reached from here, and try again."
    if isinstance(error, Denied):
        fix = "Attach the policy that `cloudctl iam-policy` prints for this config."
    return failed(f"IAM autoscaling:{action}", str(error), fix)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")
