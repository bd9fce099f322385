"""Finds what an identifier names, in any form that another command or kubectl prints."""

import re
from difflib import get_close_matches
from typing import Any

from cloudctl.config.schema import Config
from cloudctl.model.errors import ApiError, CloudctlError
from cloudctl.model.provider_id import INSTANCE_ID, ProviderId, parse_provider_id
from cloudctl.model.storage import VOLUME_ID
from cloudctl.reports.explain import explain_node, recent_events, recent_history
from cloudctl.reports.explain_claim import explain_claim
from cloudctl.reports.explain_group import explain_group
from cloudctl.reports.explain_instance import explain_instance
from cloudctl.reports.explain_resource import explain_interface, explain_persistent_volume, explain_volume
from cloudctl.reports.reading import ClusterView

_INTERFACE_ID = re.compile(r"eni-(?:[0-9a-f]{8}|[0-9a-f]{17})")
_MAX_GROUP_NAME = 255
# Commands print these too, but cloudctl decides nothing about them.
_ELSEWHERE = (
    (
        r"(ami|lt)-[0-9a-f]{8,17}",
        r"For images and launch templates, `cloudctl fleet` shows what is outdated.",
    ),
    (r"(i|vol|eni)-\.\.\.", r"`cloudctl plan -o json` has the whole IDs."),
    (r"(i|vol|eni)-[0-9a-fA-F]*", r"An ID of EC2 ends in 8 or 17 hexadecimal digits, in lower case."),
    (r"[\w./-]+=[\w.-]*", r"For a pool's Nodes, run `kubectl get nodes -l \g<0>`."),
    (
        r"pod/([a-z0-9.-]+)",
        r"For a pod, explain its Node, which `kubectl get pod \1 -o wide` shows.",
    ),
    (
        r"([a-z0-9-]+)/([A-Z]\w*)/([a-z0-9.-]+)",
        r"For a workload, run `kubectl describe -n \1 \2/\3`. `cloudctl history -o json` has the drains "
        r"that moved it.",
    ),
    (
        r"(?:pod/)?([a-z0-9-]+)/([a-z0-9.-]+)",
        r"For a pod, explain its Node, which `kubectl get pod -n \1 \2 -o wide` shows. For a claim, write "
        r"pvc/\1/\2. For an installation, run `cloudctl status`.",
    ),
)


def explain_any(config: Config, cluster: ClusterView, identifier: str) -> dict[str, Any]:
    prefix, slash, name = identifier.partition("/")
    match prefix + slash:
        case "pvc/" | "persistentvolumeclaim/":
            return explain_claim(config, cluster, name)
        case "pv/" | "persistentvolume/":
            return explain_persistent_volume(config, cluster, name)
        case "node/":
            if report := _node_or_instance(config, cluster, name):
                return report
            raise CloudctlError(_no_node(cluster, name))
    identifier = identifier.removeprefix("Auto Scaling group ")  # as the history names a pool
    if isinstance(provider_id := parse_provider_id(identifier), ProviderId) and prefix == "aws:":
        identifier = provider_id.instance_id
    if not cluster.nodes.get(identifier):
        if VOLUME_ID.fullmatch(identifier):
            return explain_volume(config, cluster, identifier)
        if _INTERFACE_ID.fullmatch(identifier):
            return explain_interface(config, cluster, identifier)
    if report := _node_or_instance(config, cluster, identifier):
        return report
    hints = (found.expand(hint) for form, hint in _ELSEWHERE if (found := re.fullmatch(form, identifier)))
    hint = next(hints, "")
    message = (
        f"there is no Node, resource or group {identifier!r}. {hint}"
        if hint
        else _no_node(cluster, identifier)
    )
    try:
        # A group's name can have any form.
        if 0 < len(identifier) <= _MAX_GROUP_NAME and (report := explain_group(config, cluster, identifier)):
            return report
    except ApiError as error:
        message += "" if hint else f" If it is an Auto Scaling group, that cannot be read: {error}"
    raise CloudctlError(message)


def _no_node(cluster: ClusterView, name: str) -> str:
    close = get_close_matches(name, [each.name for each in cluster.nodes.all()], n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"there is no Node {name!r}, and neither the history nor an Event names one.{hint}"


def _node_or_instance(config: Config, cluster: ClusterView, name: str) -> dict[str, Any] | None:
    claiming = cluster.nodes.claiming(name)
    if node := cluster.nodes.get(name) or (claiming[0] if len(claiming) == 1 else None):
        return explain_node(config, cluster, node)
    if claiming:
        names = ", ".join(sorted(each.name for each in claiming))
        raise CloudctlError(f"several Nodes name {name}. Explain one of them: {names}")
    if not name or "/" in name:
        return None
    is_instance, failure = INSTANCE_ID.fullmatch(name), None
    try:
        if is_instance and (report := explain_instance(config, cluster, name)):
            return report
    except ApiError as error:  # the cluster may know enough
        failure = error
    history, warnings = recent_history(config, cluster, name)
    warnings += [f"EC2 cannot say whether the instance still runs: {failure}"] if failure else []
    # It may have been named by its instance.
    gone = next((each["node"] for each in reversed(history) if each["node"]), "" if history else name)
    # A name comes from an address, which EC2 gives out again.
    heir = cluster.nodes.get(gone)
    events = recent_events(cluster.transport, "Node", gone, heir) if gone else []
    if heir:
        warnings.append(f"a Node of another instance has this name now: cloudctl explain {gone}")
        events = events and [each for each in events if each["former"]]
    if history or events:
        known = {"warnings": warnings, "history": history, "events": events}
        return {"kind": "node" if gone else "instance", "node": gone, "exists": False, **known}
    if is_instance:
        why = f"EC2 cannot be asked: {failure}" if failure else "EC2 has ended it, or does not know it"
        raise CloudctlError(f"no Node, history entry or Event names {name}, and {why}")
    return None
