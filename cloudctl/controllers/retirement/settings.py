"""The config's `retirement` section."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, quoted
from cloudctl.config.section import MINUTE, ControllerSection, Section
from cloudctl.controllers.retirement.windows import Window
from cloudctl.model.node import RETIRING_CONDITION, Node


def _condition_type(text: str) -> str:
    if text == RETIRING_CONDITION or not re.fullmatch(r"\S+", text):
        raise ValueError(
            f"{quoted(text)} cannot be a sign of ill health. Write a type such as KernelDeadlock"
        )
    return text


class UnhealthyCondition(Section):
    type: Annotated[str, AfterValidator(_condition_type)] = Field(description="As in `KernelDeadlock`.")
    status: Literal["True", "False", "Unknown"] = Field(default="True", description="The unhealthy status.")
    after: values.Duration = Field(default=10 * MINUTE, description="How long it must last. May be `0s`.")


class RetirementConfig(ControllerSection):
    enabled: bool = Field(
        default=False,
        description="Drain Nodes that are to be retired, and terminate their instances. Needs a cluster "
        "name.",
    )
    node_selector: values.SelectorText = Field(
        default="", description="Narrows the top-level `nodeSelector`. Other Nodes are never retired."
    )
    scheduled_events: bool = Field(
        default=False, description="Retire Nodes ahead of the maintenance that AWS has scheduled for them."
    )
    scheduled_events_lead_time: values.Period | None = Field(
        default=None,
        description="Retire only this long before the maintenance. `null` means however far off.",
    )
    not_ready_after: values.Period | None = Field(
        default=None, description="Retire Nodes that stay not Ready this long. `null` means never."
    )
    outdated_after: values.Duration | None = Field(
        default=None,
        description="Retire Nodes that have differed this long from what their Auto Scaling group would "
        "launch. May be `0s`. `null` means never.",
    )
    max_age: values.Period | None = Field(
        default=None, description="Retire Nodes of this age, as in `30d`. `null` means never."
    )
    scan_period: values.Period = Field(
        default=MINUTE,
        description="How often groups, launch templates, scheduled events and status checks are read.",
    )
    reboot_first: bool = Field(
        default=False, description="Reboot a Node that is not Ready once, before a repair replaces it."
    )
    reboot_timeout: values.Period = Field(
        default=10 * MINUTE, description="How long a rebooted Node gets to turn Ready."
    )
    poll_period: values.Period = Field(
        default=15.0,
        description="How often a Node that waits to retire is looked at. "
        "A retirement in progress is looked at sooner.",
    )
    unhealthy_conditions: tuple[UnhealthyCondition, ...] = Field(
        default=(), description="Retire Nodes that have one of these conditions for long enough."
    )
    status_checks_after: values.Period | None = Field(
        default=None,
        description="Retire Nodes whose instance fails EC2's system or instance check this long. "
        "`null` means "
        "never.",
    )
    max_concurrent: values.PositiveCountOrPercent = Field(
        default=1,
        description="How many Nodes may be retiring at once: a count, or a share of the selected EC2 Nodes, "
        "rounded up.",
    )
    wait_for_replacement: bool = Field(
        default=True,
        description="Keep a retired Node's slot until a new Node of its pool is usable. "
        "The control plane waits for its replacements even if this is off.",
    )
    surge: bool = Field(
        default=True,
        description="Drain a Ready Node of an Auto Scaling group only once its replacement is usable. "
        "Off without `waitForReplacement`.",
    )
    replacement_ready_for: values.Duration = Field(
        default=MINUTE, description="How long a replacement must stay usable. May be `0s`."
    )
    replacement_timeout: values.Period = Field(
        default=15 * MINUTE, description="With no usable replacement by then, the roll counts as stalled."
    )
    pool_label: values.OptionalLabelKey = Field(
        default="",
        description="The label that names a Node's pool. If empty or absent: Karpenter's, EKS's or kOps's "
        "label, else the Auto Scaling group, else one pool.",
    )
    windows: tuple[Window, ...] = Field(
        default=(), description="When a retirement that can wait may begin. With none, at any time."
    )
    load_balancer_delay: values.Duration = Field(
        default=0.0,
        description="The wait between leaving the load balancers and the first eviction. May be `0s`.",
    )
    volume_detach_timeout: values.Duration = Field(
        default=2 * MINUTE, description="How long a drained Node's volumes get to detach. May be `0s`."
    )
    drain_timeout: values.Period = Field(
        default=15 * MINUTE,
        description="How long a drain may take. After that the retirement fails, and nothing is terminated.",
    )
    terminate_timeout: values.Period = Field(
        default=10 * MINUTE,
        description="How long an instance may keep running after EC2 has accepted the terminate call.",
    )

    @property
    def surges(self) -> bool:
        return self.surge and self.wait_for_replacement

    @property
    def reads_health(self) -> bool:
        return self.scheduled_events or self.status_checks_after is not None

    def unhealthy_conditions_of(self, node: Node) -> list[UnhealthyCondition]:
        return [each for each in self.unhealthy_conditions if (each.type, each.status) in node.conditions]

    def _conflicts(self) -> Iterator[ConfigProblem]:
        for number, each in enumerate(self.unhealthy_conditions):
            if (each.type, each.status) == ("Ready", "True"):
                text = 'Ready=True would retire every healthy Node. Set status to "False" or "Unknown"'
                yield ConfigProblem(("unhealthyConditions", number), text)

    def _doubts(self) -> Iterator[ConfigProblem]:
        if self.scheduled_events_lead_time and not self.scheduled_events:
            yield ConfigProblem(
                ("scheduledEventsLeadTime",), "this has no effect. Set scheduledEvents to true"
            )
