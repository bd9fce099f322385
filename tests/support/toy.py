"""A whole controller: on a timer, it gives every Node the label `greeted`."""

from cloudctl.config.section import ControllerSection
from cloudctl.controllers.spec import Spec
from cloudctl.model.decision import Change, Decision
from cloudctl.model.permissions import Access, Iam
from cloudctl.runtime.controller import Controller
from cloudctl.runtime.outcomes import write_nodes
from cloudctl.runtime.preview import Previewable, PreviewKeys
from cloudctl.runtime.sources import Timer


class Greeter(Controller, Previewable):
    def __init__(self, nodes, node_api, greetings):
        self._nodes, self._node_api, self._greetings = nodes, node_api, greetings

    def _names(self, at):
        return [node.name for node in self._nodes.all()]

    def sources(self, queue, live):
        return [Timer(queue, live, 0.2, self._names)]

    def keys_to_preview(self, at):
        return PreviewKeys([self._names(at)])

    def observe(self, keys, at):
        return [node for key in keys if (node := self._nodes.get(key))]

    def plan(self, seen, at):
        return {node.name: node for node in seen if "greeted" not in node.labels}

    def describe(self, key, plan, at):
        return [
            Decision(key, "the Node is new here", "greet", (Change("+", "label greeted", value="'yes'"),))
        ]

    def apply(self, plans, at):
        self._greetings.inc(len(plans))
        return write_nodes(lambda node: self._node_api.set_labels(node, {"greeted": "yes"}), plans)


def greetings(metrics):
    return metrics.counter("toy_greetings_total", "Greetings.")


TOY = Spec(
    name="toy",
    settings=lambda config: ControllerSection(enabled=True),
    build=lambda given: Greeter(given.informers.node_cache, given.node_api, greetings(given.metrics)),
    metrics=greetings,
    iam=lambda config, previous: Iam(reads=["DescribeVolumes"]),
    rbac=[Access("patch", "nodes"), Access("list", "secrets")],
)
