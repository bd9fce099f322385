"""`retire --continue` leaves a request next to the pause."""
# ruff: noqa: F811

import pytest

from tests.on_call.support import stored
from tests.retirement.conftest import pool, pool_of, stepped  # noqa: F401


@pytest.mark.parametrize("all_", [False, True], ids=["pause", "pause --all"])
def test_during_a_pause_it_is_kept_once_and_drains_only_after_the_resume(pool, cloudctl, cluster, all_):
    pool.group.publish_image("v2", "never-joins")
    pool.first.ask()
    pool.lead(replacementTimeout="30s").run_for(60)
    pool.leader.pause(all_=all_).publish()
    pause = stored(cluster, "pause")["pause.json"]
    cloudctl("retire", "--continue")
    once = stored(cluster, "pause")
    assert cloudctl("retire", "--continue").status == 0
    assert stored(cluster, "pause") == once
    assert once["pause.json"] == pause
    pool.run_for(15)
    assert not pool.first.cordoned
    pool.leader.resume()
    pool.run_for(30)
    assert len(pool.history("terminate")) == 1
    assert len(pool.history("retirement-continued")) == 1
