"""What `cloudctl retire` learns from the daemon's state, and the one change that it makes there."""

from collections.abc import Callable, Collection
from contextlib import suppress

from cloudctl.controllers.retirement.asker import Asker
from cloudctl.controllers.retirement.continues import CONTINUES, ContinueRequest, ContinueRequests, read_waits
from cloudctl.controllers.retirement.step import FINISH
from cloudctl.controllers.retirement.waits import WAITS, Wait
from cloudctl.kube.access import own_username
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, CloudctlError, Denied, UnreadableState
from cloudctl.model.node import Node
from cloudctl.runtime.gate import open_gate
from cloudctl.state.discovery import installations
from cloudctl.state.documents import Documents
from cloudctl.state.history import HISTORY, Entry
from cloudctl.state.pause import read_pause
from cloudctl.state.status import Status


def _retires(status: Status) -> bool:
    return any(each.name == "retirement" for each in status.controllers)


def why_nothing_will_happen(transport: Transport, name: str | None, namespace: str | None) -> str | None:
    """A request stands until it is withdrawn, so one that no daemon takes up now could strike much later."""
    stands = "The request stands until `cloudctl retire NODE --cancel`."
    with suppress(ApiError):
        found, now = installations(transport, name, namespace), transport.server_now()
        running = {where: status for where, status in found.items() if status and status.is_fresh(now)}
        able = [where for where, status in running.items() if _retires(status)]
        if not running:
            return f"no running daemon publishes a status, so none is known to have retirement on. {stands}"
        if not able:
            return f"retirement is off in {', '.join(map(str, running))}, so nothing happens yet. {stands}"
        if all(read_pause(Documents(transport, where).read, now)[1] for where in able):
            return f"{able[0]} is paused, so nothing happens until `cloudctl resume`. {stands}"
    return None


def what_holds(transport: Transport, name: str | None, namespace: str | None, node: Node) -> str | None:
    """The daemon does not write to a Node while a read fails, so only its status has that cause."""
    with suppress(ApiError):
        now = transport.server_now()
        for where, status in installations(transport, name, namespace).items():
            if not (status and status.is_fresh(now) and _retires(status)):
                continue
            pause = read_pause(Documents(transport, where).read, now)[1]
            if pause and pause.stops_all:
                return f"{where} is paused, so nothing happens until `cloudctl resume`"
            if note := next((each.reason for each in status.retiring if each.node == node.name), None):
                return f"the daemon says: {note}"
    return None


def read_problems(transport: Transport, name: str | None, namespace: str | None) -> list[str]:
    """Those of the daemons that retire. A stall's evidence, such as a console's output, is only there."""
    with suppress(ApiError):
        found, now = installations(transport, name, namespace).values(), transport.server_now()
        running = (each for each in found if each and each.is_fresh(now) and _retires(each))
        return [problem for status in running for problem in status.problems]
    return []


def read_history(transport: Transport, name: str | None, namespace: str | None) -> list[Entry]:
    """That of every installation whose history can be read. It raises if there is none."""
    entries: list[Entry] = []
    errors = []
    found = installations(transport, name, namespace)
    for where in found:
        try:
            history = Documents(transport, where).read(HISTORY)
            entries += history.entries if history else ()
        except Denied:
            errors.append(
                f"you may not get the ConfigMap {where.config_map(HISTORY.part)} in {where.namespace}. "
                "Ask for that right"
            )
        except UnreadableState as error:
            errors.append(str(error))
    if len(errors) == len(found):
        raise CloudctlError(f"--wait needs the history to tell who deleted a Node, and {errors[0]}")
    return entries


def is_known_to_be_gone(transport: Transport, name: str | None, namespace: str | None, node: Node) -> bool:
    """Whether lifecycle has deleted the Node, or retirement has ended its instance."""
    entries = read_history(transport, name, namespace)
    return any(each.uid == node.uid and each.action in ("delete", FINISH.history) for each in entries)


def waits_reader(transport: Transport, name: str | None, namespace: str | None) -> Callable[[], list[Wait]]:
    """Reads the stored waits of the installations that it can read now. This raises if there is none."""
    readable, errors = [], []
    for where in installations(transport, name, namespace):
        documents = Documents(transport, where)
        try:
            documents.read(WAITS)
            readable.append(documents)
        except Denied:
            errors.append(
                f"you may not get the ConfigMap {where.config_map(WAITS.part)} in {where.namespace}. "
                "Ask for that right"
            )
        except UnreadableState as error:
            errors.append(str(error))
    if errors and not readable:
        raise CloudctlError(f"--wait needs the state to tell when a Node is replaced, and {errors[0]}")
    return lambda: [wait for each in readable for wait in read_waits(each.read)[0].waits]


def who_asks(transport: Transport, reason: str) -> Asker:
    with suppress(ApiError):  # a name is not worth failing for
        return Asker(own_username(transport), reason).bounded()
    return Asker("", reason)


def stop_waiting(documents: Documents, names: Collection[str], asker: Asker, dry_run: bool) -> list[Wait]:
    """Frees the slots that wait to have these Nodes replaced, or all if there are no names."""
    current, unsaved = read_waits(documents.read)
    waits = [each for each in current.waits if not names or each.node in names]
    if unknown := set(names).difference(each.node for each in waits):
        raise CloudctlError(
            f"no slot waits for a replacement of {min(unknown)}. `cloudctl status` lists those that do"
        )
    # The pause shares the ConfigMap, so asking again must not make that grow.
    new = ContinueRequest({each.uid: each.since for each in waits if not each.is_continued}, *asker)
    needed = [*(wait for wait, _ in unsaved), *current.waits]

    def change(stored: ContinueRequests | None) -> ContinueRequests:
        earlier = stored.requests if stored else ()
        kept = (each for each in earlier if any(map(each.gives_up, needed)))
        return ContinueRequests(requests=(*kept, new))

    if new.waits and not dry_run:
        documents.update(CONTINUES, change, open_gate)
    return waits


def what_follows(wait: Wait, dry_run: bool) -> str:
    if wait.is_surge and not (wait.replacement or wait.is_draining or wait.is_gone):
        return f"{'would be' if dry_run else 'will be'} drained without its replacement"
    return f"{'would no longer wait' if dry_run else 'no longer waiting'} for its replacement"
