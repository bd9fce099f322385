"""Finds what carries a marker, wherever it has got to."""

from collections.abc import Collection

from cloudctl.aws.ec2 import MAX_FILTER_VALUES, Ec2
from cloudctl.inventory.billed import BilledResource
from cloudctl.model.instance import Instance, Kind
from cloudctl.runtime.threads import chunks


def find_marked(
    ec2: Ec2, marker_key: str, kinds: Collection[Kind], but: Collection[str]
) -> list[BilledResource]:
    """Each with its instance, whose tags say which cluster it serves now, but with no Node or claim."""
    found = [
        BilledResource(kind, record)
        for kind in kinds
        for record in ec2.search(kind, "tag-key", [marker_key])
        if record.id not in but and not record.is_ending
    ]
    hosts = {each.id: each.record for each in found if each.kind == "instance"}
    for ids in chunks({each.instance_id for each in found} - {"", *hosts}, MAX_FILTER_VALUES):
        hosts |= ec2.records("instance", ids)
    return [
        BilledResource(each.kind, each.record, host)
        if isinstance(host := hosts.get(each.instance_id), Instance)
        else each
        for each in found
    ]
