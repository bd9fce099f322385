"""Seeded histories of everything at once. The oracle never reads a marker: values tell who wrote them."""

import random
from collections import defaultdict

import pytest

from tests.tagging.fleet import ALL_KINDS, GRACE, config

STEPS = 120
KEYS = ["a", "b", "c", "d"]
OUR_VALUES = ["ours-1", "ours-2"]
FALLBACK = {"tags": {"c": {"from": ["{label:a}", "{label:b}"], "default": "ours-2"}}}
SELECTED = {"nodeSelector": "d=ours-1", "resources": ["instance"], "tags": {"c": "ours-1"}}
SWAPPED = {"tags": {"d": {"from": "{label:a}", "map": {"ours-1": "ours-2", "ours-2": "ours-1"}}}}
NODE_RULES = [FALLBACK, SELECTED, SWAPPED]
CLAIMED_KEYS = ["v", "w"]
CLAIMED_VALUES = ["claimed-1", "claimed-2"]
OF_CLAIM = {"tags": {"v": "{label:a}"}}
VOLUME_RULES = [OF_CLAIM, {"tags": {"v": "{namespaceLabel:a}", "w": "{namespaceLabel:a}"}}]
ERRORS = [
    "InvalidVolume.NotFound",
    "RequestLimitExceeded",
    "InternalError",
    "UnauthorizedOperation",
    "InvalidInstanceID.NotFound",
    "InvalidParameterValue",
]
ACTIONS = ["CreateTags", "CreateTags", "DeleteTags", "DescribeInstances", "DescribeVolumes", "DescribeTags"]


class Crash(BaseException):
    pass


