"""Reads the evidence for a batch of Nodes.

With the wrong credentials, every instance looks missing. The reads are ordered so that this causes no
deletion, even if the credentials change in the middle of a batch.
"""

from collections.abc import Sequence

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import AwsSession
from cloudctl.controllers.account_check import AccountCheck, sample_ready_nodes
from cloudctl.controllers.lifecycle.cap import DeletionCap
from cloudctl.controllers.lifecycle.foreign_scan import ForeignNodeScan
from cloudctl.controllers.lifecycle.memory import Confirmations
from cloudctl.controllers.lifecycle.plan import BatchEvidence, NodeEvidence, may_be_gone
from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import ApiError, CloudctlError, UnreadableState
from cloudctl.model.instance import Missing, Unknown
from cloudctl.model.node import Node
from cloudctl.runtime.memory import drop_frames
from cloudctl.runtime.snapshot import Snapshot


class EvidenceReader:
    def __init__(
        self, nodes: NodeCache, ec2: Ec2, aws: AwsSession, account: str, scan: ForeignNodeScan
    ) -> None:
        self._nodes = nodes
        self._ec2 = ec2
        self._aws = aws
        self._account_at_start = account
        self._scan = scan

    def read(
        self, nodes: Sequence[Node], confirmations: Confirmations, cap: DeletionCap, at: Snapshot
    ) -> BatchEvidence:
        scope, confirm_period = at.scope, at.config.lifecycle.confirm_period
        # An error must start confirmPeriod again, so no quick retry may hide one.
        ec2 = self._ec2.without_retries()
        ours = scope.covered(nodes)
        not_ready = [(node, named) for node, named in ours if not node.is_ready]
        # Missing instances can use up a batch's calls, so the Nodes that could be deleted are asked about
        # first.
        not_ready.sort(key=lambda each: (not may_be_gone(each[0], Missing(), scope, at.now), each[0].name))
        answers = look_up(ec2, dict(named for _, named in not_ready))
        suspects = [
            (node, named)
            for node, named in not_ready
            if may_be_gone(node, answers[named.instance_id], scope, at.now)
            # A preview lists every guard, and not only the first that holds.
            or (at.is_preview and isinstance(answers[named.instance_id], Missing))
        ]
        missing_for = {
            node.name: confirm_period if at.is_preview else confirmations.missing_for(node, at.monotonic)
            for node, _ in suspects
        }
        # Time spent in the wrong account must not count towards confirmPeriod, so every batch checks it.
        account = self._check_account(at) if suspects else AccountCheck()
        # The credentials may have come right only after the first read. So a delete takes one "missing"
        # from before the account check, and another from after it.
        answers |= look_up(
            ec2, dict(named for node, named in suspects if missing_for[node.name] >= confirm_period)
        )
        # This drops the cap's expired entries, so it comes before `has_counted`.
        left: int | CloudctlError = 0
        try:
            if suspects:
                left = cap.left(filter(scope.covers, self._nodes.all()), at.now)
                self._scan.take_over()
        except (ApiError, UnreadableState) as error:
            drop_frames(error)
            left = error
        evidence = [
            NodeEvidence(
                node,
                named,
                None if node.is_ready else answers[named.instance_id],
                missing_for.get(node.name, 0.0),
                cap.has_counted(node),
                self._scan.sighting(named.instance_id),
            )
            for node, named in ours
        ]
        return BatchEvidence(evidence, account, left, self._scan.account)

    def _check_account(self, at: Snapshot) -> AccountCheck | Unknown:
        answers = sample_ready_nodes(self._ec2, self._nodes.all(), at.scope, at.now)
        if not answers:
            expected = at.config.aws.account_id
            try:
                return AccountCheck(
                    account_confirmed=bool(expected) and self._aws.identity().account == expected
                )
            except ApiError as error:
                return Unknown(error)
        check = AccountCheck.of(answers)
        if not check.mostly_unseen:
            return check  # most were found, so errors for the rest cannot change the result
        unknown = next((each for each in answers if isinstance(each, Unknown)), None)
        return unknown or check._replace(account=self._account_now())

    def _account_now(self) -> str:
        """Credentials can change under a running process, so STS is asked again."""
        try:
            return self._aws.identity().account
        except ApiError:
            return self._account_at_start
