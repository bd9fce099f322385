"""What "outdated" means, and what it costs to find out."""

import re

import pytest

from cloudctl.aws import group_reads
from cloudctl.groups.outdated import digest, why_outdated
from cloudctl.model.errors import Denied
from cloudctl.model.group import LaunchSettings
from cloudctl.sandbox.autoscaling import StoredOverride
from cloudctl.sandbox.launch_templates import LaunchData
from tests.groups.support import calls, deny

ALIAS = "resolve:ssm:/aws/service/os/latest"
A = LaunchSettings("ami-a", "m5.large", "boot")


class Reader:
    def __init__(self, leader):
        self.leader, self.groups = leader, leader.given.groups

    def scan(self):
        return self.groups.scan(self.leader.live.snapshot())

    def read(self, exact=False):
        return self.groups.read(["workers"], self.leader.live.snapshot(), exact)["workers"]

    def verdicts(self, name="workers"):
        group = self.scan()[name]
        return [
            group.outdated.get(each, "unknown" if each in group.unknown else "current")
            for each in group.members
        ]


@pytest.fixture
def reader(rig):
    return Reader(rig({"clusterName": "prod"}))


@pytest.fixture(params=["image shown", "image not shown"])
def _either_answer(request, monkeypatch):
    """Auto Scaling shows the image of only some members."""
    if request.param == "image not shown":
        member_of = group_reads._member_of
        monkeypatch.setattr(group_reads, "_member_of", lambda item: member_of(item)._replace(image=""))


either_answer = pytest.mark.usefixtures("_either_answer")

RULE = {
    "the same": (A, [A], ""),
    "one of several choices": (A, [A._replace(image="ami-b"), A], ""),
    "any type will do": (A, [A._replace(instance_type="")], ""),
    "the image of one choice, and the type of another": (
        A,
        [A._replace(image="ami-b"), A._replace(instance_type="c5.large")],
        "its image is ami-a, not ami-b",
    ),
    "the nearest choice is named": (
        A,
        [LaunchSettings("ami-b", "c5.large", "boot"), A._replace(image="ami-b")],
        "its image is ami-a, not ami-b",
    ),
    "what is known differs": (LaunchSettings("ami-b"), [A], "its image is ami-b, not ami-a"),
    "what is known is the same": (A._replace(user_data=None), [A], None),
    "one choice differs, and another is unknown": (A, [A._replace(image="ami-b"), LaunchSettings()], None),
    "nothing to launch": (A, [], None),
}


@pytest.mark.parametrize("row", RULE)
def test_the_rule(row):
    has, choices, expected = RULE[row]
    assert why_outdated(has, choices) == expected


def test_the_digest_is_stored_so_it_stays_the_same():
    other = A._replace(instance_type="c5.large")
    assert digest([A, other]) == digest([other, A, A]) == "69a544135246"


@either_answer
@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"image": "ami-0b"}, r"its image is ami-\w+, not ami-0b"),
        ({"user_data": "token=hunter2"}, "its user data differs"),
        ({"instance_type": "c5.large"}, "its type is m5.large, not c5.large"),
        ({"tags": {"team": "a"}}, "current"),
        ({"description": "again"}, "current"),
    ],
    ids=["image", "user data", "type", "tags", "description"],
)
def test_a_new_version(add_group, reader, change, verdict):
    group = add_group(nodes=False)
    before = reader.scan()["workers"].launching
    group.template.publish(**change)
    (found,) = reader.verdicts()
    assert re.fullmatch(verdict, found)
    assert (reader.scan()["workers"].launching == before) == (verdict == "current")
    assert not re.search("hunter2|dG9rZW49", repr(reader.scan()))


@either_answer
@pytest.mark.parametrize("mixed", [None, []], ids=["plain", "mixed instances policy"])
@pytest.mark.parametrize(
    ("version", "image"), [("$Latest", "ami-04"), ("$Default", "ami-02"), ("3", "ami-03"), (None, "ami-02")]
)
def test_each_way_to_name_a_version(add_group, reader, version, image, mixed):
    group = add_group(nodes=False, overrides=mixed)
    for number in (2, 3, 4):
        group.template.publish(image=f"ami-0{number}")
    group.template.default, group.version = 2, version
    (found,) = reader.verdicts()
    assert found.endswith(f", not {image}")


@either_answer
def test_overrides(add_group, reader, ec2):
    arm = ec2.create_template("arm", image="ami-0a")
    choices = [
        StoredOverride("c5.large"),
        StoredOverride("m6g.large", template=arm),
        StoredOverride("r5.large"),
    ]
    group = add_group(3, nodes=False, overrides=choices)
    assert reader.verdicts() == ["current"] * 3
    arm.publish(image="ami-0b")
    group.overrides = choices[:2]
    assert reader.verdicts() == [
        "current",
        "its image is ami-0a, not ami-0b",
        "its type is r5.large, not c5.large",
    ]


def test_an_overrides_own_image(add_group, reader):
    group = add_group(nodes=False, overrides=[StoredOverride(image="ami-0a")])
    group.publish_image("v2")
    assert reader.verdicts() == ["current"]
    group.overrides = [StoredOverride(image="ami-0b")]
    assert reader.verdicts() == ["its image is ami-0a, not ami-0b"]


