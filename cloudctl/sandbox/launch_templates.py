"""Launch templates and their versions."""

import secrets
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cloudctl.sandbox.guests import DEFAULT_IMAGE
from cloudctl.sandbox.service_error import ServiceError

ALIAS_PREFIX = "resolve:ssm:"


@dataclass(frozen=True)
class LaunchData:
    """A template's version, or a launch configuration."""

    image: str = DEFAULT_IMAGE  # or resolve:ssm:NAME
    instance_type: str = "m5.large"
    user_data: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    description: str = ""


class StoredTemplate:
    def __init__(self, name: str, data: LaunchData, created_at: float) -> None:
        self.id = f"lt-0{secrets.token_hex(8)}"
        self.name, self.created_at = name, created_at
        self.versions = {1: data}
        self.default = 1
        self._last_number = 1

    @property
    def latest(self) -> int:
        return max(self.versions)

    def publish(self, **changes: Any) -> int:
        """A new version, which is the latest with these fields of LaunchData changed. The default stays."""
        self._last_number += 1
        self.versions[self._last_number] = replace(self.versions[self.latest], **changes)
        return self._last_number

    def delete_version(self, number: int) -> None:
        if number == self.default:
            raise ValueError("The default version cannot be deleted.")
        del self.versions[number]

    def resolve(self, version: str | None) -> int:
        """The number that a request or a group means. Naming none means the default."""
        if version in (None, "$Default"):
            return self.default
        if version == "$Latest":
            return self.latest
        if version and version.isdecimal() and int(version) in self.versions:
            return int(version)
        raise ServiceError(
            "InvalidLaunchTemplateId.VersionNotFound",
            f"The launch template {self.id} has no version {version}.",
        )


def resolve_image(image: str, parameters: Mapping[str, str]) -> str:
    if not image.startswith(ALIAS_PREFIX):
        return image
    if resolved := parameters.get(image.removeprefix(ALIAS_PREFIX)):
        return resolved
    raise ServiceError("SsmInvalidParameter", f"The parameter of {image} does not exist.")


def encoded(text: str) -> str | None:
    """User data and console output travel as Base64, and are left out when empty."""
    return b64encode(text.encode()).decode() or None
