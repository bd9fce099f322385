"""What tagging needs."""

from collections.abc import Iterator

from cloudctl.config.schema import Config
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.controllers.tagging.controller import TaggingController
from cloudctl.controllers.tagging.iam import tagging_iam
from cloudctl.controllers.tagging.intent import idle_reason
from cloudctl.controllers.tagging.memory import TaggingMemory
from cloudctl.controllers.tagging.metrics import TAGGER, TaggingMetrics
from cloudctl.controllers.tagging.reader import TagReader
from cloudctl.kube.informers import Informers
from cloudctl.model.finding import Finding
from cloudctl.model.permissions import Access
from cloudctl.tags.engine import TagEngine
from cloudctl.tags.unknown_labels import unknown_labels


def _build(given: Dependencies) -> TaggingController:
    memory, transport = TaggingMemory(), given.transport
    engine = TagEngine(TAGGER, given.ec2, given.events, given.metrics, given.clock, given.took_over_at)
    reader = TagReader(given.informers.node_cache, given.ec2, given.cluster_id, memory, engine)
    metrics = TaggingMetrics(given.metrics)
    return TaggingController(
        given.informers, reader, engine, memory, given.node_api, metrics, given.clock, transport.server_now
    )


def _warnings(config: Config, informers: Informers) -> Iterator[Finding]:
    settings = config.tagging
    written = settings.to_labels.values()
    read = ((("tagging", *path), label) for _, path, label in settings.labels_read() if label not in written)
    return unknown_labels(read, [node.labels for node in informers.node_cache.all()], "Node")


def _remark(config: Config) -> str:
    idle = idle_reason(config.tagging)
    return f"tagging is idle: {idle.reason}" if idle else ""


TAGGING = Spec(
    name="tagging",
    settings=lambda config: config.tagging,
    build=_build,
    metrics=TaggingMetrics,
    iam=tagging_iam,
    # The UID of kube-system is in the marker's key, to tell this cluster's tags from another's.
    rbac=[Access("get", "namespaces", name="kube-system")],
    rbac_if_set={"toLabels": [Access("patch", "nodes")]},
    remark=_remark,
    warnings=_warnings,
)
