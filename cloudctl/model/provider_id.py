"""Reads `spec.providerID`. A kubelet may write anything there, so only a well-formed ID reaches EC2."""

import re
from functools import lru_cache
from typing import NamedTuple

INSTANCE_ID = re.compile(r"i-(?:[0-9a-f]{8}|[0-9a-f]{17})")
_USUAL = re.compile(rf"aws:///([^/]+)/({INSTANCE_ID.pattern})")


class ProviderId(NamedTuple):
    instance_id: str
    zone: str = ""


class Skip(NamedTuple):
    """Why a Node is left alone: a fixed code, and a sentence for people."""

    code: str
    reason: str
    summary: str = ""  # as `Decision.summary`


NO_PROVIDER_ID = Skip("no_provider_id", "the Node has no providerID yet")


def parse_provider_id(text: str) -> ProviderId | Skip:
    if usual := _USUAL.fullmatch(text):
        return ProviderId(usual[2], usual[1])
    if not text:
        return NO_PROVIDER_ID
    parts = [part for part in text.removeprefix("aws://").split("/") if part]
    is_aws = text.startswith("aws://") or "/" not in text
    if is_aws and parts and parts[-1].startswith("fargate-"):
        return Skip("fargate", "the Node is a Fargate pod, which has no EC2 instance")
    if not (is_aws and 1 <= len(parts) <= 2 and parts[-1].startswith("i-")):
        return _unusable("not_ec2", text, "does not name an EC2 instance")
    if not INSTANCE_ID.fullmatch(parts[-1]):
        return _unusable("invalid_instance_id", text, "holds no valid instance ID")
    return ProviderId(parts[-1], parts[0] if len(parts) == 2 else "")


def _unusable(code: str, text: str, why: str) -> Skip:
    return Skip(code, f"providerID {text[:100]!r} {why}", f"its providerID {why}")


@lru_cache(maxsize=256)
def zone_in_region(zone: str, region: str) -> bool:
    """True also for Local and Wavelength Zones, such as us-west-2-lax-1a."""
    return re.fullmatch(re.escape(region) + r"([a-z]|-[a-z0-9-]+)", zone) is not None
