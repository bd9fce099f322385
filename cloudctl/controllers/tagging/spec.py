"""What tagging needs."""

from collections.abc import Iterator
from functools import partial

from cloudctl.config.schema import Config
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.controllers.tagging.controller import TaggingController
from cloudctl.controllers.tagging.iam import tagging_iam
from cloudctl.controllers.tagging.intent import idle_reason
from cloudctl.controllers.tagging.memory import TaggingMemory
from cloudctl.controllers.tagging.metrics import TAGGER, TaggingMetrics
from cloudctl.controllers.tagging.orphans import OrphanReader, kinds_to_fill, purpose_of
from cloudctl.controllers.tagging.reader import TagReader
from cloudctl.kube.informers import Informers
from cloudctl.kube.storage import Storage
from cloudctl.model.finding import Finding, warned
from cloudctl.model.permissions import Access
from cloudctl.tags.engine import TagEngine
from cloudctl.tags.unknown_labels import unknown_labels


def _build(given: Dependencies) -> TaggingController:
    memory, transport = TaggingMemory(), given.transport
    engine = TagEngine(TAGGER, given.ec2, given.events, given.metrics, given.clock, given.took_over_at)
    reader = TagReader(given.informers.node_cache, given.ec2, given.cluster_id, memory, engine)
    storage = partial(Storage.listed_now, transport, given.clock)
    orphans = OrphanReader(given.informers.node_cache, storage, given.ec2, engine, reader.markers)
    metrics = TaggingMetrics(given.metrics)
    return TaggingController(
        given.informers,
        reader,
        orphans,
        engine,
        memory,
        given.node_api,
        metrics,
        given.clock,
        transport.server_now,
    )


def _warnings(config: Config, informers: Informers) -> Iterator[Finding]:
    settings = config.tagging
    written = settings.to_labels.values()
    read = ((("tagging", *path), label) for _, path, label in settings.labels_read() if label not in written)
    return unknown_labels(read, [node.labels for node in informers.node_cache.all()], "Node")


def _remark(config: Config) -> str:
    idle = idle_reason(config.tagging)
    return f"tagging is idle: {idle.reason}" if idle and not purpose_of(config) else ""


def _cautions(config: Config) -> Iterator[Finding]:
    if not kinds_to_fill(config):
        return
    if not (config.cluster_name or config.cluster_name_from_instance):
        yield warned("tagging.fillOrphans", "without a cluster name it finds nothing", "Set clusterName.")
    if config.node_selector:
        yield warned(
            "tagging.fillOrphans",
            "an orphan has no labels, so it is tagged even if it is of a pool that nodeSelector leaves out",
            "Leave it off if another installation tags such pools.",
        )


TAGGING = Spec(
    name="tagging",
    settings=lambda config: config.tagging,
    build=_build,
    metrics=TaggingMetrics,
    iam=tagging_iam,
    # The UID of kube-system is in the marker's key, to tell this cluster's tags from another's.
    rbac=[Access("get", "namespaces", name="kube-system")],
    rbac_if_set={
        "toLabels": [Access("patch", "nodes")],
        "fillOrphans": [Access("list", "persistentvolumes"), Access("list", "persistentvolumeclaims")],
    },
    cautions=_cautions,
    remark=_remark,
    warnings=_warnings,
)
