"""What would close a gap in a required tag. Pure."""

from collections.abc import Iterable

from cloudctl.config.schema import Config
from cloudctl.model.provider_id import Skip
from cloudctl.reports.coverage.inventory import BilledResource
from cloudctl.reports.coverage.plans import PlannedResource
from cloudctl.tags.plan import TagPlan
from cloudctl.tags.rules import WantedTag

# Stands for the key in a fix, so that gaps in several keys can share one.
KEYS = "<keys>"


class Advisor:
    def __init__(self, config: Config, planned: Iterable[PlannedResource]) -> None:
        self._config = config
        # Where two objects name one resource, one that is tagged wins over one that is skipped.
        in_order = sorted(planned, key=lambda each: isinstance(each.plan, TagPlan))
        self._plans = {each.resource_id: each.plan for each in in_order}

    def wanted(self, resource: BilledResource, key: str) -> WantedTag | None:
        asked = (plan.wanted.get(resource.kind) for plan in self._plans_for(resource))
        return next((each.wanted[key] for each in asked if each and key in each.wanted), None)

    def fix(self, resource: BilledResource, key: str) -> str:
        for plan in self._plans_for(resource):
            (planned,) = (each for each in plan.resources if each.resource.id == resource.id)
            if planned.write.get(key, "").strip():
                return "This config writes it. Install the config, or see why the daemon has not yet."
            if not planned.wanted.get(key, "x").strip():
                return f"Its value is empty. Set {KEYS} by a rule with a default: rules skip empty labels."
            if key in planned.wanted or any(key in each.disputed for each in plan.wanted.values()):
                return "cloudctl leaves it as it is. `cloudctl explain` says why."
        return self._for_volume(resource, key) if resource.claim else self._for_instance(resource, key)

    def _plans_for(self, resource: BilledResource) -> list[TagPlan]:
        plans = (self._plans.get(each) for each in dict.fromkeys((resource.id, resource.instance_id)) if each)
        return [
            plan
            for plan in plans
            if isinstance(plan, TagPlan) and any(each.resource.id == resource.id for each in plan.resources)
        ]

    def _for_volume(self, resource: BilledResource, key: str) -> str:
        settings = self._config.volume_tagging
        if resource.claim.startswith("pv/"):
            return "Its PersistentVolume has no claim. Tag the volume by hand, or delete it."
        if not settings.enabled:
            return f"Enable volumeTagging, with a rule for {KEYS}."
        if key not in settings.wanted_keys:
            return f"Add {KEYS} to volumeTagging.rules."
        return self._skipped(resource.id) or (
            f"No rule gives {KEYS} a value here. Label the claim or its Namespace, or add a default."
        )

    def _for_instance(self, resource: BilledResource, key: str) -> str:
        settings = self._config.tagging
        if resource.guessed_by:
            # Gaps with one fix are shown together, so the Node is named beside the resource and not here.
            return (
                f"The Node shown could be this instance, by its {resource.guessed_by}, so pods may run on "
                "it. Set the kubelet's --provider-id to aws:///ZONE/ID and register the Node again, or tag "
                "the instance and its attachments by hand."
            )
        if not resource.node:
            return "The instance has no Node. Terminate it, or tag it and its attachments by hand."
        if resource.outlives_instance:
            return "It outlives its instance, so cloudctl does not tag it. Tag it where it is created."
        if not settings.enabled:
            return f"Enable tagging, with a rule for {KEYS}."
        if key not in settings.wanted_keys:
            return f"Add {KEYS} to tagging.rules."
        if resource.kind not in settings.resources:
            return f"Add {resource.kind} to tagging.resources."
        return self._skipped(resource.instance_id) or (
            f"Nothing gives {KEYS} a value here. Label the Node, or set {KEYS} by a rule with a default."
        )

    def _skipped(self, resource_id: str) -> str | None:
        plan = self._plans.get(resource_id)
        is_left = isinstance(plan, Skip) or (plan and plan.verdict != "apply")
        return f"cloudctl leaves it alone: {plan.reason}." if plan and is_left else None
