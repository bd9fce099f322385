"""`rebootFirst`"""

import pytest

from tests.retirement.pool import BOOT

SETTINGS = {"notReadyAfter": "1m", "rebootFirst": True, "rebootTimeout": "5m"}


def fail(pool):
    pool.fleet.cluster.set_ready(pool.first.name, "False")
    return pool.run_for(0).run_for(60, step=60)


def reboots(pool):
    return len(pool.calls("RebootInstances"))


def test_a_node_that_recovers_is_kept_and_replaced_if_it_fails_again_within_a_day(pool):
    assert fail(pool.lead(**SETTINGS)).first.reason == "Rebooting"
    pool.run_for(BOOT + 10)
    assert pool.first.untouched
    assert pool.history("retirement-cancelled") == ["the Node is Ready again after its reboot"]
    fail(pool.run_for(23 * 3600, step=23 * 3600).fail_over()).finish(pool.first)
    assert reboots(pool) == 1


def test_after_a_day_it_gets_another_reboot(pool):
    fail(pool.lead(**SETTINGS)).run_for(BOOT + 10)
    fail(pool.run_for(24 * 3600, step=24 * 3600))
    assert reboots(pool) == 2


def test_a_node_that_does_not_recover_is_replaced_at_the_timeout(pool):
    pool.stepped.kubelets.reboot_heals = False
    fail(pool.lead(**SETTINGS)).run_for(120, step=60).fail_over().run_for(170, step=85)
    assert pool.first.reason == "Rebooting"
    pool.run_for(20)
    assert pool.first.state == "terminated"
    assert pool.awaited() == [pool.first.name]
    assert reboots(pool) == 1


def test_ready_with_the_old_boot_id_is_not_the_end_of_it(pool):
    pool.stepped.kubelets.boot_time = 200
    fail(pool.lead(**SETTINGS)).fleet.cluster.set_ready(pool.first.name, "True")
    pool.leader.settle()
    assert pool.first.reason == "Rebooting"


@pytest.mark.parametrize(("code", "calls"), [("InternalError", 1), ("RequestLimitExceeded", 2)])
def test_only_a_call_that_surely_did_not_land_is_made_again(pool, code, calls):
    pool.ec2.faults.fail("RebootInstances", code, times=1)
    fail(pool.lead(**SETTINGS)).run_for(10, step=2)
    assert sum(call.action == "RebootInstances" for call in pool.ec2.calls) == calls


def test_an_operators_request_is_not_rebooted(pool):
    pool.fleet.cluster.set_ready(pool.first.name, "False")
    pool.first.ask()
    pool.lead(**SETTINGS).finish(pool.first)
    assert reboots(pool) == 0
