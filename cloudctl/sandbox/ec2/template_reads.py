"""DescribeLaunchTemplates and DescribeLaunchTemplateVersions. Each returns the content of its answer."""

from cloudctl.sandbox.ec2 import iam, naming
from cloudctl.sandbox.ec2.errors import Ec2Error
from cloudctl.sandbox.ec2.filters import FilterSet
from cloudctl.sandbox.ec2.paging import Pager, PageSizes
from cloudctl.sandbox.ec2.query import Query
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.elements import elements, moment
from cloudctl.sandbox.launch_templates import ALIAS_PREFIX, StoredTemplate, encoded, resolve_image

_PAGES = PageSizes(least=1, most=200, default=200)

_Version = tuple[StoredTemplate, int]


def describe_templates(world: World, query: Query) -> str:
    named = _named(world, query.values("LaunchTemplateId"), query.values("LaunchTemplateName"))
    selector = FilterSet[StoredTemplate](query.filters, {"launch-template-name": lambda each: [each.name]})
    selector.refuse_unknown()
    templates = sorted(set(named or world.templates.values()), key=lambda each: each.id)
    page, token = _pager(world, query).take(filter(selector.matches, templates), lambda each: (each.id, ""))
    items = [
        _identity(each) | {"defaultVersionNumber": each.default, "latestVersionNumber": each.latest}
        for each in page
    ]
    return elements({"launchTemplates": items}, "item") + token


def describe_versions(world: World, query: Query) -> str:
    FilterSet[_Version](query.filters, {}).refuse_unknown()
    versions = sorted(_asked_versions(world, query), key=_position)
    page, token = _pager(world, query).take(versions, _position)
    return (
        elements({"launchTemplateVersionSet": [_item(world, query, *each) for each in page]}, "item") + token
    )


def _asked_versions(world: World, query: Query) -> set[_Version]:
    named = _named(world, query.single("LaunchTemplateId"), query.single("LaunchTemplateName"))
    asked = query.values("LaunchTemplateVersion")
    if len(named) > 1:
        raise Ec2Error("InvalidParameterCombination", "Name the launch template by its ID or its name.")
    if query.flag("ResolveAlias") and not (named and len(asked) == 1):
        raise Ec2Error("InvalidParameterCombination", "ResolveAlias needs one version of one template.")
    if not named and not (asked and {"$Latest", "$Default"}.issuperset(asked)):
        raise Ec2Error(
            "MissingParameter", "With no template, the versions must be $Latest, $Default or both."
        )
    least, most = int(query.params.get("MinVersion", 1)), float(query.params.get("MaxVersion", "inf"))
    return {
        (template, number)
        for template in named or world.templates.values()
        for number in [*map(template.resolve, asked)] or template.versions
        if least <= number <= most
    }


def _named(world: World, ids: list[str], names: list[str]) -> list[StoredTemplate]:
    """One that is unknown fails the call."""
    by_name = {each.name: each for each in world.templates.values()}
    for wanted, known, code in (
        (ids, world.templates, "InvalidLaunchTemplateId.NotFound"),
        (names, by_name, "InvalidLaunchTemplateName.NotFoundException"),
    ):
        if unknown := [each for each in wanted if each not in known]:
            raise Ec2Error(code, f"The launch template {unknown[0]} does not exist.")
    return [world.templates[each] for each in ids] + [by_name[each] for each in names]


def _item(world: World, query: Query, template: StoredTemplate, number: int) -> dict[str, object]:
    data = template.versions[number]
    tags = [{"key": key, "value": value} for key, value in data.tags.items()]
    return _identity(template) | {
        "versionNumber": number,
        "versionDescription": data.description or None,
        "defaultVersion": number == template.default,
        "launchTemplateData": {
            "imageId": _shown_image(world, query, data.image) or None,
            "instanceType": data.instance_type or None,
            "userData": encoded(data.user_data),
            "tagSpecificationSet": [{"resourceType": "instance", "tagSet": tags}] if tags else None,
        },
    }


def _shown_image(world: World, query: Query, image: str) -> str:
    """EC2 reads the parameter with the caller's rights."""
    if not (query.flag("ResolveAlias") and image.startswith(ALIAS_PREFIX)):
        return image
    name = image.removeprefix(ALIAS_PREFIX).lstrip("/")
    account = "" if name.startswith("aws/service/") else naming.ACCOUNT_ID
    arn = f"arn:{naming.partition(query.region)}:ssm:{query.region}:{account}:parameter/{name}"
    policy = world.faults.enforced_policy
    if policy and not policy.allows("ssm:GetParameters", arn, iam.request_context(query.region, ())):
        raise Ec2Error(
            "SsmAccessDenied", f"The caller is not authorized to perform: ssm:GetParameters on {arn}"
        )
    return resolve_image(image, world.parameters)


def _identity(template: StoredTemplate) -> dict[str, object]:
    return {
        "launchTemplateId": template.id,
        "launchTemplateName": template.name,
        "createTime": moment(template.created_at),
    }


def _position(version: _Version) -> tuple[str, str]:
    """The newest first."""
    return version[0].id, f"{10**9 - version[1]:010}"


def _pager(world: World, query: Query) -> Pager:
    return Pager(query, _PAGES, world.faults.empty_pages, world.faults.endless_pages)
