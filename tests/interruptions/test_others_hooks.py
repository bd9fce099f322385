"""Hooks that are not in `interruptions.hooks`."""

import pytest

from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from tests.interruptions.support import QUIET, calls
from tests.retirement.fleet import CLUSTER_TAG

EKS = "Terminate-LC-Hook"
HOOK_CALLS = ("RecordLifecycleActionHeartbeat", "CompleteLifecycleAction")


@pytest.mark.parametrize(("name", "is_named"), [("ship-logs", True), (EKS, False)])
def test_the_node_drains_and_the_hook_is_left(world, node, ec2, name, is_named):
    ec2.autoscaling.put_hook("workers", "drain")
    world.lead(QUIET)
    hook = world.scale_in(node.instance, name=name)
    world.run_for(2)
    assert world.evicted() == {"web"}
    world.stop_evicted_pods()
    world.run_for(60, step=10)
    assert hook.result is None
    assert calls(ec2, *HOOK_CALLS) == []
    assert node.cordoned
    assert "drained" in world.interrupted()[node.name]
    assert (name in world.interrupted()[node.name]) == is_named
    assert world.problems() == []


@pytest.mark.parametrize(("name", "is_named"), [("ship-logs", True), (EKS, False)])
def test_it_is_left_with_no_node_too(world, ec2, name, is_named):
    (instance,) = ec2.launch(tags={CLUSTER_TAG: "owned"})
    ec2.autoscaling.put_hook("workers", "drain")
    world.lead(QUIET)
    world.scale_in(instance, name=name)
    world.run_for(6, step=2)
    assert calls(ec2, *HOOK_CALLS) == []
    assert world.queue.bodies() == []
    assert (name in world.interrupted().get(instance, "")) == is_named
    assert world.problems() == []
    world.run_for(1800, step=1800)
    assert world.interrupted() == {}


def test_another_clusters_hook_is_not_named(world, ec2):
    (instance,) = ec2.launch(tags={"kubernetes.io/cluster/other": "owned"})
    world.lead(QUIET)
    world.scale_in(instance, name="ship-logs")
    world.run_for(6, step=2)
    assert world.interrupted() == {}
    assert world.problems() == []


def test_ours_is_completed_beside_it(world, ec2):
    node = world.add()
    world.lead(QUIET)
    theirs, ours = (world.scale_in(node.instance, name=name) for name in ("ship-logs", "drain"))
    world.run_for(4)
    assert ours.result == "CONTINUE"
    assert theirs.result is None
    assert theirs.heartbeats == 0


def test_a_group_with_no_hook_of_ours_is_a_problem_until_the_config_names_it(world):
    node = world.add()
    world.lead(QUIET)
    hook = world.scale_in(node.instance, name="workers-NTHLifecycleHook")
    world.run_for(6, step=2)
    (problem,) = world.problems()
    assert "hook workers-NTHLifecycleHook of workers is left" in problem
    assert "interruptions.hooks" in problem
    world.lead(QUIET, hooks=["*-NTHLifecycleHook"])
    world.run_for(4)
    assert hook.result == "CONTINUE"
    assert world.problems() == []


def test_a_managed_group_needs_no_hook_of_ours(world, node, ec2):
    ec2.autoscaling.put_hook("workers", EKS)
    world.lead(QUIET)
    world.scale_in(node.instance, name="ship-logs")
    world.run_for(6, step=2)
    assert "ship-logs" in world.interrupted()[node.name]
    assert world.problems() == []


NAMES = {
    "the default": (None, "drain", True),
    "a longer name": (None, "drain-logs", False),
    "another case": (None, "Drain", False),
    "a wildcard": (["*-NTH*"], "a.b-NTHLifecycleHook", True),
    "every hook": (["*"], EKS, True),
    "none": ([], "drain", False),
}


@pytest.mark.parametrize(("hooks", "name", "is_ours"), NAMES.values(), ids=NAMES)
def test_which_hooks_are_ours(hooks, name, is_ours):
    assert InterruptionsConfig.model_validate({"hooks": hooks}).owns_hook(name) == is_ours
