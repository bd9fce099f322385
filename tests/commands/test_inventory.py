"""`coverage` on all that the cluster pays for, its reports, and the commands on orphans."""

import csv
import io
import re
import shlex
import time
from html.parser import HTMLParser
from pathlib import Path

import boto3
import pytest

from cloudctl.reports.needs import api_access
from tests.support.rig import as_config

OURS = {"kubernetes.io/cluster/c": "owned"}
RULES = [
    {
        "tags": {
            "Team": {"from": "{label:team}", "default": "shared"},
            "CostCenter": {
                "from": "{tag:Team}",
                "lookup": {"table": "teams", "column": "Code"},
                "default": "9999",
            },
        }
    }
]
CONFIG = {
    "clusterName": "c",
    "lifecycle": {"enabled": False},
    "tables": {"teams": {"payments": {"Code": "0041"}, "shared": {"Code": "0001"}}},
    "tagging": {"resources": ["instance", "volume", "networkInterface"], "rules": RULES},
}
FILLING = CONFIG | {
    "tagging": CONFIG["tagging"] | {"fillOrphans": True},
    "volumeTagging": {
        "enabled": True,
        "rules": [{"tags": {"Team": "{namespaceLabel:team}", "Tier": "data"}}],
    },
}
REMOVAL = CONFIG | {"tagging": {"removeAll": True}, "volumeTagging": {"enabled": True, "removeAll": True}}
BOTH_FORMS = pytest.mark.parametrize(
    "form", [[], ["--require", "Team,CostCenter"]], ids=["wanted", "required"]
)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.out.removeprefix("\ufeff"))))


@pytest.fixture
def coverage(cloudctl):
    return lambda *arguments, config=CONFIG: cloudctl("coverage", *arguments, config=config)


@pytest.fixture
def leaks(ec2, join):
    """Beside one Node of payments: two detached volumes, and three interfaces."""
    _, instance = join("a", labels={"team": "payments", "karpenter.sh/nodepool": "general"})
    found = [
        ec2.create_volume(4000),
        ec2.create_volume(4000),
        *(ec2.attach_interface(instance) for _ in "abc"),
    ]
    names = [OURS, {"KubernetesCluster": "c"}, OURS, *[{"cluster.k8s.amazonaws.com/name": "c"}] * 2]
    for resource, tags in zip(found, names, strict=True):
        ec2.set_tags(resource, tags)
    for interface in found[2:]:
        ec2.detach(interface)
    ec2.set_tags(ec2.create_volume(), {"KubernetesCluster": "other"})
    return found


@BOTH_FORMS
@pytest.mark.parametrize(
    "backend", [pytest.param(each, marks=pytest.mark.ec2(each)) for each in ("fast", "moto")]
)
def test_detached_volumes_and_leaked_interfaces_are_gaps(coverage, rig, leaks, form, backend):
    rig(CONFIG).settle()
    gaps = coverage(*form, "-o", "json").json["gaps"]
    assert sorted(each["resource"] for each in gaps) == sorted(leaks * 2)
    assert "volume Team 33.3%" in coverage(*form).words


@BOTH_FORMS
def test_every_output_says_what_it_did_not_look_at(coverage, leaks, form):
    for output in ("table", "json", "html"):
        assert "load balancers" in coverage(*form, "-o", output).words
    for wide in ([], ["--wide"]):
        result = coverage(*form, "-o", "csv", *wide)
        assert "load balancers" in result.err
        assert "load balancers" not in result.out


def test_the_csvs_keep_their_columns(coverage, leaks):
    assert " ".join(rows_of(coverage("-o", "csv"))[0]) == "node kind resource key wanted present state"
    required = rows_of(coverage("--require", "Team", "-o", "csv"))
    assert " ".join(required[0]) == "node claim kind resource gib key present state fix"


def test_what_no_tagger_reaches_is_counted_and_any_value_will_do(coverage, rig, ec2, join, storage):
    config = {"clusterName": "c", "tagging": {"fromLabels": {"team": "Team"}}}
    _, instance = join(labels={"team": "web"})
    claimed, by_hand = ec2.create_volume(), ec2.attach_volume(instance, delete_on_termination=False)
    ec2.set_tags(by_hand, {"Team": "db"})
    storage.set_namespace("shop")
    storage.provision("shop/data", claimed)
    rig(config).settle()
    described = ec2.describe(instance)
    gaps = {each["resource"]: each["wanted"] for each in coverage("-o", "json", config=config).json["gaps"]}
    assert gaps == {described["volumes"][0]: "web", described["interfaces"][0]: "web", claimed: None}


