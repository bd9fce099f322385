"""The controllers' alerts, each from its real cause through a leader's own series."""

import pytest

from tests.chart.prometheus import assert_firing, scrape
from tests.groups.conftest import add_group  # noqa: F401
from tests.groups.support import CONTROL_PLANE, TAGS, config
from tests.interruptions.support import QUIET, World
from tests.notifications.conftest import chat, receivers  # noqa: F401
from tests.retirement.conftest import pool_of, stepped  # noqa: F401
from tests.retirement.rolls import window_in
from tests.retirement.test_bad_images import stalled
from tests.unregistered.test_reporting import CONFIG, member, stray

HOUR, DAY = 3600, 86400
PROBLEMS = "CloudctlProblems"
OVERDUE = "cloudctl_max_age_overdue_seconds"


def test_a_stalled_roll(pool_of):  # noqa: F811
    leader = stalled(pool_of(3)).leader.publish()
    assert_firing(["CloudctlRollStalled"], scrape(leader), minutes=1)


def test_a_tripped_breaker(rig, fleet, cluster):
    for node in [fleet.add() for _ in range(4)][:2]:
        cluster.set_ready(node.name, "Unknown")
    leader = rig(config())
    leader.clock.advance(HOUR)
    assert_firing(["CloudctlBreakerTripped", PROBLEMS], scrape(leader.settle().publish()))


def test_the_first_incomplete_drain(rig, cluster, ec2):
    world = World(cluster, ec2, rig)
    node = world.add()
    node.add_pod("web")
    world.add_budget()
    before = scrape(world.lead(QUIET))
    world.spot(node)
    assert_firing(["CloudctlDrainIncomplete"], before, scrape(world.run_for(160, step=20).publish()))


@pytest.mark.parametrize("launch", [stray, lambda ec2: member(ec2, "InService")], ids=["alone", "in a group"])
def test_an_unregistered_instance(rig, ec2, launch):
    launch(ec2)
    assert_firing(["CloudctlInstancesUnregistered"], scrape(rig(CONFIG).settle().publish()))


@pytest.mark.parametrize(
    ("resets", "alerts"),
    [((20, 0, 0), []), ((1, 1, 1), ["CloudctlTagContested"])],
    ids=["twenty at once", "one an hour"],
)
def test_a_tag_that_another_tool_resets(rig, join, ec2, resets, alerts):
    instances = [join(f"n{index}")[1] for index in range(max(resets))]
    leader = rig({"tagging": {"tags": {"team": "a"}}}).settle()
    leader.audit()
    scrapes = [scrape(leader)]
    for number in resets:
        for instance in instances[:number]:
            ec2.set_tags(instance, {"team": "terraform"})
        leader.clock.advance(HOUR)
        leader.audit()
        leader.audit()  # the next one finds no drift
        scrapes.append(scrape(leader.publish()))
    assert leader.metric("cloudctl_tag_repairs_total", key="team") == sum(resets)
    assert_firing(alerts, *scrapes, minutes=70)


def test_a_webhook_that_is_gone(rig, join, chat):  # noqa: F811
    chat.status = 404
    join("dead", state="terminated", ready="Unknown")
    leader = rig(chat.config())
    scrapes = [scrape(leader)]
    for _ in range(6):
        leader.settle().notify().clock.advance(300)
        scrapes.append(scrape(leader.notify().publish()))
    assert_firing(["CloudctlNotificationsFailing", PROBLEMS], *scrapes, minutes=5)


class TestMaxAge:
    def aged(self, rig, seconds, **settings):
        """Its drains wait for the load balancers, so that none ends."""
        leader = rig(config(maxAge="1d", surge=False, loadBalancerDelay="100h", **settings))
        leader.clock.advance(seconds)
        return leader.run_for(60, step=60).publish()

    def test_a_node_that_opts_out(self, rig, fleet, cluster):
        opt_out = {"metadata": {"annotations": {"cloudctl/do-not-retire": "true"}}}
        cluster.patch_node(fleet.add().name, opt_out)
        leader = self.aged(rig, 2 * DAY + HOUR)
        assert leader.metric("cloudctl_max_node_age_seconds") == DAY
        assert_firing(["CloudctlNodesPastMaxAge"], scrape(leader), minutes=70)

    def test_a_node_whose_retirement_has_begun(self, rig, fleet):
        node = fleet.add()
        leader = self.aged(rig, DAY + HOUR)
        assert node.cordoned
        assert leader.metric(OVERDUE) == pytest.approx(HOUR, abs=600)

    @pytest.mark.parametrize(
        "group",
        [
            {"labels": CONTROL_PLANE},
            {"labels": {"karpenter.sh/nodepool": "a"}},
            {"labels": {"pool": "theirs"}},
            {"tags": TAGS | {"eks:nodegroup-name": "a"}},
        ],
        ids=["the control plane", "Karpenter's", "not selected", "an EKS managed group"],
    )
    def test_a_node_that_it_leaves_alone(self, rig, add_group, group):  # noqa: F811
        add_group(**group)
        leader = self.aged(rig, 9 * DAY, nodeSelector="pool!=theirs")
        assert leader.metric("cloudctl_oldest_node_age_seconds", group="workers") > 8 * DAY
        assert leader.metric(OVERDUE) == 0

    def test_a_node_that_is_parked_on_a_stopped_instance(self, rig, join):
        join(state="stopped", ready="Unknown")
        assert self.aged(rig, 9 * DAY).metric(OVERDUE) == 0

    @pytest.mark.parametrize(("hours", "overdue"), [(4, 0), (12, 6)])
    def test_the_wait_for_the_first_window_does_not_count(self, rig, fleet, hours, overdue):
        fleet.add()
        leader = self.aged(rig, DAY + hours * HOUR, windows=window_in(6))
        assert leader.metric(OVERDUE) == pytest.approx(overdue * HOUR, abs=600)

    @pytest.mark.parametrize("end", ["the term ends", "retirement is switched off"])
    def test_the_gauges_end(self, rig, fleet, end):
        fleet.add()
        leader = self.aged(rig, 3 * DAY)
        if end == "the term ends":
            leader.term.stop()
        else:
            leader.reload(config(enabled=False, maxAge="1d", surge=False, loadBalancerDelay="100h"))
        assert leader.metric(OVERDUE) == 0
        assert leader.metric("cloudctl_max_node_age_seconds") == 0
