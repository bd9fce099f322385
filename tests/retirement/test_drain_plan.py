"""The drain's pure rules, as tables."""

from dataclasses import replace

import pytest

from cloudctl.drain.plan import Drain, DrainMemory, EvictionRefusal, next_step
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod

NOW = 1_800_000_000.0
STARTED = NOW - 100


def pod(name, **fields):
    return Pod("ns", name, uid=name, **{"created": STARTED - 1} | fields)


WEB, DNS = pod("web"), pod("dns", is_critical=True)
STOPPING = pod("web", gone_by=NOW + 30)
EARLY, LATE = pod("early", tolerates_cordon=True), pod("late", tolerates_cordon=True, created=STARTED + 1)
DAEMON = pod("daemon", belongs_to_node=True, claims=("ns/logs",))


def volumes(attached, in_use="", emptied_ago=0):
    return {
        "volumes_attached": tuple(f"csi^{each}" for each in attached),
        "volumes_in_use": tuple(f"csi^{each}" for each in in_use),
        "emptied_at": NOW - emptied_ago,
    }


# The pods, what else is known, and then the pods to evict and what the drain waits for.
CASES = {
    "empty": ([], {}, "", ""),
    "a pod": ([WEB], {}, "web", "pod ns/web"),
    "a pod that is stopping": ([STOPPING], {}, "", "pod ns/web"),
    "many pods": ([pod(each) for each in "edcba"], {}, "a b c d e", "pod ns/a, ns/b, ns/c and 2 more"),
    "a refused pod is named first": (
        [pod("a"), WEB],
        {"refusals": {"web": EvictionRefusal("no")}},
        "a web",
        "pod ns/web, ns/a (ns/web: no)",
    ),
    "tolerates, was there": ([EARLY], {}, "early", "pod ns/early"),
    "tolerates, came later": ([LATE], {}, "", ""),
    "tolerates, came within the same second": ([EARLY], {"pods_at_start": frozenset("x")}, "", ""),
    "does not tolerate, came later": (
        [pod("web", created=NOW)],
        {"pods_at_start": frozenset()},
        "web",
        "pod ns/web",
    ),
    "critical, after the rest": ([DNS, WEB], {}, "web", "pod ns/web"),
    "critical, while the rest stop": ([DNS, STOPPING], {}, "", "pod ns/web"),
    "critical, alone": ([DNS, DAEMON], {}, "dns", "pod ns/dns"),
    "load balancers": ([WEB], {"delay": 101}, "", "the load balancers, until 2027-01-15T08:00:01Z"),
    "load balancers, no pod": ([], {"delay": 101}, "", "the load balancers, until 2027-01-15T08:00:01Z"),
    "load balancers, done": ([WEB], {"delay": 100}, "web", "pod ns/web"),
    "a volume": ([], volumes("a"), "", "volume a to detach"),
    "a volume, still mounted": ([], volumes("a", "a", 119), "", "volume a to detach"),
    "a volume at the timeout": ([], volumes("a", emptied_ago=120), "", ""),
    "a volume, the wait is off": ([], volumes("a") | {"timeout": 0}, "", ""),
    "a volume, kubelet dead": ([], volumes("a") | {"ready": "Unknown"}, "", ""),
    "a volume of a pod that stays": ([DAEMON], volumes("a", "a", 12), "", ""),
    "one that may not be reported unmounted yet": ([DAEMON], volumes("a", "a", 11), "", "volume a to detach"),
    "one that stays, and one unmounted": ([DAEMON], volumes("ab", "a", 60), "", "volume b to detach"),
    "more than stay": ([DAEMON], volumes("ab", "ab", 60), "", "volume a, b to detach"),
    "a finished pod keeps none": (
        [replace(DAEMON, finished=True)],
        volumes("a", "a", 60),
        "",
        "volume a to detach",
    ),
}


def step_for(pods, facts):
    def fields_of(kind):
        return {key: value for key, value in facts.items() if key in kind.__dataclass_fields__}

    node = replace(Node("a", "uid", ready="True"), **fields_of(Node))
    memory = DrainMemory(**fields_of(DrainMemory))
    return next_step(
        node, pods, Drain(STARTED, facts.get("delay", 0), facts.get("timeout", 120), memory), NOW
    )


@pytest.mark.parametrize(("pods", "facts", "evict", "waits_for"), CASES.values(), ids=CASES)
def test_next_step(pods, facts, evict, waits_for):
    step = step_for(pods, facts)
    assert ([each.name for each in step.evict], step.waits_for) == (evict.split(), waits_for)


def test_a_timed_wait_says_when_it_ends():
    assert step_for([WEB], {"delay": 103}).look_again_in == 3
    assert step_for([], volumes("a", emptied_ago=118)).look_again_in == 2


def test_a_pod_that_arrives_starts_the_wait_for_volumes_afresh():
    assert step_for([WEB], volumes("a", emptied_ago=100)).memory.emptied_at is None
