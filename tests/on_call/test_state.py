"""What is stored in the cluster outlives a leader, has a bound, and is never overwritten unseen."""

import json

import pytest

from cloudctl.model.errors import Unavailable
from cloudctl.model.node import Node
from tests.on_call.support import CONFIG_MAPS, GARBAGE, OLD, names, store, stored

CAPPED = {
    **OLD,
    "tagging": {"enabled": False},
    "lifecycle": {"maxMissingDeletions": 2, "confirmPeriod": "0s"},
}


@pytest.fixture
def ghosts(join):
    join("ready")
    for number in range(5):
        join(f"ghost-{number}", state="expired", ready="Unknown")


def test_a_new_leader_goes_on_with_its_predecessors_count(rig, cluster, ghosts):
    first = rig(CAPPED).settle()
    second = rig(CAPPED, clock=first.clock).run_for(550, step=50)
    assert len(names(cluster)) == 4
    second.run_for(60)
    assert len(names(cluster)) == 2


def test_nothing_is_deleted_on_not_found_until_the_count_is_saved(rig, cluster, join, ghosts, monkeypatch):
    join("terminated", state="terminated", ready="Unknown")
    leader = rig(CAPPED)

    def fail(*_):
        raise Unavailable("timed out")

    with monkeypatch.context() as patch:
        patch.setattr(leader.documents, "update", fail)
        leader.run_for(10)
    assert (len(names(cluster)), "terminated" in names(cluster)) == (6, False)
    leader.run_for(30)
    assert len(names(cluster)) == 4


def test_plan_counts_what_the_leader_has_deleted(rig, cloudctl, ghosts):
    rig(CAPPED).settle().publish()
    assert cloudctl("plan", "-o", "json", config=CAPPED).json["changes"] == []


@pytest.mark.parametrize("text", GARBAGE.values(), ids=GARBAGE)
def test_garbage_is_reported_and_left_as_it_is(rig, cloudctl, cluster, join, ghosts, logs, text):
    parts = {"history": ["history"], "config": ["config"], "state": ["deletions", "paused_times"]}
    for part, keys in parts.items():
        store(cluster, part, **dict.fromkeys(keys, text))
    leader = rig(CAPPED).settle().pause().resume().publish().publish()
    assert len(names(cluster)) == 6, "with no count, nothing is deleted"
    join("dead", state="terminated", ready="Unknown")
    leader.settle().publish()
    assert {each for part in parts for each in stored(cluster, part).values()} == {text}
    assert len([entry for entry in logs if entry["event"] == "the stored state is left as it is"]) == 4
    report = cloudctl("status", "-o", "json", "--exit-code")
    assert report.status == 3
    advice = {each.partition("remove it: ")[2] for each in report.json["problems"]}
    assert len({each for each in advice if each.startswith("kubectl")}) == 4
    for command in (["history"], ["plan", "--from-cluster"]):
        result = cloudctl(*command)
        assert (result.status, "is of version 2" in result.err or "is malformed" in result.err) == (1, True)

    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.history")
    leader.publish()
    actions = [each["action"] for each in cloudctl("history", "-o", "json").json["entries"]]
    assert sorted(actions) == ["delete", "pause", "resume"], "nothing was lost meanwhile"


@pytest.mark.parametrize("text", GARBAGE.values(), ids=GARBAGE)
def test_a_garbled_status_is_not_overwritten(rig, cloudctl, cluster, text):
    store(cluster, "status", status=text)
    rig().publish()
    assert stored(cluster, "status") == {"status.json": text}
    assert "status.json in ConfigMap cloudctl.status is" in cloudctl("status").words
    result = cloudctl("pause")
    assert (result.status, "is stored in kube-system/cloudctl, but cannot be confirmed" in result.err) == (
        1,
        True,
    )


