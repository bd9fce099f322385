"""What `status` and the gauges say of the audit after a tagger has been switched off and on again."""

import pytest

from tests.tagging.fleet import TEAM

SETTINGS = {"tagging": {"tags": TEAM}, "volumeTagging": {"rules": [{"tags": TEAM}]}}
GAUGES = {"tagging": "cloudctl_audit", "volumeTagging": "cloudctl_volume_audit"}


def config(tagger, enabled):
    return {"lifecycle": {"enabled": False}, tagger: {**SETTINGS[tagger], "enabled": enabled}}


def problems(leader, tagger):
    return [str(each) for notes in leader.loops[tagger].notes() for each in notes.problems]


def last_audit(leader, tagger):
    return next(filter(None, (each.last_audit for each in leader.loops[tagger].notes())), None)


@pytest.fixture(params=SETTINGS)
def tagger(request, fleet, storage, ec2):
    fleet.one()
    storage.set_namespace("shop")
    storage.provision("shop/data", ec2.create_volume())
    return request.param


def test_the_audits_findings_go(rig, ec2, tagger):
    leader = rig(config(tagger, True))
    kind = "instance" if tagger == "tagging" else "volume"
    assert leader.audit()
    assert leader.metric("cloudctl_resources_missing_tags", kind=kind) == 1
    for action in ("DescribeInstances", "DescribeVolumes"):
        ec2.faults.fail(action, "UnauthorizedOperation")
    assert not leader.audit()
    assert not leader.audit()
    assert problems(leader, tagger)

    leader.reload(config(tagger, False))
    leader.reload(config(tagger, True))
    assert problems(leader, tagger) == []
    assert last_audit(leader, tagger) is None
    assert leader.metric(f"{GAUGES[tagger]}_attempt") == 0
    assert leader.metric(f"{GAUGES[tagger]}_last_success_timestamp_seconds") == 0
    assert leader.metric("cloudctl_resources_missing_tags", kind=kind) == 0


@pytest.mark.parametrize("when", ["before the pass", "during the pass"])
def test_no_audit_is_claimed_for_the_time_that_it_was_off(rig, ec2, tagger, when):
    leader = rig(config(tagger, True)).settle()
    if when == "before the pass":
        leader.reload(config(tagger, False))
    else:
        ec2.faults.before_call = lambda call: leader.reload(config(tagger, False))
    leader.audit()
    ec2.faults.clear()
    leader.reload(config(tagger, True))
    assert last_audit(leader, tagger) is None
    assert leader.metric(f"{GAUGES[tagger]}_last_success_timestamp_seconds") == 0
    assert leader.audit()
    assert last_audit(leader, tagger) is not None
