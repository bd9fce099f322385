"""The config's `unregistered` section."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import quoted
from cloudctl.config.section import MINUTE, ControllerSection

_GROUP_PATTERN = r"[ -9;-~]{1,255}"


def _group_pattern(text: str) -> str:
    if not re.fullmatch(_GROUP_PATTERN, text):
        what = "a group's ARN, not its name" if text.startswith("arn:") else "not a group's name"
        raise ValueError(f"{quoted(text)} is {what}. Write it like workers, or like workers-*")
    return text


GroupPattern = Annotated[
    str, AfterValidator(_group_pattern), values.described("string", "name", pattern=f"^{_GROUP_PATTERN}$")
]


def is_group_named(name: str, pattern: str) -> bool:
    """A group's name may hold the other characters that a glob takes for wildcards."""
    return fnmatchcase(name, re.sub(r"([?\[])", r"[\1]", pattern))


class UnregisteredConfig(ControllerSection):
    enabled: bool = Field(
        default=False,
        description="Report instances that have the cluster's tag and no Node. Needs a cluster name.",
    )
    after: values.Duration = Field(
        default=15 * MINUTE,
        description="How long an instance may run before it must have a Node. `fleet` uses it too. "
        "May be `0s`.",
    )
    scan_period: values.Period = Field(default=MINUTE, description="How often the instances are listed.")
    terminate_in: tuple[GroupPattern, ...] = Field(
        default=(),
        description="The Auto Scaling groups in which an instance that never joined is terminated, so that "
        "the group launches another. `*` is a wildcard.",
    )

    def terminates_in(self, group: str) -> bool:
        return bool(group) and any(is_group_named(group, each) for each in self.terminate_in)
