"""What the cluster says of itself."""

import hashlib

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.transport import Transport


class _NamespaceMeta(Wire):
    uid: str


class _Namespace(Wire):
    metadata: _NamespaceMeta


def read_cluster_id(transport: Transport) -> str:
    """An ID that comes from the cluster itself, so that no config can get it wrong.

    It is part of the marker's key in EC2. Changing the formula would orphan every existing marker.
    """
    uid = decode(transport.get("/api/v1/namespaces/kube-system"), _Namespace).metadata.uid
    return hashlib.sha256(uid.encode()).hexdigest()[:12]


class _Version(Wire):
    git_version: str = ""


def read_version(transport: Transport) -> str:
    return decode(transport.get("/version"), _Version).git_version


def is_eks(version: str) -> bool:
    return "-eks-" in version
