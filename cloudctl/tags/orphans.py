"""The resources that only a search leads to. An audit finds them, and each is then a key of the queue."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.aws.inventory import read_in_batches
from cloudctl.inventory.billed import BilledResource
from cloudctl.model.errors import ApiError
from cloudctl.model.instance import KINDS, Ec2Record, Instance
from cloudctl.tags.plan import TagPlan

Purpose = Literal["fill", "remove"]


class OrphansRead(NamedTuple):
    """One that has gone since the search is in neither."""

    found: Mapping[str, BilledResource] = {}
    errors: Mapping[str, ApiError] = {}

    def unknown_plans(self) -> dict[str, TagPlan]:
        return {
            key: TagPlan(key, (), 0.0, "unknown", f"EC2 gave no answer: {error}", error=error)
            for key, error in self.errors.items()
        }


class Orphans:
    """The audit and the workers share it. Its memory is replaced, never changed."""

    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._last_search: Mapping[Purpose | None, Mapping[str, BilledResource]] = {}

    def note(self, purpose: Purpose, found: Iterable[BilledResource]) -> list[str]:
        by_id = {each.id: each for each in found}
        self._last_search = {purpose: by_id}
        return list(by_id)

    def found_for(self, purpose: Purpose | None) -> Mapping[str, BilledResource]:
        """After a reload, what was found for another purpose must not be acted on."""
        return self._last_search.get(purpose, {})

    def read(self, purpose: Purpose | None, keys: Iterable[str]) -> OrphansRead:
        """The search may be minutes old, and a marker must be made from fresh tags."""
        known = self.found_for(purpose)
        asked = [known[key] for key in keys if key in known]
        found: dict[str, BilledResource] = {}
        errors: dict[str, ApiError] = {}
        for kind in KINDS:
            zones = {each.id: each.record.zone for each in asked if each.kind == kind}
            read = partial(self._ec2.records, kind)
            records, failed = read_in_batches(self._ec2, f"{kind} records", read, zones, MAX_FILTER_VALUES)
            found |= {key: _as_now(known[key], each) for key, each in records.items() if not each.is_ending}
            errors |= failed
        return OrphansRead(found, errors)


def _as_now(billed: BilledResource, record: Ec2Record) -> BilledResource:
    if isinstance(record, Instance):
        return replace(billed, record=record, host=record)
    return replace(
        billed, record=record, host=billed.host if record.instance_id == billed.instance_id else None
    )
