"""What EC2 accepts as a tag, and which keys belong to others."""

import re
from collections.abc import Mapping

MAX_TAGS = 50
MAX_KEY_LENGTH = 127
MAX_VALUE_LENGTH = 256

CLUSTER_TAG_PREFIX = "kubernetes.io/cluster/"
LEGACY_CLUSTER_TAG = "KubernetesCluster"
CNI_CLUSTER_TAG = "cluster.k8s.amazonaws.com/name"  # the VPC CNI puts it on its interfaces
IGNORE_TAG = "cloudctl-ignore"  # on an instance that is meant to have no Node
MARKER_PREFIX = "cloudctl:"
MARKER_KEY_PATTERN = MARKER_PREFIX + "[a-z0-9-]+:[0-9a-f]{12}"
RESERVED_PREFIXES = ("aws:", "eks:", "karpenter.sh/", "karpenter.k8s.aws/", CLUSTER_TAG_PREFIX, MARKER_PREFIX)
# The EBS driver's IAM policies allow attaching and deleting a volume by these.
EBS_DRIVER_PREFIXES = ("ebs.csi.aws.com/", "CSIVolume", "kubernetes.io/created-for/")

# EC2 answers in XML, which drops or changes these characters. A tag that holds one would not read back the
# same.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_METADATA_KEY = re.compile(r"[A-Za-z0-9+\-=.,_:@]+")


def is_aws_key(key: str) -> bool:
    """AWS's own tags, which nobody else can write and which do not count towards the limit."""
    return key[:4].lower() == "aws:"


def is_cluster_key(key: str) -> bool:
    return key == LEGACY_CLUSTER_TAG or key.startswith(CLUSTER_TAG_PREFIX)


def is_reserved(key: str) -> bool:
    """Keys that other software acts on, so that removing one can orphan an instance."""
    return is_aws_key(key) or is_cluster_key(key) or key.startswith(RESERVED_PREFIXES)


def is_ebs_driver_key(key: str) -> bool:
    """IAM ignores case when a condition names a tag, so this does too."""
    return key.lower().startswith(tuple(map(str.lower, EBS_DRIVER_PREFIXES)))


def clusters_named(tags: Mapping[str, str]) -> set[str]:
    """The clusters that a resource's tags say it belongs to."""
    names = {key.removeprefix(CLUSTER_TAG_PREFIX) for key in tags if key.startswith(CLUSTER_TAG_PREFIX)}
    names.add(tags.get(LEGACY_CLUSTER_TAG, ""))
    return names - {""}


def key_problem(key: str) -> str | None:
    if not key.strip():
        return "a tag key cannot be empty"
    if len(key) > MAX_KEY_LENGTH:
        return f"a tag key may have at most {MAX_KEY_LENGTH} characters"
    if _UNPRINTABLE.search(key):
        return "a tag key cannot hold control characters"
    return None


def value_problem(value: str) -> str | None:
    if len(value) > MAX_VALUE_LENGTH:
        return f"a tag value may have at most {MAX_VALUE_LENGTH} characters"
    if _UNPRINTABLE.search(value):
        return "a tag value cannot hold control characters, such as a line break"
    return None


def metadata_key_problem(key: str) -> str | None:
    """The stricter rule for an instance that serves its tags in instance metadata."""
    if _METADATA_KEY.fullmatch(key) and key not in (".", "..", "_index"):
        return None
    return "with instance metadata tags on, a key may hold only letters, digits and + - = . , _ : @"
