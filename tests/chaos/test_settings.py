"""The checker's idea of each config is the daemon's, and the least config weakens no guard."""

import pytest

from benchmarks.chaos import settings
from cloudctl.config.schema import Config

QUEUE = "http://127.0.0.1:1/123456789012/queue"


def config_of(profile):
    return Config.model_validate(settings.daemon_config(0, QUEUE, profile, keeps_leader=False))


def test_half_of_the_seeds_have_the_least_config():
    assert sum(settings.profile_of(seed).is_least for seed in range(1, 21)) == 10


def test_the_least_config_sets_only_these():
    given = config_of(settings.LEAST).model_dump(by_alias=True, exclude_unset=True)
    assert {key: sorted(value) for key, value in given.items() if isinstance(value, dict)} == {
        "tagging": ["auditPeriod", "rules", "tags"],
        "volumeTagging": ["auditPeriod", "enabled", "rules"],
        "initialization": ["enabled"],
        "retirement": ["enabled", "replacementTimeout"],
        "interruptions": ["enabled", "queueUrl"],
        "unregistered": ["enabled", "terminateIn"],
        "notifications": ["webhooks"],
        "metrics": ["bindAddress"],
    }
    assert [key for key, value in given.items() if not isinstance(value, dict)] == ["clusterName"]


@pytest.mark.parametrize("profile", [settings.LEAST, settings.TUNED], ids=lambda each: each.name)
def test_a_profile_has_the_periods_that_the_daemon_runs_with(profile):
    config = config_of(profile)
    periods = {
        "grace_period": config.node_eventual_consistency_grace_period,
        "confirm_period": config.lifecycle.confirm_period,
        "lease": config.leader_election.lease_duration,
        "renewal_period": config.leader_election.retry_period,
        "ready_for": config.retirement.replacement_ready_for,
        "replacement_timeout": config.retirement.replacement_timeout,
        "drain_timeout": config.retirement.drain_timeout,
        "poll_period": config.retirement.poll_period,
        "unregistered_after": config.unregistered.after,
        "scan_period": config.unregistered.scan_period,
    }
    assert periods == {name: getattr(profile, name) for name in periods}
