"""What would close a gap. Gaps with one fix are shown together, so no fix names a resource. Pure."""

from cloudctl.config.schema import Config
from cloudctl.controllers.tagging.orphans import kinds_to_fill
from cloudctl.inventory.billed import BilledResource
from cloudctl.reports.coverage.expected import Expected
from cloudctl.tags.rules import UnknownValue

# Stands for the key in a fix, so that gaps in several keys can share one.
KEYS = "<keys>"


def advice_for_unknown(value: UnknownValue) -> str:
    return f"The look-up failed: {value}. Correct the label, or add what is lacking to the config."


def advice_for_default(resource: BilledResource) -> str:
    if resource.is_orphan:
        return "It has no Node or claim to name an owner. Set the right value by hand, or delete it."
    return (
        f"Label the {'claim or its Namespace' if resource.has_claim else 'Node'}, so that it names an owner."
    )


def advice_for_absent(resource: BilledResource, key: str, expected: Expected, config: Config) -> str:
    """Also for a value that is empty, or not the wanted one."""
    misspelt = next((each for each in resource.tags if each != key and each.lower() == key.lower()), None)
    if misspelt is None or key in resource.tags:
        return _advice(resource, key, expected, config)
    lead = f"It has {misspelt}, but the bill tells keys apart by case."
    if misspelt in expected.asked.wanted and key not in expected.asked.wanted:
        return f"{lead} This config writes {misspelt}, so you may have meant that."
    return f"{lead} {_advice(resource, key, expected, config)}"


def _advice(resource: BilledResource, key: str, expected: Expected, config: Config) -> str:
    for planned in expected.plans:
        if planned.write.get(key, "").strip():
            return "This config writes it. Install the config, or see why the daemon has not yet."
        if not planned.wanted.get(key, "x").strip():
            return f"Its value is empty. Set {KEYS} by a rule with a default: rules skip empty labels."
        if key in planned.wanted or key in expected.asked.disputed:
            return "cloudctl leaves it as it is. `cloudctl plan` says why."
    left = f"cloudctl leaves it alone: {expected.left}." if expected.left else ""
    if resource.has_claim:
        return _for_claim(key, left, config)
    if resource.node:
        return _for_node(resource, key, left, config)
    return f"{_what_orphan(resource)} {_for_orphan(resource, key, left, config)}"


def _for_claim(key: str, left: str, config: Config) -> str:
    settings = config.volume_tagging
    if not settings.enabled:
        return f"Enable volumeTagging, with a rule for {KEYS}."
    if key not in settings.wanted_keys:
        return f"Add {KEYS} to volumeTagging.rules."
    return left or f"No rule gives {KEYS} a value here. Label the claim or its Namespace, or add a default."


def _for_node(resource: BilledResource, key: str, left: str, config: Config) -> str:
    settings = config.tagging
    if resource.guessed_by:
        return (
            f"The Node shown could be this instance, by its {resource.guessed_by}, so pods may run on "
            "it. Set the kubelet's --provider-id to aws:///ZONE/ID and register the Node again, or tag "
            "the instance and its attachments by hand."
        )
    if resource.outlives_instance:
        return "It outlives its instance, so cloudctl does not tag it. Tag it where it is created."
    if not settings.enabled:
        return f"Enable tagging, with a rule for {KEYS}."
    if key not in settings.wanted_keys:
        return f"Add {KEYS} to tagging.rules."
    if resource.kind not in settings.resources:
        return f"Add {resource.kind} to tagging.resources."
    return (
        left or f"Nothing gives {KEYS} a value here. Label the Node, or set {KEYS} by a rule with a default."
    )


def _what_orphan(resource: BilledResource) -> str:
    if resource.claim:
        return "Its PersistentVolume has no claim. Delete it if it is not needed, or tag it by hand."
    if resource.host:
        return "The instance has no Node. Terminate it, or tag it and its attachments by hand."
    if resource.instance_id:
        return "It has the cluster's tag, but is attached to another instance. Correct its tags by hand."
    return "It is attached to no instance. Delete it if it is not needed, or tag it by hand."


def _for_orphan(resource: BilledResource, key: str, left: str, config: Config) -> str:
    if not kinds_to_fill(config):
        return "tagging.fillOrphans gives such resources the defaults."
    if resource.kind not in kinds_to_fill(config):
        return f"For fillOrphans, add {resource.kind} to tagging.resources."
    if key in resource.tags:
        return "fillOrphans does not replace an empty value."
    return left or f"For fillOrphans, give {KEYS} a default."
