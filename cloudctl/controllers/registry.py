"""The list of controllers."""

from collections.abc import Sequence

from cloudctl.config.schema import Config
from cloudctl.controllers.initialization.spec import INITIALIZATION
from cloudctl.controllers.interruptions.spec import INTERRUPTIONS
from cloudctl.controllers.lifecycle.spec import LIFECYCLE
from cloudctl.controllers.retirement.spec import RETIREMENT
from cloudctl.controllers.spec import Spec
from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.model.node import Node
from cloudctl.model.scope import Scope

CONTROLLERS = [TAGGING, VOLUME_TAGGING, LIFECYCLE, INITIALIZATION, RETIREMENT, INTERRUPTIONS]
_DEMANDS = [spec.demands for spec in CONTROLLERS if spec.demands]


def enabled_controllers(config: Config) -> list[Spec]:
    return [spec for spec in CONTROLLERS if spec.is_enabled(config)]


def has_demands(node: Node) -> bool:
    return any(demands.on(node) for demands in _DEMANDS)


def unanswered_requests(config: Config, scope: Scope, ours: Sequence[Node], now: float) -> list[str]:
    """What these Nodes ask in vain of controllers that are off, or whose own selector leaves them out."""
    said: list[str] = []
    for spec in CONTROLLERS:
        if not (demands := spec.demands):
            continue
        if not spec.is_enabled(config):
            said += demands.unserved(ours, demands.while_off, config.name, now)
        elif (narrowed := scope.for_controller(spec.name)).narrowed_for:
            why = f"{spec.name}.nodeSelector leaves it out"
            outside = (node for node in ours if not narrowed.selects(node))
            said += demands.unserved(outside, why, config.name, now)
    return said
