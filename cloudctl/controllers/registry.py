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

CONTROLLERS = [TAGGING, VOLUME_TAGGING, LIFECYCLE, INITIALIZATION, RETIREMENT, INTERRUPTIONS]


def enabled_controllers(config: Config) -> list[Spec]:
    return [spec for spec in CONTROLLERS if spec.is_enabled(config)]


def unanswered_requests(config: Config, nodes: Sequence[Node]) -> list[str]:
    """What these Nodes ask of controllers that are off."""
    return [said for spec in CONTROLLERS if not spec.is_enabled(config) and (said := spec.while_off(nodes))]
