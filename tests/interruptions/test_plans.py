"""The pure plans, as tables."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from cloudctl.config.schema import Config
from cloudctl.controllers.interruptions.burst import CordonBurst
from cloudctl.controllers.interruptions.intake.inbox import PendingNotice
from cloudctl.controllers.interruptions.intake.plan import IntakeFacts, plan_intake
from cloudctl.controllers.interruptions.membership import Membership
from cloudctl.controllers.interruptions.notice import Hook, Notice
from cloudctl.controllers.interruptions.plan import InterruptedNodeFacts, may_live_on, plan_node
from cloudctl.controllers.interruptions.record import InterruptionRecord, RecordedNotice
from cloudctl.controllers.interruptions.settings import InterruptionsConfig
from cloudctl.drain.progress import DrainProgress, Refusal
from cloudctl.drain.steps import next_step
from cloudctl.model.instance import Instance, Missing
from cloudctl.model.node import Node
from cloudctl.model.pod import Pod
from cloudctl.runtime.snapshot import scope_of
from tests.interruptions.support import RECORD
from tests.support.clock import FakeClock

T = 1_800_000_000.0
ID = "i-0123456789abcdef0"
HOOK = Hook("workers", "drain")
NODE = Node(
    "node", "uid", provider_id=ID, created=T - 9000, ready="True", ready_changed=T - 9000, unschedulable=True
)
SPOT, SCALE_IN = RecordedNotice("spot", T, T + 120), RecordedNotice("scale_in", T, T + 900, HOOK)
REBALANCE = RecordedNotice("rebalance", T - 890, T + 10)
SETTINGS = InterruptionsConfig.model_validate({"rebalance": "drain", "deleteAtDeadline": True})

INTAKES = {
    "a first warning": ([], Notice("spot", ID, T, T + 120), 1, "accepted", [SPOT]),
    "a late scale-in gets its whole time": (
        [],
        Notice("scale_in", ID, T, hook=HOOK),
        1000,
        "accepted",
        [SCALE_IN._replace(deadline=T + 1900)],
    ),
    "a duplicate does not prolong it": (
        [SCALE_IN],
        Notice("scale_in", ID, T + 1, hook=HOOK),
        60,
        "duplicate",
        None,
    ),
    "a duplicate does not revive its hook": (
        [SCALE_IN._replace(hook_ended=True)],
        Notice("scale_in", ID, T, hook=HOOK),
        60,
        "duplicate",
        None,
    ),
    "an earlier deadline of the same kind wins": (
        [SPOT],
        Notice("spot", ID, T - 30, T + 90),
        1,
        "accepted",
        [RecordedNotice("spot", T - 30, T + 90)],
    ),
    "a new warning after the last one's deadline replaces it": (
        [SPOT],
        Notice("spot", ID, T + 500, T + 620),
        500,
        "accepted",
        [RecordedNotice("spot", T + 500, T + 620)],
    ),
    "a time in the future is not believed": (
        [],
        Notice("spot", ID, T + 1e9, T + 1e9),
        0,
        "accepted",
        [RecordedNotice("spot", T, T + 3600)],
    ),
    "just within ten minutes of its deadline": ([], Notice("spot", ID, T, T + 120), 719, "accepted", [SPOT]),
    "ten minutes past its deadline": ([], Notice("spot", ID, T, T + 120), 720, "expired", None),
    "a ninth hook does not fit": (
        [SCALE_IN._replace(hook=Hook("workers", str(n))) for n in range(8)],
        Notice("scale_in", ID, T, hook=HOOK),
        0,
        "invalid",
        None,
    ),
    "hooks cannot crowd out a Spot warning": (
        [SCALE_IN._replace(hook=Hook("workers", str(n))) for n in range(8)],
        Notice("spot", ID, T, T + 120),
        0,
        "accepted",
        [*(SCALE_IN._replace(hook=Hook("workers", str(n))) for n in range(8)), SPOT],
    ),
}


@pytest.mark.parametrize(("before", "notice", "elapsed", "fate", "after"), INTAKES.values(), ids=INTAKES)
def test_intake(before, notice, elapsed, fate, after):
    node = replace(
        NODE, annotations={RECORD: InterruptionRecord(ID, T, tuple(before)).dumps()} if before else {}
    )
    facts = IntakeFacts([PendingNotice(notice, None, T)], [node], Membership("leaving"))
    plan = plan_intake(ID, facts, 1, scope_of(Config(), "us-east-1"), SETTINGS, T + elapsed)
    assert plan.fates == (fate,)
    assert [list(each.record.entries) for each in plan.cordons] == ([after] if after else [])


WEB, SLOW = Pod("ns", "web", "1", is_safe_to_evict=True), Pod("ns", "slow", "2", grace_period=300)
DNS = Pod("ns", "dns", "3", is_critical=True)
TOLERANT = Pod("ns", "tolerant", "4", tolerates_cordon=True)
BUDGET = Refusal("the disruption budget web does not allow it", by_budget=True)
WEBHOOK = Refusal("a webhook denies it")
DRAINS = {
    "ordinary pods go first": ([SPOT], [WEB, DNS], {}, 1, {WEB}, set()),
    "a critical pod waits while there is time": ([SPOT], [WEB, DNS], {"1": BUDGET}, 79, {WEB}, set()),
    "and goes at its last chance, when the held pod is deleted": (
        [SPOT],
        [WEB, DNS],
        {"1": BUDGET},
        80,
        {DNS},
        {WEB},
    ),
    "a pod is evicted before it is ever deleted": ([SPOT], [SLOW], {}, 1, {SLOW}, set()),
    "a long grace period starts after one refusal": ([SPOT], [SLOW], {"2": BUDGET}, 2, set(), {SLOW}),
    "only a budget is passed": ([SPOT], [WEB], {"1": WEBHOOK}, 100, {WEB}, set()),
    "a recommendation deletes nothing": ([REBALANCE], [WEB], {"1": BUDGET}, 20, {WEB}, set()),
    "nor does it hasten a warning": ([REBALANCE, SPOT], [WEB], {"1": BUDGET}, 20, {WEB}, set()),
    "the earliest deadline counts": ([SCALE_IN, SPOT], [WEB], {"1": BUDGET}, 80, set(), {WEB}),
    "a pod that tolerates the cordon, and came before the warning": (
        [RecordedNotice("rebalance", T, T + 900), RecordedNotice("spot", T + 60, T + 180)],
        [TOLERANT],
        {},
        61,
        {TOLERANT},
        set(),
    ),
    "nothing once all is long past": ([SPOT], [WEB], {}, 720, set(), set()),
}


@pytest.mark.parametrize(
    ("entries", "pods", "refusals", "elapsed", "evict", "delete"), DRAINS.values(), ids=DRAINS
)
def test_drain(entries, pods, refusals, elapsed, evict, delete):
    progress = DrainProgress(tuple(pods), refusals=refusals)
    facts = InterruptedNodeFacts(NODE, InterruptionRecord(ID, T, tuple(entries)), progress)
    policy = plan_node(facts, SETTINGS, T + elapsed, is_paused=False).policy
    step = policy and next_step(NODE, progress, policy, T + elapsed)
    assert set(step.evict if step else ()) == evict
    assert set(step.delete if step else ()) == delete


@pytest.mark.parametrize(
    ("is_under_way", "drains"),
    [
        pytest.param(False, False, id="a late drain waits"),
        pytest.param(True, True, id="one that is under way goes on"),
    ],
)
def test_past_the_deadline_with_no_answer_from_ec2_yet(is_under_way, drains):
    facts = InterruptedNodeFacts(NODE, InterruptionRecord(ID, T, (SPOT,)), is_under_way=is_under_way)
    assert bool(plan_node(facts, SETTINGS, T + 200, is_paused=False).policy) == drains


RUNNING = Instance(ID, "running", launched=T - 9100)
RELEASES = {
    "running, before the ten minutes": ([SPOT], RUNNING, 719, False),
    "running, after them": ([SPOT], RUNNING, 720, True),
    "running, while a later notice stands": ([SPOT, SCALE_IN], RUNNING, 720, False),
    "started since the notice": ([SPOT], replace(RUNNING, launched=T + 200), 260, True),
    "started before the notice": ([SPOT], replace(RUNNING, launched=T - 60), 260, False),
    "still starting": ([SPOT], Instance(ID, "pending", launched=T + 200), 260, False),
    "stopped": ([SPOT], replace(RUNNING, state="stopped"), 9000, False),
    "not found": ([SPOT], Missing(), 9000, False),
}


@pytest.mark.parametrize(("entries", "answer", "elapsed", "release"), RELEASES.values(), ids=RELEASES)
def test_release(entries, answer, elapsed, release):
    facts = InterruptedNodeFacts(NODE, InterruptionRecord(ID, T, tuple(entries)), answer=answer)
    assert plan_node(facts, SETTINGS, T + elapsed, is_paused=False).release == release


ASKING = {
    "before the deadline": (NODE, 119, False),
    "while a Node may just not have noticed its end": (NODE, 179, False),
    "Ready well past the deadline": (NODE, 181, True),
    "not Ready, which lifecycle sees to": (replace(NODE, ready="Unknown"), 700, False),
    "not Ready ten minutes past it": (replace(NODE, ready="Unknown"), 720, True),
    "Ready again": (replace(NODE, ready_changed=T + 100), 101, True),
}


@pytest.mark.parametrize(("node", "elapsed", "asks"), ASKING.values(), ids=ASKING)
def test_when_ec2_is_asked(node, elapsed, asks):
    assert may_live_on(node, InterruptionRecord(ID, T, (SPOT,)), T + elapsed) == asks


@pytest.mark.parametrize(
    ("under_way", "waited"),
    [
        pytest.param(False, 0.25, id="after the last cordon"),
        pytest.param(True, 10, id="for a slow one, up to a limit"),
    ],
)
def test_how_long_a_drain_waits_for_cordons(under_way, waited):
    clock = FakeClock()
    burst = CordonBurst(clock)
    with burst.cordoning() if under_way else nullcontext():
        with burst.cordoning():
            pass
        burst.wait()
    assert clock.monotonic() == waited
