from tests.initialization.support import TAINT


def test_it_reports_no_node_while_it_is_off_and_then_only_those_that_are_still_stuck(start, cluster):
    leader = start().settle()
    on = leader.live.snapshot().config
    off = on.model_copy(update={"initialization": on.initialization.model_copy(update={"enabled": False})})
    leader.reload(off)
    for name in ("mended", "stuck"):
        cluster.add_node(name, f"k3s://{name}", taints=[TAINT])
    leader.settle()
    assert cluster.events("stuck") == []
    cluster.patch_node("mended", {"spec": {"taints": None}})
    leader.settle().reload(on)
    leader.settle()
    assert cluster.events("mended") == []
    assert [each["reason"] for each in cluster.events("stuck")] == ["NodeNotInitialized"]
