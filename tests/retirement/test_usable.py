"""What makes a replacement usable, and which pods hold a roll back. As tables."""

from dataclasses import replace

import pytest

from cloudctl.controllers.retirement.successors import stuck_successors
from cloudctl.controllers.retirement.usable import flaw_of, ready_daemon_sets, repelling_taints
from cloudctl.controllers.retirement.waits import MovedWorkload, Wait
from cloudctl.model.node import Node, Taint
from cloudctl.model.pod import Pod, Workload

GPU = Taint("gpu", "NoSchedule")


def daemon(name, is_ready):
    return Pod("ns", f"{name}-x", workload=Workload("DaemonSet", name), is_ready=is_ready)


OLD = Node("old", "uid", taints=(GPU,))
EARLIER = Wait("old", "uid", "i-1", "pool", 0, 0)
WAIT = Wait(
    *("old", "uid", "i-1", "pool", 0, 0),
    taints=repelling_taints(OLD),
    daemon_sets=ready_daemon_sets([daemon("cni", True), daemon("broken", False)]),
)
# The new Node's fields, its pods, the wait, and a part of its flaw.
REPLACEMENTS = {
    "Ready": ({}, [], WAIT, ""),
    "not Ready": ({"ready": "False"}, [], WAIT, "is not Ready"),
    "cordoned": ({"unschedulable": True}, [], WAIT, "is cordoned"),
    "a taint that the old one had": ({"taints": (GPU,)}, [], WAIT, ""),
    "a taint that it lacked": (
        {"taints": (Taint("cni", "NoSchedule"),)},
        [],
        WAIT,
        "the taint cni:NoSchedule",
    ),
    "one that only prefers": ({"taints": (Taint("cni", "PreferNoSchedule"),)}, [], WAIT, ""),
    "pressure": ({"conditions": (("MemoryPressure", "True"),)}, [], WAIT, "MemoryPressure"),
    "no pressure": ({"conditions": (("MemoryPressure", "False"),)}, [], WAIT, ""),
    "no network": ({"conditions": (("NetworkUnavailable", "True"),)}, [], WAIT, "NetworkUnavailable"),
    "a daemon that ran on the old one": (
        {},
        [daemon("cni", False)],
        WAIT,
        "pod ns/cni-x, which is not Ready",
    ),
    "a daemon that did not": ({}, [daemon("cni", True), daemon("broken", False)], WAIT, ""),
    "its pods are unread": ({}, None, WAIT, "cannot be listed"),
    "an earlier release's wait, a taint": ({"taints": (GPU,)}, None, EARLIER, ""),
    "an earlier release's wait, a daemon": ({}, [daemon("cni", False)], EARLIER, ""),
    "an earlier release's wait, cordoned": ({"unschedulable": True}, None, EARLIER, "is cordoned"),
}


@pytest.mark.parametrize(("fields", "pods", "wait", "flaw"), REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_what_is_usable(fields, pods, wait, flaw):
    found = flaw_of(replace(Node("new", "new", ready="True"), **fields), wait, pods)
    assert flaw in found
    assert bool(found) == bool(flaw)


EARLY, LATE = Pod("ns", "early", created=1), Pod("ns", "late", created=2)
# How many pods of the workload were unready before, those that are now, and those that hold the roll.
SUCCESSORS = {
    "all run, or there is no successor": (0, [], []),
    "one does not start": (0, [LATE], [LATE]),
    "as broken as before": (1, [LATE], []),
    "more broken than before": (1, [LATE, EARLY], [LATE]),
}


@pytest.mark.parametrize(("before", "unready", "stuck"), SUCCESSORS.values(), ids=SUCCESSORS)
def test_which_successors_are_stuck(before, unready, stuck):
    found = {("ns", "web"): unready, ("ns", "another"): [EARLY]}
    assert stuck_successors([MovedWorkload("ns", "web", "", before)], found) == stuck
