"""Finds the pool of an interrupted Node whose labels name none. A cordon waits for no call, so it had not."""

from collections.abc import Sequence

from msgspec.structs import replace

from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.inventory import look_up
from cloudctl.model.group import GROUP_TAG
from cloudctl.model.instance import Instance
from cloudctl.model.pool import Pool
from cloudctl.state.history import Entry

# An instance loses its tags as it ends, so the answers are kept for its later entries.
REMEMBERED = 2000


class PoolFinder:
    def __init__(self, ec2: Ec2) -> None:
        self._ec2 = ec2
        self._pools: dict[str, str] = {}

    def with_pools(self, entries: Sequence[Entry], may_ask: bool) -> list[Entry]:
        unknown = {
            each.instance_id: "" for each in entries if each.action == "interruption" and not each.pool
        }
        for instance_id, answer in look_up(self._ec2, unknown).items() if unknown and may_ask else ():
            if isinstance(answer, Instance) and GROUP_TAG in answer.tags:
                self._pools[instance_id] = str(Pool("", answer.tags[GROUP_TAG]))
        while len(self._pools) > REMEMBERED:
            del self._pools[next(iter(self._pools))]
        return [replace(each, pool=each.pool or self._pools.get(each.instance_id, "")) for each in entries]
