"""The Nodes' names alone, for completion."""

from typing import Any

from cloudctl.kube.client import Client
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.decoding import Wire, decode
from cloudctl.runtime.clock import Clock


class _NodeRow(Wire):
    cells: list[Any]


class _NodeTable(Wire):
    rows: list[_NodeRow] | None = None


def list_node_names(cluster: ClusterRef) -> list[str]:
    """One attempt, with no time limit. A Node is some 10 kB, and its row in a table is 200 bytes."""
    client = Client(cluster, Clock(), stopping=lambda: False)
    pool, headers = client.prepare()
    headers["Accept"] = "application/json;as=Table;v=v1;g=meta.k8s.io"
    # Any version will do, so the API server answers from its cache.
    url = f"{client.host}/api/v1/nodes?includeObject=None&resourceVersion=0"
    answer = pool.urlopen("GET", url, headers=headers, redirect=False)
    return [str(row.cells[0]) for row in decode(answer.data, _NodeTable).rows or ()]
