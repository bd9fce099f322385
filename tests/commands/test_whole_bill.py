"""The commands, for rules and volumes, and `coverage --require`."""

import csv
import io

import pytest

from cloudctl.model.errors import Denied

ALL_KINDS = ["instance", "volume", "networkInterface"]
TEAM = {"from": ["{label:team}", "{label:owner}"], "case": "lower", "default": "shared"}
BOTH = {
    "clusterName": "c",
    "lifecycle": {"enabled": False},
    "tagging": {"resources": ALL_KINDS, "rules": [{"tags": {"Team": TEAM}}]},
    "volumeTagging": {"enabled": True, "rules": [{"tags": {"Team": "{namespaceLabel:team}"}}]},
}
INSTANCES_ONLY = {"clusterName": "c", "tagging": {"fromLabels": {"team": "Team"}}}


@pytest.fixture
def claim(storage, ec2):
    storage.set_namespace("shop", {"team": "payments"})

    def claim(name="shop/data", volume=None, size=20):
        volume = volume or ec2.create_volume(size)
        storage.provision(name, volume)
        return volume

    return claim


def required(cloudctl, *more, config=BOTH):
    return cloudctl("coverage", "--require", "Team", *more, config=config)


def test_a_data_volume_and_an_instance_with_no_node_are_gaps(cloudctl, rig, ec2, join, stray):
    _, instance = join("a", labels={"team": "web", "owner": "x"})
    data = ec2.attach_volume(instance, delete_on_termination=False, size=500)
    stray = stray()
    ec2.launch(tags={"kubernetes.io/cluster/other": "owned"})
    rig(BOTH).settle()
    plain = cloudctl("coverage", config=BOTH).words
    assert "instance Team 50% 1 0 1 volume Team 33.3% 1 0 2" in plain

    report = required(cloudctl, "-o", "json").json
    fixes = {each["resource"]: each["fix"] for each in report["gaps"]}
    assert (len(fixes), "outlives its instance" in fixes[data], "has no Node" in fixes[stray]) == (
        4,
        True,
        True,
    )
    assert (report["resources"], report["complete"], report["percent"]) == (7, 3, 42.8)
    assert (report["cluster"], report["account"], report["time"][-1]) == ("c", ec2.account_id, "Z")
    (volumes,) = (each for each in report["shares"] if each["kind"] == "volume")
    assert (volumes["percent"], volumes["gib"] - volumes["gapGib"] < 30, volumes["gibPercent"] < 5) == (
        33.3,
        True,
        True,
    )
    assert [required(cloudctl, "--fail-under", bar).status for bar in ("42.8", "42.9", "0", "99%")] == [
        0,
        3,
        0,
        3,
    ]
    assert len(required(cloudctl, "--inventory", "-o", "json").json["inventory"]) == 7
    assert all(len(line) <= 80 for line in required(cloudctl, "--inventory").out.splitlines())


def test_an_empty_value_is_a_gap_and_defaults_and_near_duplicates_stand_out(cloudctl, join):
    for name, value in {"a": "payments", "b": "Payments", "c": "", "d": "shared"}.items():
        join(name, tags={"Team": value})
    join("e", tags={"Team": "shared"}, labels={"team": "shared"})
    report = required(cloudctl, "-o", "json").json
    share = report["shares"][0]
    assert (share["kind"], share["tagged"], share["defaults"], share["gaps"]) == ("instance", 3, 1, 1)
    assert [(each["node"], each["state"]) for each in report["gaps"] if each["kind"] == "instance"] == [
        ("c", "empty")
    ]
    words = required(cloudctl).words
    for row in ("shared 2 0 1 by default", "Payments 1 0 like 'payments'", "'' 1 0 a gap"):
        assert row in words