@pytest.mark.parametrize("text", GARBAGE.values(), ids=GARBAGE)
def test_a_pause_record_that_cannot_be_parsed_counts_as_a_pause(rig, cloudctl, cluster, join, text):
    join("dead", state="terminated", ready="Unknown")
    store(cluster, "pause", pause=text)
    leader = rig().run_for(10).publish()
    assert names(cluster) == ["dead"]
    assert "counts as a pause" in cloudctl("status", "-o", "json").json["paused"]["reason"]
    for command in ("pause", "resume"):
        result = cloudctl(command)
        assert (result.status, "patch configmap cloudctl.pause" in result.err) == (1, True)
    assert stored(cluster, "pause") == {"pause.json": text}
    cluster.request("DELETE", f"{CONFIG_MAPS}/cloudctl.pause")
    leader.follow_pause().settle()
    assert names(cluster) == []


def test_the_history_keeps_at_least_the_last_thousand_of_the_largest_entries(rig, cloudctl):
    leader = rig()
    for number in range(2600):
        node = Node(f"{number:0253}", "u" * 36)
        leader.given.history.add(
            node, "i-0123456789abcdef0", "retirement-cancelled", '"\u20ac' * 900, "terminated", "\\" * 900
        )
        if number % 1300 == 1299:
            leader.publish()
    kept = [int(each["node"]) for each in cloudctl("history", "-o", "json").json["entries"]]
    assert len(kept) >= 1000
    assert kept == list(range(2600 - len(kept), 2600))


def test_an_entry_whose_write_lands_without_an_answer_is_stored_once(rig, cluster, join, monkeypatch):
    join("dead", state="terminated", ready="Unknown")
    leader = rig().settle()
    update = leader.documents.update

    def land_and_fail(*given):
        update(*given)
        raise Unavailable("the answer was lost")

    with monkeypatch.context() as patch:
        patch.setattr(leader.documents, "update", land_and_fail)
        leader.publish()
    leader.publish()
    assert len(json.loads(stored(cluster, "history")["history.json"])["entries"]) == 1


def test_at_rest_the_leader_writes_once_a_minute(rig, cluster, join):
    join()
    join(state="stopped", ready="Unknown")
    leader, versions = rig({"tagging": {"tags": {"a": "b"}}}).settle().publish(), set()
    for _ in range(90):
        leader.run_for(2).publish()
        listed = cluster.request("GET", f"{CONFIG_MAPS}?labelSelector=cloudctl/state")["items"]
        versions.add(tuple(each["metadata"]["resourceVersion"] for each in listed))
    assert len(versions) == 4


def test_neither_helm_nor_argo_cd_would_take_the_state_for_its_own(rig, cluster):
    rig().pause().publish()
    for each in cluster.request("GET", f"{CONFIG_MAPS}?labelSelector=cloudctl/state")["items"]:
        metadata = each["metadata"]
        assert (list(metadata["labels"]), "annotations" in metadata, "ownerReferences" in metadata) == (
            ["cloudctl/state"],
            False,
            False,
        )


def test_a_lost_event_is_counted_and_a_former_leader_drops_its_gauges(rig, identity, ec2, join):
    join(annotations={"note": "a\nb"})
    rule = {"apiGroups": [""], "resources": ["nodes", "namespaces", "configmaps"], "verbs": ["get", "list"]}
    leader = rig({"tagging": {"fromAnnotations": {"note": "Note"}}}, kubeconfig=identity([rule])).settle()
    assert (leader.metric("cloudctl_events_dropped_total"), leader.audit()) == (1, True)
    ec2.faults.fail("DescribeInstances", "UnauthorizedOperation")
    assert not leader.audit()

    def gauges():
        names = ("cloudctl_audit_attempt", "cloudctl_audit_last_success_timestamp_seconds")
        return [*map(leader.metric, names), leader.metric("cloudctl_resources_missing_tags", kind="instance")]

    assert all(gauges())
    leader.term.stop()
    assert not any(gauges())


def test_a_pause_written_by_hand_needs_no_time_and_is_no_problem(rig, cloudctl, cluster):
    store(cluster, "pause", pause='{"version": 1, "paused": true}')
    rig({}).publish()
    report = cloudctl("status", "-o", "json").json
    assert (report["paused"]["takenUp"], report["problems"]) == (True, [])
