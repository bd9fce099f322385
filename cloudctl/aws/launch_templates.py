"""Reads launch templates. User data leaves this file only as a digest."""

from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from typing import Any

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, READ_BURST, READS_PER_SECOND, exact_filter
from cloudctl.aws.pages import pages
from cloudctl.aws.session import AwsSession
from cloudctl.model.group import LaunchSettings, LaunchSource, TemplateVersion
from cloudctl.runtime.backoff import retry_transient
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.threads import chunks

MAX_RESULTS = 200


def settings_of(settings: Mapping[str, Any]) -> LaunchSettings:
    """Of a template's version, or of a launch configuration."""
    user_data = sha256(settings.get("UserData", "").encode()).hexdigest()
    return LaunchSettings(settings.get("ImageId"), settings.get("InstanceType", ""), user_data)


class LaunchTemplates:
    def __init__(self, session: AwsSession, clock: Clock) -> None:
        self._session = session
        self._clock = clock
        self._limiter = RateLimiter(2 * READS_PER_SECOND, 2 * READ_BURST, clock)

    def numbers(self, names: Collection[str]) -> dict[TemplateVersion, TemplateVersion]:
        """What $Latest and $Default stand for. By filter, since one deleted template would fail the call."""
        found = {}
        for some in chunks(sorted(names), MAX_FILTER_VALUES):
            request = {"Filters": [exact_filter("launch-template-name", some)], "MaxResults": MAX_RESULTS}
            for page in pages(self._read, "DescribeLaunchTemplates", request):
                for each in page.get("LaunchTemplates", ()):
                    found[_version(each, "$Latest")] = _version(each, each["LatestVersionNumber"])
                    found[_version(each, "$Default")] = _version(each, each["DefaultVersionNumber"])
        return found

    def latest_and_default(self) -> dict[LaunchSource, LaunchSettings]:
        """Those two versions of every template in the account and region, by number."""
        return dict(self._versions(Versions=["$Latest", "$Default"], MaxResults=MAX_RESULTS))

    def version(self, wanted: TemplateVersion, resolve_alias: bool = False) -> LaunchSettings | None:
        """For one that does not exist, EC2 answers with nothing or raises NotFound."""
        found = self._versions(
            LaunchTemplateId=wanted.template_id, Versions=[wanted.version], ResolveAlias=resolve_alias
        )
        return next((data for _, data in found), None)

    def _versions(self, **request: Any) -> Iterator[tuple[TemplateVersion, LaunchSettings]]:
        for page in pages(self._read, "DescribeLaunchTemplateVersions", request):
            for each in page.get("LaunchTemplateVersions", ()):
                settings = each.get("LaunchTemplateData", {})
                yield _version(each, each["VersionNumber"]), settings_of(settings)

    def _read(self, action: str, request: dict[str, Any]) -> Any:
        self._limiter.wait()
        return retry_transient(lambda: self._session.call("ec2", action, request), self._clock)


def _version(template: Mapping[str, Any], version: int | str) -> TemplateVersion:
    return TemplateVersion(template["LaunchTemplateId"], str(version), template["LaunchTemplateName"])
