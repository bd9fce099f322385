"""All that is known of an instance that no Node names."""

from typing import Any

from cloudctl.aws.inventory import look_up
from cloudctl.config.schema import Config
from cloudctl.controllers.unregistered.spec import UNREGISTERED
from cloudctl.inventory.billed import BilledResource
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Instance, Unknown
from cloudctl.model.tag_rules import clusters_named
from cloudctl.model.timestamps import format_time
from cloudctl.reports.explain import any_zone, decision_entries, open_fleet, recent_history, status_checks
from cloudctl.reports.explain_tags import explain_tags
from cloudctl.reports.reading import ClusterView, FleetView
from cloudctl.reports.status import pause_entry


def explain_instance(config: Config, cluster: ClusterView, instance_id: str) -> dict[str, Any] | None:
    """None if EC2 does not know it, or has ended it. Raises ApiError if EC2 cannot say."""
    settings = config.unregistered
    if not settings.enabled:  # it then terminates nothing, but can still say what it would report
        config = config.model_copy(update={"unregistered": settings.model_copy(update={"terminate_in": ()})})
    fleet = open_fleet(config, cluster, any_zone(cluster))
    instance = look_up(fleet.given.ec2, {instance_id: ""})[instance_id]
    if isinstance(instance, Unknown):
        raise instance.error
    if not isinstance(instance, Instance) or instance.is_ending:
        return None
    at = fleet.live.snapshot()
    history, warnings = recent_history(config, cluster, instance_id)
    if not settings.enabled:
        warnings.append("unregistered.enabled is false in this config, so the daemon does not look for it")
    # This comes first, since the other decision may assume a cluster name that the daemon does not have.
    tagging = explain_tags(fleet, BilledResource("instance", instance, instance))
    decisions = _decisions(fleet, instance, warnings) + decision_entries(tagging.decisions, fleet)
    return {
        "kind": "instance",
        "node": "",
        "exists": False,
        "instance": {
            "id": instance.id,
            "state": instance.state,
            "type": instance.type,
            "zone": instance.zone,
            "launched": format_time(instance.launched),
        },
        "ageSeconds": round(max(0.0, at.now - instance.launched)),
        "group": instance.tags.get(GROUP_TAG),
        "statusChecks": status_checks(fleet, instance.id) if instance.state == "running" else None,
        "paused": pause_entry(at.pause),
        "account": fleet.given.account,
        "awsNotUsed": None,
        "region": at.scope.region,
        "warnings": warnings,
        "history": history,
        "tags": tagging.tags,
        "decisions": decisions,
        "guards": [guard for each in decisions for guard in each.get("guards", ())],
        "events": [],
    }


def _decisions(fleet: FleetView, instance: Instance, warnings: list[str]) -> list[dict[str, Any]]:
    named = clusters_named(instance.tags)
    if named and not fleet.live.snapshot().scope.cluster_name:
        fleet.live.set_cluster_name(min(named))
        warnings.append(f"this config has no clusterName, so the instance's own is assumed: {min(named)}")
    (preview,) = fleet.previews([UNREGISTERED], instance.id)
    own = (each for each in preview.decisions() if each.details.get("instanceId", instance.id) == instance.id)
    return decision_entries(own, fleet)
