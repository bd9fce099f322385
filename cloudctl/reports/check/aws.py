"""Checks of AWS: the identity, the region against the Nodes' own, and IAM by DryRun."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import AwsSession
from cloudctl.config.schema import Config
from cloudctl.controllers import foreign
from cloudctl.controllers.account_check import SAMPLE_SIZE, AccountCheck, sample_ready_nodes
from cloudctl.controllers.registry import enabled_controllers
from cloudctl.kube.cluster_info import read_cluster_id
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, Denied, Invalid, NotFound
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.model.instance import Instance, Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.model.provider_id import NO_PROVIDER_ID, ProviderId
from cloudctl.model.scope import Scope
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX, LEGACY_CLUSTER_TAG, clusters_named
from cloudctl.reports.check.groups import check_groups
from cloudctl.reports.needs import iam_needs
from cloudctl.reports.warnings import node_warnings
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.gate import CLOSED
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.snapshot import Snapshot, scope_of

_SIGHT = "Nodes' instances"
_SAME_ACCOUNT = "Use credentials of the cluster's account (or aws.roleArn), and its region (aws.region)."


def check_aws(
    session: AwsSession, config: Config, transport: Transport | None, nodes: Sequence[Node], clock: Clock
) -> Iterator[Finding]:
    try:
        identity = session.identity()
    except ApiError as error:
        fix = "Give credentials by the environment, a profile or a role, and check that STS can be reached."
        yield failed("AWS identity", str(error), fix)
        return
    if config.aws.account_id in ("", identity.account):
        yield passed("AWS identity", identity.arn)
    else:
        detail = f"{identity.arn} is not of account {config.aws.account_id}"
        yield failed("AWS identity", detail, "Use that account's credentials, or correct aws.accountId.")

    scope = scope_of(config, session.region)
    yield _check_region(scope, nodes)
    ec2 = Ec2(session, CLOSED, RateLimiter(1, 1, clock), clock)
    now = transport.server_now() if transport else clock.now()
    yield from node_warnings(config, scope, nodes, now)
    answers = sample_ready_nodes(ec2, nodes, scope, now)
    seen = [each for each in answers if isinstance(each, Instance) and not each.is_ending]
    if unknown := next((each for each in answers if isinstance(each, Unknown)), None):
        # If the error lasts, the DryRun of DescribeInstances below fails, so a warning will do here.
        yield warned(_SIGHT, f"not tested: {unknown.error}", "Check again once DescribeInstances works.")
    elif not answers:
        yield _no_sample(scope, nodes)
    else:
        yield _check_sight(scope, identity.account, AccountCheck.of(answers), seen)
    # If EC2 shows none of them, the credentials are the likelier cause.
    if seen and (names := _foreign_nodes(ec2, scope, nodes, now)):
        yield warned("foreign Nodes", foreign.describe(names, identity.account), foreign.FIX)
    if ended := [each.id for each in answers if isinstance(each, Instance) and each.is_ending]:
        detail = (
            f"{len(ended)} of {len(answers)} sampled Ready Nodes name a terminated instance, as {ended[0]}"
        )
        fix = "If it lasts over a minute, another machine has taken a Node's name. See `cloudctl explain`."
        yield (failed if len(ended) * 2 >= len(answers) else warned)("terminated instances", detail, fix)
    if not seen:
        # The writes can be tried on the instance of a Node that is not Ready, too.
        others = look_up(ec2, dict(named for _, named in scope.covered(nodes)[:SAMPLE_SIZE])).values()
        seen = [each for each in others if isinstance(each, Instance) and not each.is_ending]
    cluster_id = "0" * 12
    with suppress(ApiError):
        cluster_id = read_cluster_id(transport) if transport else cluster_id
    tag = CLUSTER_TAG_PREFIX + scope.cluster_name
    instance = min(seen, key=lambda each: tag not in each.tags, default=None)
    reads, writes, _ = iam_needs(config)
    fix = "Attach the policy that `cloudctl iam-policy` prints for this config."
    for action in reads:
        yield _check_action(ec2, action, _read_trials(action, instance), fix)
    if scope.cluster_name and instance and tag not in instance.tags:
        fix += f" It needs the tag {tag}, which {instance.id} lacks."
    for action in dict.fromkeys(each.action for each in writes):
        # The policy's conditions look at a resource's tags, so a write is tried on a real one.
        trials = (each.trial(instance, cluster_id) for each in writes if instance and each.action == action)
        yield _check_action(ec2, action, list(filter(None, trials)), fix)
    if config.retirement.enabled and scope.cluster_name:
        at = Snapshot(config, scope, now, clock.monotonic()).for_controller("retirement")
        yield from check_groups(session, ec2, nodes, at, clock)
    for spec in enabled_controllers(config):
        yield from spec.aws_checks(config, session)


def _check_region(scope: Scope, nodes: Sequence[Node]) -> Finding:
    verdicts = [scope.instance_of(node) for node in nodes]
    here = sum(isinstance(each, ProviderId) for each in verdicts)
    elsewhere = Counter(
        each.reason for each in verdicts if not isinstance(each, ProviderId) and each.code == "other_region"
    )
    if not elsewhere:
        return passed("AWS region", f"{scope.region}; selected EC2 Nodes in it: {here}")
    reason = elsewhere.most_common(1)[0][0]
    detail = f"it leaves out {elsewhere.total()} of {elsewhere.total() + here} EC2 Nodes: {reason}"
    fix = "Set aws.region to the Nodes' region. Nodes of several regions need an installation each."
    return (warned if here else failed)("AWS region", detail, fix)


def _foreign_nodes(ec2: Ec2, scope: Scope, nodes: Sequence[Node], now: float) -> list[str]:
    """A sample would miss a few among many, so this asks about them all."""
    suspects = scope.covered(
        node
        for node in nodes
        if foreign.is_marked(node) or (node.is_ready and not node.grace_left(scope.grace_period, now))
    )
    answers = look_up(ec2, dict(named for _, named in suspects))
    return [node.name for node, named in suspects if isinstance(answers[named.instance_id], Missing)]


def _no_sample(scope: Scope, nodes: Sequence[Node]) -> Finding:
    left_out = Counter(scope.left_out(nodes).values())
    if not nodes:
        return warned(_SIGHT, "not tested: the cluster has no Node yet", "Check again once one is Ready.")
    if left_out.total() < len(nodes):
        return warned(_SIGHT, "not tested: no selected Node is Ready yet", "Check again once one is.")
    skip = left_out.most_common(1)[0][0]
    fix = "Check nodeSelector and the providerIDs."
    if skip == NO_PROVIDER_ID:
        fix = "Check again once the Nodes are initialized."
    return warned(_SIGHT, f"not tested: no Node names an instance of ours, mostly as {skip.reason}", fix)


def _check_sight(scope: Scope, account: str, check: AccountCheck, seen: Sequence[Instance]) -> Finding:
    sampled = check.sampled
    detail = f"account {account} sees the instances of {check.seen} of {sampled} sampled Ready Nodes"
    if check.mostly_unseen:
        return failed(_SIGHT, detail, _SAME_ACCOUNT)
    untagged = [each.id for each in seen if scope.cluster_name not in clusters_named(each.tags)]
    tag = CLUSTER_TAG_PREFIX + scope.cluster_name
    if scope.cluster_name and untagged:
        detail = f"{len(untagged)} of {sampled} lack the tag {tag}, as {untagged[0]} does"
        return (failed if len(untagged) == len(seen) else warned)(
            _SIGHT, detail, "Correct clusterName, or add the tag."
        )
    if scope.cluster_name and (legacy := [each.id for each in seen if tag not in each.tags]):
        detail = f"{len(legacy)} of {sampled} have only the tag {LEGACY_CLUSTER_TAG}, as {legacy[0]} does"
        return warned(_SIGHT, detail, f"Add {tag}: the policy of `cloudctl iam-policy` needs it for writes.")
    return passed(_SIGHT, detail)


def _read_trials(action: str, instance: Instance | None) -> list[dict[str, Any]]:
    if action == "DescribeInstanceAttribute":
        return [{"InstanceId": instance.id, "Attribute": "disableApiTermination"}] if instance else []
    return [{"Versions": ["$Default"]} if action == "DescribeLaunchTemplateVersions" else {}]


def _check_action(ec2: Ec2, action: str, requests: Sequence[dict[str, Any]], fix: str) -> Finding:
    name = f"IAM ec2:{action}"
    if not requests:
        return warned(
            name, "not tested: EC2 shows no Node's instance to try it on", "Check again once it does."
        )
    try:
        for request in requests:
            ec2.try_dry(action, request)
    except Denied as error:
        return failed(name, str(error), fix)
    except (Invalid, NotFound) as error:
        return warned(
            name, f"not tested: {error}", "See whether this region and this instance support the call."
        )
    except ApiError as error:
        return failed(name, str(error), "Check that EC2 can be reached from here, and try again.")
    return passed(name, "allowed")
