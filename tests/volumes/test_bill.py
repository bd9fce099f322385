"""Look-ups, defaults and other tools' edits, on the volume of a claim."""

from tests.tagging.fleet import TEAMS, cost_center

RULES = [{"tags": {"CostCenter": {**cost_center(), "from": "{namespaceLabel:team}"}}}]
TABLES = {"tables": {"teams": TEAMS}}


def test_a_typo_leaves_the_right_cost_centre(start, volumes, storage, ec2):
    storage.set_namespace("shop", {"team": "paymnets"})
    volume = volumes.bound()
    ec2.set_tags(volume, {"CostCenter": "0041"})
    start(TABLES, rules=RULES)
    assert volumes.tags(volume) == {"CostCenter": "0041"}
    ((reason, message),) = volumes.events()
    assert reason == "TagValueUnknown"
    assert "the nearest is 'payments'" in message


def test_a_fight_is_reported_on_the_claim(start, volumes, ec2):
    volume = volumes.bound()
    leader = start(TABLES, rules=RULES)
    before = ec2.tags(volume)
    assert volumes.tags(volume) == {"CostCenter": "0041"}
    for _ in range(2):
        assert leader.audit()
        ec2.remove_tags(volume, *before)
    assert leader.audit()
    assert ec2.tags(volume) == before
    assert sorted(reason for reason, _ in volumes.events()) == ["MarkerRemoved", "TagContested"]
    assert leader.metric("cloudctl_tag_repairs_total", key="CostCenter") == 2
