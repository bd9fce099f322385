"""What a channel hears of rolls, interruptions, deletions and pauses."""

import pytest

from tests.interruptions.support import World
from tests.on_call.support import store, stored
from tests.retirement.fleet import POLL, Fleet, config
from tests.retirement.pool import BOOT, RolledPool
from tests.retirement.rolls import window_in
from tests.support.reacting import stepped  # noqa: F401

ROLLING = {"outdatedAfter": "0s", "replacementTimeout": "5m"}
GROUP = "Auto Scaling group workers"


class HeardPool(RolledPool):
    def run_for(self, seconds, step=10):
        for _ in range(max(1, round(seconds / step))):
            super().run_for(min(seconds, step), step).leader.notify()
        return self


@pytest.fixture
def pool(stepped, rig):  # noqa: F811
    return HeardPool(stepped, rig, 3)


def listen(leader, seconds=20, step=5):
    for _ in range(seconds // step):
        leader.run_for(step, step).notify()
    return leader


def both(chat, program):
    return {"notifications": {"webhooks": [chat.webhook(), program.webhook(format="json")]}}


def test_a_roll_is_told_by_its_start_and_its_end_though_the_leader_changes(pool, chat, receivers):
    program = receivers()
    pool.group.publish_image("v2")
    pool.lead(both(chat, program), **ROLLING).run_until(
        lambda: any(each.state == "terminated" for each in pool.old)
    )
    pool.run_for(20).fail_over().finish(*pool.old).run_for(60)
    start, end = chat.texts()
    assert start.startswith("*prod: retirement started*\n")
    assert f"in {GROUP}" in start
    assert "3 Nodes of the pool are to retire" in start
    assert end.startswith(f"*prod: roll ended*\n{GROUP}\n3 Nodes retired in ")
    assert program.actions() == ["retirement-started", "roll-ended"]


def test_a_bad_image_is_told_once_with_the_way_out_and_without_the_console(pool, chat, receivers):
    program = receivers()
    pool.group.publish_image("bad", "never-joins")
    pool.lead(both(chat, program), **ROLLING).run_for(BOOT + 10).run_for(300, 100).run_for(30)
    (held,) = (each for each in pool.old if pool.state_of(each) == "Standby")
    _, stall = chat.texts()
    assert stall.startswith(f":warning: *prod: a roll has stalled*\n{held.name} in {GROUP}\n")
    assert "If the launch template is at fault, correct it" in stall
    assert stall.endswith("Next: `cloudctl status`")
    assert "kubelet.service" in pool.problems()
    assert "kubelet.service" not in str([chat.bodies, program.bodies])

    pool.group.publish_image("worse", "never-joins")
    pool.fail_over().run_for(600, 100)
    assert not any("resolved" in each for each in chat.texts())
    pool.group.publish_image("good")
    pool.finish(*pool.old).run_for(90)
    assert program.problems() == [("roll-stalled", "began"), ("roll-stalled", "ended")]
    assert program.actions()[-1] == "roll-ended"


def test_a_roll_that_waits_for_its_window_is_no_news(pool, chat):
    pool.group.publish_image("v2")
    pool.lead(chat.config(), **ROLLING, windows=window_in(2)).run_for(900, 300)
    assert chat.requests == []


def test_a_roll_that_cannot_begin_is_a_problem_after_replacement_timeout(pool, chat):
    pool.group.suspended.add("Launch")
    pool.group.publish_image("v2")
    pool.lead(chat.config(), **ROLLING).run_for(240, 80)
    assert pool.problems() == ""
    pool.run_for(160, 80).run_for(10)
    (stall,) = chat.texts()
    assert f"could not begin to retire within 5m: {GROUP} has Launch suspended" in stall
    assert pool.leader.metric("cloudctl_retirements_stalled") == 1
    pool.leader.pause()
    pool.run_for(60, 30).fail_over().run_for(400, 200)
    assert not any("resolved" in each for each in chat.texts())


def test_a_pause_in_mid_roll_is_not_its_end(pool, chat):
    pool.group.publish_image("v2")
    pool.lead(chat.config(format="json"), **ROLLING).run_until(lambda: pool.history("retired")).leader.pause()
    pool.run_for(120, 30).leader.resume().notify()
    pool.finish(*pool.old).run_for(90, 30)
    assert chat.actions() == ["retirement-started", "pause", "resume", "roll-ended"]


def test_a_protected_node_is_no_warning_while_others_wait_for_their_window(pool, chat):
    pool.fleet.cluster.patch_node(
        pool.first.name, {"metadata": {"annotations": {"cloudctl/do-not-retire": "true"}}}
    )
    pool.group.publish_image("v2")
    pool.lead(chat.config(), **ROLLING, windows=window_in(2)).run_for(90, 30)
    assert chat.requests == []


def test_a_roll_that_leaves_a_protected_node_says_so_once(pool, chat):
    pool.first.add_pod("debug", owner=None)
    pool.group.publish_image("v2")
    pool.lead(chat.config(), **ROLLING).finish(*pool.old[1:]).run_for(60).fail_over().run_for(600, 200)
    _, end = chat.texts()
    assert end.startswith(":warning: *prod: a roll cannot go on*")
    assert "2 Nodes retired" in end
    assert "pod default/debug has no controller" in end
    assert end.endswith(f"Next: `cloudctl explain {pool.first.name} --from-cluster`")


def test_a_drain_that_fails_again_and_again_is_one_problem(cluster, ec2, rig, chat):
    fleet = Fleet(cluster, ec2)
    node = fleet.add(asked=True)
    node.add_pod("web")
    fleet.add_budget()
    settings = config(drainTimeout="1m", waitForReplacement=False) | chat.config(format="json")
    leader = listen(rig(settings), 400, 20)
    assert leader.metric("cloudctl_retirements_total", outcome="failed") >= 3
    leader = listen(
        rig(settings | config(drainTimeout="10m", waitForReplacement=False), clock=leader.clock), 400, 100
    )
    assert chat.actions() == ["retirement-started", "retirement-failed"]
    assert chat.problems() == [("retirement-failed", "began")]

    fleet.allow(1)
    for _ in range(12):
        listen(leader, POLL * 2, POLL * 2)
        fleet.stop_evicted_pods()
    assert chat.problems()[1:] == [("retirement-failed", "ended")]
    assert chat.actions()[2:] == ["retired"]


def test_a_spot_warning_that_a_budget_blocks_names_the_pool_and_the_pod(cluster, ec2, rig, chat):
    world = World(cluster, ec2, rig)
    node = world.add(tags={"kubernetes.io/cluster/prod": "owned", "aws:autoscaling:groupName": "workers"})
    node.add_pod("web")
    world.add_budget()
    leader = world.lead(chat.config())
    world.spot(node)
    listen(leader, 150)
    notice, end = chat.texts()
    assert notice.startswith(
        f"*prod: draining on a notice from AWS*\n{node.name} ({node.instance}) in {GROUP}\n"
    )
    assert f"in {GROUP}" in end
    assert "default/web" in end
    assert "the disruption budget web does not allow it" in end


def test_a_pause_and_its_end_are_told_with_who_and_why_and_only_once(rig, chat):
    settings = {"clusterName": "prod"} | chat.config()
    leader = listen(rig(settings).pause(reason="<!channel> @here looking into the roll"))
    leader = listen(rig(settings, clock=leader.clock))
    listen(leader.resume())
    paused, resumed = chat.texts()
    assert "&lt;!channel&gt; @\N{ZERO WIDTH SPACE}here looking into the roll" in paused
    assert paused.endswith("(by cloudctl)\nNext: `cloudctl status`")
    assert resumed.startswith("*prod: cloudctl has resumed*")


def dead_nodes(cluster, ec2, number):
    for each in ec2.launch(number):
        cluster.add_node(each, ec2.provider_id(each), ready="Unknown")
        ec2.set_state(each, "terminated")


def test_200_deletions_are_one_message(cluster, ec2, rig, chat, receivers):
    program = receivers()
    dead_nodes(cluster, ec2, 200)
    listen(rig({"clusterName": "prod"} | both(chat, program)))
    (text,) = chat.texts()
    assert text.startswith("*prod: Node deleted (200 times)*")
    assert len(text) < 500
    assert program.actions() == ["delete"] * 200


def test_a_webhook_for_warnings_hears_of_no_deletion(cluster, ec2, rig, chat):
    dead_nodes(cluster, ec2, 1)
    listen(rig(chat.config(level="warning")))
    assert cluster.nodes() == []
    assert chat.requests == []


def test_a_problem_that_ends_while_nobody_leads_is_told_by_the_next_leader(cluster, ec2, rig, chat):
    Fleet(cluster, ec2).add()
    settings = {"name": "cloudctl", "clusterName": "prod"} | chat.config(format="json")
    leader = listen(rig(settings | {"nodeSelector": "a=b"}), 30)
    assert chat.problems() == [("no-nodes", "began")]
    listen(listen(rig(settings, clock=leader.clock).notify(), 300, 100))
    assert chat.problems()[1:] == [("no-nodes", "ended")]


def test_a_problem_that_a_killed_leader_had_not_sent_is_told_by_the_next(cluster, ec2, rig, chat):
    Fleet(cluster, ec2).add()
    settings = {"nodeSelector": "a=b"} | chat.config(format="json")
    leader = rig(settings).notify().run_for(10).notify()
    assert leader.term.notifier._trackers.problems.told
    assert chat.requests == []
    listen(rig(settings, clock=leader.clock), 30)
    assert chat.problems() == [("no-nodes", "began")]


def test_a_record_of_a_newer_version_is_kept_and_silences_nothing(cluster, rig, chat):
    store(cluster, "status", notified='{"version": 2}')
    listen(rig(chat.config(format="json")), 30)
    assert chat.problems() == [("state", "began")]
    assert stored(cluster, "status")["notified.json"] == '{"version": 2}'


def test_a_reload_adds_a_webhook_and_without_one_nothing_is_stored(cluster, ec2, rig, chat):
    Fleet(cluster, ec2).add()
    leader = listen(rig({"nodeSelector": "a=b"}))
    assert "notified.json" not in stored(cluster, "status")
    leader.reload({"nodeSelector": "a=b"} | chat.config(format="json"))
    listen(leader, 30)
    assert chat.problems() == [("no-nodes", "began")]
