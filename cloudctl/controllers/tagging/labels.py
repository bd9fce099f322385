"""Writes the Node labels that `toLabels` copies from tags."""

from collections.abc import Mapping

import structlog

from cloudctl.kube.nodes import NodeApi
from cloudctl.model.node import Node
from cloudctl.runtime.outcomes import write_nodes
from cloudctl.runtime.worker import Outcome
from cloudctl.tags.plan import TagPlan
from cloudctl.tags.writer import WriteResults

log = structlog.get_logger(controller="tagging")


def write_labels(
    api: NodeApi, plans: Mapping[str, TagPlan], results: WriteResults, to_labels: Mapping[str, str]
) -> dict[str, Outcome]:
    """Returns a retry for each key whose write failed."""

    def write(plan: TagPlan) -> None:
        # Labels were planned on the tags as they would be, so a label waits if its tag was not written.
        instance = plan.resources[0]
        pending = set(instance.write).difference(results.written[plan.key])
        pending.update(() if plan.key in results.removed else instance.remove)
        waiting = {label for key, label in to_labels.items() if key in pending}
        for node in plan.owners:
            labels = {
                name: value for name, value in plan.labels.get(node.name, {}).items() if name not in waiting
            }
            if labels and isinstance(node, Node):
                api.set_labels(node, labels)
                log.info("labelled", node=node.name, labels=labels)

    return write_nodes(write, {key: plan for key, plan in plans.items() if plan.labels})
