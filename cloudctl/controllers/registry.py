"""The list of controllers."""

from collections.abc import Iterator, Sequence

from cloudctl.config.schema import Config
from cloudctl.controllers.initialization.spec import INITIALIZATION
from cloudctl.controllers.interruptions.spec import INTERRUPTIONS
from cloudctl.controllers.lifecycle.spec import LIFECYCLE
from cloudctl.controllers.retirement.spec import RETIREMENT
from cloudctl.controllers.spec import Spec
from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.controllers.unregistered.spec import UNREGISTERED
from cloudctl.controllers.unserved import Demands
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.model.node import Node
from cloudctl.model.problem import Problem
from cloudctl.model.scope import Scope

CONTROLLERS = [TAGGING, VOLUME_TAGGING, LIFECYCLE, INITIALIZATION, RETIREMENT, INTERRUPTIONS, UNREGISTERED]


def enabled_controllers(config: Config) -> list[Spec]:
    return [spec for spec in CONTROLLERS if spec.is_enabled(config)]


def unanswered_requests(config: Config, scope: Scope, ours: Sequence[Node], now: float) -> list[Problem]:
    """What these Nodes ask in vain of controllers that are off, or whose own selector leaves them out."""
    return [
        said
        for demands, nodes, why in _uncovered(config, scope, ours)
        for said in demands.unserved(nodes, why, config.name, now)
    ]


def asking_in_vain(config: Config, scope: Scope, ours: Sequence[Node]) -> list[Node]:
    """The few of these Nodes that `unanswered_requests` could name, now or later."""
    uncovered = _uncovered(config, scope, ours)
    return list({node.name: node for each, nodes, _ in uncovered for node in nodes if each.on(node)}.values())


def _uncovered(
    config: Config, scope: Scope, ours: Sequence[Node]
) -> Iterator[tuple[Demands, Sequence[Node], str]]:
    for spec in CONTROLLERS:
        if spec.demands and not spec.is_enabled(config):
            yield spec.demands, ours, spec.demands.while_off
        elif spec.demands and (narrowed := scope.for_controller(spec.name)).narrowed_for:
            outside = [node for node in ours if not narrowed.selects(node)]
            yield spec.demands, outside, f"{spec.name}.nodeSelector leaves it out"
