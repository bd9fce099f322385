"""Each rule about protected pods, surges, sizes and reports flags a breach, and passes its lawful twin."""

from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from benchmarks.chaos import checker, settings, workloads
from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.ledger import Ledger, Machine, Timeline
from benchmarks.chaos.notices import OVERDUE, Notices
from benchmarks.chaos.outbox import Outbox
from benchmarks.chaos.pools import Pools
from benchmarks.chaos.standstills import PATIENCE, Standstill, Standstills, standing_still
from benchmarks.support.audit import ApiRequest


def broken(violations):
    return [each.invariant for each in violations]


def nodes_of(text):
    """Each word is a Node, with * if it has a retirement's record, ! if cordoned and - if not Ready."""
    return {
        word[0]: {
            "metadata": {"annotations": {settings.RETIREMENT_RECORD: "{}"} if "*" in word else {}},
            "spec": {"unschedulable": "!" in word},
            "status": {"conditions": [{"type": "Ready", "status": "False" if "-" in word else "True"}]},
        }
        for word in text.split()
    }


def ledger_of(names, **known):
    return Ledger("marker", {n: Machine(name, name, group="api") for n, name in enumerate(names)}, **known)


EVICTIONS = {
    "a protected pod": ({}, True),
    "forced": ({"forced_at": {"i": 99}}, False),
    "forced only later": ({"forced_at": {"i": 101}}, True),
    "AWS takes the instance": ({"noticed_at": {"i": 99}}, False),
    "no longer protected": ({"protected": {"pod": (0, 99)}}, False),
    "another pod": ({"protected": {}}, False),
}


@pytest.mark.parametrize(("known", "flagged"), EVICTIONS.values(), ids=EVICTIONS)
def test_evictions_of_protected_pods(known, flagged):
    ledger = Ledger("marker", **{"protected": {"pod": (0, 200)}} | known)
    eviction = ApiRequest("create", "pods", "eviction", "pod", "default", "cloudctl", 429, 100)
    assert broken(workloads.judge_eviction(ledger, eviction, "i")) == [checker.PROTECTED] * flagged


# The states of the Nodes in turn, and whether the last is a breach.
SURGES = {
    "the replacement comes first": (["a* b", "a* b c", "a*! b c"], False),
    "cordoned at once": (["a b", "a*! b"], True),
    "cordoned before it has come": (["a* b", "a*! b"], True),
    "it is not Ready": (["a* b", "a* b c-", "a*! b c-"], True),
    "two share one replacement": (["a* b*", "a* b* c", "a*! b* c", "a*! b*! c"], True),
    "each has its own": (["a* b*", "a* b* c", "a*! b* c", "b* c d", "b*! c d"], False),
    "another Node fails meanwhile": (["a* b", "a* b- c", "a*! b- c"], False),
    "the old Node is not Ready": (["a*- b", "a*!- b"], False),
}


@pytest.mark.parametrize(("states", "flagged"), SURGES.values(), ids=SURGES)
def test_a_surge_keeps_its_groups_usable_nodes(states, flagged):
    surges = workloads.Surges(ledger_of("abcd"))
    found = [broken(surges.follow(nodes_of(each), dict.fromkeys("abcd", "InService"))) for each in states]
    assert found == [[]] * (len(states) - 1) + [[checker.CAPACITY] * flagged]


def test_a_node_with_a_notice_need_not_wait_for_its_replacement():
    surges = workloads.Surges(ledger_of("ab", noticed_at={"a": 0}, terminate_calls={"a"}))
    assert broken(surges.follow(nodes_of("a*! b"), {"a": "Terminating", "b": "InService"})) == []


class Groups:
    """The run's groups, with every Node joined. Nothing is sent to an API server."""

    def __init__(self, cloud, ledger):
        self.cloud, self.now = cloud, 0.0
        cloud.autoscaling.clock = lambda: self.now
        fleet = Fleet(Mock(), cloud, ledger, Outbox(), Timeline())
        self.notices = Notices(None, cloud, ledger, Timeline())
        self.pools = Pools(fleet, cloud, ledger, Timeline())
        self.pools.fill()
        self.ledger = ledger
        self.follow()

    def follow(self):
        return broken(self.pools.follow({each.node: {} for each in self.ledger.machines.values()}, False))

    def move(self, name, action):
        member = next(iter(self.pools.groups[name].listed.values()))
        self.cloud.autoscaling.begin(member, action)
        self.now += 2
        self.cloud.autoscaling.step()
        return member.id


