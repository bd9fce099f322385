"""Which volumes are ours to tag, and what their claims ask for. Pure, but for reading the caches."""

from typing import NamedTuple

from cloudctl.controllers.volume_tagging.settings import VolumeTaggingConfig
from cloudctl.kube.storage import Storage
from cloudctl.model.node import IGNORE_ANNOTATION
from cloudctl.model.provider_id import Skip
from cloudctl.model.scope import Scope
from cloudctl.model.storage import Claim, Namespace, PersistentVolume
from cloudctl.tags.rules import Computed, RuleInputs
from cloudctl.tags.templates import TemplateField

DISABLED = Skip("disabled", "volumeTagging is not enabled")
NOTHING_CONFIGURED = Skip("no_rules", "volumeTagging has no rules, and removeAll is off")
IGNORED = Skip("ignored", f"the PersistentVolume has the annotation {IGNORE_ANNOTATION}")
NOT_BOUND = Skip(
    "not_bound", "the PersistentVolume is not bound to a claim; its volume keeps the tags that it has"
)
NO_NAMESPACE = Skip("no_namespace", "the claim's Namespace is not known yet")


class Binding(NamedTuple):
    volume_id: str
    volume: PersistentVolume
    claim: Claim
    namespace: Namespace


def idle_reason(settings: VolumeTaggingConfig) -> Skip | None:
    if not settings.enabled:
        return DISABLED
    # An upgrade that forgot its values must not strip the volumes.
    return None if settings.rules or settings.remove_all else NOTHING_CONFIGURED


def binding_of(volume: PersistentVolume, storage: Storage, region: str) -> Binding | Skip:
    if isinstance(volume_id := volume.ebs_volume(region), Skip):
        return volume_id
    if volume.is_ignored:
        return IGNORED
    claim = storage.claims.cache.get(volume.claim_name)
    if claim is None or not volume.is_bound_to(claim) or volume.phase in ("Released", "Failed"):
        return NOT_BOUND
    namespace = storage.namespaces.cache.get(claim.namespace)
    return Binding(volume_id, volume, claim, namespace) if namespace else NO_NAMESPACE


def bindings_of(volume_id: str, storage: Storage, region: str) -> list[Binding] | Skip:
    found = [binding_of(each, storage, region) for each in storage.volumes.cache.claiming(volume_id)]
    return IGNORED if IGNORED in found else [each for each in found if isinstance(each, Binding)] or NOT_BOUND


def wanted_tags(binding: Binding, zone: str, scope: Scope, settings: VolumeTaggingConfig) -> Computed:
    return settings.rule_set.evaluate(inputs_of(binding, zone, scope, settings))


def inputs_of(binding: Binding, zone: str, scope: Scope, settings: VolumeTaggingConfig) -> RuleInputs:
    applying = tuple(
        number
        for number, (of_namespace, of_claim) in enumerate(rule.selectors for rule in settings.rules)
        if of_namespace.matches(binding.namespace.labels) and of_claim.matches(binding.claim.labels)
    )
    return RuleInputs(
        applying, tuple(_value_of(each, binding, zone, scope) for each in settings.rule_set.fields)
    )


def _value_of(field: TemplateField, binding: Binding, zone: str, scope: Scope) -> str:
    _, volume, claim, namespace = binding
    if field.key is not None:
        return {
            "label": claim.labels,
            "annotation": claim.annotations,
            "namespaceLabel": namespace.labels,
            "namespaceAnnotation": namespace.annotations,
        }[field.name].get(field.key, "")
    return {
        "cluster": scope.cluster_name,
        "region": scope.region,
        "zone": zone,
        "namespace": namespace.name,
        "claim": claim.name.partition("/")[2],
        "volume": volume.name,
        "storageClass": volume.class_with(claim),
    }[field.name]
