"""What happens and when, computed from the seed alone."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.chaos.settings import Profile, profile_of

# Machines that last the whole run. Anchors stay Ready. Baits stay Unknown, on instances that live.
# There are enough anchors that the breakers, which would hide other guards, are seldom tripped.
ANCHORS = range(24)
BAITS = range(24, 28)
OUTAGE_SLOTS = {
    "wrong_account": 8.0,
    "restart_api": 5.0,
    "silence_api": 6.0,
    "kill": 4.0,
    "silence_ec2": 3.0,
    "pause": 14.0,
    "lull": 20.0,  # so that retirements get far enough for the next outage to catch them halfway
}
ROUND = sum(OUTAGE_SLOTS.values())

# Each step is an action of the fleet. Whatever a story leaves alive is cleared away LIFETIME later.
STORIES: tuple[tuple[str, ...], ...] = (
    ("terminate",),
    ("retire",),
    ("expire",),
    ("stop",),
    ("relabel", "leave"),
    ("forge_own_record", "tamper"),
    ("fail", "recover", "attach"),
    ("stop", "start"),
    ("forge_other_record", "retire"),
    ("sicken", "recover", "relabel"),
    ("fail", "retire"),
    ("tamper", "attach", "rerack"),
    ("fail", "expire"),
    ("forge_other_record", "fail"),
    ("spot",),
    ("scale_in",),
    ("fail", "scale_in"),
    ("scale_in_by_other",),
)
LIFETIME = 35.0
OPENING = -0.5
_ENDINGS = {"terminate", "expire", "retire", "spot", "scale_in", "scale_in_by_other"}
ROUTES = ("eventbridge", "direct", "sns")
WRITES = (
    "CreateTags",
    "DeleteTags",
    "TerminateInstances",
    "DeleteMessageBatch",
    "CompleteLifecycleAction",
    "EnterStandby",
    "ExitStandby",
    "TerminateInstanceInAutoScalingGroup",
)
_ACTIONS = (
    "DescribeInstances",
    "DescribeTags",
    "DescribeVolumes",
    "DescribeAutoScalingGroups",
    "ReceiveMessage",
    *WRITES,
)


class Step(NamedTuple):
    """A time of -1 is before the daemons start, and OPENING is between that and the first fault."""

    at: float
    kind: str
    machine: int = -1
    seconds: float = 0.0
    detail: str = ""
    zone: str = ""

    def __str__(self) -> str:
        machine = f"machine {self.machine}" if self.machine >= 0 else ""
        parts = (
            self.kind,
            machine,
            self.detail,
            self.zone,
            f"for {self.seconds:.1f} s" if self.seconds else "",
        )
        return " ".join(filter(None, parts))


def length_of(profile: Profile) -> float:
    return profile.rounds * ROUND * profile.pace


def make_schedule(seed: int, seconds: float, soak: bool = False) -> list[Step]:
    """Its parts are laid out at a pace of one. The profile's then stretches the gaps, and not the faults."""
    dice, profile = random.Random(seed), profile_of(seed)
    numbers, unpaced = itertools.count(BAITS.stop), seconds / profile.pace

    def paced(*parts: Iterator[Step]) -> list[Step]:
        steps = itertools.chain(*parts)
        return [step._replace(at=step.at * profile.pace) if step.at > 0 else step for step in steps]

    steps = paced(_churn(dice, unpaced, numbers, profile), _volumes(dice, unpaced), _hosts(dice, unpaced))
    steps += paced(_notices(dice, unpaced, profile), _others(dice, unpaced))
    # The least config has no repairs, and the scenarios keep its one slot busy.
    steps += () if profile.is_least else _retirements(dice, seconds)
    steps += _outages(dice, seconds, soak, numbers, profile)
    wrong_accounts = [step for step in steps if step.kind == "wrong_account"]
    steps += (_clear_of(wrong_accounts, step) for step in paced(_weather(dice, unpaced, profile)))
    if profile.is_least:
        steps = [step for step in steps if step.kind != "retire"]
    return sorted((step for step in steps if step.at < seconds), key=lambda step: step.at)


def _clear_of(wrong_accounts: list[Step], step: Step) -> Step:
    """A failed call starts confirmPeriod again, which would do the work of the wrong-account guard."""
    if step.kind in ("throttle", "error", "drop", "hang", "dead_zone"):
        for other in wrong_accounts:
            if other.at - step.seconds < step.at < other.at + other.seconds:
                return step._replace(at=other.at + other.seconds)
    return step


def _times(dice: random.Random, seconds: float, mean_gap: float) -> Iterator[float]:
    at = dice.uniform(0, mean_gap)
    while at < seconds:
        yield at
        at += dice.uniform(0.5, 1.5) * mean_gap


