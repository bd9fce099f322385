"""All that is known of one claim and its volume."""

from difflib import get_close_matches
from typing import Any

from cloudctl.config.schema import Config
from cloudctl.controllers.volume_tagging.spec import VOLUME_TAGGING
from cloudctl.kube.storage import Storage
from cloudctl.model.decision import Decision
from cloudctl.model.errors import CloudctlError
from cloudctl.model.storage import Claim
from cloudctl.reports.explain import any_zone, decision_entries, open_fleet, recent_events
from cloudctl.reports.plan import previews_of
from cloudctl.reports.reading import ClusterView
from cloudctl.reports.status import pause_entry
from cloudctl.tags.decisions import tag_table
from cloudctl.tags.plan import TagPlan


def explain_claim(config: Config, cluster: ClusterView, name: str) -> dict[str, Any]:
    """`name` is NAMESPACE/NAME."""
    storage = Storage.of(cluster.informers)
    cluster.list_what_is_missing()
    claim, about = storage.claims.cache.get(name), f"pvc/{name}"
    if claim is None:
        names = [each.name for each in storage.claims.cache.all()]
        close = [each for each in names if each.endswith(f"/{name}")] or get_close_matches(name, names, n=1)
        hint = f"Did you mean pvc/{close[0]}?" if close else "Name one as pvc/NAMESPACE/NAME."
        raise CloudctlError(f"there is no claim {name!r}. {hint}")
    volume = storage.volumes.cache.get(claim.volume_name)
    fleet = open_fleet(config, cluster, (volume and volume.zone) or any_zone(cluster))
    ((preview, decisions),) = previews_of(fleet, [VOLUME_TAGGING], about)
    # Anyone can name a PersistentVolume in a claim, so one that is not bound to it is not shown as its own.
    volume = volume if volume and volume.is_bound_to(claim) else None
    if volume is None:
        named = (
            f"PersistentVolume {claim.volume_name} does not name it"
            if claim.volume_name
            else "it has no volume yet"
        )
        decisions = [Decision(about, f"the claim is not bound: {named}", controller=VOLUME_TAGGING.name)]
    plan = next((each for each in preview.plans.values() if isinstance(each, TagPlan)), None)
    read = plan.resources[0] if plan and plan.resources else None
    present, marker_key = (read.resource.tags, read.marker_key) if read else ({}, "")
    return {
        "kind": "claim",
        "claim": name,
        "persistentVolume": volume and volume.name,
        "storageClass": volume and volume.class_with(claim),
        "volumeId": volume and volume.volume_id,
        "tagsWereRead": read is not None,
        "account": fleet.given.account or None,
        "awsNotUsed": fleet.no_aws or None,
        "paused": pause_entry(preview.at.pause),
        "region": preview.at.scope.region,
        "tags": tag_table(plan.wanted["volume"].wanted, present, marker_key) if plan else [],
        "decisions": decision_entries(decisions, fleet),
        "events": recent_events(cluster.transport, Claim.kind, name, claim),
    }
