"""Volumes have what instances have: the NotFound rule, ownership, batches, the audit and Events."""

import pytest

from cloudctl.kube.storage import Storage
from cloudctl.model.storage import Claim, Namespace, PersistentVolume
from cloudctl.sandbox.daemon_process import wait_for
from tests.tagging.fleet import work_off
from tests.volumes.support import GRACE, PAYMENTS, config


def dropped(leader):
    return leader.metric(
        "cloudctl_work_items_dropped_total", controller="volumeTagging", reason="volume_not_found"
    )


@pytest.mark.parametrize("call", ["DescribeVolumes", "CreateTags"])
@pytest.mark.parametrize("appears", [True, False])
def test_not_found_is_requeued_while_young_and_dropped_once_old(start, volumes, ec2, call, appears):
    late, other = volumes.bound("shop/late"), volumes.bound("shop/other")
    hidden = ec2.faults.hidden_from_describe if call == "DescribeVolumes" else ec2.faults.hidden_from_tagging
    hidden.add(late)
    leader = start().run_for(GRACE / 2, step=15)
    assert (volumes.tags(late), volumes.tags(other), dropped(leader)) == ({}, PAYMENTS, 0)
    if appears:
        hidden.clear()
    leader.run_for(GRACE / 2 + 15, step=15)
    assert (volumes.tags(late), dropped(leader)) == ((PAYMENTS, 0) if appears else ({}, 1))
    hidden.clear()
    assert leader.audit()
    assert volumes.tags(late) == PAYMENTS


def test_the_audit_repairs_drift_and_counts_its_failures(start, volumes, ec2):
    volume, leader = volumes.bound(), start()
    ec2.set_tags(volume, {"Team": "edited"})
    ec2.faults.fail("DescribeVolumes", "UnauthorizedOperation", times=1)
    assert not leader.audit()
    assert (leader.metric("cloudctl_volume_audit_attempt"), leader.metric("cloudctl_audit_attempt")) == (1, 0)
    assert leader.audit()
    assert (volumes.tags(volume), leader.metric("cloudctl_resources_missing_tags", kind="volume")) == (
        PAYMENTS,
        1,
    )


def test_a_tenants_bad_value_costs_only_its_key_and_the_claim_gets_an_event(start, volumes, storage, ec2):
    volume = ec2.create_volume()
    claim = storage.add_claim("shop/data", "pv", annotations={"note": "x" * 300})
    storage.add_volume("pv", volume, claim)
    start(rules=[{"tags": {"Team": "{namespaceLabel:team}", "Note": "{annotation:note}"}}])
    (event,) = storage.events("shop/data")
    assert (volumes.tags(volume), event["reason"]) == (PAYMENTS, "TagNotWritten")
    assert (event["involvedObject"]["kind"], event["involvedObject"]["uid"]) == (
        "PersistentVolumeClaim",
        claim["metadata"]["uid"],
    )


def test_two_persistent_volumes_on_one_volume_write_only_what_they_agree_on(start, volumes, storage, ec2):
    volume = volumes.bound("shop/a", labels={"app": "one"})
    leader = start()
    volumes.bound("shop/b", volume, labels={"app": "two"})
    ec2.clear_calls()
    assert leader.audit()
    assert (volumes.tags(volume), ec2.writes()) == ({**PAYMENTS, "App": "one"}, [])
    assert [reason for reason, _ in volumes.events("shop/b")] == ["TagDisputed"]
    storage.delete_volume("pvc-shop-a")
    leader.settle()
    assert volumes.tags(volume)["App"] == "two"


def test_both_taggers_on_one_volume_leave_each_others_keys(rig, volumes, cluster, ec2):
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    volume = volumes.bound(volume=ec2.attach_volume(instance), labels={"app": "db"})
    tagging = {"tags": {"Team": "platform", "env": "prod"}, "resources": ["volume"]}
    leader = rig(config({"tagging": tagging})).settle()
    ec2.clear_calls()
    for _ in range(2):
        assert leader.run_for(40, step=40).audit()
    assert (volumes.tags(volume), ec2.writes()) == ({"Team": "platform", "env": "prod", "App": "db"}, [])
    assert "Both tagging and volumeTagging want this key" in volumes.events()[0][1]
    leader.reload(config({"tagging": {"removeAll": True}}))
    for _ in range(2):
        assert leader.run_for(40, step=40).audit()
    assert volumes.tags(volume) == {**PAYMENTS, "App": "db"}


def test_after_a_rename_the_event_names_the_setting_that_takes_the_tags_over(start, volumes, storage, ec2):
    volume = volumes.bound()
    start({"name": "old"})
    storage.set_namespace("shop", {"team": "search"})
    start()
    assert volumes.tags(volume) == PAYMENTS
    assert volumes.events()[0][1].endswith("add old to volumeTagging.adoptFrom")
    start(adoptFrom=["old"])
    assert volumes.tags(volume) == {"Team": "search"}
    assert [key.split(":")[1] for key in ec2.tags(volume) if ":" in key] == ["cloudctl--volumes"]


def test_volumes_share_reads_and_writes(rig, ec2):
    leader = rig(config())
    volumes, claims, namespaces = (each.cache for each in Storage.of(leader.given.informers))
    for number in range(1200):
        namespace, name = f"n{number % 30}", f"pv{number}"
        namespaces.put(Namespace(namespace, labels={"team": f"t{number % 6}"}))
        claims.put(Claim(f"{namespace}/{name}", name, name))
        volumes.put(
            PersistentVolume(
                name, name, 0, ec2.create_volume(), claim_name=f"{namespace}/{name}", claim_uid=name
            )
        )
    leader.queue_all("volumeTagging")
    work_off(leader)
    assert (ec2.count("DescribeVolumes"), [len(call.resource_ids) for call in ec2.writes()]) == (6, [200] * 6)


def test_the_dry_run_says_what_it_would_write(daemon, volumes, ec2):
    volumes.bound()
    said = daemon(config(), "--dry-run").wait_for_log("dry run: would change")
    assert (said["object"], said["diff"], ec2.writes()) == (
        "pvc/shop/data",
        ["+ volume tag Team = 'payments'"],
        [],
    )


def test_without_the_right_to_list_volumes_the_nodes_are_still_served(
    daemon, identity, cluster, volumes, ec2
):
    rule = {"apiGroups": [""], "resources": ["nodes", "namespaces"], "verbs": ["get", "list", "watch"]}
    state = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "patch"]}
    (instance,) = ec2.launch()
    cluster.add_node("a", ec2.provider_id(instance))
    settings = config({"tagging": {"tags": {"a": "b"}}, "leaderElection": {"enabled": False}})
    process = daemon(settings, kubeconfig=identity([rule, state]))
    wait_for(lambda: ec2.tags(instance), "the instance's tags")
    status, reason = process.get("/readyz")
    assert (status, "persistentvolumes" in reason) == (503, True)
    assert process.terminate() == 0