def test_orphans_are_gaps_though_every_rule_has_a_selector(coverage, rig, leaks):
    rules = [{"nodeSelector": "team", "tags": {"Team": "{label:team}"}}]
    config = CONFIG | {"tagging": CONFIG["tagging"] | {"rules": rules}}
    rig(config).settle()
    gaps = coverage("-o", "json", config=config).json["gaps"]
    assert sorted(each["resource"] for each in gaps) == sorted(leaks)


def test_a_resource_that_no_key_is_wanted_on_does_not_pass_for_tagged(coverage, join):
    config = {"clusterName": "c", "tagging": {"fromLabels": {"team": "Team"}}}
    join("a", labels={"team": "web"})
    join("b")
    texts = Parsed(coverage("-o", "html", config=config).out).texts
    assert "0 of 3 resources have their tags" in texts
    assert "resources on which the config wants no key: 3" in texts


def test_a_cluster_of_our_name_in_another_region_does_not_pass_for_ours(coverage, cluster, ec2):
    cluster.add_node("ours", "aws:///eu-west-1a/i-0123456789abcdef0")
    ec2.set_tags(ec2.create_volume(), OURS | {"Team": "theirs"})
    result = coverage("--require", "Team", "--fail-under", "100")
    assert result.status == 1
    assert "all outside it" in result.err


@BOTH_FORMS
def test_the_table_says_when_it_is_incomplete(coverage, rig, ec2, leaks, form):
    rig(CONFIG).settle()
    ec2.faults.fail("DescribeVolumes", "UnauthorizedOperation")
    result = coverage(*form)
    assert result.status == 1
    assert "Incomplete. " in result.out


def test_a_retained_volume_is_found_by_our_marker(coverage, rig, ec2, storage):
    volume = ec2.create_volume()
    storage.set_namespace("shop", {"team": "payments"})
    storage.provision("shop/data", volume)
    rig(FILLING).settle()
    storage.delete_claim("shop/data")
    storage.delete_volume("pvc-shop-data")
    assert [each["resource"] for each in rows_of(coverage("-o", "csv", "--wide"))] == [volume]
    ec2.set_tags(volume, {"KubernetesCluster": "other"})
    assert rows_of(coverage("-o", "csv", "--wide")) == []


@pytest.mark.parametrize("state", ["pending", "running"])
def test_a_young_instance_is_left_out(coverage, ec2, state):
    (instance,) = ec2.launch(tags=OURS)
    ec2.set_state(instance, state)
    ec2.set_launch_time(instance, time.time() - 1)
    report = coverage("--require", "Team", "-o", "json").json
    assert report["resources"] == 0
    assert "young instances, whose Node may yet come: 1" in report["leftOut"]


@BOTH_FORMS
def test_a_value_that_the_table_lacks_is_a_gap(coverage, rig, join, form):
    _, instance = join(tags={"CostCenter": "0041"}, labels={"team": "paymnets"})
    rig(CONFIG).settle()
    (gap,) = (each for each in coverage(*form, "-o", "json").json["gaps"] if each["resource"] == instance)
    assert gap["key"] == "CostCenter"
    assert gap["state"] == "unknown"
    assert gap["present"] == "0041"
    assert "the nearest is 'payments'" in gap["fix"]


@BOTH_FORMS
def test_defaults_are_gaps_on_request_and_so_is_a_look_up_from_one(coverage, rig, join, form):
    join("a", labels={"team": "payments"})
    join("b")
    rig(CONFIG).settle()
    assert coverage(*form, "-o", "json").json["gaps"] == []
    gaps = coverage(*form, "--defaults-are-gaps", "-o", "json").json["gaps"]
    assert {(each["node"], each["state"], each["present"]) for each in gaps} == {
        ("b", "default", "shared"),
        ("b", "default", "0001"),
    }


def test_a_key_in_the_wrong_case_names_the_one_that_exists(coverage, rig, join):
    join(labels={"team": "payments"})
    rig(CONFIG).settle()
    words = coverage("--require", "team").words
    assert "0%: 0 of 3 resources" in words
    assert "Where team is missing, 3 have Team." in words
    assert "Add team" not in words
    assert "3 have Team" in coverage("--require", "team", "-o", "csv").err


