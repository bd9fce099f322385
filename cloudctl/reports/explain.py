"""All that is known of one Node."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from cloudctl.aws.inventory import look_up
from cloudctl.aws.session import find_region
from cloudctl.config.schema import Config
from cloudctl.controllers.name_reuse import outlives_instance
from cloudctl.controllers.registry import enabled_controllers
from cloudctl.controllers.tagging.spec import TAGGING
from cloudctl.kube.events import Subject, events_about
from cloudctl.kube.node_cache import named_instance
from cloudctl.kube.transport import Transport
from cloudctl.model.decision import Decision
from cloudctl.model.errors import ApiError, Denied, Unauthenticated, UnreadableState
from cloudctl.model.instance import Answer, Instance, describe_answer
from cloudctl.model.node import Node
from cloudctl.model.provider_id import ProviderId, Skip, parse_provider_id, zone_in_region
from cloudctl.model.timestamps import format_time
from cloudctl.reports.history import history_entries
from cloudctl.reports.plan import as_entry, previews_of
from cloudctl.reports.reading import ClusterView, FleetView
from cloudctl.reports.status import pause_entry
from cloudctl.reports.warnings import node_warnings
from cloudctl.tags.decisions import tag_table
from cloudctl.tags.marker import Markers
from cloudctl.tags.plan import MergedTags, TagPlan

RECENT_EVENTS = 10


def recent_events(
    transport: Transport, kind: str, name: str, subject: Subject | None = None
) -> list[dict[str, Any]] | None:
    """None if we may not read them, as with the daemon's own ServiceAccount."""
    try:
        events = events_about(transport, kind, name=name)[-RECENT_EVENTS:]
    except Denied:
        return None
    return [
        {
            "time": each.time,
            "type": each.type,
            "reason": each.reason,
            "source": each.component,
            "message": each.message,
            "former": subject is not None and each.is_of_another(subject),
        }
        for each in events
    ]


