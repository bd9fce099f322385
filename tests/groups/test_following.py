"""What the commands show of a real roll, under the policy that `iam-policy` prints."""

import pytest

from tests.groups.support import calls, config
from tests.support.clock import FakeClock

SETTINGS = {"replacementReadyFor": "0s", "replacementTimeout": "2m"}


@pytest.fixture
def pool(pool_of, cloudctl, control_plane, monkeypatch):
    """The leader works while a command sleeps."""
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    pool = pool_of(2)
    pool.ec2.faults.policy = cloudctl("iam-policy", config=config(**SETTINGS)).json
    pool.lead(**SETTINGS).leader.publish()

    def sleep(clock, seconds):
        clock.elapsed += 2
        pool.run_for(10).leader.publish()

    monkeypatch.setattr("cloudctl.runtime.clock.Clock", type("Stepping", (FakeClock,), {"sleep": sleep}))
    return pool


def test_wait_ends_when_the_pool_is_replaced(pool, cloudctl):
    pool.ec2.autoscaling.put_hook("workers", "drain")
    pool.group.publish_image("v2")
    result = cloudctl("retire", "--outdated", "--yes", "--wait", "--timeout", "5m")
    assert result.status == 0, result.err
    assert [each.state for each in pool.old] == ["terminated"] * 2
    assert pool.awaited() == []
    assert cloudctl("fleet", "--exit-code").status == 0
    assert calls(pool.ec2)["CompleteLifecycleAction"] == 2
    assert [call for call in pool.ec2.calls if call.error] == []


def test_a_stall_ends_wait_and_shows_in_fleet(pool, cloudctl):
    pool.group.publish_image("bad", "never-joins")
    result = cloudctl("retire", "--outdated", "--yes", "--wait", "--timeout", "5m")
    assert result.status == 1
    assert "the roll has stalled" in result.err
    assert "kubelet.service failed" in result.err
    page = cloudctl("fleet")
    print(result.err, page.out)
    assert "1 queued, 1 replacing" in page.words
    assert "stalled" in page.words
    assert "kubelet.service failed" in page.words
