import pytest

from benchmarks.chaos import settings
from benchmarks.chaos.schedule import ROUND, length_of, make_schedule


def test_the_seed_alone_decides_the_schedule():
    assert make_schedule(1, ROUND) == make_schedule(1, ROUND) != make_schedule(2, ROUND)


@pytest.mark.parametrize("seed", range(1, 21))
def test_every_outage_comes_and_lies_stay_within_their_bounds(seed):
    profile = settings.profile_of(seed)
    steps = make_schedule(seed, length_of(profile))

    def lengths(kind):
        return [step.seconds for step in steps if step.kind == kind]

    assert lengths("leave_out")
    kinds = {step.kind for step in steps}
    assert {"kill", "restart_api", "silence_api", "silence_ec2", "edit_config", "pause", "resume"} <= kinds
    assert {
        "skew_clock",
        "block_log",
        "state_lag",
        "dead_zone",
        "provision",
        "shrink",
        "slow_webhook",
    } <= kinds
    assert ({"roll", "repair"} <= kinds) != profile.is_least
    assert (
        max(lengths("lie") + lengths("empty_answers"))
        < profile.confirm_period
        < min(lengths("wrong_account"))
    )
    assert max(lengths("join")) < profile.grace_period - 1


def test_a_soak_kills_no_daemon():
    kinds = {step.kind for step in make_schedule(1, 1200, soak=True)}
    assert kinds == {step.kind for step in make_schedule(1, 1200)} - {"kill"}
