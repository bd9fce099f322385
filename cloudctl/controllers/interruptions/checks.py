"""What `check` finds out about the queue. It receives no message, since that would hide it."""

import re
from collections.abc import Iterator

from cloudctl.aws.session import AwsSession
from cloudctl.aws.sqs import Sqs
from cloudctl.config.schema import Config
from cloudctl.model.durations import format_duration
from cloudctl.model.errors import ApiError, Denied
from cloudctl.model.finding import Finding, failed, passed, warned
from cloudctl.runtime.gate import closed_gate

_NAME = "interruption queue"
# A change of leader, or a rollout of cloudctl, fits in this.
SHORTEST_RETENTION = 300


def check_queue(config: Config, session: AwsSession) -> Iterator[Finding]:
    url = config.interruptions.queue_url
    named = re.search(r"[/.]sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.", url)
    if named and named[1] != session.region:
        detail = f"it is in {named[1]}, and AWS sends the notices in {session.region}"
        yield failed(_NAME, detail, "Make the queue in the cluster's region.")
        return
    try:
        attributes = Sqs(session, url, closed_gate).attributes()
    except Denied as error:
        yield failed(_NAME, str(error), "Attach the policy that `cloudctl iam-policy --strict` prints.")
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
    if not any(
        each in attributes.get("Policy", "") for each in ("events.amazonaws.com", "sns.amazonaws.com")
    ):
        fix = "Give it the policy and the rules that `cloudctl queue-template` prints."
        yield warned("interruption queue's policy", "it does not let EventBridge or SNS send", fix)
    if (retention := int(attributes.get("MessageRetentionPeriod", SHORTEST_RETENTION))) < SHORTEST_RETENTION:
        detail = f"it is {format_duration(retention)}, so a short outage of cloudctl loses notices"
        yield warned("interruption queue's retention", detail, "Raise its MessageRetentionPeriod.")