@either_answer
def test_an_alias_changes_with_no_new_version(add_group, reader, ec2):
    ec2.parameters["/aws/service/os/latest"] = "ami-0a"
    for name in ("workers", "others"):
        add_group(name=name, nodes=False, template=ec2.create_template(name, image=ALIAS))
    assert reader.verdicts() == ["current"]
    ec2.parameters["/aws/service/os/latest"] = "ami-0b"
    ec2.clear_calls()
    assert reader.verdicts() == ["its image is ami-0a, not ami-0b"]
    assert calls(ec2)["DescribeLaunchTemplateVersions"] == 1
    deny(ec2, "ssm:GetParameters")
    assert reader.verdicts() == ["unknown"]
    assert "ssm:GetParameters" in reader.scan()["workers"].launch_problem


@either_answer
@pytest.mark.parametrize(
    ("change", "verdict"),
    [({"image": "ami-0b"}, "its image is ami-0a, not ami-0b"), ({"user_data": "new"}, "unknown")],
    ids=["the instance shows it", "it does not"],
)
def test_a_deleted_version(add_group, reader, ec2, change, verdict):
    group = add_group(nodes=False, template=ec2.create_template("t", image="ami-0a"))
    group.template.default = group.template.publish(**change)
    group.template.delete_version(1)
    assert reader.verdicts() == [verdict]
    ec2.clear_calls()
    assert reader.verdicts() == [verdict]
    assert calls(ec2).keys() == {"DescribeAutoScalingGroups", "DescribeLaunchTemplates"}


@either_answer
def test_launch_configurations(add_group, reader, ec2):
    stored = ec2.autoscaling.configurations
    stored |= {"a": LaunchData("ami-0a"), "same": LaunchData("ami-0a"), "image": LaunchData("ami-0b")}
    stored["script"] = LaunchData("ami-0a", user_data="new")
    group = add_group(nodes=False, configuration="a")

    def verdict_under(name):
        group.configuration = name
        return reader.verdicts()[0]

    assert verdict_under("same") == "current"
    assert verdict_under("script") == "its user data differs"
    del stored["a"]
    assert verdict_under("script") == "unknown"
    assert verdict_under("image") == "its image is ami-0a, not ami-0b"


@pytest.mark.parametrize("action", ["DescribeLaunchTemplates", "DescribeLaunchTemplateVersions"])
def test_templates_that_cannot_be_read(add_group, reader, ec2, action):
    add_group(nodes=False).publish_image("v2")
    deny(ec2, f"ec2:{action}")
    group = reader.read()
    assert group.launching == ""
    assert group.outdated == {}
    assert action in group.launch_problem
    ec2.faults.policy = None
    assert reader.read(exact=True).outdated


def test_a_deleted_template_hides_no_other(add_group, reader, ec2):
    add_group(name="others", nodes=False).template.publish(user_data="new")
    del ec2.templates[add_group(nodes=False).template.id]
    assert reader.verdicts() == ["unknown"]
    assert reader.verdicts("others") == ["its user data differs"]


def test_groups_that_cannot_be_read(reader, ec2):
    deny(ec2, "autoscaling:DescribeAutoScalingGroups")
    with pytest.raises(Denied):
        reader.scan()


def test_short_pages(add_group, reader, ec2):
    for name in "abc":
        add_group(name=name, nodes=False).publish_image("v2")
    ec2.autoscaling.short_pages = ec2.faults.empty_pages = 3
    assert [name for name, group in reader.scan().items() if group.outdated] == ["a", "b", "c"]


def test_the_clusters_groups_have_either_tag(add_group, reader):
    add_group(name="new", nodes=False)
    add_group(name="legacy", nodes=False, tags={"KubernetesCluster": "prod"})
    add_group(
        name="other", nodes=False, tags={"KubernetesCluster": "dev", "kubernetes.io/cluster/dev": "owned"}
    )
    assert {name: len(group.members) for name, group in reader.scan().items()} == {"new": 1, "legacy": 1}


def test_a_read_resolves_again_only_when_it_must(add_group, reader, ec2):
    group = add_group(nodes=False)
    seen = [reader.read().launching]

    def is_news(**options):
        seen.append(reader.read(**options).launching)
        return seen[-1] != seen[-2]

    group.publish_image("v2")
    ec2.clear_calls()
    assert not is_news()
    assert calls(ec2) == {"DescribeAutoScalingGroups": 1}
    assert is_news(exact=True)
    group.publish_image("v3")
    reader.leader.clock.advance(60)
    assert is_news()
    group.publish_image("v4")
    group.desired += 1
    assert is_news()
    assert list(reader.read().outdated) == [group.members[0].instance]


def test_a_scan_of_200_groups_takes_few_calls(add_group, reader, ec2):
    for number in range(200):
        add_group(name=f"g{number}", nodes=False, version=("$Latest", "$Default", "1")[number % 3])
    for _ in ("the first", "with nothing changed"):
        ec2.clear_calls()
        assert sum(bool(group.launching) for group in reader.scan().values()) == 200
        assert calls(ec2).total() <= 15
    assert "DescribeLaunchTemplateVersions" not in calls(ec2)