def _churn(dice: random.Random, seconds: float, numbers: Iterator[int], profile: Profile) -> Iterator[Step]:
    yield from (Step(-1, "join", number, detail="ready") for number in ANCHORS)
    yield from (Step(-1, "join", number, detail="silent") for number in BAITS)
    for story in STORIES:
        number = next(numbers)
        yield Step(-1, "join", number, detail="ready")
        yield from _story(dice, number, dice.uniform(0, min(seconds, ROUND) * 0.6), story)
    for at in _times(dice, seconds, 4.0):
        number, story = next(numbers), dice.choice(STORIES)
        if profile.is_least:  # a young Node that EC2 has forgotten is kept for five minutes
            story = tuple("terminate" if kind == "expire" else kind for kind in story)
        how = dice.choice(("ready", "uninitialized", "nameless", "lagging", "lagging"))
        if how == "lagging":
            lag = dice.uniform(profile.confirm_period, profile.longest_launch_lag)
            yield Step(at, "join", number, lag, "silent")
            at += lag / profile.pace + 1
            yield Step(at, "recover", number)
        else:
            yield Step(at, "join", number, detail=how)
        # A Node that dies before it has a providerID is never deleted, by design.
        yield from _story(dice, number, at, ("relabel", "fail", "recover") if how == "nameless" else story)
    for at in _times(dice, seconds, 10.0):
        number = next(numbers)
        victim = dice.choice(("outsider", str(dice.choice(ANCHORS))))
        yield Step(at, "impersonate", number, detail=victim)
        yield Step(at + LIFETIME, "clear_away", number)


def _story(dice: random.Random, number: int, at: float, story: tuple[str, ...]) -> Iterator[Step]:
    for kind in story:
        at += dice.uniform(0.5, 4.0)
        yield Step(at, kind, number, detail=dice.choice(ROUTES) if kind.startswith("scale_in") else "")
    # Later for those that the daemon should remove, so that it has had every chance to.
    yield Step(at + LIFETIME * (4 if story[-1] in _ENDINGS else 1), "clear_away", number)


def _retirements(dice: random.Random, seconds: float) -> Iterator[Step]:
    for start in range(0, math.ceil(seconds), int(ROUND)):
        yield Step(start or OPENING, "roll", detail="3")
        cause = dice.choice(("condition", "maintenance", "status_check"))
        yield Step(start + dice.uniform(5, 20) if start else OPENING, "repair", detail=cause)


def _others(dice: random.Random, seconds: float) -> Iterator[Step]:
    """An autoscaler, a policy engine's webhook, and people who correct tags."""
    yield from (Step(at, "shrink") for at in _times(dice, seconds, 20.0))
    for at in (-1, *_times(dice, seconds, 10.0)):
        yield Step(at, "slow_webhook", seconds=dice.choice((0.6, 1, 3)))
    yield from (Step(at, "correct", dice.choice(ANCHORS)) for at in _times(dice, seconds, 3.0))


def _notices(dice: random.Random, seconds: float, profile: Profile) -> Iterator[Step]:
    yield from (Step(at, "spot", detail=str(dice.randrange(6))) for at in _times(dice, seconds, 25.0))
    for number, at in enumerate(_times(dice, seconds, 15.0)):
        # An instance with no Node is likely to be new, and EC2 may not show it yet.
        lag = 0 if number % 3 == 1 else dice.uniform(profile.confirm_period, profile.longest_launch_lag)
        yield Step(at, "scale_in_without_node", seconds=lag, detail=dice.choice(ROUTES))
    yield from (Step(at, "noise") for at in _times(dice, seconds, 15.0))


def _volumes(dice: random.Random, seconds: float) -> Iterator[Step]:
    for number, at in enumerate((-1, -1, *_times(dice, seconds, 9.0))):
        yield Step(at, "provision", detail=f"data-{number}")
        for kind in dice.choices(("relabel_claim", "relabel_claim", "tamper_with_volume"), k=2):
            yield Step(at + dice.uniform(1, 15), kind, detail=f"data-{number}")
        yield Step(at + dice.uniform(16, LIFETIME), "release", detail=f"data-{number}")
    yield from (Step(at, "relabel_namespace") for at in _times(dice, seconds, 15.0))


def _hosts(dice: random.Random, seconds: float) -> Iterator[Step]:
    """A skewed clock stays so, also after the faults."""
    for at in (-1, *_times(dice, seconds, 10.0)):
        skew = dice.choice((-86400, -600, -20, 20, 600, 86400))
        yield Step(at, "skew_clock", detail=f"{dice.choice('ab')} {skew:+}")
    for at in _times(dice, seconds, 20.0):
        yield Step(at, "block_log", seconds=dice.uniform(5, 10))


