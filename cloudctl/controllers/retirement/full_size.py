"""`control-plane.json`: how large the control plane is when whole. This is stored data.

etcd keeps a member whose Node has been deleted, so the Nodes that are left do not show what a majority is.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from cloudctl.kube.node_cache import NodeCache
from cloudctl.model.errors import UnreadableState, WriteRefused
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.snapshot import Snapshot
from cloudctl.state.documents import Document, Stored
from cloudctl.state.store import StateStore


class Sizes(Stored, frozen=True):
    most_ready: dict[str, int] = {}  # by role  # noqa: RUF012


SIZES = Document("state", "control-plane.json", Sizes)


class FullSize:
    def __init__(self, nodes: NodeCache, store: StateStore, gate: WriteGate) -> None:
        self._nodes = nodes
        self._store = store
        self._gate = gate
        self._saved: Counter[str] = Counter()  # the Ready Nodes by role, as of the last save

    def note(self, at: Snapshot) -> list[str]:
        """For a timer, which tries again after an ApiError. It wakes no key."""
        ready = Counter(
            role for node in self._nodes.all() if node.is_ready for role in node.control_plane_roles
        )

        def with_these(stored: Sizes | None) -> Sizes:
            return Sizes(most_ready=dict(Counter((stored or Sizes()).most_ready) | self._saved | ready))

        if ready != self._saved and at.config.retirement.enabled:
            with suppress(UnreadableState, WriteRefused):  # `status` has the first
                self._store.update(SIZES, with_these, self._gate)
                self._saved = ready
        return []

    def read(self) -> Mapping[str, int]:
        """By role. Raises UnreadableState or an ApiError."""
        # Quorums are odd, so an even count is one that had a replacement beside the Node that it replaced.
        most = (self._store.read(SIZES) or Sizes()).most_ready
        return {role: count - 1 + count % 2 for role, count in most.items()}
