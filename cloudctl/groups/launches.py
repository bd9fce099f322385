"""Finds out what groups would launch and what their members were launched with, and remembers it.

A read that fails leaves a setting unknown, and fails nothing else.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.group_reads import GroupReads
from cloudctl.aws.launch_templates import LaunchTemplates
from cloudctl.model.errors import ApiError, NotFound
from cloudctl.model.group import (
    ALIAS_PREFIX,
    Group,
    GroupMember,
    LaunchChoice,
    LaunchConfiguration,
    LaunchSettings,
    LaunchSource,
    TemplateVersion,
)
from cloudctl.runtime.threads import in_parallel

# With more versions to read than this, one list of the account's latest and default ones is tried first.
FEW_VERSIONS = 10


class Resolution(NamedTuple):
    """What one group would launch."""

    choices: tuple[LaunchSettings, ...]
    sources: frozenset[LaunchSource]  # by number
    problem: str  # why a setting is unknown


class Launches:
    """For one thread at a time."""

    def __init__(self, templates: LaunchTemplates, groups: GroupReads, ec2: Ec2) -> None:
        self._templates = templates
        self._groups = groups
        self._ec2 = ec2
        # A numbered version or a launch configuration never changes. None is one that does not exist.
        self._data: dict[LaunchSource, LaunchSettings | None] = {}
        self._images: dict[str, str] = {}  # by instance ID

    def resolve(self, groups: Collection[Group]) -> dict[str, Resolution]:
        """Reads afresh what $Latest, $Default and each alias stand for."""
        named = {choice.source for group in groups for choice in group.choices}
        numbered, errors = self._numbered(named)
        for source in numbered.values():
            if not self._data.get(source):  # EC2 may not have shown a new version yet
                self._data.pop(source, None)
        errors |= self._read(numbered.values())
        aliases: dict[str, str | ApiError] = {}

        def settings(choice: LaunchChoice) -> tuple[LaunchSettings, str]:
            source = numbered.get(choice.source, choice.source)
            data, problem = self._data.get(source), ""
            if not data:
                data, problem = (
                    LaunchSettings(),
                    f"cannot read {source}: {errors.get(source, 'it does not exist')}",
                )
            image = choice.image or data.image
            if image and image.startswith(ALIAS_PREFIX):
                if image == data.image and image not in aliases and isinstance(source, TemplateVersion):
                    aliases[image] = self._resolve_alias(source)
                found = aliases.get(image, NotFound("only a template's own alias can be read"))
                if isinstance(found, ApiError):
                    problem = f"cannot read the image {image}: {found}"
                image = found if isinstance(found, str) else None
            elif not (image or problem):
                problem = f"{source} names no image"
            instance_type = data.instance_type if choice.instance_type is None else choice.instance_type
            return LaunchSettings(image, instance_type, data.user_data), problem

        def resolution(group: Group) -> Resolution:
            found = [settings(each) for each in group.choices]
            problems = (problem for _, problem in found if problem)
            return Resolution(
                tuple(data for data, _ in found),
                frozenset(numbered.get(each.source, each.source) for each in group.choices),
                next(problems, "" if found else "it has no launch template"),
            )

        return {group.name: resolution(group) for group in groups}

    def known_of(self, member: GroupMember) -> LaunchSettings:
        """It makes no call."""
        data = (self._data.get(member.source) if member.source else None) or LaunchSettings()
        # An alias may have stood for another image at the launch.
        launched = None if (data.image or "").startswith(ALIAS_PREFIX) else data.image
        image = member.image or self._images.get(member.instance_id) or launched
        return LaunchSettings(image, member.instance_type or data.instance_type or None, data.user_data)

    def learn_about(self, members: Collection[GroupMember]) -> None:
        """Reads their sources, and asks EC2 for each image that those do not tell."""
        sources = (each.source for each in members if each.source)
        self._read(each for each in sources if isinstance(each, LaunchConfiguration) or each.is_numbered)
        if ids := [each.instance_id for each in members if not self.known_of(each).image]:
            with suppress(ApiError):
                self._images |= {each.id: each.image for each in self._ec2.instances_among(ids)}

    def keep_only(self, groups: Collection[Group], resolutions: Iterable[Resolution]) -> None:
        members = [member for group in groups for member in group.members.values()]
        used = {each.source for each in members}.union(*(each.sources for each in resolutions))
        self._data = {source: data for source, data in self._data.items() if source in used}
        ids = self._images.keys() & {each.instance_id for each in members}
        self._images = {each: self._images[each] for each in ids}

    def _numbered(
        self, sources: Collection[LaunchSource]
    ) -> tuple[dict[LaunchSource, LaunchSource], dict[LaunchSource, ApiError]]:
        moving = {each for each in sources if isinstance(each, TemplateVersion) and not each.is_numbered}
        fixed = {each: each for each in sources if each not in moving}
        try:
            numbers = self._templates.numbers({each.template_name for each in moving})
        except ApiError as error:
            return fixed, dict.fromkeys(moving, error)
        return fixed | {each: numbers[each] for each in moving if each in numbers}, {}

    def _read(self, sources: Iterable[LaunchSource]) -> dict[LaunchSource, ApiError]:
        """Reads those that it has not read before. Returns why some still are not known."""
        unread = set(sources) - self._data.keys()
        errors: dict[LaunchSource, ApiError] = {}
        configurations = [each for each in unread if isinstance(each, LaunchConfiguration)]
        try:
            found = self._groups.configurations([each.name for each in configurations])
            self._data |= {each: found.get(each) for each in configurations}
        except ApiError as error:
            errors |= dict.fromkeys(configurations, error)
        versions = [each for each in unread if isinstance(each, TemplateVersion)]
        try:
            if len(versions) > FEW_VERSIONS:
                self._data |= self._templates.latest_and_default()
            # The first failure ends this, since the other calls would most likely fail too.
            list(in_parallel(self._read_version, [each for each in versions if each not in self._data]))
        except ApiError as error:
            errors |= dict.fromkeys(versions, error)
        return errors

    def _read_version(self, version: TemplateVersion) -> None:
        try:
            self._data[version] = self._templates.version(version)
        except NotFound:
            self._data[version] = None

    def _resolve_alias(self, version: TemplateVersion) -> str | ApiError:
        try:
            data = self._templates.version(version, resolve_alias=True)
        except ApiError as error:
            return error
        if data and data.image and not data.image.startswith(ALIAS_PREFIX):
            return data.image
        return NotFound("EC2 did not resolve it")