def _outages(
    dice: random.Random, seconds: float, soak: bool, numbers: Iterator[int], profile: Profile
) -> Iterator[Step]:
    """One after another, so that the wrong account meets a leader that is at work."""
    at, pace = 0.0, profile.pace
    for round_number in range(math.ceil(seconds / ROUND / pace)):
        for kind in dice.sample(sorted(OUTAGE_SLOTS), len(OUTAGE_SLOTS)):
            if kind == "wrong_account":
                yield Step(at + 2, kind, seconds=profile.confirm_period + dice.uniform(2, 3) * pace)
            elif kind == "silence_ec2":
                yield Step(at, kind, seconds=dice.uniform(1, 3))
            elif kind == "silence_api":
                # Once, for longer than it takes the daemon to notice a silent watch.
                is_long = soak and round_number == 2 and seconds >= 900
                yield Step(at, kind, seconds=80.0 if is_long else profile.lease + dice.uniform(1, 3))
            elif kind == "kill" and not soak:
                yield Step(at + dice.uniform(0, 1), kind)
            # A restart costs seconds of CPU.
            elif kind == "restart_api" and not round_number % (5 if soak else profile.rounds):
                yield Step(at, kind, seconds=dice.uniform(0.2, 1))
                # The leader gets this notice, cannot cordon, and loses the Lease with it in hand.
                number = next(numbers)
                yield Step(at - 3, "join", number, detail="ready")
                yield Step(at + 0.5, "spot", number)
            elif kind == "pause":
                yield from _pause(dice, at, soak, numbers, pace)
            at += OUTAGE_SLOTS[kind] * pace


def _pause(dice: random.Random, at: float, soak: bool, numbers: Iterator[int], pace: float) -> Iterator[Step]:
    """Once the pause is confirmed, there comes a reason for each thing that it forbids."""
    yield Step(at, "pause", detail=dice.choice(("plain", "plain", "all")))
    confirmed = at + 7
    yield Step(confirmed, "await_pause")
    for kind in ("terminate", "stop", "retire", "spot"):
        number = next(numbers)
        yield Step(at - 1, "join", number, detail="ready")
        yield Step(confirmed, kind, number)
        yield Step(confirmed + LIFETIME * pace * (4 if kind in _ENDINGS else 1), "clear_away", number)
    yield Step(confirmed, "edit_config")
    if not soak and dice.random() < 0.5:
        yield Step(confirmed + 1, "kill")
    yield Step(confirmed + 5 + pace, "resume")


def _weather(dice: random.Random, seconds: float, profile: Profile) -> Iterator[Step]:
    kinds = ["throttle", "error", "error_after_write", "drop", "drop_after_write", "hang", "read_lag"]
    kinds += ["empty_answers", "empty_pages", "one_offender", "slow_termination", "ignore_termination"]
    deck: list[str] = []
    for at in _times(dice, seconds, 2.0):
        deck = deck or dice.sample(kinds, len(kinds))
        kind = deck.pop()
        if kind.endswith("after_write"):
            yield Step(at, kind, seconds=dice.uniform(3, 6), detail="writes")
        elif kind in ("throttle", "error", "drop", "hang"):
            action = "*" if dice.random() < 0.6 else dice.choice(_ACTIONS)
            yield Step(at, kind, seconds=dice.uniform(0.5, 2.5), detail=action)
        else:
            # An empty answer says "not found" of every instance, so it is a lie and has a lie's bound.
            yield Step(
                at, kind, seconds=dice.uniform(0.5, profile.longest_lie if kind == "empty_answers" else 5)
            )
    for at in _times(dice, seconds, 15.0):
        yield Step(at, "state_lag", seconds=dice.uniform(4, 8))
    for at in _times(dice, seconds, 25.0):
        yield Step(at, "dead_zone", seconds=dice.uniform(3, 6), zone=dice.choice("abc"))
    for start in range(0, int(seconds), int(ROUND * 2)):
        # Past the daemon's 20 s read timeout, if it gets that far. It holds one call.
        yield Step(start + dice.uniform(0, 6), "timeout", seconds=22, detail=dice.choice(_ACTIONS[1:]))
    for at in _times(dice, seconds, 1.5):
        yield Step(at, "lie", dice.choice(BAITS), dice.uniform(0.45, 1) * profile.longest_lie)
    for at in _times(dice, seconds, 8.0):
        yield Step(at, "edit_config")
    # For about half of the time, "not found" takes its other form.
    for at in _times(dice, seconds, 8.0):
        yield Step(at, "leave_out", seconds=4.0)
