"""What "outdated" means: the image, type or user data is not one that the group would launch. Pure."""

import json
from collections.abc import Collection
from hashlib import sha256

from cloudctl.model.group import LaunchSettings


def why_outdated(has: LaunchSettings, choices: Collection[LaunchSettings]) -> str | None:
    """Empty if the member is current, and None if what is known cannot tell."""
    if any(_is_same(has, each) for each in choices):
        return ""
    differences = [_differences(has, each) for each in choices]
    if not (differences and all(differences)):
        return None
    nearest = min(differences, key=len)
    return ", and ".join(nearest)


def digest(choices: Collection[LaunchSettings]) -> str:
    """Empty unless all is known. The order of the choices makes no member outdated, so it does not count."""
    if not choices or any(None in each for each in choices):
        return ""
    return sha256(json.dumps(sorted(set(choices))).encode()).hexdigest()[:12]


def _is_same(has: LaunchSettings, choice: LaunchSettings) -> bool:
    return None not in has and None not in choice and not _differences(has, choice)


def _differences(has: LaunchSettings, choice: LaunchSettings) -> list[str]:
    found = []
    if has.image and choice.image and has.image != choice.image:
        found.append(f"its image is {has.image}, not {choice.image}")
    if has.instance_type and choice.instance_type and has.instance_type != choice.instance_type:
        found.append(f"its type is {has.instance_type}, not {choice.instance_type}")
    if has.user_data and choice.user_data and has.user_data != choice.user_data:
        found.append("its user data differs")
    return found
