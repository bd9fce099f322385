"""The rights that a controller needs, in Kubernetes and in AWS."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from cloudctl.model.instance import Instance, Kind


class Access(NamedTuple):
    """One verb on one resource of the API server."""

    verb: str
    resource: str  # with its subresource, as in RBAC: "nodes/status"
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = " ".join(filter(None, (self.verb, self.resource, self.name)))
        return f"{what} in {self.namespace}" if self.namespace else what


class TagKeys(NamedTuple):
    """The keys that a tag call may name, as IAM patterns."""

    operator: Literal["StringLike", "StringNotLike"]
    patterns: Sequence[str]


class Ec2Write(NamedTuple):
    """One EC2 action on the cluster's own resources, with the limits that the IAM policy puts on it."""

    action: str
    label: str  # starts the Sid of its statements
    kinds: Sequence[Kind]
    # The request that `check` sends as a DryRun, given an instance of the cluster and the cluster's ID.
    # None if that instance offers nothing to try it on.
    trial: Callable[[Instance, str], dict[str, Any] | None]
    keys: TagKeys | None = None
    noun: str = "Attachments"  # ends the Sid of its statement on anything but instances


class Grant(NamedTuple):
    """Actions of a service other than EC2. They have no DryRun, so `check` does not try them."""

    label: str  # its statement's Sid
    service: str
    actions: Sequence[str]
    resource: str = ""  # the last part of its ARN; empty if the actions take no resource
    # These two are set if they may differ from the cluster's.
    account: str = ""
    region: str = ""
    needs_cluster_tag: bool = False
    is_public: bool = False  # the resource is AWS's own, so its ARN has no account


class Iam(NamedTuple):
    reads: Sequence[str] = ()  # EC2 actions
    writes: Sequence[Ec2Write] = ()
    grants: Sequence[Grant] = ()