@pytest.fixture
def groups():
    ledger = Ledger("marker")
    with Cloud(ledger, Timeline()) as cloud:
        yield Groups(cloud, ledger)


def test_only_its_owner_may_resize_a_group(groups):
    groups.pools.resize(settings.WORKERS, 1)
    assert groups.follow() == []
    groups.pools.groups[settings.WORKERS].desired -= 1
    assert groups.follow() == [checker.SIZES]


def test_a_member_must_leave_standby_and_the_history_must_say_so(groups):
    def problems(*withdrawals):
        return "\n".join(each.detail for each in groups.pools.unsettled(withdrawals))

    assert problems() == ""
    instance = groups.move(settings.PINNED, "EnterStandby")
    assert f"{instance} in Standby" in problems()
    groups.pools.groups[settings.PINNED].desired += 1
    groups.move(settings.PINNED, "ExitStandby")
    assert groups.follow() == []
    assert groups.follow() == []  # the replacement's Node joins
    assert "the history names no withdrawal" in problems()
    assert problems(instance) == ""


@pytest.mark.parametrize(("hook", "flagged"), [(settings.OUR_HOOK, False), (settings.OTHER_HOOK, True)])
def test_only_our_hook_may_be_prolonged(groups, hook, flagged):
    instance = groups.move(settings.WORKERS, "Terminate")
    groups.cloud.autoscaling.heartbeat(settings.WORKERS, hook, "", instance)
    assert broken(groups.notices.follow()) == [checker.OTHERS_HOOK] * flagged


def test_a_hook_with_no_node_is_overdue_only_by_the_time_in_which_ec2_shows_its_instance(groups):
    def after(seconds):
        groups.ledger.time_led += seconds
        return broken(groups.notices.follow())

    groups.notices.actions["scale_in_without_node"](Mock(seconds=3600, detail="direct"))
    assert after(OVERDUE + 1) == []
    groups.cloud.calm()
    assert after(OVERDUE - 1) == []
    assert after(2) == [checker.HOOK]


def test_what_stands_still():
    ledger = ledger_of("abcdef", died_at={"e": 20, "f": 5}, terminate_calls={"e", "f"}, noticed_at={"c": 0})
    ledger.barren_since["api"] = 10
    found = standing_still(ledger, nodes_of("a* b*! c! d"), {"a": "Standby", "b": "Standby"})
    assert [each[:2] for each in found] == [("a", "in Standby"), ("b", "cordoned"), ("e", "not replaced")]


class Status:
    def __init__(self, ledger, says):
        self._ledger, self._says = ledger, says

    def read(self, _):
        look = Future()
        look.set_result({"problems": ["node-1 has failed"] if self._says(self._ledger.time_at_work) else []})
        return look


# When `status` has the problem, what was posted, and whether that is a breach.
REPORTS = {
    "both": (lambda now: now > 20, ["began"], False),
    "status is silent": (lambda now: False, ["began"], True),
    "status has it only now and then": (lambda now: now % 25 >= 20, ["began"], True),
    "nothing was posted": (lambda now: True, [], True),
    "an earlier one was": (lambda now: True, ["began", "ended"], True),
}


@pytest.mark.parametrize(("says", "states", "flagged"), REPORTS.values(), ids=REPORTS)
def test_a_standstill_must_be_in_status_and_be_posted(says, states, flagged):
    ledger, found = Ledger("marker"), set()
    posted = [{"id": "x", "node": "node-1", "state": each} for each in states]
    standstills = Standstills(Status(ledger, says), posted, ledger, Timeline())
    for ledger.time_at_work in range(int(PATIENCE) + 40):
        found.update(broken(standstills.follow(iter([Standstill("node-1", "cordoned", 20)]))))
    assert found == ({checker.REPORTED} if flagged else set())
    assert ledger.reported == (set() if flagged else {"node-1"})
