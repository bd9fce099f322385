"""The foreign Nodes whose mark cannot be written yet, as under `pause --all`.

A new leader could not tell such a Node once it is silent, so its instance is noted in the state.
"""

from collections.abc import Collection

from cloudctl.runtime.gate import WriteGate
from cloudctl.state.documents import Document, Stored
from cloudctl.state.store import StateStore

# Other documents share the ConfigMap's megabyte.
MOST_STORED = 20_000


class UnmarkedInstances(Stored, frozen=True):
    """This is stored data."""

    instance_ids: tuple[str, ...] = ()


UNMARKED = Document("state", "foreign.json", UnmarkedInstances)


class Unmarked:
    """Both methods raise what the store raises."""

    def __init__(self, store: StateStore, gate: WriteGate) -> None:
        self._store = store
        self._gate = gate
        self._stored: UnmarkedInstances | None = None

    def take_over(self) -> Collection[str]:
        """What earlier leaders left. Only the first call that succeeds gives any."""
        if self._stored is not None:
            return ()
        self._stored = self._store.read(UNMARKED) or UnmarkedInstances()
        return self._stored.instance_ids

    def save(self, instance_ids: Collection[str]) -> None:
        wanted = UnmarkedInstances(instance_ids=tuple(sorted(instance_ids)[:MOST_STORED]))
        if wanted != self._stored:
            self._store.update(UNMARKED, lambda _: wanted, self._gate)
            self._stored = wanted