def test_filled_orphans_count_as_defaults(coverage, rig, leaks):
    arguments = ("--require", "Team,CostCenter", "--fail-under", "100")
    assert "tagging.fillOrphans gives" in coverage(*arguments).words
    assert rig(FILLING).settle().audit()
    assert coverage(*arguments, config=FILLING).status == 0
    assert coverage(*arguments, "--defaults-are-gaps", config=FILLING).status == 3


def test_the_plans_cost_no_further_call(coverage, ec2, leaks):
    ec2.clear_calls()
    coverage("--require", "Team", config=FILLING)
    assert ec2.count("DescribeInstances") == 2
    assert ec2.count("DescribeVolumes") == 3
    assert ec2.count("DescribeNetworkInterfaces") == 4
    assert ec2.count("DescribeTags") == 0


@BOTH_FORMS
def test_the_wide_csv_has_a_row_for_each_resource(coverage, rig, ec2, leaks, form):
    rig(CONFIG).settle()
    result = coverage(*form, "-o", "csv", "--wide")
    assert result.out.startswith('\ufeff"date"')
    instance, *others = rows_of(result)
    assert len(others) == 7
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", instance.pop("date"))
    assert instance.pop("resource").startswith("i-")
    assert instance == {
        "cluster": "c",
        "account": f'="{ec2.account_id}"',
        "region": "us-east-1",
        "kind": "instance",
        "type": "m5.large",
        "gib": "",
        "purchase": "on-demand",
        "pool": "general",
        "node": "a",
        "claim": "",
        "Team": "payments",
        "CostCenter": '="0041"',
        "gaps": "",
    }
    (volume,) = (each for each in others if each["resource"] == leaks[0])
    assert volume["type"] == "gp3"
    assert volume["gib"] == "4000"
    assert "Team: missing" in volume["gaps"]


@pytest.mark.ec2("moto")
def test_the_wide_csv_tells_spot_from_on_demand(coverage, cluster, ec2):
    client = boto3.Session().client("ec2", region_name=ec2.region, endpoint_url=ec2.url)
    image = ec2.describe(ec2.launch()[0])["image"]
    launched = client.run_instances(
        ImageId=image, MinCount=1, MaxCount=1, InstanceMarketOptions={"MarketType": "spot"}
    )
    cluster.add_node("a", ec2.provider_id(launched["Instances"][0]["InstanceId"]))
    assert rows_of(coverage("-o", "csv", "--wide"))[0]["purchase"] == "spot"


def test_in_the_wide_csv_values_stay_text(coverage, join):
    cells = {
        **{each: f'="{each}"' for each in ("0041", "1E5", "3/4", "MAR1", "12%", "(5)", "TRUE")},
        **{each: f"'{each}" for each in ("=cmd()", "+1", "@x", "1" * 256)},
        **{each: each for each in ('1"&cmd()&"', "marketing", "é日")},
    }
    tags = {f"k{number}": value for number, value in enumerate(cells)} | {"=key": "a", "Pool": "b"}
    join(tags=tags)
    row = rows_of(coverage("--require", ",".join(tags), "-o", "csv", "--wide"))[0]
    assert [row[f"k{number}"] for number in range(len(cells))] == list(cells.values())
    assert row["'=key"] == "a"
    assert row["tag:Pool"] == "b"


def test_wide_needs_csv(coverage):
    assert coverage("--wide").status == 2


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@BOTH_FORMS
def test_the_page_has_the_share_the_totals_and_the_gaps_by_size(coverage, rig, ec2, leaks, form):
    small = ec2.create_volume(5)
    ec2.set_tags(small, OURS)
    rig(CONFIG).settle()
    page = coverage(*form, "-o", "html").out
    texts = Parsed(page).texts
    assert "33.3%" in texts
    assert "20 of 8,025 GiB of volumes have them" in texts
    assert "0041" in texts[texts.index("Totals by CostCenter") :]
    assert texts.index(leaks[1]) < texts.index(small) < texts.index(leaks[2])
    assert 'style="width:100.0%"' in page


