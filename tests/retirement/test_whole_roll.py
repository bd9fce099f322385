"""Whole rolls, under the real scheduler and workload controllers, in a group that replaces them."""
# ruff: noqa: F811

import pytest

from cloudctl.sandbox.objects import ready_status
from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import config
from tests.retirement.rolls import awaited, status
from tests.support.reacting import reacting  # noqa: F401

SIZE = 30
REPLICAS, BUDGET = 12, 9
TERMINATE = "TerminateInstanceInAutoScalingGroup"


@pytest.fixture
def roll(reacting, rig):
    group = reacting.add_group(SIZE, labels={"image": "old"})
    reacting.add_deployment("web", REPLICAS)
    reacting.add_budget("web", min_available=BUDGET)
    return Roll(reacting, group, rig(config(maxConcurrent="20%", drainTimeout="2h", surge=False)))


class Roll:
    def __init__(self, reacting, group, leader):
        self.reacting, self.group, self.leader = reacting, group, leader
        self.old = {each.instance for each in group.members}
        self.ready_pods = reacting.record_ready("web")
        group.labels = {"image": "new"}

    @property
    def ended(self):
        calls = (call for call in self.reacting.ec2.calls if call.action == TERMINATE)
        return [instance for call in calls for instance in call.resource_ids]

    def images(self):
        return sorted(node["metadata"]["labels"]["image"] for node in self.reacting.cluster.nodes())

    def run_until(self, condition, what):
        def stepped():
            self.leader.clock.advance(5)
            self.leader.sync()
            self.leader.work()
            return condition()

        self.reacting.wait_for(stepped, what, timeout=80)


def test_a_roll_finishes_and_never_goes_below_the_budget(roll, cloudctl):
    assert cloudctl("retire", "-l", "image=old", "--yes").status == 0
    roll.run_until(lambda: roll.images() == ["new"] * SIZE and not awaited(roll.leader), "the roll's end")
    assert sorted(roll.ended) == sorted(roll.old)
    assert BUDGET <= min(roll.ready_pods) < REPLICAS
    roll.reacting.wait_for(lambda: roll.reacting.ready("web") == REPLICAS, "every pod")
    assert status(roll.leader.run_for(15, step=15), cloudctl)[0] == {}


def test_without_surge_a_bad_image_costs_one_node_and_status_says_why(roll, cloudctl):
    roll.group.publish_image("v2", "never-ready")
    assert cloudctl("retire", "-l", "image=old", "--yes").status == 0
    roll.run_until(lambda: roll.images() == ["new"] + ["old"] * (SIZE - 1), "the first replacement")
    retiring, problems = status(roll.leader.run_for(1200, step=300), cloudctl)
    assert len(roll.ended) == 1
    assert not any(node["spec"].get("unschedulable") for node in roll.reacting.cluster.nodes())
    assert min(roll.ready_pods) >= BUDGET
    assert sum("has joined, but is not Ready" in reason for reason in retiring.values()) == 1
    assert "cloudctl retire --continue" in problems
    assert "has joined, but is not Ready" in cloudctl("status").words


class FullPool:
    """17 pods fill six Nodes to 85%, and their budget lets one go at a time."""

    def __init__(self, pool):
        self.pool, self.stepped = pool, pool.stepped
        self.stepped.add_deployment("web", 17, cpu="600m")
        self.stepped.add_budget("web", max_unavailable=1)
        self.ready_pods, self.usable_nodes = self.stepped.record_ready("web"), []

    def run_until(self, condition, what):
        def stepped():
            # The real controllers keep their own pace, so the clock waits while a pod is on its way.
            self.pool.run_for(5 if self.stepped.ready("web") == 17 or self.is_stuck() else 0.2)
            nodes = self.stepped.cluster.nodes()
            usable = (
                ready_status(each) == "True" and not each["spec"].get("unschedulable") for each in nodes
            )
            self.usable_nodes.append(sum(usable))
            return condition()

        self.stepped.wait_for(stepped, what, timeout=220, interval=0.02)

    def is_stuck(self):
        states = (each["status"].get("containerStatuses", [{}])[0] for each in self.stepped.pods("web"))
        return any("waiting" in each.get("state", {}) for each in states)


@pytest.mark.parametrize("sizes", [{}, {"min_size": 6, "max_size": 6}], ids=["room to grow", "a fixed size"])
def test_a_full_pool_rolls_by_itself_after_a_template_change(pool_of, sizes):
    pool = pool_of(6, **sizes)
    full, before = FullPool(pool), (pool.group.min_size, pool.group.desired, pool.group.max_size)
    pool.lead(outdatedAfter="0s", replacementReadyFor=None).group.publish_image("v2")
    full.run_until(lambda: len(pool.calls(TERMINATE)) == 6 and not pool.awaited(), "the roll's end")
    assert [each.state for each in pool.old] == ["terminated"] * 6
    assert min(full.usable_nodes) == 6
    assert min(full.ready_pods) == 16
    assert (pool.group.min_size, pool.group.desired, pool.group.max_size) == before
    assert list(pool.group.states().values()) == ["InService"] * 6
    assert pool.problems() == ""


@pytest.mark.parametrize(("flaw", "lost"), [("never-joins", 0), ("pods-never-start", 1)])
def test_what_a_bad_image_costs_and_that_a_good_one_mends_it(pool_of, flaw, lost):
    pool = pool_of(3)
    stepped = pool.stepped
    # One pod for each Node, so a successor can go only to the new one. The other workload never ran.
    stepped.add_deployment("web", 3, cpu="1500m")
    stepped.add_deployment("broken", 1, cpu="3", wait=False)
    pool.lead(outdatedAfter="0s", replacementTimeout="3m", maxConcurrent=3).group.publish_image("bad", flaw)

    def run_until(condition, what):
        def advanced():
            stepped.wait_for(lambda: len(stepped.pods("web")) == 3, "a successor")
            return pool.run_for(10) and condition()

        stepped.wait_for(advanced, what, timeout=220, interval=0.02)

    run_until(pool.problems, "the roll to stall")
    pool.run_for(600, step=200)
    assert len(pool.calls(TERMINATE)) == lost
    assert stepped.ready("web") == 3 - lost
    assert ("not Ready: default/web-" in "".join(pool.notes().retiring.values())) == bool(lost)
    pool.group.publish_image("good")
    run_until(lambda: len(pool.calls(TERMINATE)) == 4 and not pool.awaited(), "the roll's end")
    assert stepped.ready("web") == 3