def test_each_gap_says_what_would_close_it(cloudctl, rig, ec2, join, claim, storage):
    def fix_of(resource, config, key="Team"):
        gaps = cloudctl("coverage", "--require", key, "-o", "json", config=config).json["gaps"]
        return next(each["fix"] for each in gaps if each["resource"] == resource)

    (_, labelled), (_, bare) = join("a", labels={"team": "web"}), join("b", tags={"team": "x"})
    (_, empty), (_, ignored) = (
        join("c", labels={"team": ""}),
        join("d", annotations={"cloudctl/ignore": "true"}),
    )
    bound, released = claim(), claim("shop/old")
    storage.delete_claim("shop/old")
    storage.set_namespace("lab")
    unlabelled = claim("lab/data")
    for resource, config, expected in (
        (labelled, INSTANCES_ONLY, "This config writes it"),
        (
            bare,
            INSTANCES_ONLY,
            "It has team, but the bill tells keys apart by case. Nothing gives Team a value",
        ),
        (empty, INSTANCES_ONLY, "Its value is empty"),
        (ignored, INSTANCES_ONLY, "cloudctl/ignore"),
        (ec2.describe(labelled)["volumes"][0], INSTANCES_ONLY, "Add volume to tagging.resources"),
        (labelled, {}, "Add Team to tagging.rules"),
        (bound, INSTANCES_ONLY, "Enable volumeTagging"),
        (bound, BOTH, "This config writes it"),
        (released, BOTH, "has no claim"),
        (unlabelled, BOTH, "Label the claim or its Namespace"),
    ):
        assert expected in fix_of(resource, config)
    assert ec2.writes() == []


def test_keys_with_one_fix_share_a_paragraph_that_names_what_matters_most(cloudctl, ec2, join, claim, stray):
    join()
    stray = stray()
    root = ec2.describe(stray)["volumes"][0]
    small, large = claim("shop/small"), claim("shop/large", size=1500)
    result = cloudctl("coverage", "--require", "Team,CostCenter", "--fail-under", "99")
    assert (result.words.count("fix:"), "Add Team and CostCenter to tagging.rules" in result.words) == (
        3,
        True,
    )
    assert f"{stray} no Node {root} on {stray}" in result.words
    assert (
        "  Team or CostCenter is missing on 2 resources, 1,520 GiB\n"
        f"    {large:21}  pvc/shop/large, 1,500 GiB\n"
        f"    {small:21}  pvc/shop/small, 20 GiB\n"
        "    fix: Enable volumeTagging, with a rule for Team and CostCenter.\n"
    ) in result.out
    assert (result.status, "failed: 0 of 8 is below --fail-under 99." in result.err) == (3, True)


def test_with_no_config_the_cluster_is_known_by_its_nodes_instances(cloudctl, join, stray):
    join()
    stray = stray({"KubernetesCluster": "c", "Team": "=cmd()"})
    result = cloudctl("coverage", "--require", "Team", "--inventory", "-o", "csv")
    rows = {row["resource"]: row for row in csv.DictReader(io.StringIO(result.out))}
    assert (len(rows), rows[stray]["present"], rows[stray]["state"]) == (6, "'=cmd()", "tagged")


@pytest.mark.parametrize("fault", ["DescribeVolumes", "DescribeNetworkInterfaces", "the wrong account"])
def test_what_could_not_be_read_never_passes(cloudctl, rig, ec2, join, fault):
    join()
    rig(BOTH).settle()
    assert required(cloudctl, "--fail-under", "100").status == 0
    ec2.faults.wrong_account = fault == "the wrong account"
    ec2.faults.fail(fault, "UnauthorizedOperation")
    result = required(cloudctl, "--fail-under", "100")
    assert (result.status, "incomplete" in result.err) == (1, True)


def test_an_empty_cluster_does_not_pass(cloudctl):
    result = required(cloudctl, "--fail-under", "1")
    assert (result.status, "no resource was found" in result.err) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--require", "Team,"], "cannot be empty"),
        (["--require", "Team", "--fail-under", "101"], "from 0 to 100"),
        (["--require", "Team", "--fail-under", "nan"], "from 0 to 100"),
        (["--fail-under", "99"], "needs --require"),
        (["--inventory"], "needs --require"),
    ],
)
def test_bad_arguments(cloudctl, arguments, message):
    result = cloudctl("coverage", *arguments, config=BOTH)
    assert (result.status, message in result.err) == (2, True)


