GRACE = 3600
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
HOLDS = ("kubelet_reporting", "foreign_instance", "control_plane", "wrong_account", "no_ready_nodes", "cap")


def names(cluster):
    return {node["metadata"]["name"] for node in cluster.nodes()} - {"witness"}


def held(rig):
    counts = {reason: rig.metric("cloudctl_node_deletions_held", reason=reason) for reason in HOLDS}
    return {reason: count for reason, count in counts.items() if count}


def reasons(cluster, name=None):
    return sorted(event["reason"] for event in cluster.events(name))


def complaints(logs):
    return [entry for entry in logs if entry["log_level"] in ("warning", "error")]


def once(action):
    """A write gate that runs `action` between the decision and the first write."""
    waiting = [action]
    return lambda: waiting and waiting.pop()()
