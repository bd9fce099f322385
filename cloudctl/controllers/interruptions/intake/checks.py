"""What `check` finds out about the queue. It receives no message, since that would hide it."""

import json
from collections.abc import Iterator, Mapping

from cloudctl.aws.session import AwsSession
from cloudctl.aws.sqs import Sqs
from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.intake.queue_policy import lets_send
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, Denied
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.runtime.gate import closed_gate

_NAME = "interruption queue"
_SENDERS = ("events.amazonaws.com", "sns.amazonaws.com")
# A change of leader, or a rollout of cloudctl, fits in this.
SHORTEST_RETENTION = 300
# These last through a whole Spot warning.
FEWEST_RECEIVES = 12


def check_queue(config: Config, session: AwsSession) -> Iterator[Finding]:
    url, (region, _, _) = config.interruptions.queue_url, config.interruptions.queue
    if region not in ("", session.region):
        detail = f"it is in {region}, and AWS sends the notices in {session.region}"
        yield failed(_NAME, detail, "Make the queue in the cluster's region.")
        return
    try:
        attributes = Sqs(session, url, closed_gate).attributes()
    except Denied as error:
        yield failed(_NAME, str(error), "Attach the policy that `cloudctl iam-policy` prints.")
        return
    except ApiError as error:
        yield failed(
            _NAME, str(error), "Check interruptions.queueUrl, and that SQS can be reached from here."
        )
        return
    yield passed(
        _NAME,
        f"it can be read, and messages waiting: {attributes.get('ApproximateNumberOfMessages', 0)}. "
        "Receiving, deleting and the hooks' calls have no dry run, so they are not tested",
    )
    yield from check_settings(attributes)


def check_settings(attributes: Mapping[str, str]) -> Iterator[Finding]:
    """A queue that was made for another reader may have any of these."""
    policy, delay = attributes.get("Policy", ""), int(attributes.get("DelaySeconds", 0))
    key = attributes.get("KmsMasterKeyId", "")
    is_aws_key = key.rpartition(":")[2] == "alias/aws/sqs"
    retention = int(attributes.get("MessageRetentionPeriod", SHORTEST_RETENTION))
    receives = int(json.loads(attributes.get("RedrivePolicy", "{}")).get("maxReceiveCount", FEWEST_RECEIVES))
    for setting, is_wrong, detail, fix in (
        (
            "Policy",
            not any(lets_send(policy, service) for service in _SENDERS),
            "it does not let EventBridge or SNS send",
            "Give it the policy and the rules that `cloudctl queue-template` prints.",
        ),
        (
            "KmsMasterKeyId",
            is_aws_key,
            "EventBridge cannot send to a queue that is encrypted with alias/aws/sqs",
            "Use SQS's own keys (SqsManagedSseEnabled).",
        ),
        (
            "KmsMasterKeyId",
            bool(key) and not is_aws_key,
            f"receiving needs kms:Decrypt on {key}, which `cloudctl iam-policy` does not grant",
            "Grant that to cloudctl's role, and let EventBridge use the key for kms:GenerateDataKey and "
            "kms:Decrypt. Or use SQS's own keys (SqsManagedSseEnabled).",
        ),
        (
            "DelaySeconds",
            delay > 0,
            f"every notice is held back for {format_duration(delay)}",
            "Set it to 0.",
        ),
        (
            "MessageRetentionPeriod",
            retention < SHORTEST_RETENTION,
            f"it is {format_duration(retention)}, so a short outage of cloudctl loses notices",
            "Raise it to an hour.",
        ),
        (
            "RedrivePolicy",
            receives < FEWEST_RECEIVES,
            f"a notice is moved away after {receives} tries, which are 10 s apart",
            f"Raise maxReceiveCount to {FEWEST_RECEIVES}, or remove it.",
        ),
        (
            "FifoQueue",
            attributes.get("FifoQueue") == "true",
            "a notice that waits holds up all that follow it",
            "Use a standard queue.",
        ),
    ):
        if is_wrong:
            yield warned(f"{_NAME}'s {setting}", detail, fix)