def test_plain_coverage_counts_the_volumes_that_volume_tagging_wants(cloudctl, claim):
    volume = claim()
    (gap,) = cloudctl("coverage", "-o", "json", config=BOTH).json["gaps"]
    assert (gap["node"], gap["resource"], gap["wanted"]) == ("pvc/shop/data", volume, "payments")


def test_plan_shows_volumes_and_how_long_the_writes_take(cloudctl, join, claim):
    volume = claim()
    for name in "abc":
        join(name)
    config = BOTH | {"aws": {"tagWriteBurst": 2, "tagWritesPerSecond": 0.1}}
    assert cloudctl("plan", "-o", "json", config=config).json["tagWrites"] == {"calls": 2, "seconds": 0}
    config["tagging"] = {"rules": [{"tags": {"Name": "{node}"}}]}
    words = cloudctl("plan", config=config).words
    assert "volumeTagging: pvc/shop/data + volume tag Team = 'payments'" in words
    assert "about 4 EC2 writes: 20s at aws.tagWritesPerSecond (0.1)" in words
    entry = cloudctl("plan", "-o", "json", config=config).json["changes"][-1]
    assert (entry["node"], entry["object"], entry["resourceId"]) == ("", "pvc/shop/data", volume)


def test_the_two_taggers_share_no_call_in_the_estimate(cloudctl, rig, ec2, join, claim):
    join(labels={"team": "payments", "owner": "x"})
    claim()
    estimate = cloudctl("plan", "-o", "json", config=BOTH).json["tagWrites"]["calls"]
    rig(BOTH).settle()
    assert estimate == len(ec2.writes()) == 2


@pytest.mark.parametrize("command", ["check", "plan"])
def test_a_label_that_nothing_has_gets_a_warning_with_the_nearest(cloudctl, join, claim, command):
    join(labels={"team": "a", "karpenter.sh/nodepool": "b"})
    claim()
    config = BOTH | {
        "tagging": {
            "fromLabels": {"taem": "T"},
            "rules": [{"tags": {"P": "{label:nodepool}", "Q": "{label:team}"}}],
        },
        "volumeTagging": {"enabled": True, "rules": [{"tags": {"T": "{namespaceLabel:Team}"}}]},
    }
    result = cloudctl(command, config=config)
    assert (result.status, result.words.count("has the label")) == (0, 3)
    for missing, nearest in (
        ("Node has the label taem", "team"),
        ("nodepool", "karpenter.sh/nodepool"),
        ("Namespace has the label Team", "team"),
    ):
        assert f"Did you mean {nearest}?" in result.words.partition(missing)[2][:70]


def test_explain_gives_the_rule_and_agrees_with_plan_on_the_kinds(cloudctl, ec2, join):
    _, instance = join("a", labels={"owner": "Search"})
    config = {"tagging": {"resources": ["volume"], "rules": [{"tags": {"Team": TEAM}}]}}
    report = cloudctl("explain", "a", "-o", "json", config=config).json
    assert [each["key"] for each in report["tags"] if each["wanted"] is not None] == []
    ((volume, tags),) = ((each["id"], each["tags"]) for each in report["attachments"])
    (change,) = cloudctl("plan", "-o", "json", config=config).json["changes"]
    assert (change["resourceId"], change["set"]) == (volume, {tags[0]["key"]: tags[0]["wanted"]})
    assert "Team search - rules[0]: {label:owner} = 'Search'" in cloudctl("explain", "a", config=config).words
    assert volume in ec2.describe(instance)["volumes"]


