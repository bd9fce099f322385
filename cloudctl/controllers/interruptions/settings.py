"""The config's `interruptions` section."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, quoted
from cloudctl.config.section import MINUTE, ControllerSection

_QUEUE_URL = r"https?://[!-.0-~]+/([0-9]{12})/([-A-Za-z0-9_]{1,80}(?:\.fifo)?)"
_HOOK_PATTERN = r"[-A-Za-z0-9_/*]{1,255}"
_EXAMPLE = "https://sqs.us-east-1.amazonaws.com/123456789012/NAME"
# Auto Scaling ends a hook after this long, whatever its heartbeats.
LONGEST_HOOK = 48 * 60 * MINUTE


def _queue_url(text: str) -> str:
    if text and not re.fullmatch(_QUEUE_URL, text):
        what = "a queue's ARN, not its URL" if text.startswith("arn:") else "not a queue's URL"
        raise ValueError(f"{quoted(text)} is {what}. Write it like {_EXAMPLE}")
    return text


QueueUrl = Annotated[
    str, AfterValidator(_queue_url), values.described("string", "URL", pattern=f"^(?:{_QUEUE_URL})?$")
]


def _hook_pattern(text: str) -> str:
    if not re.fullmatch(_HOOK_PATTERN, text):
        raise ValueError(
            f"{quoted(text)} is not a hook's name. Use letters, digits, - _ / and the wildcard *"
        )
    return text


HookPattern = Annotated[
    str, AfterValidator(_hook_pattern), values.described("string", "name", pattern=f"^{_HOOK_PATTERN}$")
]


class InterruptionsConfig(ControllerSection):
    enabled: bool = Field(
        default=False,
        description="Cordon and drain Nodes on AWS's Spot and scale-in notices. Needs a cluster name and "
        "`queueUrl`.",
    )
    node_selector: values.SelectorText = Field(
        default="",
        description="Narrows the top-level `nodeSelector`. Other Nodes are not drained, and their hooks are "
        "left.",
    )
    queue_url: QueueUrl = Field(
        default="", description="The SQS queue that gets the notices. Nothing else may read from it."
    )
    hooks: tuple[HookPattern, ...] = Field(
        default=("drain",),
        description="The termination hooks that are ours to prolong and complete. `*` is a wildcard. Any "
        "other hook drains its Node too, and is left.",
    )
    rebalance: Literal["report", "cordon", "drain"] = Field(
        default="report", description="What a rebalance recommendation leads to. `report` is only an Event."
    )
    max_rebalancing: values.PositiveCountOrPercent = Field(
        default="20%",
        description="How many Nodes may be cordoned or drained at once on a recommendation alone: a count, "
        "or a share of the selected Nodes, rounded up.",
    )
    drain_timeout: values.Period = Field(
        default=15 * MINUTE,
        description="How long a scale-in waits for the drain. After that its hook is completed all the same. "
        "Spot has its own deadline.",
    )
    delete_at_deadline: bool = Field(
        default=False,
        description="Delete a pod that a disruption budget still holds, in time for its own grace period.",
    )

    @property
    def queue(self) -> tuple[str, str, str]:
        """Its region, which is empty if the URL names none; its account; and its name."""
        region = re.search(r"[/.]sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.", self.queue_url)
        account, name = self.queue_url.split("/")[-2:]
        return region[1] if region else "", account, name

    def owns_hook(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.hooks)

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if self.enabled and not self.queue_url:
            yield ConfigProblem(
                ("enabled",),
                "the notices come through an SQS queue. Set queueUrl; `cloudctl queue-template` makes one",
            )
        if self.drain_timeout > LONGEST_HOOK:
            yield ConfigProblem(
                ("drainTimeout",), "no lifecycle hook waits longer than 48h. Write it like 15m"
            )
