"""A real daemon: old Nodes with missing instances must not hold up a new one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from cloudctl.sandbox.daemon_process import wait_for
from tests.support.preludes import PATIENT_CALLS
from tests.tagging.fleet import config

GHOSTS = 500
SETTINGS = config({"nodeEventualConsistencyGracePeriod": "1s", "leaderElection": {"enabled": False}})


def test_500_old_nodes_with_missing_instances_do_not_delay_a_new_node(daemon, fleet, ec2):
    def tag_a_new_node():
        instance = fleet.one()
        wait_for(lambda: fleet.tags(instance), "a new Node's tags")

    def dropped():
        return process.metric("cloudctl_work_items_dropped_total", controller="tagging")

    ghosts = {ec2.unknown_instance_id() for _ in range(GHOSTS)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fleet.join, ghosts))
    time.sleep(1)  # they turn old

    # EC2 keeps its answer about them back, so that the whole backlog stands while new Nodes join.
    asked, answer = threading.Event(), threading.Event()

    def hold(call):
        if ghosts.intersection(call.resource_ids):
            asked.set()
            answer.wait(200)

    ec2.faults.before_call = hold
    try:
        process = daemon(SETTINGS, prelude=PATIENT_CALLS)
        assert asked.wait(120)
        for _ in range(5):
            tag_a_new_node()
        assert dropped() == 0
    finally:
        answer.set()
    tag_a_new_node()
    wait_for(lambda: dropped() == GHOSTS, "the drops")
