CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
QUOTAS = "/api/v1/namespaces/kube-system/resourcequotas"
OLD = {"nodeEventualConsistencyGracePeriod": "0s"}
# What cannot be used: each is stored under every key in turn.
GARBAGE = {
    "not JSON": "{",
    "no version": "{}",
    "a newer version": '{"version": 2, "paused": false}',
    "fields of the wrong type": '{"version": 1, "paused": 1, "leader": 1, "entries": 1, '
    '"config": 1, "counts": 1, "spans": 1}',
}


def store(cluster, part, **data):
    data = {f"{key.replace('_', '-')}.json": text for key, text in data.items()}
    metadata = {"name": f"cloudctl.{part}", "labels": {"cloudctl/state": part}}
    cluster.request("POST", CONFIG_MAPS, {"metadata": metadata, "data": data})


def stored(cluster, part):
    return cluster.request("GET", f"{CONFIG_MAPS}/cloudctl.{part}")["data"]


def freeze(cluster, part):
    """Makes one of the state's ConfigMaps immutable, and creates it if need be."""
    metadata = {"name": f"cloudctl.{part}", "labels": {"cloudctl/state": part}}
    frozen = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True}
    path = f"{CONFIG_MAPS}/cloudctl.{part}?fieldManager=test"
    cluster.request("PATCH", path, frozen, "application/apply-patch+yaml")


def problems(cloudctl):
    return cloudctl("status", "-o", "json").json["problems"]


def names(cluster):
    return [each["metadata"]["name"] for each in cluster.nodes()]
