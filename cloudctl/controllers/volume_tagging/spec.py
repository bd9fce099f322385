"""What volumeTagging needs."""

from collections.abc import Iterator

from cloudctl.config.schema import Config
from cloudctl.controllers.spec import Dependencies, Spec
from cloudctl.controllers.volume_tagging.binding import idle_reason
from cloudctl.controllers.volume_tagging.controller import VolumeTaggingController
from cloudctl.controllers.volume_tagging.plan import with_filled
from cloudctl.kube.informers import Informers
from cloudctl.kube.storage import Storage
from cloudctl.model.finding import Finding
from cloudctl.model.permissions import Access, Iam
from cloudctl.model.storage import Claim
from cloudctl.model.tag_rules import EBS_DRIVER_PREFIXES
from cloudctl.runtime.telemetry import Metrics
from cloudctl.tags.audit import AuditMetrics
from cloudctl.tags.engine import TagEngine, TaggerNames
from cloudctl.tags.iam import RESERVED, TagRights
from cloudctl.tags.marker import VOLUMES, Markers
from cloudctl.tags.rule_settings import fields_of
from cloudctl.tags.unknown_labels import unknown_labels

TAGGER = TaggerNames(
    controller="volumeTagging", section="volume_tagging", owner="PersistentVolume", resource="volume"
)


def _metrics(metrics: Metrics) -> AuditMetrics:
    metrics.dropped.labels(TAGGER.controller, TAGGER.drop_reason)
    return AuditMetrics.of(metrics, "cloudctl_volume_audit")


def _build(given: Dependencies) -> VolumeTaggingController:
    storage = Storage.of(given.informers)
    given.events.follow(Claim.kind, storage.claims)
    engine = TagEngine(TAGGER, given.ec2, given.events, given.metrics, given.clock, given.took_over_at)
    return VolumeTaggingController(
        storage, given.ec2, engine, given.cluster_id, _metrics(given.metrics), given.clock
    )


def _iam(config: Config, previous: Config | None) -> Iam:
    settings = config.volume_tagging
    if idle_reason(settings):
        return Iam()

    def markers(cluster_id: str) -> Markers:
        own = Markers.of(config.name, settings.adopt_from, cluster_id, VOLUMES)
        return with_filled(own) if config.tagging.fill_orphans else own

    rights = TagRights(
        wanted=dict.fromkeys(settings.wanted_keys, ""),
        earlier_keys=previous.volume_tagging.wanted_keys if previous else None,
        markers=markers,
        kinds=["volume"],
        kinds_to_clear=["volume"],
        remove_all=settings.remove_all,
        reserved=(*RESERVED, *(f"{prefix}*" for prefix in EBS_DRIVER_PREFIXES)),
        noun="PersistentVolumes",
    )
    # `check` tests the account by the Nodes' instances, and tries the writes on the volume of one.
    return Iam(["DescribeInstances", "DescribeVolumes"], rights.writes())


def _remark(config: Config) -> str:
    idle = idle_reason(config.volume_tagging)
    return f"volumeTagging is idle: {idle.reason}" if idle else ""


def _warnings(config: Config, informers: Informers) -> Iterator[Finding]:
    rules, storage = config.volume_tagging.rules, Storage.of(informers)
    informers.list_once()
    for kind, field, setting, selector, objects in (
        ("Namespace", "namespaceLabel", "namespaceSelector", 0, storage.namespaces.cache.all()),
        ("claim", "label", "claimSelector", 1, storage.claims.cache.all()),
    ):
        read = [(path, use.key or "") for _, path, use in fields_of(rules) if use.name == field]
        for number, rule in enumerate(rules):
            read += ((("rules", number, setting), each.key) for each in rule.selectors[selector].requirements)
        in_section = ((("volumeTagging", *path), label) for path, label in read)
        yield from unknown_labels(in_section, [each.labels for each in objects], kind)


VOLUME_TAGGING = Spec(
    name="volumeTagging",
    settings=lambda config: config.volume_tagging,
    build=_build,
    metrics=_metrics,
    iam=_iam,
    rbac=[
        *(
            Access(verb, resource)
            for resource in ("persistentvolumes", "persistentvolumeclaims", "namespaces")
            for verb in ("list", "watch")
        ),
        Access("get", "namespaces", name="kube-system"),
        Access("create", "events"),  # on a claim, in its namespace
    ],
    remark=_remark,
    warnings=_warnings,
    explains="pvc",
)
