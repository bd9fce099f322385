"""How an owner wants its Node drained. Times are seconds since the epoch."""

import math
from typing import NamedTuple


class DrainPolicy(NamedTuple):
    deadline: float  # the nearest goes first
    evict_from: float = -math.inf  # until then the load balancers let go of the Node
    evict_until: float = math.inf
    volume_timeout: float = 120.0
    # AWS takes the instance at the deadline. So no pod waits past its last chance, nor for a plain pause.
    is_taken: bool = False
    # At its last chance, a pod that a budget holds is deleted.
    deletes_at_deadline: bool = False
    spares_protected: bool = False
    # The watch may be behind, so the Node counts as drained only after an exact list.
    confirms: bool = False
    # An Event for each pod would double the writes of a burst.
    announces_evictions: bool = False
    # The label, with its value, that asks for the drain. No eviction is sent once the Node lacks it.
    requested_by: tuple[str, str] | None = None
    # Likewise the annotation that holds the owner's record.
    recorded_in: str | None = None
