"""Many drains at once, whose lists of pods come from the API server's cache."""

from cloudctl.controllers.interruptions.controller import FEW_DRAINS
from cloudctl.kube.pods import PodApi


def test_a_burst_lists_from_the_cache_but_completes_no_hook_on_its_word(world, monkeypatch):
    exact, on_node = set(), PodApi.on_node

    def with_an_empty_cache(api, name, *, cached=False):
        if cached:
            return []
        exact.add(name)
        return on_node(api, name)

    monkeypatch.setattr(PodApi, "on_node", with_an_empty_cache)
    hooked, *others = [world.add() for _ in range(FEW_DRAINS + 2)]
    hooked.add_pod("web")
    world.lead({"tagging": {"enabled": False}})
    for each in others:
        world.spot(each)
    world.run_for(3)
    exact.clear()
    hook = world.scale_in(hooked.instance)
    world.run_for(35, step=5)
    assert (exact, world.evicted(), hook.result) == ({hooked.name}, {"web"}, None)
    world.stop_evicted_pods()
    world.run_for(10, step=5)
    assert hook.result == "CONTINUE"