def test_the_page_loads_nothing_and_every_value_is_text(coverage, join):
    hostile = '</td><script>alert(1)</script><img src="//x" onerror=y>'
    join(tags={"Team": hostile, "<b id=k>": "a"})
    page = coverage("--require", "Team,<b id=k>", "-o", "html").out
    parsed = Parsed(page)
    assert hostile in parsed.texts
    assert "Totals by <b id=k>" in parsed.texts
    assert not parsed.tags & {"script", "img", "link", "iframe"}
    assert not parsed.attributes & {"src", "href", "id", "onerror"}
    assert not re.search(r"url\(|@import", page)


def test_the_page_says_when_it_is_incomplete(coverage, ec2, leaks):
    ec2.faults.fail("DescribeVolumes", "UnauthorizedOperation")
    result = coverage("-o", "html")
    assert result.status == 1
    assert "Incomplete: " in result.out


def test_plan_shows_what_fill_orphans_would_write(cloudctl, ec2, leaks):
    words = cloudctl("plan", config=FILLING).words
    assert f"{leaks[0]} (no claim)" in words
    assert f"{leaks[2]} (no Node)" in words
    assert "it has no Node or claim, and fillOrphans is on" in words
    assert ec2.writes() == []


@pytest.mark.parametrize("tagging", [FILLING["tagging"], {"fillOrphans": True}], ids=["both", "volumes"])
def test_the_policies_allow_filling_handing_over_and_removing(
    cloudctl, config_file, rig, ec2, storage, leaks, tagging
):
    config, before = FILLING | {"tagging": tagging}, [dict(ec2.tags(each)) for each in leaks]
    ec2.faults.policy = cloudctl("iam-policy", config=config).json
    checks = cloudctl("check", "-o", "json", config=config).json["checks"]
    assert [each for each in checks if each["status"] == "failed"] == []
    leader = rig(config).settle()
    assert leader.audit()
    assert ec2.tags(leaks[1])["Tier"] == "data"
    storage.set_namespace("shop", {"team": "payments"})
    storage.provision("shop/data", leaks[0])
    leader.run_for(40, step=40)
    assert ec2.tags(leaks[0])["Team"] == "payments"
    previous = config_file(config, "old.yaml")
    ec2.faults.policy = cloudctl("iam-policy", "--previous", previous, config=REMOVAL).json
    assert rig(REMOVAL).settle().audit()
    assert list(map(ec2.tags, leaks)) == before
    assert [call for call in ec2.calls if call.error == "UnauthorizedOperation"] == []


def test_check_names_what_fill_orphans_lacks(cloudctl, join):
    join()
    config = {"tagging": {"fillOrphans": True, "tags": {"a": "b"}}}
    assert "without a cluster name it finds nothing" in cloudctl("check", config=config).words
    with_fill, without = (api_access(as_config(each), "kube-system") for each in (config, {}))
    assert {str(each) for each in with_fill if each not in without} == {
        "list persistentvolumes",
        "list persistentvolumeclaims",
    }


def test_the_uninstalls_wait_cannot_end_early(cloudctl, config_file, rig, cluster, ec2, storage, join):
    manual = (Path(__file__).parents[2] / "docs/guides/upgrade.md").read_text()
    (command,) = re.findall(r"^until cloudctl (plan .*?) > plan.json &&$", manual, re.MULTILINE)
    assert (
        """jq -e '.paused == null and all(.warnings[]; .setting | endswith("removeAll") | not)'""" in manual
    )

    def is_done(config):
        values = config_file({"config": config}, "values.yaml")
        result = cloudctl(*shlex.split(command.replace("removal.yaml", values)), "-n", "kube-system")
        is_idle = any(each["setting"].endswith("removeAll") for each in result.json["warnings"])
        return result.status == 0 and result.json["paused"] is None and not is_idle

    (name, instance), volume = join(), ec2.create_volume()
    storage.set_namespace("shop", {"team": "payments"})
    storage.provision("shop/data", volume)
    leader = rig(FILLING).settle().publish()
    assert not is_done(FILLING | {"tagging": FILLING["tagging"] | {"removeAll": True}})
    cluster.delete_node(name)
    storage.delete_claim("shop/data")
    assert not is_done(REMOVAL)
    leader.pause().reload(REMOVAL)
    assert leader.audit()
    assert not is_done(REMOVAL)
    assert leader.resume().run_for(40, step=40).audit()
    assert is_done(REMOVAL)
    assert ec2.tags(instance) == OURS
    assert ec2.tags(volume) == {}
