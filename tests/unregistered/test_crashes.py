"""A fault at each write of a termination."""

from tests.retirement.test_crashes import Killed, at_each_of
from tests.retirement.test_surge_crashes import Saboteur
from tests.unregistered.support import TERMINATE

WRITES = ["state", "state", TERMINATE, "state", TERMINATE, "state", TERMINATE]  # the ConfigMap comes first


@at_each_of(WRITES)
def test_each_termination_is_counted_and_none_passes_the_cap(pool, fault, nth):
    pool.watch().grow(4)
    saboteur = Saboteur(pool, fault, nth)
    try:
        pool.wait()
    except Killed:
        pool.fail_over().grow(4, flaw="")
    pool.wait(2)
    ended = {
        each.instance
        for each in pool.stepped.kubelets.members()
        if pool.ec2.state(each.instance) != "running"
    }
    assert ended <= set(pool.counted())
    assert len(pool.counted()) == 3
    assert pool.terminations() == len(ended)
    # A leader that dies between the count and its call has used one up.
    assert len(ended) >= (2 if fault and fault.startswith("killed") else 3)
    assert pool.first.state == "running"
    assert len(pool.report().problems) == 1
    saboteur.check(WRITES)


def test_a_call_that_got_no_answer_is_in_the_history(pool):
    (new,) = pool.watch().grow()
    Saboteur(pool, "answer lost", WRITES.index(TERMINATE))
    (entry,) = pool.wait().run_for(20).entries()
    assert entry["instanceId"] == new.instance
    assert "AWS did not answer" in entry["reason"]
