"""A surge's replacement that never joins."""

import pytest

ROLLING = {"outdatedAfter": "0s", "replacementTimeout": "10m"}


def surged(pool, **retirement):
    pool.watch(ROLLING | retirement).group.publish_image("bad", "never-joins")
    pool.run_until(lambda: pool.calls("EnterStandby"), step=30)
    (held,) = (each for each in pool.run_for(20).old if pool.state_of(each) == "Standby")
    return held


@pytest.mark.parametrize("timeout", ["1m", "1h"])
def test_the_roll_neither_loops_nor_loses_a_node_and_a_good_image_ends_it(pool_of, timeout):
    pool = pool_of(2)
    held = surged(pool, maxConcurrent=2, replacementTimeout=timeout)
    assert pool.wait(6).terminations() == 3
    assert len(pool.calls("EnterStandby")) == 1
    assert pool.state_of(held) == "Standby"
    assert [each.state for each in pool.old] == ["running"] * 2
    assert not any(each.cordoned for each in pool.old)
    assert pool.group.desired == 2
    assert len(pool.report().problems) == 1
    pool.group.publish_image("good")
    pool.finish(*pool.old).wait()
    assert pool.terminations() == 3 + 1 + 2
    assert len(pool.calls("EnterStandby")) == 2
    assert [pool.stepped.readiness(each.name) for each in pool.members()] == ["True"] * 2
    assert pool.report().problems == []
    assert pool.problems() == ""


def test_a_second_try_that_joins_replaces_the_node(pool):
    held = surged(pool)
    (failed,) = pool.new()
    image = pool.ec2.describe(failed.instance)["image"]
    pool.ec2.images[image] = pool.ec2.images[image]._replace(flaw="")  # the failure was a passing one
    pool.wait().finish(held)
    assert failed.state == "terminated"
    assert pool.terminations() == 2
    assert len(pool.calls("EnterStandby")) == 1
    assert pool.wait().counted() == []


def test_the_old_member_is_kept_when_its_node_is_deleted_in_standby(pool):
    held = surged(pool)
    pool.fleet.cluster.delete_node(held.name)
    assert f"its Node {held.name} was deleted" in pool.wait(2).reasons()[held.instance]
    assert held.state == "running"
