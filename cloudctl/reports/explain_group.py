"""One row of `fleet`, Node by Node."""

from typing import Any

from cloudctl.config.schema import Config
from cloudctl.model.errors import CloudctlError
from cloudctl.model.tag_rules import CLUSTER_TAG_PREFIX
from cloudctl.reports.explain import any_zone, open_fleet
from cloudctl.reports.fleet import read_fleet
from cloudctl.reports.reading import ClusterView


def explain_group(config: Config, cluster: ClusterView, name: str) -> dict[str, Any] | None:
    """None if there is no such group. Raises ApiError if AWS cannot say."""
    fleet = open_fleet(config, cluster, any_zone(cluster))
    if not fleet.given.groups.read([name], fleet.live.snapshot()):
        return None
    whole = read_fleet(fleet)
    if not (found := next((each for each in whole.groups if each.group.name == name), None)):
        tag = CLUSTER_TAG_PREFIX + whole.at.scope.cluster_name
        raise CloudctlError(
            f"the Auto Scaling group {name!r} lacks the tag {tag}, so it is not the cluster's"
        )
    group, nodes, roll = found
    return {
        "kind": "group",
        "name": name,
        "desired": group.desired,
        "minimum": group.minimum,
        "maximum": group.maximum,
        "launchesFrom": sorted(map(str, group.sources)),
        "error": group.launch_problem or None,
        "nodes": [each.as_json(whole.at.now) for each in nodes],
        "unregistered": [each.instance.id for each in whole.unregistered if each.group == name],
        "awaitedReplacements": roll.awaited,
        "stoppedBy": list(roll.stopped_by),
    }
