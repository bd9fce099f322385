"""The annotations by which a pod or a Node asks not to be disrupted. Other tools' count too."""

from collections.abc import Mapping

DO_NOT_RETIRE = "cloudctl/do-not-retire"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"

_OF_NODES = ((DO_NOT_RETIRE, "true"), ("karpenter.sh/do-not-disrupt", "true"))
_OF_PODS = (*_OF_NODES, (SAFE_TO_EVICT, "false"))
NODE_KEYS = tuple(key for key, _ in _OF_NODES)


def node_opt_out(annotations: Mapping[str, str]) -> str:
    """The annotation, or "" if there is none."""
    return _first(annotations, _OF_NODES)


def pod_opt_out(annotations: Mapping[str, str]) -> str:
    return _first(annotations, _OF_PODS)


def _first(annotations: Mapping[str, str], opt_outs: tuple[tuple[str, str], ...]) -> str:
    found = (f"{key}={value}" for key, value in opt_outs if annotations.get(key, "").strip().lower() == value)
    return next(found, "")