class History:
    def __init__(self, seed, rig, fleet, storage):
        self.random = random.Random(seed)
        self.rig, self.fleet, self.ec2 = rig, fleet, fleet.ec2
        self.untags = seed % 3 != 0
        self.instances = [self.ec2.launch(zone=f"us-east-1{zone}")[0] for zone in "aabb"]
        self.storage = storage
        self.namespace_labels = {"a": CLAIMED_VALUES[0]}
        storage.set_namespace("shop", self.namespace_labels)
        # One of the volumes is an instance's too, so both taggers reach it.
        self.shared_volume = self.ec2.attach_volume(self.instances[0])
        self.volumes = {"shop/shared": self.shared_volume, "shop/loose": self.ec2.create_volume()}
        self.claims = {}  # those that are bound: their labels
        self.nodes = {}  # instance: labels
        self.outside = defaultdict(dict)  # resource: the tags that others have set
        self.ever_wanted = defaultdict(set)
        self.last_write = None  # the leader dies once EC2 has had this many
        self.crashes = self.volumes_checked = 0
        self.leader = None
        self.settings, self.volume_rules = self.new_settings(), self.new_volume_rules()
        self.restart()

    def gate(self):
        if self.last_write is not None and len(self.ec2.writes()) >= self.last_write:
            raise Crash

    def restart(self):
        self.last_write = None
        self.leader = self.rig(self.config(), gate=self.gate, clock=self.leader and self.leader.clock)

    def config(self):
        volume_tagging = {"enabled": True, "rules": self.volume_rules, "removeAll": True}
        return config({"volumeTagging": volume_tagging}, **self.settings)

    def some(self, items, least=0):
        return self.random.sample(items, self.random.randint(least, len(items)))

    def new_settings(self):
        return {
            "tags": {key: self.random.choice(OUR_VALUES) for key in self.some(KEYS[:3])},
            "fromLabels": {key: key for key in self.some(KEYS[1:])},
            "resources": self.some(ALL_KINDS, least=1),
            "rules": self.some(NODE_RULES),
            "untagOnNodeDelete": self.untags,
            "removeAll": True,
        }

    def new_volume_rules(self):
        return self.some(VOLUME_RULES, least=self.random.random() < 0.8)

    def resources(self):
        kinds = dict(zip(("i", "vol", "eni"), ALL_KINDS, strict=True))
        for instance in self.instances:
            for part in self.fleet.parts(instance):
                yield instance, part, kinds[part.partition("-")[0]]

    def wanted(self, instance, kind):
        if instance not in self.nodes or kind not in self.settings["resources"]:
            return {}
        mapped = {
            key: value for key, value in self.nodes[instance].items() if key in self.settings["fromLabels"]
        }
        wanted, labels = self.settings["tags"] | mapped, self.nodes[instance]
        for rule in self.settings["rules"]:
            if rule is FALLBACK:
                wanted["c"] = labels.get("a") or labels.get("b") or "ours-2"
            elif rule is SELECTED and labels.get("d") == "ours-1" and kind == "instance":
                wanted["c"] = "ours-1"
        if SWAPPED in self.settings["rules"] and "a" in labels:
            wanted["d"] = {"ours-1": "ours-2", "ours-2": "ours-1"}[labels["a"]]
        return wanted

    def is_default(self, instance, kind, key):
        labels, rules = self.nodes[instance], self.settings["rules"]
        is_mapped = key in self.settings["fromLabels"]
        is_default = not (is_mapped and key in labels) and (
            is_mapped or any(key in rule["tags"] for rule in rules)
        )
        for rule in rules if key == "c" else ():
            if rule is FALLBACK:
                is_default = not (labels.get("a") or labels.get("b"))
            elif rule is SELECTED and labels.get("d") == "ours-1" and kind == "instance":
                is_default = False
        return is_default and not (key == "d" and SWAPPED in rules and "a" in labels)

    def wanted_by_claim(self, claim):
        wanted = {}
        for rule in self.volume_rules if claim in self.claims else ():
            labels = self.claims[claim] if rule is OF_CLAIM else self.namespace_labels
            wanted |= {key: labels["a"] for key in rule["tags"] if "a" in labels}
        return wanted

    def bind_or_unbind(self):
        claim = self.random.choice(list(self.volumes))
        if claim not in self.claims:
            self.claims[claim] = {}
            self.storage.provision(claim, self.volumes[claim])
        elif self.random.random() < 0.3:
            del self.claims[claim]
            self.storage.delete_claim(claim)
            self.storage.delete_volume(f"pvc-{claim.replace('/', '-')}")

    def edit_storage_label(self):
        claim, value = self.random.choice([None, *self.claims]), self.random.choice([*CLAIMED_VALUES, None])
        labels = self.claims[claim] if claim else self.namespace_labels
        labels.clear()
        labels.update({"a": value} if value else {})
        if claim:
            self.storage.label_claim(claim, {"a": value})
        else:
            self.storage.set_namespace("shop", {"a": value})

    def join_or_delete(self):
        instance = self.random.choice(self.instances)
        if instance not in self.nodes:
            self.nodes[instance] = {key: self.random.choice(OUR_VALUES) for key in self.some(KEYS)}
            self.fleet.join(instance, labels=self.nodes[instance])
        elif self.random.random() < 0.6:
            del self.nodes[instance]
            self.fleet.cluster.delete_node(instance)

    def edit_label(self):
        if self.nodes:
            instance = self.random.choice(list(self.nodes))
            edit = {self.random.choice(KEYS): self.random.choice([*OUR_VALUES, None])}
            self.nodes[instance] = {
                key: value for key, value in (self.nodes[instance] | edit).items() if value
            }
            self.fleet.label(instance, **edit)

    def edit_config(self):
        self.settings, self.volume_rules = self.new_settings(), self.new_volume_rules()
        self.leader.sync()  # or the new config would meet old labels, which the oracle does not follow
        self.leader.reload(self.config())

    def edit_tag_from_outside(self):
        resource = self.random.choice([*(each for _, each, _ in self.resources()), *self.volumes.values()])
        key = self.random.choice([*KEYS, *CLAIMED_KEYS, "Name", "Owner"])
        if self.random.random() < 0.3:
            self.outside[resource].pop(key, None)
            self.ec2.remove_tags(resource, key)
        else:
            self.outside[resource][key] = "theirs"
            self.ec2.set_tags(resource, {key: "theirs"})

    def break_ec2(self):
        code = self.random.choice(ERRORS)
        landed = code == "InternalError" and self.random.random() < 0.5
        self.ec2.faults.fail(
            self.random.choice(ACTIONS), code, times=self.random.randint(1, 4), after_write=landed
        )

    def deny_removals(self):
        """Too rare among the other errors, and the one case in which a marker must keep unwanted keys."""
        self.ec2.faults.fail("DeleteTags", "UnauthorizedOperation", times=10)

    def plan_a_crash(self):
        self.last_write = len(self.ec2.writes()) + self.random.randint(0, 3)

    def work(self):
        self.leader.run_for(self.random.choice([0, 1, 40]), step=40)

    def audit(self):
        self.leader.audit()

    def step(self):
        moves = [self.join_or_delete, self.edit_label, self.edit_config, self.edit_tag_from_outside]
        moves += [self.break_ec2, self.deny_removals, self.plan_a_crash, self.work, self.audit]
        moves += [self.bind_or_unbind, self.edit_storage_label]
        try:
            self.random.choices(moves, weights=[3, 3, 2, 3, 2, 0.5, 1.5, 5, 1, 2, 3])[0]()
        except Crash:
            self.crashes += 1
            self.restart()
        for instance, resource, kind in self.resources():
            self.ever_wanted[resource].update(self.wanted(instance, kind))
        for claim, volume in self.volumes.items():
            self.ever_wanted[volume].update(self.wanted_by_claim(claim))

    def quieten_and_check(self):
        self.last_write = None
        self.ec2.faults.clear()
        assert self.leader.run_for(GRACE, step=GRACE).audit()
        self.leader.run_for(GRACE, step=GRACE)
        for instance, resource, kind in self.resources():
            tags, wanted = self.fleet.tags(resource), self.wanted(instance, kind)
            theirs = {
                key for key in wanted if tags.get(key) == "theirs" and self.is_default(instance, kind, key)
            }
            assert {key: value for key, value in wanted.items() if key not in theirs}.items() <= tags.items()
            if instance in self.nodes or self.untags:
                assert [key for key in tags if key not in wanted and tags[key] in OUR_VALUES] == []
                assert wanted or self.leader.marker_key not in self.ec2.tags(resource), "a marker is left"
            for key in {*tags, *self.outside[resource]} - self.ever_wanted[resource]:
                assert tags.get(key) == self.outside[resource].get(key)
        for claim, volume in self.volumes.items():
            tags, wanted = self.fleet.tags(volume), self.wanted_by_claim(claim)
            if claim in self.claims:
                assert {key: value for key, value in tags.items() if value in CLAIMED_VALUES} == wanted
                self.volumes_checked += bool(wanted)
            for key in {*tags, *self.outside[volume]} - self.ever_wanted[volume]:
                assert tags.get(key) == self.outside[volume].get(key)
        writes = len(self.ec2.writes())
        assert self.leader.audit()
        assert len(self.ec2.writes()) == writes


@pytest.mark.parametrize("seed", range(6))
def test_once_quiet_ec2_holds_what_is_wanted_and_nothing_else_has_changed(seed, rig, fleet, storage):
    history = History(seed, rig, fleet, storage)
    for step in range(1, STEPS + 1):
        history.step()
        if step % 30 == 0:
            history.quieten_and_check()
    assert history.crashes
    assert history.volumes_checked
