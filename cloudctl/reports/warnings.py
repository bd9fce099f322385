"""Settings that load, but are likely mistakes."""

from collections.abc import Iterator, Sequence

from cloudctl.config.problems import dotted
from cloudctl.config.schema import Config
from cloudctl.controllers.registry import enabled_controllers, unanswered_requests
from cloudctl.kube.cluster_info import is_eks, read_version
from cloudctl.kube.informers import Informers
from cloudctl.kube.transport import Transport
from cloudctl.model.finding import Finding, warned
from cloudctl.model.node import IGNORE_ANNOTATION, Node
from cloudctl.model.scope import Scope


def config_warnings(config: Config) -> Iterator[Finding]:
    yield from (warned(dotted(each.path), each.text, "") for each in config.doubts())
    yield from (each for spec in enabled_controllers(config) for each in spec.cautions(config))


def cluster_warnings(config: Config, informers: Informers, transport: Transport) -> Iterator[Finding]:
    yield from (each for spec in enabled_controllers(config) for each in spec.warnings(config, informers))
    yield from _idle_selectors(config, informers.node_cache.all())
    if config.retirement.enabled and not config.lifecycle.enabled and not is_eks(read_version(transport)):
        yield warned(
            "lifecycle.enabled",
            "it is off, so something else must delete the Nodes whose instances retirement terminates",
            "Set it to true, unless a cloud controller or another installation deletes Nodes here.",
        )


def _idle_selectors(config: Config, nodes: Sequence[Node]) -> Iterator[Finding]:
    """If the top-level selector matches nothing, that is the one to correct."""
    selectors = config.controller_selectors()
    for name in (spec.name for spec in enabled_controllers(config) if spec.name in selectors):
        ours = [node for node in nodes if config.selector.matches(node.labels)]
        if ours and not any(selectors[name].matches(node.labels) for node in ours):
            among = " that nodeSelector matches" if config.node_selector else ""
            fix = "Compare it with `kubectl get nodes --show-labels`, unless those Nodes are yet to join."
            yield warned(f"{name}.nodeSelector", f"it matches no Node{among}", fix)


def node_warnings(config: Config, scope: Scope, nodes: Sequence[Node], now: float) -> Iterator[Finding]:
    """What someone has asked for on a Node, to no effect."""
    if labelled := [node.name for node in nodes if IGNORE_ANNOTATION in node.labels and not node.is_ignored]:
        who = f"{labelled[0]} and {len(labelled) - 1:,} more have" if labelled[1:] else f"{labelled[0]} has"
        detail = f"{who} {IGNORE_ANNOTATION} as a label, which does nothing. It must be an annotation"
        yield warned("Nodes", detail, f"kubectl annotate node {labelled[0]} {IGNORE_ANNOTATION}=true")
    for problem in unanswered_requests(config, scope, list(filter(scope.covers, nodes)), now):
        yield warned("Nodes", problem.text, "")
