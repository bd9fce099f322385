"""The record of one request."""

from dataclasses import dataclass
from typing import Literal

Service = Literal["ec2", "sts", "sqs", "autoscaling"]


@dataclass
class RecordedCall:
    action: str
    resource_ids: tuple[str, ...]  # named explicitly or in an ID filter
    tags: dict[str, str | None]  # None: a key sent without a value
    at: float  # time.time() on arrival
    access_key: str
    dry_run: bool
    service: Service = "ec2"
    error: str | None = None  # the code it was answered with, or "Dropped"; None while in flight too

    @property
    def is_sts(self) -> bool:
        return self.service == "sts"


class DropCall(Exception):
    """Raised by a before_call or after_call hook to close the connection without an answer."""