def recent_history(
    config: Config, cluster: ClusterView, name: str, uid: str = ""
) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries about a Node or an instance, and a warning if they cannot be read."""
    try:
        entries = (documents := cluster.documents(config)) and history_entries(documents, name)
    except Denied:
        return [], []
    except UnreadableState as error:
        return [], [str(error)]
    return [
        {**each, "former": bool(uid) and each.get("uid") != uid} for each in (entries or [])[-RECENT_EVENTS:]
    ], []


def any_zone(cluster: ClusterView) -> str:
    """For what has no zone of its own to tell the region by."""
    return next(filter(None, map(_zone_of, cluster.nodes.all())), "")


def _zone_of(node: Node) -> str:
    given = parse_provider_id(node.provider_id)
    return (isinstance(given, ProviderId) and given.zone) or node.labels.get(
        "topology.kubernetes.io/zone", ""
    )


def open_fleet(config: Config, cluster: ClusterView, zone: str) -> FleetView:
    """Someone on call may have only a kubeconfig, so this works without a region and without credentials."""
    in_zone = re.match(r"[a-z]+(?:-[a-z]+)+-[0-9]+", zone)
    region = find_region(config.aws, ask_metadata=not in_zone) or (in_zone and in_zone[0])
    # With no region there is no zone to hold against it, so any will do.
    config = config.model_copy(
        update={"aws": config.aws.model_copy(update={"region": region or "us-east-1"})}
    )
    try:
        return FleetView(config, cluster, no_aws="" if region else "no AWS region is set")
    except Unauthenticated as error:
        return FleetView(config, cluster, no_aws=str(error))


def decision_entries(decisions: Iterable[Decision], fleet: FleetView) -> list[dict[str, Any]]:
    return [
        {**as_entry(each), "diff": list(map(str, each.changes)), "unknown": each.unknown}
        | ({"reason": "it depends on EC2, which was not asked"} if each.unknown and fleet.no_aws else {})
        for each in decisions
    ]


def explain_node(config: Config, cluster: ClusterView, node: Node) -> dict[str, Any]:
    fleet = open_fleet(config, cluster, _zone_of(node))
    at = fleet.live.snapshot()
    now, scope = at.now, at.scope
    specs = [spec for spec in enabled_controllers(at.config) if spec.explains == "node"]
    previews = list(previews_of(fleet, specs, node.name))
    decisions = [each for _, made in previews for each in made]
    # A decision can change the cached Node, as by giving it a providerID. The later ones were made on that.
    planned_on = fleet.cluster.nodes.get(node.name) or node
    named = parse_provider_id(planned_on.provider_id)
    answer, instance = None, None
    if isinstance(named, ProviderId) and (not named.zone or zone_in_region(named.zone, scope.region)):
        answer = look_up(fleet.given.ec2, dict([named]))[named.instance_id]
        instance = {
            "id": named.instance_id,
            "state": "not asked" if fleet.no_aws else describe_answer(answer),
        }
        if isinstance(answer, Instance):
            instance |= {"type": answer.type, "zone": answer.zone, "launched": format_time(answer.launched)}
            instance |= {"stateReason": answer.state_reason} if answer.state_reason else {}
    history, warnings = recent_history(config, cluster, node.name, node.uid)
    warnings += [outlived] if answer and (outlived := outlives_instance(node, answer)) else []
    warnings += (each.detail for each in node_warnings(config, scope, [node], now))
    is_ailing = not node.is_ready and isinstance(answer, Instance) and answer.state == "running"
    report = {
        "kind": "node",
        "node": node.name,
        "exists": True,
        "created": format_time(node.created),
        "ageSeconds": round(max(0.0, now - node.created)),
        "gracePeriodSeconds": scope.grace_period,
        "young": node.grace_left(scope.grace_period, now) > 0,
        "ready": node.ready or None,
        "readySince": node.ready_changed and format_time(node.ready_changed),
        "notReadyReason": node.not_ready_reason or None,
        "statusChecks": status_checks(fleet, answer.id)
        if is_ailing and isinstance(answer, Instance)
        else None,
        "retiring": node.retiring and node.retiring.fields(),
        "paused": pause_entry(at.pause),
        "providerID": node.provider_id,
        "account": fleet.given.account or None,
        "awsNotUsed": fleet.no_aws or None,
        "region": scope.region,
        "instance": instance,
        "warnings": warnings,
        "history": history,
        "tags": [],
        "attachments": [],
        "decisions": decision_entries(decisions, fleet),
        "guards": [guard for each in decisions for guard in each.details.get("guards", ())],
        "events": recent_events(fleet.cluster.transport, Node.kind, node.name, node),
    }
    for preview, _ in previews:
        if preview.name == TAGGING.name:
            report |= _tag_tables(fleet, preview.plans.get(named_instance(planned_on) or ""), answer)
    return report


def _tag_tables(fleet: FleetView, plan: TagPlan | Skip | None, answer: Answer | None) -> dict[str, Any]:
    config = fleet.given.config
    marker_key = Markers.of(config.name, config.tagging.adopt_from, fleet.given.cluster_id()).own
    asked, resources = (plan.wanted, plan.resources) if isinstance(plan, TagPlan) else ({}, ())

    def table(kind: str, present: Mapping[str, str]) -> list[dict[str, Any]]:
        return tag_table(asked.get(kind, MergedTags()).wanted, present, marker_key)

    return {
        "tags": table("instance", answer.tags if isinstance(answer, Instance) else {}),
        "attachments": [
            {"id": resource.id, "kind": resource.kind, "tags": table(resource.kind, resource.tags)}
            for resource in (each.resource for each in resources[1:])
        ],
    }


def status_checks(fleet: FleetView, instance_id: str) -> dict[str, str] | None:
    """None if they cannot be read. Most configs' policies do not allow it, so that is no error."""
    try:
        health = fleet.given.ec2.health([instance_id]).get(instance_id)
    except ApiError:
        return None
    return {"system": health.system_check, "instance": health.instance_check} if health else None