def test_explain_takes_a_claim(cloudctl, rig, claim, storage):
    volume = claim()
    rig(BOTH).settle()
    storage.set_namespace("shop", {"team": "search"})
    words = cloudctl("explain", "pvc/shop/data", config=BOTH).words
    assert f"Claim shop/data Bound to pvc-shop-data Class gp3 Volume {volume}" in words
    assert "Team search payments rules[0]: {namespaceLabel:team} = 'search', ours" in words
    assert "volumeTagging is not enabled" in cloudctl("explain", "pvc/shop/data", config={}).words
    storage.add_claim("shop/other", "pvc-shop-data")
    other = cloudctl("explain", "pvc/shop/other", config=BOTH).words
    assert ("does not name it" in other, volume in other) == (True, False)
    assert "Did you mean pvc/shop/data?" in cloudctl("explain", "pvc/shop/dta", config=BOTH).err


@pytest.mark.parametrize("options", [[], ["--no-strict"]], ids=["default", "not strict"])
@pytest.mark.parametrize("config", [BOTH, BOTH | {"tagging": {"enabled": False}}], ids=["both", "volumes"])
def test_the_printed_policy_is_enough(cloudctl, rig, ec2, join, claim, storage, options, config):
    _, instance = join(labels={"team": "web", "owner": "web"})
    volume = claim()
    ec2.faults.policy = cloudctl("iam-policy", *options, config=config).json
    assert [
        each
        for each in cloudctl("check", "-o", "json", config=config).json["checks"]
        if each["status"] != "ok"
    ] == []
    leader = rig(config).settle()
    assert (ec2.tags(volume)["Team"], ec2.tags(instance).get("Team")) == (
        "payments",
        "web" if config is BOTH else None,
    )
    storage.set_namespace("shop", {"team": None})
    assert leader.audit()
    assert (ec2.tags(volume), [call for call in ec2.calls if call.error == "UnauthorizedOperation"]) == (
        {},
        [],
    )
    if not options or config is not BOTH:
        with pytest.raises(Denied):
            leader.given.ec2.delete_tags([volume], ["ebs.csi.aws.com/cluster"])


def test_strict_is_previous_with_the_present_file(cloudctl, config_file):
    strict = cloudctl("iam-policy", config=BOTH).json
    assert strict == cloudctl("iam-policy", "--previous", config_file(BOTH, "old.yaml"), config=BOTH).json
    assert "StringNotLike" not in str(strict)


@pytest.mark.parametrize("strict", [True, False], ids=["with --previous", "not strict"])
def test_the_policy_for_only_remove_all_allows_the_whole_removal(
    cloudctl, config_file, rig, ec2, join, claim, strict
):
    options = ["--previous", config_file(BOTH, "old.yaml")] if strict else ["--no-strict"]
    _, instance = join()
    described = ec2.describe(instance)
    others = [*described["volumes"], *described["interfaces"], claim()]
    rig(BOTH).settle()
    removal = BOTH | {"tagging": {"removeAll": True}, "volumeTagging": {"enabled": True, "removeAll": True}}
    ec2.faults.policy = cloudctl("iam-policy", *options, config=removal).json
    assert rig(removal).settle().audit()
    assert (ec2.tags(instance), list(map(ec2.tags, others))) == (
        {"kubernetes.io/cluster/c": "owned"},
        [{}] * 3,
    )


def test_a_mistyped_cluster_name_makes_the_figures_incomplete(cloudctl, ec2, cluster):
    (instance,) = ec2.launch(tags={"kubernetes.io/cluster/prod": "owned", "Team": "a"})
    cluster.add_node("a", provider_id=f"aws:///us-east-1a/{instance}")
    result = cloudctl("coverage", "--require", "Team", config={"clusterName": "prdo"})
    assert (result.status, "clusterName is prdo, but the Nodes' instances are of prod" in result.err) == (
        1,
        True,
    )


def test_no_bar_is_passed_while_instances_with_no_node_cannot_be_found(cloudctl, ec2, cluster):
    (instance,) = ec2.launch(tags={"Team": "a"})
    cluster.add_node("a", provider_id=f"aws:///us-east-1a/{instance}")
    result = cloudctl("coverage", "--require", "Team", "--fail-under", "1")
    assert (result.status, "clusterName is not set" in result.err) == (1, True)
