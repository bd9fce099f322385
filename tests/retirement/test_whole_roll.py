"""A roll of 30 Nodes, under the real scheduler and workload controllers, in a group that replaces them."""
# ruff: noqa: F811

import pytest

from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.retirement.fleet import config
from tests.retirement.rolls import awaited, status
from tests.support.reacting import reacting  # noqa: F401

SIZE, WAVE = 30, 6
REPLICAS, BUDGET = 12, 9


@pytest.fixture
def roll(reacting, rig):
    group = reacting.add_group(SIZE, labels={"image": "old"})
    reacting.add_deployment("web", REPLICAS)
    reacting.add_budget("web", min_available=BUDGET)
    return Roll(reacting, group, rig(config(maxConcurrent="20%", waitForReplacement=True, drainTimeout="2h")))


class Roll:
    def __init__(self, reacting, group, leader):
        self.reacting, self.group, self.leader = reacting, group, leader
        self.old = {each.instance for each in group.members}
        self.ready_pods = reacting.record_ready("web")
        group.labels = {"image": "new"}

    @property
    def ended(self):
        calls = (call for call in self.reacting.ec2.calls if call.action == "TerminateInstances")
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


def test_a_bad_image_stops_the_roll_after_the_first_wave_and_status_says_why(roll, cloudctl):
    roll.group.publish_image("v2", "never-ready")
    assert cloudctl("retire", "-l", "image=old", "--yes").status == 0
    roll.run_until(lambda: roll.images() == ["new"] * WAVE + ["old"] * (SIZE - WAVE), "the first wave")
    retiring, problems = status(roll.leader.run_for(1200, step=300), cloudctl)
    assert len(roll.ended) == WAVE
    assert not any(node["spec"].get("unschedulable") for node in roll.reacting.cluster.nodes())
    assert min(roll.ready_pods) >= BUDGET
    assert sum("has joined, but is not Ready" in reason for reason in retiring.values()) == WAVE
    assert "cloudctl retire --continue" in problems
    assert "has joined, but is not Ready" in cloudctl("status").words
